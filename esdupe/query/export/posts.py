"""Conversion of a stored post to its exported form."""

import sqlite3
from collections.abc import Generator, Iterable
from contextlib import closing
from pathlib import Path

import msgspec

from esdupe.common.json_codec import encode_json
from esdupe.common.time import millis_to_datetime
from esdupe.engine import Hit
from esdupe.engine.response import decode_response
from esdupe.errors import InputError
from esdupe.files.writers.output import decode_exact_document
from esdupe.query.hits import convert_to_list, get_dupe
from esdupe.records import Document
from esdupe.records.field_paths import get_field_value
from esdupe.schema.fields import CLUSTER, IMAGE_CLUSTER, LINKS, ROOT, TIME

ID_COLUMN = "_id"
DUPE_COLUMNS = (CLUSTER, LINKS, IMAGE_CLUSTER)

_RawObject = dict[str, msgspec.Raw]


def format_source_line(hit: Hit) -> bytes:
    """Return the stored bytes on one line, with the unmapped fields restored to the top level."""
    line = bytes(hit.source)
    if not line:
        raise InputError(f"cannot export index {hit.index!r}, because it does not store `_source`")
    if b'"unmapped"' in line:
        line = _restore_unmapped_fields(line)
    return line.replace(b"\n", b" ").replace(b"\r", b" ")


def decode_document(hit: Hit) -> Document:
    return {ID_COLUMN: hit.id} | decode_exact_document(format_source_line(hit))


def convert_times(document: Document, time_field: str | None = None) -> Document:
    """Set `dupe.time` and the user's `time_field`, which may have any format, to the time in ISO 8601."""
    if time_field and (own_fields := get_dupe({"_source": document}).get("fields")):
        time_field = own_fields.get("time")
    time = millis_to_datetime(_get_time(document))
    for name in filter(None, (time_field, TIME)):
        parent_name, _, key = (None, "", name) if name in document else name.rpartition(".")
        parent = get_field_value(document, parent_name) if parent_name else document
        # An unparsable time of the user's own is kept.
        if isinstance(parent, dict) and key in parent and (time or name == TIME):
            parent[key] = time and time.isoformat()
    return document


def sort_by_time(hits: Iterable[Hit], database_path: Path) -> Generator[Document]:
    """Yield the documents oldest first, and those without a time last. Memory use stays constant."""
    documents = map(decode_document, hits)
    try:
        with closing(sqlite3.connect(database_path)) as connection:
            connection.executescript("PRAGMA journal_mode = OFF; CREATE TABLE post (time, id, document)")
            rows = ((_get_time(post), str(post[ID_COLUMN]), encode_json(post)) for post in documents)
            connection.executemany("INSERT INTO post VALUES (?,?,?)", rows)
            connection.execute("CREATE INDEX post_by_time ON post (time IS NULL, time, id)")
            for (line,) in connection.execute("SELECT document FROM post ORDER BY time IS NULL, time, id"):
                yield decode_exact_document(line)
    except sqlite3.OperationalError as error:  # such as a full disk
        raise OSError(str(error)) from error


def format_table_line(document: Document) -> bytes:
    """Replace `dupe` with `DUPE_COLUMNS`. Its other fields serve only searches."""
    if dupe := get_dupe({"_source": document}):
        del document[ROOT]
        values = dupe["cluster"], dupe.get("links"), convert_to_list(dupe.get("image_cluster"))
        document |= {name: value or None for name, value in zip(DUPE_COLUMNS, values, strict=True)}
    return encode_json(document)


def _get_time(document: Document) -> int | None:
    time = get_dupe({"_source": document}).get("time")
    return time if isinstance(time, int) else None


def _restore_unmapped_fields(line: bytes) -> bytes:
    members = decode_response(line, _RawObject)
    if not bytes(members.get(ROOT, b"")).startswith(b"{"):
        return line
    dupe = decode_response(bytes(members.pop(ROOT)), _RawObject)
    if "unmapped" not in dupe:
        return line
    unmapped = decode_response(bytes(dupe.pop("unmapped")), _RawObject | None)
    return encode_json(members | (unmapped or {}) | {ROOT: dupe})
