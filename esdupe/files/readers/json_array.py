"""The reader of JSON that is not line-delimited: arrays, bare or under a key, and indented objects.

The standard library's decoder finds the end of each record. Unlike an event-based parser, it lets a record
keep its original text, and accepts the NaN and lone surrogates that API dumps contain.
"""

import codecs
import json
import re
from collections.abc import Generator, Iterator

from esdupe.errors import InputError
from esdupe.files.byte_stream import Blocks, prepend_block
from esdupe.files.readers.context import ReaderContext
from esdupe.files.readers.json_envelope import MAX_PAGE_DEPTH, PAGE_KEYS, EnvelopeUnwrapper
from esdupe.files.readers.json_sources import DECLARED_KEYS
from esdupe.files.readers.jsonl import parse_json_record
from esdupe.records.batch import Chunk, Document, Failure, Record
from esdupe.records.batching import chunk_records
from esdupe.records.limits import MAX_RECORD_BYTES, TOO_DEEP_REASON, TOO_LARGE_REASON
from esdupe.records.sources.messengers import TELEGRAM_CHAT_LIST_KEYS

# The value's JSON, whether it is at the top level, and the scalar members of the object that lists it.
type _ScannedValue = tuple[bytes, bool, Document | None]

# The start of a JavaScript file that assigns JSON to a variable, as X's archive does.
JAVASCRIPT_ASSIGNMENT = re.compile(
    rb"""\s*+(?:(?:export\s+)?(?:var|let|const)\s+)?[A-Za-z_$][\w$.]*+\s*=\s*(?=\[\s*[{\]]|\{\s*")"""
)
_SEPARATORS = re.compile(r"[ \t\r\n,:;]*")
_LINE_BREAK = re.compile(rb"[\r\n]\s*")
_PARENT_KEYS = ("id", "name")
_MAX_TOKEN_LENGTH = len("-Infinity")
_skip_value = json.JSONDecoder(parse_int=len, parse_float=len).raw_decode


class _ValueTooLargeError(InputError):
    pass


class _JsonScanner:
    """An incremental scanner that splits JSON text into values."""

    def __init__(self, blocks: Blocks, origin: str) -> None:
        # Invalid UTF-8 is restored with its record, so that only that record fails.
        self._text_blocks = codecs.iterdecode(blocks, "utf-8", "surrogateescape")
        self._origin = origin
        self._buffer = ""
        self._offset = 0
        self._first_line_number = 1  # of the buffer

    def peek_character(self) -> str:
        """Return the next bracket or the first character of the next value, or "" at the end."""
        while True:
            self._offset = _SEPARATORS.match(self._buffer, self._offset).end()  # type: ignore[union-attr]
            if self._offset < len(self._buffer) or not self._extend_buffer():
                return self._buffer[self._offset : self._offset + 1]

    def skip_character(self) -> None:
        self._offset += 1

    def accept_bracket(self, closing_bracket: str) -> bool:
        """Consume `closing_bracket` if it is next, and return whether it was."""
        character = self.peek_character()
        if not character:
            raise InputError(self._format_error("the JSON is truncated", self._offset))
        if character == closing_bracket:
            self.skip_character()
        return character == closing_bracket

    def read_value(self) -> bytes:
        """Consume the next value, and return its JSON without line breaks."""
        while True:
            try:
                _, end = _skip_value(self._buffer, self._offset)
            except RecursionError:
                raise InputError(self._format_error(TOO_DEEP_REASON, self._offset)) from None
            except json.JSONDecodeError as error:
                is_incomplete = (
                    error.msg.startswith("Unterminated") or len(self._buffer) - error.pos <= _MAX_TOKEN_LENGTH
                )
                if is_incomplete and len(self._buffer) - self._offset > MAX_RECORD_BYTES:
                    raise _ValueTooLargeError(self._format_error(TOO_LARGE_REASON, self._offset)) from None
                if not (is_incomplete and self._extend_buffer()):
                    raise InputError(self._format_error(f"not valid JSON: {error.msg}", error.pos)) from None
            else:
                # A number may continue in the next block.
                if self._buffer[end - 1].isdigit() and len(self._buffer) - end <= 2 and self._extend_buffer():
                    continue
                encoded = self._buffer[self._offset : end].encode(errors="surrogateescape")
                self._offset = end
                return _LINE_BREAK.sub(b"", encoded) if b"\n" in encoded or b"\r" in encoded else encoded

    def _extend_buffer(self) -> bool:
        """Double the unread text, so that a long value is rescanned few times. Return False at the end."""
        new_blocks = []
        missing_length = min(len(self._buffer) - self._offset, MAX_RECORD_BYTES // 4)
        for block in self._text_blocks:
            new_blocks.append(block)
            missing_length -= len(block)
            if missing_length < 0:
                break
        if new_blocks:
            self._first_line_number += self._buffer.count("\n", 0, self._offset)
            self._buffer, self._offset = "".join([self._buffer[self._offset :], *new_blocks]), 0
        return bool(new_blocks)

    def _format_error(self, reason: str, offset: int) -> str:
        line_number = self._first_line_number + self._buffer.count("\n", 0, offset)
        return f"{self._origin}, line {line_number}: {reason}; the rest of the file was not read"


def read_json_array(blocks: Blocks, context: ReaderContext) -> Iterator[Chunk]:
    head = next(blocks, b"")
    if assignment := JAVASCRIPT_ASSIGNMENT.match(head):
        head = b"\n" * assignment[0].count(b"\n") + head[assignment.end() :]  # keeps the line numbers
    blocks = prepend_block(head, blocks)
    return chunk_records(_iter_records(blocks, context), context.batch_size)


def _iter_records(blocks: Blocks, context: ReaderContext) -> Iterator[Record | Failure]:
    unwrapper = EnvelopeUnwrapper(context.origin, context.fields)
    position = 0
    for encoded, is_top_level, parent in _scan_values(_JsonScanner(blocks, context.origin)):
        record = parse_json_record(encoded, position + 1, context.origin)
        for item in unwrapper.unwrap_records([record], is_top_level, parent):
            position += 1
            yield item._replace(position=position) if isinstance(item, Record) else item
    yield from unwrapper.flush_pending_action()


def _scan_values(scanner: _JsonScanner) -> Iterator[_ScannedValue]:
    while character := scanner.peek_character():
        if character == "[":
            yield from _scan_array(scanner)
            continue
        try:
            yield scanner.read_value(), True, None
        except _ValueTooLargeError:
            if character != "{" or not (yield from _scan_large_page(scanner)):
                raise


def _scan_array(scanner: _JsonScanner, parent: Document | None = None) -> Iterator[_ScannedValue]:
    scanner.skip_character()
    while not scanner.accept_bracket("]"):
        yield scanner.read_value(), False, parent


def _scan_large_page(
    scanner: _JsonScanner, max_depth: int = MAX_PAGE_DEPTH
) -> Generator[_ScannedValue, None, bool]:
    """Stream the posts of an object that is over the record limit. Return whether it had any."""
    scanner.skip_character()
    has_posts = False
    scalars: Document = {}
    while not scanner.accept_bracket("}"):
        key = _read_key(scanner)
        is_page_key = key in PAGE_KEYS or key in DECLARED_KEYS
        character = scanner.peek_character()
        if key in TELEGRAM_CHAT_LIST_KEYS and character == "{" and max_depth:
            has_posts |= yield from _scan_chat_list(scanner)
        elif key in _PARENT_KEYS and character not in "[{":
            scalars[key] = json.loads(scanner.read_value().decode(errors="replace"))
        elif is_page_key and not has_posts and character == "[":
            for element in _scan_array(scanner, scalars):
                has_posts = True
                yield element
        elif is_page_key and not has_posts and character == "{" and max_depth:
            has_posts = yield from _scan_large_page(scanner, max_depth - 1)
        else:
            try:
                scanner.read_value()
            except _ValueTooLargeError:
                if has_posts or character != "[":
                    raise
                has_posts = True
                yield from _scan_array(scanner)
    return has_posts


def _scan_chat_list(scanner: _JsonScanner) -> Generator[_ScannedValue, None, bool]:
    """Stream the messages of {"list": [chat, ...]}. Return whether it had any."""
    scanner.skip_character()
    has_posts = False
    while not scanner.accept_bracket("}"):
        key = _read_key(scanner)
        if scanner.peek_character() != "[" or key != "list":
            scanner.read_value()
            continue
        scanner.skip_character()
        while not scanner.accept_bracket("]"):
            if scanner.peek_character() == "{":
                has_posts |= yield from _scan_large_page(scanner, max_depth=0)
            else:
                scanner.read_value()
    return has_posts


def _read_key(scanner: _JsonScanner) -> str:
    return scanner.read_value().strip(b'"').decode(errors="replace")
