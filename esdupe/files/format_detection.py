"""Detection of an input's format from its first bytes and its name."""

import re
from pathlib import PurePath

from esdupe.config import Fields
from esdupe.errors import InputError
from esdupe.files.byte_stream import BLOCK_BYTES
from esdupe.files.readers.csv import has_header
from esdupe.files.readers.json_array import JAVASCRIPT_ASSIGNMENT
from esdupe.files.readers.whatsapp import is_whatsapp_chat
from esdupe.records.limits import MAX_RECORD_BYTES

FORMATS = ("jsonl", "json", "csv", "tsv", "xlsx", "parquet", "feed", "whatsapp", "text")

_FORMATS_BY_EXTENSION = {
    **dict.fromkeys([".jsonl", ".ndjson"], "jsonl"),
    **dict.fromkeys([".tsv", ".tab"], "tsv"),
    **dict.fromkeys([".xlsx", ".xlsm"], "xlsx"),
    **dict.fromkeys([".rss", ".atom"], "feed"),
    **{".json": "json", ".csv": "csv", ".parquet": "parquet", ".txt": "text"},
}
_COMPRESSION_EXTENSION = re.compile(r"\.(gz|gzip|zst|zstd)$")
_UNSUPPORTED_SIGNATURES = {
    b"\xd0\xcf\x11\xe0": "an xls or password-protected workbook; save it as xlsx or CSV",
    b"BZh91AY": "compressed with bzip2; decompress it first",
    b"\xfd7zXZ": "compressed with xz; decompress it first",
    b"7z\xbc\xaf": "a 7-Zip archive; extract it first",
    b"%PDF-": "a PDF; export the posts as CSV, xlsx or JSON",
}
_FIRST_LINE = re.compile(rb"\s*+([^\r\n]*+)[\r\n]")
_JSON_START = re.compile(rb'\s*+(\{\s*+(["}]|$)|\[\s*+([{\]]|$))')
_OBJECT_LINE = re.compile(rb"^\{.*\}[ \t\r]*$", re.MULTILINE)
_X_ARCHIVE_NAME = re.compile(r"tweets?(-part\d+)?\.js")
_FEED_START = re.compile(
    rb"\s*+(?:(?:<\?.*?\?>|<!--.*?-->|<!DOCTYPE(?:[^>\[]|\[.*?\])*+>)\s*+)*+<(?:\w+:)?(?:rss|feed|RDF)[\s>]",
    re.DOTALL,
)
# A post may start with an inline tag, so these require a declaration, two tags, or a tag alone on its line.
_MARKUP_START = re.compile(
    rb"\s*+<(?:\?xml|!doctype|!--|html|(?!(?:p|a|b|i|div|span)\b)[a-z][^<>]*+>\s*?[<\r\n])", re.IGNORECASE
)
_JAVASCRIPT_START = re.compile(
    rb"""\s*+(?:/[/*][\s*!]|["']use strict|(?:var|let|const)\s+[\w$]+\s*=|[(!]?function\s*[\w$]*\("""
    rb"""|import\s.*\sfrom\s+["']|export\s+(?:default|const)\s|(?:window|module)\.[\w$.]+\s*=|[\w$.]+\([\[{])"""
)
_TIMESTAMPED_LINE = re.compile(rb"[^\w\r\n]{0,8}(?:\d{1,4}[./-] ?\d\d?[./-] ?\d{1,4}[^:]{1,16})?\d\d?:\d\d")
_MAX_SAMPLE_LINES = 50


def get_format_by_name(name: str) -> str | None:
    """Return the format that the extension of `name` implies, ignoring a compression extension."""
    path = _get_uncompressed_path(name)
    return "json" if _X_ARCHIVE_NAME.fullmatch(path.name) else _FORMATS_BY_EXTENSION.get(path.suffix)


def _get_uncompressed_path(name: str) -> PurePath:
    return PurePath(_COMPRESSION_EXTENSION.sub("", name.lower()))


def check_signature(head: bytes, origin: str) -> None:
    """Raise `InputError` if `head` is the start of a known but unsupported format."""
    for signature, description in _UNSUPPORTED_SIGNATURES.items():
        if head.startswith(signature):
            raise InputError(f"{origin}: the file is {description}")


def detect_binary_format(head: bytes, origin: str) -> str | None:
    """Return "xlsx" or "parquet", or None for text. Text that is named .xlsx counts as text."""
    if head.startswith(b"PK\x03\x04"):
        return "xlsx"
    if head.startswith(b"PAR1\x15") or get_format_by_name(origin) == "parquet":
        return "parquet"
    return None


def has_first_line(head: bytes) -> bool:
    """Return whether `head` is long enough for `detect_text_format`."""
    return len(head) > MAX_RECORD_BYTES or bool(_FIRST_LINE.match(head))


def detect_text_format(head: bytes, origin: str, fields: Fields) -> str:
    extension_format = get_format_by_name(origin)
    if _JSON_START.match(head):
        return _detect_json_format(head, extension_format)
    if JAVASCRIPT_ASSIGNMENT.match(head):
        return "json"
    if _FEED_START.match(head[:BLOCK_BYTES]) or fields.source == "feed":
        return "feed"
    if extension_format in ("json", "jsonl"):
        return "jsonl"
    if is_whatsapp_chat(head) or (fields.source == "whatsapp" and extension_format in (None, "text")):
        return "whatsapp"
    if extension_format not in ("csv", "tsv") and head.strip():
        _reject_source_code(head, origin)
    if extension_format is None and _OBJECT_LINE.search(head[:BLOCK_BYTES]):
        return "jsonl"
    if extension_format in ("csv", "tsv"):
        return extension_format
    if b"\0" in head[:4096]:
        raise InputError(
            f"{origin}: unsupported binary format; if the file is text, specify `options.encoding`"
        )
    if has_header(head, fields):
        return "csv"
    _reject_chat_log(head, origin)
    return "text"


def _reject_source_code(head: bytes, origin: str) -> None:
    extension = _get_uncompressed_path(origin).suffix
    if _MARKUP_START.match(head) or extension in (".xml", ".html", ".htm", ".rss", ".atom"):
        raise _build_unsupported_error(origin, "XML or HTML, but not an RSS or Atom feed")
    if _JAVASCRIPT_START.match(head) or extension in (".js", ".mjs"):
        raise _build_unsupported_error(origin, "JavaScript, but not an assignment of JSON")


def _reject_chat_log(head: bytes, origin: str) -> None:
    lines = list(filter(bytes.strip, head[:BLOCK_BYTES].splitlines()))[:_MAX_SAMPLE_LINES]
    timestamped_count = sum(bool(_TIMESTAMPED_LINE.match(line)) for line in lines)
    if timestamped_count > 1 and timestamped_count * 3 >= len(lines):
        raise _build_unsupported_error(origin, "a log with a time on each entry, but not a WhatsApp chat")


def _build_unsupported_error(origin: str, description: str) -> InputError:
    return InputError(
        f"{origin}: the file is {description}; export the posts as JSON or CSV, "
        "or set `options.format` to text for one post per line"
    )


def _detect_json_format(head: bytes, extension_format: str | None) -> str:
    """Choose "json" or "jsonl" mainly by content, because files often have the other's extension."""
    match = _FIRST_LINE.match(head)
    first_line = (match[1] if match else head).strip()
    if first_line.startswith(b"["):
        return "json"
    if len(first_line) > MAX_RECORD_BYTES:
        return "jsonl" if extension_format == "jsonl" else "json"
    if first_line.endswith((b"[", b"{")):
        return "json"
    if first_line.endswith(b"}") or _OBJECT_LINE.search(head):
        return "jsonl"
    return "jsonl" if extension_format == "jsonl" and head.count(b"\n") < 2 else "json"
