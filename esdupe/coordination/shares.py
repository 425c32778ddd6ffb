"""The collection of shares from posts. A share is one object in one post."""

import tempfile
from array import array
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import chain, compress
from typing import NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from esdupe.config import Fields
from esdupe.coordination.criteria import Criteria
from esdupe.coordination.pairing import Integers
from esdupe.coordination.reposts import find_reposts, is_repost_field
from esdupe.coordination.time_precision import DAY_MILLIS, find_date_only_rows
from esdupe.query.curation.overlay import Overlay
from esdupe.query.hits import convert_to_list
from esdupe.query.results import Post
from esdupe.records import Document
from esdupe.records.field_paths import convert_to_text, flatten_values, get_column
from esdupe.schema.dupe import Dupe

# Each stands for many people, so it must never become an account.
_PLACEHOLDER_AUTHORS = frozenset(
    {
        *("[deleted]", "[removed]", "[unknown]", "[unavailable]", "u/[deleted]"),
        *("deleted", "deleted account", "deleted user", "unknown", "unknown user", "facebook user"),
        *("instagram user", "anonymous", "anonymous user", "anonymous member", "anonymous participant"),
        *("anonym", "anonymní", "neznámý", "neznámy", "smazaný účet"),
        *("n/a", "na", "nan", "none", "null", "undefined", "-"),
    }
)
_INCLUDED, _NO_OBJECT, _NO_TIME, _DATE_ONLY, _NO_AUTHOR, _TOO_SHORT, _REPOST, _MUTED, _UNMATCHED = range(9)
_REASON_NAMES = (
    "no_object",
    "no_time",
    "date_only",
    "no_author",
    "too_short",
    "reposts",
    "muted",
)  # attributes of `Excluded`


class PostColumns(NamedTuple):
    """Consecutive posts, as parallel lists.

    Attributes:
        objects: The distinct objects of each post.
        word_counts: The number of words of each post, or None if the objects are not text clusters.
        sources: What the `PostLoader` needs to build each post.
    """

    indices: Sequence[str]
    ids: Sequence[str]
    documents: Sequence[Document]
    fields: Sequence[Fields]
    texts: Sequence[str]
    times: Sequence[int | None]
    authors: Sequence[str | None]
    objects: Sequence[list[str]]
    word_counts: Sequence[int] | None
    sources: Sequence[bytes]


class PostRecord(NamedTuple):
    """The part of a post that is kept on disk until the result is built."""

    index_name: str
    id: str
    objects: list[str]
    source: bytes

    def find_object(self, object_hash: int) -> str:
        return next(name for name in self.objects if hash(name) == object_hash)


type PostLoader = Callable[[Sequence[PostRecord]], list[Post | None]]
"""Returns the post of each record, or None if it has been deleted since."""


@dataclass(frozen=True)
class Shares:
    """Parallel arrays, sorted by object and then by time. `posts` holds the positions in the input."""

    objects: Integers
    times: Integers
    accounts: Integers
    posts: Integers

    def __len__(self) -> int:
        return len(self.objects)

    def select(self, selector: np.ndarray) -> Shares:
        return Shares(*(column[selector] for column in (self.objects, self.times, self.accounts, self.posts)))


class ShareCollector:
    """A context manager that keeps four integers for each share in memory, and its post in a temporary file.

    An object is the 64-bit hash of its name, so that millions of unshared names take no memory.
    """

    def __init__(
        self, criteria: Criteria, load_posts: PostLoader, replaces_ids: bool, overlay: Overlay | None = None
    ) -> None:
        """With `replaces_ids`, a post replaces an earlier one with the same id, as it does in an index."""
        self.criteria, self.load_posts = criteria, load_posts
        self.overlay = overlay or Overlay()
        self.account_numbers: dict[str, int] = {}
        self.unread_counts: Counter[str] = Counter()  # posts that the source excluded itself, by reason
        self._columns = [array("q") for _ in range(4)]
        self._reasons = bytearray()
        self._id_hashes = array("q") if replaces_ids else None
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115
        self._block_starts, self._block_offsets = [0], [0]  # of each block: its first post, and first byte

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._spool.close()

    @property
    def post_count(self) -> int:
        return len(self._reasons)

    @property
    def has_objects(self) -> bool:
        return self._reasons.count(_NO_OBJECT) < self.post_count

    def add_posts(self, posts: PostColumns, unmatched_rows: Collection[int] = ()) -> None:
        """`unmatched_rows` fail the filter. They only replace earlier posts."""
        objects = posts.objects
        if self.overlay.muted or self.overlay.merged:
            objects = list(map(self._apply_overlay, objects))
        object_counts = np.fromiter(map(len, objects), np.int64, len(objects))
        reasons = self._classify_posts(posts)
        reasons[(reasons == _INCLUDED) & (object_counts == 0)] = _MUTED
        reasons[list(unmatched_rows)] = _UNMATCHED
        rows = np.flatnonzero(reasons == _INCLUDED)
        is_included, numbers = (reasons == _INCLUDED).tolist(), self.account_numbers
        post_columns = (
            list(compress(posts.times, is_included)),
            [
                numbers.setdefault(author, len(numbers))
                for author in filter(None, compress(posts.authors, is_included))
            ],
            rows + self.post_count,
        )
        self._columns[0].extend(map(hash, chain.from_iterable(compress(objects, is_included))))
        for column, values in zip(self._columns[1:], post_columns, strict=True):
            column.frombytes(np.repeat(np.asarray(values, np.int64), object_counts[rows]).tobytes())
        self._reasons += reasons.tobytes()
        if self._id_hashes is not None:
            self._id_hashes.extend(map(hash, posts.ids))
        block = msgspec.msgpack.encode([posts.indices, posts.ids, objects, posts.sources])
        self._block_offsets.append(self._block_offsets[-1] + self._spool.write(block))
        self._block_starts.append(self.post_count)

    def build_shares(self) -> tuple[Shares, int, Counter[str]]:
        """Return the shares, the number of posts, and the numbers of excluded posts by reason."""
        shares = Shares(*(np.frombuffer(column, np.int64) for column in self._columns))
        reasons = np.frombuffer(self._reasons, np.uint8)
        if self._id_hashes is not None:
            _, reversed_positions = np.unique(
                np.frombuffer(self._id_hashes, np.int64)[::-1], return_index=True
            )
            is_last = np.zeros(len(reasons), np.bool_)
            is_last[len(reasons) - 1 - reversed_positions] = True
            shares, reasons = shares.select(is_last[shares.posts]), reasons[is_last]
        counts = Counter(dict(zip(_REASON_NAMES, np.bincount(reasons)[1:].tolist(), strict=False)))
        total = int(np.count_nonzero(reasons != _UNMATCHED)) + self.unread_counts.total()
        shares = shares.select(np.lexsort((shares.times, shares.objects)))
        return shares, total, counts + self.unread_counts

    def read_records(self, positions: Collection[int]) -> dict[int, PostRecord]:
        """Return the record of each of the `positions` in `Shares.posts`."""
        records, loaded_block, block = {}, -1, list[list[msgspec.Raw]]()
        ordered_positions = sorted(set(positions))
        block_numbers = np.searchsorted(self._block_starts, ordered_positions, "right") - 1
        for position, number in zip(ordered_positions, block_numbers.tolist(), strict=True):
            if number != loaded_block:
                self._spool.seek(self._block_offsets[number])
                data = self._spool.read(self._block_offsets[number + 1] - self._block_offsets[number])
                loaded_block, block = number, msgspec.msgpack.decode(data, type=list[list[msgspec.Raw]])
            row = position - self._block_starts[number]
            records[position] = PostRecord._make(msgspec.msgpack.decode(column[row]) for column in block)
        return records

    def _apply_overlay(self, names: list[str]) -> list[str]:
        overlay = self.overlay
        return list(dict.fromkeys(overlay.get_row_key(name) for name in names if name not in overlay.muted))

    def _classify_posts(self, posts: PostColumns) -> NDArray[np.uint8]:
        """Return why each post is excluded. A later assignment takes precedence."""
        criteria, reasons = self.criteria, np.full(len(posts.ids), _INCLUDED, np.uint8)
        if not (criteria.reposts or is_repost_field(criteria.object_field or "")):
            reasons[list(find_reposts(posts.documents, posts.texts))] = _REPOST
        if posts.word_counts is not None:
            reasons[np.less(posts.word_counts, max(criteria.min_words, 1))] = _TOO_SHORT
        if placeholders := {
            name for name in set(posts.authors) if not name or name.lower() in _PLACEHOLDER_AUTHORS
        }:
            reasons[[author in placeholders for author in posts.authors]] = _NO_AUTHOR
        if criteria.window_millis < DAY_MILLIS:
            reasons[find_date_only_rows(posts.documents, posts.times, posts.fields)] = _DATE_ONLY
        # Programs write 1970-01-01 or 0001-01-01 for a missing time.
        reasons[[row for row, time in enumerate(posts.times) if time is None or time <= 0]] = _NO_TIME
        reasons[[row for row, names in enumerate(posts.objects) if not names]] = _NO_OBJECT
        return reasons


def extract_objects(
    criteria: Criteria, documents: Sequence[Document], dupes: Sequence[Dupe]
) -> list[list[str]]:
    """Return the distinct objects of each post. `dupes` is not read if the objects are a field's values."""
    if criteria.object_field:
        return list(map(_convert_to_objects, get_column(documents, criteria.object_field)))
    if criteria.by == "link":
        return [list(dict.fromkeys(dupe.links)) for dupe in dupes]
    if criteria.by == "image":
        return [list(dict.fromkeys(convert_to_list(dupe.image_cluster))) for dupe in dupes]
    return [[dupe.cluster] for dupe in dupes]


def _convert_to_objects(value: object) -> list[str]:
    """R and pandas write a missing value of a table as "NA" or "nan"."""
    names = [value.strip()] if isinstance(value, str) else map(convert_to_text, flatten_values([value]))
    return [
        name for name in dict.fromkeys(names) if name not in ("", "NA", "nan", "NaN", "None", "null", "[]")
    ]
