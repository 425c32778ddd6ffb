"""The Parquet reader."""

from collections.abc import Iterator
from typing import IO

lazy import pyarrow
lazy from pyarrow import parquet

from esdupe.common.arrow_input import ROWS_PER_CONVERSION, convert_to_rows
from esdupe.common.json_codec import decode_strict_json, encode_json
from esdupe.errors import InputError
from esdupe.files.readers.context import ReaderContext
from esdupe.records.batch import Chunk, Record
from esdupe.records.batching import chunk_records


def read_parquet(file: IO[bytes], context: ReaderContext) -> Iterator[Chunk]:
    return chunk_records(_iter_records(file, context.origin), context.batch_size)


def _iter_records(file: IO[bytes], origin: str) -> Iterator[Record]:
    try:
        parquet_file = parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
        arrow_batches = parquet_file.iter_batches(ROWS_PER_CONVERSION, use_threads=False)
        rows = (row for arrow_batch in arrow_batches for row in convert_to_rows(arrow_batch))
        for position, row in enumerate(rows, 1):
            # A round trip through JSON gives dates, decimals and NaN the same form as in other formats.
            encoded = encode_json(row)
            yield Record(position, decode_strict_json(encoded), encoded)
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        reason = " ".join(str(error).split())[:200]
        raise InputError(f"{origin}: not a readable Parquet file ({reason}); export it again") from None
