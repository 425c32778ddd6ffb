"""The reader of plain text with one post per line."""

from collections.abc import Iterator

from esdupe.files.byte_stream import OVERSIZED_LINE, Blocks, split_lines
from esdupe.files.encoding import build_invalid_utf8_failure
from esdupe.files.readers.context import ReaderContext
from esdupe.records.batch import Chunk, Failure, Record
from esdupe.records.batching import chunk_records
from esdupe.records.limits import TOO_LARGE_REASON


def read_plain_text(blocks: Blocks, context: ReaderContext) -> Iterator[Chunk]:
    next_position = 1
    for lines in split_lines(blocks, context.origin):
        items = (
            _parse_line(line, position, context.origin)
            for position, line in enumerate(lines, next_position)
            if line.strip()
        )
        yield from chunk_records(items, context.batch_size)
        next_position += len(lines)


def _parse_line(line: bytes, position: int, origin: str) -> Record | Failure:
    if line == OVERSIZED_LINE:
        return Failure(f"{origin}:{position}", TOO_LARGE_REASON)
    try:
        return Record.from_document(position, {"text": line.rstrip(b"\r\n").decode()})
    except UnicodeDecodeError:
        return build_invalid_utf8_failure(f"{origin}:{position}", line)
