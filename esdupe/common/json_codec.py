"""JSON encoding and decoding, tolerant of lone surrogates."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from datetime import date, time
from decimal import Decimal
from pathlib import PurePath
from typing import Any

import msgspec

# Matches every escape, so that an escaped backslash is skipped. Group 1 is a lone surrogate.
_ESCAPE = re.compile(rb"\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f]..)|.)", re.IGNORECASE)


def _convert_to_builtin(value: Any) -> Any:
    """Convert a value from NumPy, pandas or a database driver to a type that msgspec encodes."""
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, date | time):
        return value.isoformat()
    if type(value).__name__ == "datetime64":
        return value.astype("datetime64[us]").item()
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, str | PurePath):
        return "".join(str(value))  # `str()` alone may return a subclass, which msgspec rejects
    raise TypeError(f"a value of type {type(value).__name__} cannot be encoded as JSON")


encode_json = msgspec.json.Encoder(enc_hook=_convert_to_builtin, decimal_format="number").encode
decode_strict_json = msgspec.json.Decoder().decode


def encode_json_values(values: Sequence[Any]) -> list[bytes]:
    """Encode each value. If any of them fails, all results are empty."""
    try:
        return list(map(encode_json, values))
    except TypeError, ValueError, OverflowError, RecursionError:
        return [b""] * len(values)


def decode_json(data: bytes | msgspec.Raw, decoder: msgspec.json.Decoder[Any] | None = None) -> Any:
    """Decode JSON that may hold lone surrogates, which servers store and msgspec rejects.

    Strings get U+FFFD for each. A `Raw` keeps the original bytes.
    """
    decode = decoder.decode if decoder else decode_strict_json
    try:
        return decode(data)
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:
        buffer = bytearray(replace_lone_surrogates(bytes(data)))
    value = decode(buffer)
    memoryview(buffer)[:] = data  # a `Raw` is a view of the buffer
    return value


def replace_lone_surrogates(data: bytes) -> bytes:
    """Return JSON of the same length, with an escaped U+FFFD for each escaped lone surrogate."""
    return _ESCAPE.sub(lambda escape: rb"\ufffd" if escape[1] else escape[0], data)


def sanitize_json_value(value: Any) -> Any:
    """Return a copy that encodes as strict JSON: a lone surrogate becomes U+FFFD, and NaN becomes null."""
    if isinstance(value, str):
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, dict):
        return {sanitize_json_value(key): sanitize_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [sanitize_json_value(item) for item in value]
    if isinstance(value, Decimal) and not (value.is_finite() and math.isfinite(value)):
        return str(value) if value.is_finite() else None
    return value


def sanitize_json(line: bytes) -> bytes:
    """Convert a lenient input line to strict JSON, keeping numbers exact.

    Python and JavaScript write NaN, control characters and lone surrogates, which msgspec rejects. For
    documents from the server, use `decode_json`.
    """
    return encode_json(sanitize_json_value(json.loads(line.decode(), parse_float=Decimal, strict=False)))
