"""Atomic writing of JSON documents, in the format that the file's extension implies."""

import gzip
import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, tzinfo
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from esdupe.common.json_codec import decode_json
from esdupe.errors import InputError
from esdupe.files.writers.flatten import build_table
from esdupe.files.writers.table import write_csv, write_parquet
from esdupe.files.writers.xlsx import write_xlsx
from esdupe.records.batch import Document

_TABLE_WRITERS = {".csv": write_csv, ".xlsx": write_xlsx, ".parquet": write_parquet}
EXTENSIONS = (".jsonl", ".jsonl.gz", ".ndjson", ".ndjson.gz", *_TABLE_WRITERS)
MAX_XLSX_ROWS = 1_048_575  # excluding the header
_BLOCK_BYTES = 2**18

_EXACT_DECODER = msgspec.json.Decoder(float_hook=Decimal)


def get_extension(path: Path) -> str:
    for extension in EXTENSIONS:
        if path.name.lower().endswith(extension):
            return extension
    raise InputError(f"cannot infer the format of {path.name!r}; end the name with {', '.join(EXTENSIONS)}")


def is_table(path: Path) -> bool:
    return get_extension(path) in _TABLE_WRITERS


def decode_exact_document(line: bytes) -> Document:
    """Decode a stored document with `Decimal` for floats, so that they keep their digits."""
    document: Document = decode_json(line, _EXACT_DECODER)
    return document


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a path in an empty temporary directory. That file replaces `path` unless the block raises."""
    try:
        real_path = path.resolve()
        if real_path.exists() and not real_path.is_file():
            raise InputError(f"cannot write {path}: it is not a regular file")
        with TemporaryDirectory(prefix=".esdupe-", dir=real_path.parent) as directory:
            temporary_path = Path(directory, path.name)
            yield temporary_path
            with temporary_path.open("r+b") as file:
                os.fsync(file.fileno())
            if real_path.exists():
                shutil.copymode(real_path, temporary_path)
            temporary_path.replace(real_path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error


def check_row_limit(path: Path, row_count: int) -> None:
    if get_extension(path) == ".xlsx" and row_count > MAX_XLSX_ROWS:
        raise InputError(
            f"xlsx holds {MAX_XLSX_ROWS:,} rows and this export has {row_count:,}; "
            "narrow the filter, or export to .csv, .parquet or .jsonl"
        )


def write_lines(lines: Iterable[bytes], path: Path, check_cancelled: Callable[[], None]) -> int:
    """Write JSON Lines and return their count. `check_cancelled` is called periodically, and may raise."""
    line_count = 0
    with gzip.open(path, "wb", compresslevel=3) if path.suffix.lower() == ".gz" else path.open("wb") as file:
        block = bytearray()
        for line in lines:
            line_count += 1
            block += line
            block += b"\n"
            if len(block) >= _BLOCK_BYTES:
                check_cancelled()
                file.write(block)
                block.clear()
        file.write(block)
    return line_count


def write_table(
    lines: Iterable[bytes],
    path: Path,
    leading_columns: Sequence[str],
    trailing_columns: Sequence[str],
    check_cancelled: Callable[[], None],
    time_columns: Collection[str] = (),
    zone: tzinfo = UTC,
) -> int:
    """Write CSV, xlsx or Parquet to a `path` from `atomic_write`, and return the row count.

    The documents are first spooled to a file beside `path`, because the columns depend on all of them.
    """
    spool_path = path.with_name("spool")
    row_count = write_lines(lines, spool_path, check_cancelled)
    check_row_limit(path, row_count)

    def iter_documents() -> Iterator[Document]:
        with spool_path.open("rb") as spool:
            while spooled_lines := spool.readlines(_BLOCK_BYTES):
                check_cancelled()
                yield from map(decode_exact_document, spooled_lines)

    table = build_table(iter_documents, leading_columns, trailing_columns)
    _TABLE_WRITERS[get_extension(path)](replace(table, time_columns=time_columns, zone=zone), path)
    return row_count
