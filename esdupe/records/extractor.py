"""Column-wise extraction of texts, ids, times and authors from documents."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec

from esdupe.common.json_codec import encode_json, encode_json_values, sanitize_json_value
from esdupe.config import Fields
from esdupe.records.batch import Batch, Chunk, Document, Failure, format_location
from esdupe.records.columns import extract_authors, extract_ids, extract_texts, extract_time_values
from esdupe.records.field_paths import convert_to_text
from esdupe.records.limits import (
    ID_TOO_LONG_REASON,
    MAX_AUTHOR_CHARACTERS,
    MAX_ID_BYTES,
    MAX_NESTING_DEPTH,
    TOO_DEEP_REASON,
    find_limit_violation,
)
from esdupe.records.timestamps import get_timezone, parse_timestamps

__all__ = ["Extractor", "convert_to_text", "extract_texts", "find_previous_dupe_columns"]

type _Rejections = dict[int, str]  # the failure reason for each rejected row

# These identify the output of an earlier run. They repeat `esdupe.schema.fields`, which is a higher layer.
_DUPE_KEY = "dupe"
_CLUSTER_KEY = "cluster"
_CLUSTER_ID = re.compile(r"[0-9a-f]{16}")
_DUPE_CONFLICT_REASON = (
    "the record has a field `dupe` of its own, which esdupe would overwrite; rename that field"
)
# Such a time is a zero date in a local zone. OpenSearch would parse its digits as a year.
_ZERO_DATE_MILLIS = range(-(10**10) + 1, 0)
_decode_raw_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class Extractor:
    """A converter of documents to batches. It is immutable, so threads may share one.

    With `fields.day_first` unset, a date such as 01/02/2024 follows the other dates of the batch, or else
    gives None. With `details` false, times and authors are None. With `strict_zones` false, an ambiguous
    zone name gives None instead of an error.
    """

    def __init__(self, fields: Fields, *, details: bool = True, strict_zones: bool = True) -> None:
        self.fields = fields
        self._zone = get_timezone(self.fields.timezone or "UTC")
        self._details = details
        self._strict_zones = strict_zones

    def extract_documents(
        self,
        documents: Sequence[Any],
        *,
        origin: str = "document",
        positions: Sequence[int] | None = None,
        encoded: Sequence[bytes] | None = None,
    ) -> Batch:
        """Build a batch without modifying the arguments. `encoded` is the documents' JSON, if known."""
        chunk = Chunk(
            list(range(1, len(documents) + 1) if positions is None else positions),
            list(documents),
            None if encoded is None else list(encoded),
        )
        return self.extract_chunk(chunk, origin)

    def extract_chunk(self, chunk: Chunk, origin: str, include_ids: bool = True) -> Batch:
        """Build a batch that takes ownership of the lists of `chunk`."""
        documents, positions = chunk.documents, chunk.positions
        rejections = _find_non_objects(documents)
        encoded = encode_json_values(documents) if chunk.encoded is None else chunk.encoded
        if not all(encoded):
            encoded = _encode_remaining_documents(documents, encoded, rejections)
        _reject_limit_violations(documents, encoded, rejections)
        _remove_previous_dupes(documents, encoded, rejections)
        ids: list[str | None] = [None] * len(documents)
        if include_ids:
            ids = self._extract_ids(documents, chunk.envelope_ids, rejections)
        failures = chunk.failures + [
            _build_failure(format_location(origin, positions[row]), reason, documents[row])
            for row, reason in sorted(rejections.items())
        ]
        if rejections:
            rows = [row for row in range(len(documents)) if row not in rejections]
            positions, documents = [positions[row] for row in rows], [documents[row] for row in rows]
            encoded, ids = [encoded[row] for row in rows], [ids[row] for row in rows]
        texts = extract_texts(documents, self.fields)
        times = self.extract_times(documents)
        authors = self.extract_authors(documents)
        return Batch(self.fields, origin, positions, documents, encoded, ids, texts, times, authors, failures)

    def _extract_ids(
        self, documents: list[Document], envelope_ids: list[str | None] | None, rejections: _Rejections
    ) -> list[str | None]:
        if rejections:
            documents = [{} if row in rejections else document for row, document in enumerate(documents)]
        ids = extract_ids(documents, self.fields)
        if envelope_ids:
            ids = [envelope_id or id for envelope_id, id in zip(envelope_ids, ids, strict=True)]
        if max(map(len, ids), default=0) > MAX_ID_BYTES // 4:  # a character has at most 4 bytes
            rejections |= {
                row: ID_TOO_LONG_REASON for row, id in enumerate(ids) if len(id.encode()) > MAX_ID_BYTES
            }
        return [id if id.strip() else None for id in ids]

    def extract_times(self, documents: list[Document]) -> list[int | None]:
        if not (self._details and self.fields.time):
            return [None] * len(documents)
        values = extract_time_values(documents, self.fields)
        times = parse_timestamps(values, self._zone, self.fields.day_first, strict_zones=self._strict_zones)
        if min(filter(None, times), default=0) < 0:
            return [None if time and time in _ZERO_DATE_MILLIS else time for time in times]
        return times

    def extract_authors(self, documents: list[Document]) -> list[str | None]:
        if not (self._details and self.fields.author):
            return [None] * len(documents)
        authors = extract_authors(documents, self.fields)
        return [author.strip()[:MAX_AUTHOR_CHARACTERS] or None for author in authors]


def find_previous_dupe_columns(names: Sequence[str]) -> list[str]:
    """Return the column names that hold the flattened `dupe` of an earlier run."""
    prefix = f"{_DUPE_KEY}."
    return [name for name in names if name.startswith(prefix)] if prefix + _CLUSTER_KEY in names else []


def _find_non_objects(documents: list[Any]) -> _Rejections:
    if set(map(type, documents)) <= {dict}:
        return {}
    return {
        row: f"a record must be an object, not {type(document).__name__}"
        for row, document in enumerate(documents)
        if not isinstance(document, dict)
    }


def _encode_remaining_documents(
    documents: list[Any], known_lines: list[bytes], rejections: _Rejections
) -> list[bytes]:
    """Encode each document whose line is empty. One that is not strict JSON becomes a sanitised copy."""
    encoded = known_lines.copy()
    for row, document in enumerate(documents):
        if encoded[row]:
            continue
        try:
            try:
                line = encode_json(document)
            except ValueError:  # a lone surrogate, or a Decimal that is not finite
                documents[row] = sanitize_json_value(document)
                line = encode_json(documents[row])
        except RecursionError:
            rejections[row], line = TOO_DEEP_REASON, b""
        except (TypeError, ValueError, OverflowError) as error:
            rejections[row], line = str(error), b""
        encoded[row] = line
    return encoded


def _reject_limit_violations(documents: list[Any], encoded: list[bytes], rejections: _Rejections) -> None:
    max_safe_bytes = 2 * MAX_NESTING_DEPTH  # each level of nesting takes two brackets
    if max(map(len, encoded), default=0) <= max_safe_bytes:
        return
    for row in [row for row, line in enumerate(encoded) if len(line) > max_safe_bytes]:
        if row not in rejections and (reason := find_limit_violation(documents[row], encoded[row])):
            rejections[row] = reason


def _remove_previous_dupes(documents: list[Any], encoded: list[bytes], rejections: _Rejections) -> None:
    """Replace documents that have the `dupe` of an earlier run with copies, and reject any other `dupe`."""
    for row in [
        row for row, document in enumerate(documents) if row not in rejections and _DUPE_KEY in document
    ]:
        dupe = documents[row][_DUPE_KEY]
        cluster = dupe.get(_CLUSTER_KEY) if isinstance(dupe, dict) else None
        if isinstance(cluster, str) and _CLUSTER_ID.fullmatch(cluster):
            documents[row] = _copy_without_dupe(documents[row])
            encoded[row] = encode_json(_copy_without_dupe(_decode_raw_members(encoded[row])))
        else:
            rejections[row] = _DUPE_CONFLICT_REASON


def _copy_without_dupe(document: Document) -> Document:
    return {key: value for key, value in document.items() if key != _DUPE_KEY}


def _build_failure(location: str, reason: str, document: Any) -> Failure:
    """Build a failure whose `record` can be encoded into a rejects file."""
    if reason == TOO_DEEP_REASON:
        return Failure(location, reason)
    try:
        encode_json(document)
    except TypeError, ValueError, OverflowError, RecursionError:
        return Failure(location, reason, ascii(document))
    return Failure(location, reason, document)
