"""The reader of WhatsApp's chat exports, from Android and iOS."""

import re
from collections import Counter
from collections.abc import Iterator
from hashlib import blake2b
from itertools import chain

from esdupe.files.byte_stream import OVERSIZED_LINE, Blocks, split_lines
from esdupe.files.encoding import build_invalid_utf8_failure
from esdupe.files.readers.context import ReaderContext
from esdupe.records.batch import Chunk, Failure, Record
from esdupe.records.batching import chunk_records
from esdupe.records.limits import MAX_RECORD_BYTES, TOO_LARGE_REASON

_DIRECTION_MARKS = "\u200e\u200f\u202a\u202c\ufeff"
# Android writes "DATE, TIME - ", and iOS "[DATE, TIME] ", both in the phone's locale.
_HEADER = re.compile(
    rf"""[{_DIRECTION_MARKS}]*(?P<bracket>\[)?
    (?P<date>\d{{1,4}}[./-]\s?\d\d?[./-]\s?\d{{1,4}})\.?,?\s(?:(?:à|um|às|klo)\s)?
    (?P<time>\d\d?[:.]\d\d(?:[:.]\d\d)?)(?:\s?(?P<meridiem>[ap])\.?\s?m\.?)?
    (?(bracket)\]\s|(?:\s[-–]|:)\s)""",
    re.VERBOSE | re.IGNORECASE,
)
# A system message has no sender, but may quote a group name that contains a colon.
_SENDER = re.compile(r"""([^:"“„«\n]{1,100}):(?:\s|$)""")
# Text that WhatsApp wrote: iOS starts it with a direction mark, and Android puts it in angle brackets.
_SYSTEM_TEXT = re.compile(r"\u200e.*|<[^<>\n]{1,60}>", re.DOTALL)
_EDIT_LABEL = re.compile(r" \u200e<[^<>\n]{1,60}>$| <This message was edited>$")
_MAX_SAMPLE_BYTES = 2**16

type _Entry = tuple[int, bytes]  # the first line's number, and all lines


def is_whatsapp_chat(head: bytes) -> bool:
    """Return whether one of the first two lines starts an entry, and an entry has a sender."""
    lines = head[:_MAX_SAMPLE_BYTES].decode(errors="replace").strip().splitlines()
    headers = list(map(_HEADER.match, lines))
    return any(headers[:2]) and any(_SENDER.match(match.string, match.end()) for match in headers if match)


def read_whatsapp_chat(blocks: Blocks, context: ReaderContext) -> Iterator[Chunk]:
    return chunk_records(_build_records(_split_entries(blocks, context.origin), context), context.batch_size)


def _split_entries(blocks: Blocks, origin: str) -> Iterator[_Entry]:
    """An entry over the record limit is cut after it."""
    position, entry = 1, bytearray()
    for line_number, line in enumerate(chain.from_iterable(split_lines(blocks, origin)), 1):
        if _HEADER.match(line.decode(errors="replace")):
            yield position, bytes(entry)
            position, entry = line_number, bytearray()
        if len(entry) <= MAX_RECORD_BYTES:
            entry += bytes(MAX_RECORD_BYTES) if line == OVERSIZED_LINE else line.rstrip(b"\r\n")
            entry += b"\n"
    yield position, bytes(entry)


def _build_records(entries: Iterator[_Entry], context: ReaderContext) -> Iterator[Record | Failure]:
    id_builder, skipped_count = _IdBuilder(), 0
    for position, data in entries:
        location = f"{context.origin}:{position}"
        if len(data) > MAX_RECORD_BYTES:
            yield Failure(location, TOO_LARGE_REASON)
            continue
        try:
            entry = data.decode().rstrip()
        except UnicodeDecodeError:
            yield build_invalid_utf8_failure(location, data)
            continue
        if not (header := _HEADER.match(entry)):
            if entry:
                yield Failure(location, "the text does not start with a WhatsApp date and time", entry)
            continue
        meridiem = f" {header['meridiem'].upper()}M" if header["meridiem"] else ""
        timestamp = f"{header['date']} {header['time'].replace('.', ':')}{meridiem}"
        match = _SENDER.match(entry, header.end())
        sender = match[1].strip(_DIRECTION_MARKS + " ") if match else ""
        text = _EDIT_LABEL.sub("", entry[(match or header).end() :])
        document = {"id": id_builder.build_id(timestamp, sender, text), "timestamp": timestamp}
        if not sender:
            skipped_count += 1
            continue
        texts = {"text": "", "system_text": text} if _SYSTEM_TEXT.fullmatch(text) else {"text": text}
        yield Record.from_document(position, document | {"sender": sender, **texts, "format": "whatsapp"})
    if skipped_count:
        context.notify(f"{context.origin}: skipped the system messages: {skipped_count:,}")


class _IdBuilder:
    """Ids that are equal in overlapping exports of one chat, and differ for a text sent to several chats.

    An export does not name its chat, so the last earlier entry of another sender stands in for it.
    """

    def __init__(self) -> None:
        self._scope = self._last_entry = self._last_sender = self._last_timestamp = ""
        self._counts: Counter[str] = Counter()  # of the ids within one timestamp

    def build_id(self, timestamp: str, sender: str, text: str) -> str:
        if sender != self._last_sender:
            self._scope = self._last_entry
        if timestamp != self._last_timestamp:
            self._counts.clear()
        self._last_entry = _compute_digest(timestamp, sender, text)
        self._last_sender, self._last_timestamp = sender, timestamp
        key = self._scope + self._last_entry
        self._counts[key] += 1
        return _compute_digest(key, str(self._counts[key]))


def _compute_digest(*values: str) -> str:
    return blake2b("\n".join(values).encode(), digest_size=16).hexdigest()
