"""The conditions under which two accounts get an edge."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from esdupe.common.time import parse_duration
from esdupe.errors import InputError
from esdupe.query.arguments import check_choice, check_range
from esdupe.query.results import DEFAULT_MIN_WORDS, MAX_MIN_WORDS

ObjectKind = Literal["cluster", "link", "image"]

MAX_TIME_WINDOW = timedelta(days=365)
MAX_MAX_ACCOUNTS = 10_000
MAX_MIN_WEIGHT = 1_000_000
MAX_EDGES = 1_000_000
DEFAULT_MAX_POSTS = 10_000_000


@dataclass(frozen=True)
class Criteria:
    """What counts as posting together. An object is what two posts have in common.

    Attributes:
        by: The kind of object: "cluster" for near-duplicate texts, "link" or "image".
        object_field: A field whose values are the objects, in place of `by`. Each element of a list is one.
        time_window: The maximum time between two paired posts, inclusive: a `timedelta`, or a string such
            as "10s" or "5m". A number without a unit is seconds.
        min_weight: The number of distinct objects that two accounts must have posted together. Above 1,
            each account also needs two such posts, so one pair of posts with several links is no edge.
        min_words: The number of distinct words that a post needs, if the objects are text clusters.
            Placeholders, and texts of only links or emoji, never count.
        reposts: Whether retweets, boosts and forwarded messages count. They always do if `object_field`
            names the reposted original, as "retweeted_status.id" does.
        max_accounts: An object that more accounts post within one time window is viral, and does not count.

    Raises:
        InputError: An attribute is invalid.
    """

    by: ObjectKind = "cluster"
    object_field: str | None = None
    time_window: timedelta | str = "60s"
    min_weight: int = 2
    min_words: int = DEFAULT_MIN_WORDS
    reposts: bool = False
    max_accounts: int = 200

    def __post_init__(self) -> None:
        check_choice("by", self.by, ObjectKind)
        if self.object_field and self.by != "cluster":
            raise InputError("pass either `by` or `object_field`")
        check_range("min_weight", self.min_weight, 1, MAX_MIN_WEIGHT)
        check_range("min_words", self.min_words, 0, MAX_MIN_WORDS)
        check_range("max_accounts", self.max_accounts, 2, MAX_MAX_ACCOUNTS)
        _parse_time_window(self.time_window)

    @property
    def compares_texts(self) -> bool:
        """Whether the objects are text clusters."""
        return self.by == "cluster" and not self.object_field

    @property
    def window_millis(self) -> int:
        """`time_window` in milliseconds."""
        return _parse_time_window(self.time_window) // timedelta(milliseconds=1)


def _parse_time_window(value: timedelta | str) -> timedelta:
    window = value if isinstance(value, timedelta) else None
    if window is None:
        window = parse_duration(f"{value}s" if str(value).isdigit() else str(value))
    if window is None or not timedelta(0) <= window <= MAX_TIME_WINDOW:
        raise InputError(
            f"`time_window` must be a duration of up to {MAX_TIME_WINDOW.days} days, such as 10s, 5m or 1h, "
            f"not {str(value)[:40]!r}"
        )
    return window


DEFAULT_CRITERIA = Criteria()
