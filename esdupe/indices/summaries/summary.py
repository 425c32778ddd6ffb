"""The summary of one field in one concrete index. Nothing here does I/O."""

import hashlib

import msgspec

from esdupe.indices.summaries.bounds import Bounds

DAY_MILLIS = 86_400_000

type Period = tuple[float, float]  # epoch milliseconds, from inclusive to exclusive; infinite if open


class Part(msgspec.Struct, frozen=True):
    """The bounds of the posts whose sequence numbers are above `after` and at most `until`, in any shard.

    Attributes:
        after: The `until` of the previous part, or -1.
        until: A sequence number up to which every write was searchable when the part was built.
        post_count: The number of posts.
        time_range: The earliest and the latest time of a post, or None if no post has one.
        total: The bounds of all posts.
        days: The bounds of each of the latest UTC days, by its start. The last day has no end.
        witnesses: For each link digest, the sequence numbers of the first and the last post with that link.
    """

    after: int
    until: int
    post_count: int
    time_range: tuple[int, int] | None
    total: Bounds
    days: dict[int, Bounds] = {}
    witnesses: dict[str, tuple[int, int]] = {}

    def select_bounds(self, period: Period | None) -> dict[int | None, Bounds]:
        """Return bounds whose sum covers the posts in `period`, by day, or by None for all posts."""
        if period is None:
            return {None: self.total}
        since, until = period
        if not self.time_range or since > self.time_range[1] or until <= self.time_range[0]:
            return {}
        if not self.days or since < min(self.days) or since <= self.time_range[0]:
            return {None: self.total}
        last_day = max(self.days)
        return {
            day: bounds
            for day, bounds in self.days.items()
            if day < until and (since < day + DAY_MILLIS or day == last_day)
        }


class Summary(msgspec.Struct, frozen=True):
    """Consecutive parts, from the index's first write. Each is several times as large as the next."""

    parts: tuple[Part, ...] = ()

    @property
    def checkpoint(self) -> int:
        return self.parts[-1].until if self.parts else -1


def compute_link_digest(link: str) -> str:
    """A link is post content, so a summary holds its digest. Only a reader of a witness can recover it."""
    return hashlib.blake2b(link.encode(errors="surrogatepass"), digest_size=12).hexdigest()
