"""Decodes the documents of a request, and puts `dupe` into their original bytes."""

import uuid
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace

import msgspec

from esdupe.common.json_codec import decode_json
from esdupe.config import Fields
from esdupe.proxy.writes import DocumentWrite
from esdupe.records import Batch, Document, Extractor
from esdupe.records.batch import MAX_BATCH_BYTES, MAX_BATCH_RECORDS, Chunk
from esdupe.records.limits import MAX_RECORD_BYTES
from esdupe.schema.dupe import parse_dupe, remove_dupe
from esdupe.schema.fields import ROOT

_WHITESPACE = b" \t\r\n"


def decode_document(source: bytes) -> Document | None:
    """Return None for anything but a JSON object within the size limit."""
    try:
        document = decode_json(source) if len(source) <= MAX_RECORD_BYTES else None
    except ValueError, RecursionError, msgspec.DecodeError:
        return None
    return document if type(document) is dict else None


def iter_batches(lines: list[bytes], writes: Sequence[DocumentWrite], fields: Fields) -> Iterator[Batch]:
    """Yield the documents that can be enriched. A batch's `positions` are indices into `writes`.

    The `dupe` of an earlier run is removed from `lines`. A document with another `dupe` is left out.
    """
    extractor, id_prefix = Extractor(replace(fields, id=None), strict_zones=False), uuid.uuid4().hex
    for chunk in _iter_chunks(lines, writes):
        if batch := extractor.extract_chunk(chunk, "document", include_ids=False):
            # An id decides only the cluster of a document without content.
            batch.ids = [str(writes[row].id or f"{id_prefix}{row}") for row in batch.positions]
            yield batch


def merge_enriched(source: bytes, encoded: bytes, enriched: bytes) -> bytes:
    """Add to `source` what `enriched` has beyond `encoded`, which is `source` stripped and on one line."""
    if source is encoded:
        return enriched
    end = len(source.rstrip(_WHITESPACE))
    return source[: end - 1] + enriched[len(encoded) - 1 :] + source[end:]


def _iter_chunks(lines: list[bytes], writes: Sequence[DocumentWrite]) -> Iterator[Chunk]:
    rows: list[int] = []
    documents: list[Document] = []
    encoded: list[bytes] = []
    byte_count = 0
    for row, write in enumerate(writes):
        source = lines[write.line_number]
        if (document := decode_document(source)) is None:
            continue
        if ROOT in document:
            if not (removed := _remove_previous_dupe(source)):
                continue
            source = lines[write.line_number] = removed
            del document[ROOT]
        rows.append(row)
        documents.append(document)
        encoded.append(source.strip(_WHITESPACE).replace(b"\n", b" "))
        byte_count += len(source)
        if len(rows) == MAX_BATCH_RECORDS or byte_count > MAX_BATCH_BYTES:
            yield Chunk(rows, documents, encoded)
            rows, documents, encoded, byte_count = [], [], [], 0
    if rows:
        yield Chunk(rows, documents, encoded)


def _remove_previous_dupe(source: bytes) -> bytes | None:
    """Like `remove_dupe`, but keep all whitespace. Return None unless `dupe` is esdupe's and replaceable."""
    if not (dupe := parse_dupe(source)) or dupe.unmapped or dupe.fields:  # the backfill keeps these two
        return None
    stripped, removed = source.strip(), remove_dupe(source)
    if ROOT in (decode_document(removed) or [ROOT]):
        return None
    flattened = stripped.replace(b"\n", b" ").replace(b"\r", b" ")
    start = bisect_left(
        range(len(removed)), True, key=lambda end: not flattened.startswith(removed[: end + 1])
    )
    start += len(source) - len(source.lstrip())
    return source[:start] + source[start + len(stripped) - len(removed) :]
