"""Detection of an input's character encoding, and conversion to UTF-8."""

import codecs
import json
from collections.abc import Callable

lazy import chardet

from esdupe.errors import InputError
from esdupe.files.byte_stream import Blocks, peek_signature, prepend_block
from esdupe.records import Failure

_LEGACY_ENCODINGS = ["cp1250", "cp1251", "cp1252", "iso8859_2"]


def convert_to_utf8(blocks: Blocks, encoding: str | None, origin: str) -> Blocks:
    """Convert from `encoding`, or else from the detected Unicode encoding, and drop the byte order mark.

    UTF-8 passes through without validation, because the readers validate each record.
    """
    head, blocks = peek_signature(blocks)
    encoding = encoding or json.detect_encoding(head)
    try:
        "".encode(encoding)
    except LookupError:
        raise InputError(
            f"unknown encoding {encoding!r}; set `options.encoding` to a name such as cp1250"
        ) from None
    if not codecs.lookup(encoding).name.startswith("utf-8"):
        blocks = _transcode_blocks(blocks, encoding, origin)
    return prepend_block(next(blocks, b"").removeprefix(codecs.BOM_UTF8), blocks)


def convert_legacy_to_utf8(
    blocks: Blocks, origin: str, notify: Callable[[str], None], is_json: bool
) -> Blocks:
    """Convert from an 8-bit code page, if the first block that is not ASCII appears to use one."""
    for block in blocks:
        if block.isascii():
            yield block
            continue
        remaining_blocks = prepend_block(block, blocks)
        if (encoding := _detect_encoding(block, origin, is_json)) != "utf_8":
            notify(f"{origin}: read as {encoding}; if characters look wrong, specify `options.encoding`")
            remaining_blocks = _transcode_blocks(remaining_blocks, encoding, origin)
        yield from remaining_blocks


def build_invalid_utf8_failure(location: str, data: bytes) -> Failure:
    reason = "not valid UTF-8; if the file has another encoding, specify it with `options.encoding`"
    return Failure(location, reason, data.decode(errors="backslashreplace"))


def _detect_encoding(block: bytes, origin: str, is_json: bool) -> str:
    # A corrupt byte or a truncated character does not make UTF-8 another encoding.
    text = codecs.getincrementaldecoder("utf-8")("replace").decode(block)
    if text.count("\ufffd") * 2 <= len(text) - len(text.encode("ascii", "ignore")):
        return "utf_8"
    # JSON is specified as UTF-8, so a single invalid record counts as corrupt.
    if is_json and sum("\ufffd" in record for record in text.split("}")) < 2:
        return "utf_8"
    sample = b"\n".join(line for line in block.splitlines() if not line.isascii())
    encoding = chardet.detect(sample, include_encodings=_LEGACY_ENCODINGS)["encoding"]
    if encoding is None:
        raise InputError(
            f"{origin}: cannot detect the encoding; set `options.encoding` to a name such as cp1250"
        )
    return codecs.lookup(encoding).name


def _transcode_blocks(blocks: Blocks, encoding: str, origin: str) -> Blocks:
    try:
        for text in codecs.iterdecode(blocks, encoding):
            yield text.encode()
    except UnicodeError:
        raise InputError(
            f"{origin}: not valid {encoding}; specify the encoding with `options.encoding`"
        ) from None
