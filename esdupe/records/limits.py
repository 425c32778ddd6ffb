"""The limits on one record."""

from typing import Any

MAX_RECORD_BYTES = 16 * 2**20
MAX_NESTING_DEPTH = 200
MAX_ID_BYTES = 512  # the server's limit
MAX_AUTHOR_CHARACTERS = 256

TOO_LARGE_REASON = f"the record is larger than the limit of {MAX_RECORD_BYTES // 2**20} MB"
TOO_DEEP_REASON = f"the record is nested deeper than the limit of {MAX_NESTING_DEPTH} levels"
ID_TOO_LONG_REASON = f"the id is longer than the limit of {MAX_ID_BYTES} bytes"


def find_limit_violation(document: Any, encoded: bytes) -> str | None:
    """Return the failure reason if `document`, whose JSON is `encoded`, is too large or too deeply nested."""
    if len(encoded) > MAX_RECORD_BYTES:
        return TOO_LARGE_REASON
    is_flat = encoded.rfind(b"{") <= 0 and encoded.find(b"[") < 0
    if is_flat or encoded.count(b"{") + encoded.count(b"[") <= MAX_NESTING_DEPTH:
        return None
    containers = [document]
    for _ in range(MAX_NESTING_DEPTH):
        containers = [
            child
            for parent in containers
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list | tuple)
        ]
        if not containers:
            return None
    return TOO_DEEP_REASON
