"""Assignment of ids within one input. `id_collisions` compares them with those of earlier inputs."""

import re
from collections.abc import Callable
from itertools import compress

from esdupe.common.json_codec import encode_json
from esdupe.records.batch import Batch, Document
from esdupe.records.field_detection import get_field_roles
from esdupe.records.id_store import IdStore
from esdupe.records.post_identity import (
    PostIdentity,
    Verdict,
    append_digest,
    compare_posts,
    derive_id,
    get_identities,
    is_precise_time,
    join_contents,
)

_SCIENTIFIC_NOTATION = re.compile(r"\d(?:[.,]\d+)?[Ee]\+\d+")
# A spreadsheet keeps 15 digits and pads with zeros.
_ZERO_PADDED = re.compile(r"\d{15}0{2,5}")
_COUNT = re.compile(r"-?\d{0,7}(?:\.\d+)?")  # a longer number may be the id of a group or a channel
_NULL_PLACEHOLDERS = frozenset({"NA", "N/A", "#N/A", "NaN", "nan", "null", "NULL", "None"})
_MAX_STREAM_IDS = 100_000
_MAX_STREAM_CONTENT_LENGTH = 300
_LOW_BITS = 2**32 - 1
_ROUNDED_PROBLEM = "was rounded by a spreadsheet; such records get ids from their content"


class IdAssigner:
    """The id state of one input. Records that get the same id are one post, and the later one replaces.

    Args:
        is_stream: Whether the input is unbounded. A repeated id is then an edit of the earlier record,
            unless author or time shows otherwise.
        notify: Called once for each kind of problem with ids.
    """

    def __init__(self, is_stream: bool, notify: Callable[[str], None]) -> None:
        self._is_stream = is_stream
        self._notify = notify
        # Both describe the first record of each id. A stream tracks only recent ids.
        self._file_fingerprints = IdStore()
        self._stream_posts: dict[str, PostIdentity] = {}
        self._occurrence_counts = IdStore()
        self._has_padded_ids: bool | None = None
        self._reported_problems: set[str] = set()

    def assign_ids(self, batch: Batch) -> None:
        """Replace the missing, rounded and conflicting ids of `batch` in place."""
        self._discard_invalid_ids(batch)
        self._discard_repeated_padded_ids(batch)
        find_rows = self._find_stream_conflicts if self._is_stream else self._find_file_conflicts
        if rows := find_rows(batch):
            self._notify_once(batch, rows[0], "is repeated for a different post; all such posts are kept")
            posts = get_identities(batch)
            for row in rows:
                batch.ids[row] = derive_id(str(batch.ids[row]), posts[row])
        if None in batch.ids:
            self._generate_missing_ids(batch)

    def close(self) -> None:
        self._file_fingerprints.close()
        self._occurrence_counts.close()

    def _notify_once(self, batch: Batch, row: int, problem: str) -> None:
        if problem not in self._reported_problems:
            self._reported_problems.add(problem)
            self._notify(f"{batch.get_location(row)}: the id {str(batch.ids[row])[:60]!r} {problem}")

    def _discard_invalid_ids(self, batch: Batch) -> None:
        ids = list(filter(None, batch.ids))
        if "+" not in "".join(ids) and _NULL_PLACEHOLDERS.isdisjoint(ids):
            return
        for row, id in enumerate(batch.ids):
            if id in _NULL_PLACEHOLDERS:
                batch.ids[row] = None
            elif id and _SCIENTIFIC_NOTATION.fullmatch(id):
                self._notify_once(batch, row, _ROUNDED_PROBLEM)
                batch.ids[row] = None

    def _discard_repeated_padded_ids(self, batch: Batch) -> None:
        """Genuine ids may end in zeros too, so only a repetition in a file counts as a sign of rounding."""
        if self._has_padded_ids is None and (ids := list(filter(None, batch.ids))):
            may_be_spreadsheet = not self._is_stream and batch.origin != "document"
            self._has_padded_ids = (
                may_be_spreadsheet and len(ids) > 1 and all(map(_ZERO_PADDED.fullmatch, ids))
            )
        if not self._has_padded_ids:
            return
        rows = [row for row, id in enumerate(batch.ids) if id and _ZERO_PADDED.fullmatch(id)]
        counts = self._occurrence_counts.increment_counts([hash(batch.ids[row]) for row in rows])
        for row, count in zip(rows, counts, strict=True):
            if count > 1:
                self._notify_once(batch, row, _ROUNDED_PROBLEM)
                batch.ids[row] = None

    def _find_file_conflicts(self, batch: Batch) -> list[int]:
        """Return the rows whose id first occurred with neither their content and author, nor author and time.

        The two pairs are hashed into the high and the low half of one 64-bit fingerprint.
        """
        rows = list(compress(range(len(batch)), batch.ids))
        contents = join_contents(batch.texts, batch.documents, batch.fields)
        fingerprints = [
            hash((content, author)) & ~_LOW_BITS | hash((author, time)) & _LOW_BITS
            for content, author, time in compress(
                zip(contents, batch.authors, batch.times, strict=True), batch.ids
            )
        ]
        id_hashes = list(map(hash, filter(None, batch.ids)))
        first_fingerprints = self._file_fingerprints.set_defaults(id_hashes, fingerprints)
        if first_fingerprints == fingerprints:
            return []
        conflicting_rows = []
        for row, first, fingerprint in zip(rows, first_fingerprints, fingerprints, strict=True):
            difference = first ^ fingerprint
            is_edit = not difference & _LOW_BITS and batch.authors[row] and is_precise_time(batch.times[row])
            if difference & ~_LOW_BITS and not is_edit:
                conflicting_rows.append(row)
        return conflicting_rows

    def _find_stream_conflicts(self, batch: Batch) -> list[int]:
        if len(self._stream_posts) > _MAX_STREAM_IDS:
            self._stream_posts.clear()
        conflicting_rows = []
        for row, (id, post) in enumerate(zip(batch.ids, get_identities(batch), strict=True)):
            if not id:
                continue
            if len(post.content) > _MAX_STREAM_CONTENT_LENGTH:
                post = post._replace(content=post.content[:_MAX_STREAM_CONTENT_LENGTH])
            first_post = self._stream_posts.setdefault(id, post)
            if first_post is not post and compare_posts(id, first_post, post) is Verdict.DIFFERENT:
                conflicting_rows.append(row)
        return conflicting_rows

    def _generate_missing_ids(self, batch: Batch) -> None:
        """Digest each record with its occurrence number, which rows that are inserted above do not change."""
        rows = [row for row, id in enumerate(batch.ids) if id is None]
        role_names = get_field_roles(batch.fields)
        keys = [
            _encode_without_counts(batch.documents[row], role_names)
            if batch.authors[row] and batch.times[row]
            else batch.encoded[row]
            for row in rows
        ]
        counts = self._occurrence_counts.increment_counts(list(map(hash, keys)))
        for row, key, count in zip(rows, keys, counts, strict=True):
            batch.ids[row] = append_digest("", b"%d\n%b" % (count, key))


def _encode_without_counts(document: Document, role_names: dict[str, str]) -> bytes:
    """Omit like counts and row numbers, which differ between two exports of one post."""
    return encode_json(
        {
            name: value
            for name, value in document.items()
            if name in role_names
            or not (value is None or (isinstance(value, str | int | float) and _COUNT.fullmatch(str(value))))
        }
    )
