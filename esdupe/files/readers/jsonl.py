"""The JSON Lines reader. A record keeps the bytes of its line, so its numbers stay as they were written."""

import codecs
import json
from collections.abc import Iterator

import msgspec

from esdupe.common.json_codec import decode_strict_json, sanitize_json
from esdupe.files.byte_stream import OVERSIZED_LINE, Blocks, split_lines
from esdupe.files.encoding import build_invalid_utf8_failure
from esdupe.files.readers.context import ReaderContext
from esdupe.files.readers.json_envelope import EnvelopeUnwrapper
from esdupe.records.batch import Chunk, Failure, Record
from esdupe.records.batching import batch_lines, chunk_records
from esdupe.records.limits import MAX_RECORD_BYTES, TOO_DEEP_REASON, TOO_LARGE_REASON

_DECODE_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


def read_json_lines(blocks: Blocks, context: ReaderContext) -> Iterator[Chunk]:
    unwrapper = EnvelopeUnwrapper(context.origin, context.fields)
    next_position = 1
    # Each block is batched separately, so that the lines of a slow pipe do not wait for the next block.
    for raw_lines in split_lines(blocks, context.origin):
        block_lines = list(map(bytes.strip, raw_lines))
        is_top_level = next_position == 1 and sum(map(bool, block_lines)) == 1
        for lines in batch_lines(block_lines, context.batch_size):
            positions = list(range(next_position, next_position + len(lines)))
            next_position += len(lines)
            try:
                documents = list(map(decode_strict_json, lines))
            except _DECODE_ERRORS:
                items = [
                    parse_json_record(line, position, context.origin)
                    for position, line in zip(positions, lines, strict=True)
                    if line
                ]
            else:
                if unwrapper.is_plain_posts(documents):  # the fast path, with no `Record` for each line
                    yield Chunk(positions, documents, lines)
                    continue
                items = list(map(Record, positions, documents, lines, strict=True))
            yield from chunk_records(unwrapper.unwrap_records(items, is_top_level), context.batch_size)
    yield from chunk_records(unwrapper.flush_pending_action(), context.batch_size)


def parse_json_record(line: bytes, position: int, origin: str) -> Record | Failure:
    """Parse `line` strictly, and else leniently."""
    try:
        return Record(position, decode_strict_json(line), line)
    except _DECODE_ERRORS:
        location = f"{origin}:{position}"
    if line == OVERSIZED_LINE or len(line) > MAX_RECORD_BYTES:
        return Failure(location, TOO_LARGE_REASON)
    try:
        # Concatenated files contain byte order marks, and a line copied from an array ends in a comma.
        strict_line = sanitize_json(line.removeprefix(codecs.BOM_UTF8).removesuffix(b","))
        return Record(position, decode_strict_json(strict_line), strict_line)
    except UnicodeDecodeError:
        return build_invalid_utf8_failure(location, line)
    except RecursionError:
        reason = TOO_DEEP_REASON
    except json.JSONDecodeError as error:
        reason = f"not valid JSON: {error.msg} (column {error.colno})"
    except ValueError, ArithmeticError, msgspec.DecodeError:
        reason = "not valid JSON: a number is out of range"
    return Failure(location, reason, line.decode(errors="backslashreplace"))
