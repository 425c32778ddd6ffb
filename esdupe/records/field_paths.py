"""Dotted field names: `user.name` is a nested object, a key with a dot in it, or a list of either."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from esdupe.common.json_codec import decode_strict_json, encode_json
from esdupe.records.batch import Document

_ABSENT = object()
_MAX_COUNTED_DEPTH = 4


def get_field_value(document: Document, path: str) -> Any:
    """Return the value at `path`, a list of values if `path` crosses a list, or None if it is absent."""
    value = _find_value(document, path)
    return None if value is _ABSENT else value


def has_field(document: Document, path: str) -> bool:
    return _find_value(document, path) is not _ABSENT


def get_column(documents: Sequence[Document], path: str) -> list[Any]:
    if "." in path:
        return [get_field_value(document, path) for document in documents]
    return [document.get(path) for document in documents]


def flatten_values(values: Iterable[Any], keep_empty: bool = False) -> list[Any]:
    """Flatten nested lists, dropping nulls and, unless `keep_empty`, empty strings."""
    flat_values = []
    for value in values:
        if isinstance(value, list | tuple):
            flat_values += flatten_values(value, keep_empty)
        elif value is not None and (keep_empty or not isinstance(value, str) or value):
            flat_values.append(value)
    return flat_values


def convert_to_text(value: Any) -> str:
    """Convert a field value to a string. Items of a list are joined with newlines; null and NaN give ""."""
    if isinstance(value, str):
        return str(value)
    if value is None:
        return ""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return "\n".join(filter(None, map(convert_to_text, value)))
    if isinstance(value, float) and value == value:
        # pandas converts integers to floats. Above 2**53 they have lost digits, which the exponent shows.
        return str(int(value)) if value.is_integer() and abs(value) < 2**53 else format(value, ".16g")
    if isinstance(value, int):
        return str(value)
    return convert_to_text(decode_strict_json(encode_json(value)))


def _find_value(value: Any, path: str) -> Any:
    if isinstance(value, list | tuple):
        results = [_find_value(item, path) for item in value if isinstance(item, dict)]
        return [result for result in results if result is not _ABSENT] or _ABSENT
    if not isinstance(value, dict):
        return _ABSENT
    if path in value:
        return value[path]
    dot_index = path.find(".")
    while dot_index >= 0:
        key = path[:dot_index]
        if key in value and (result := _find_value(value[key], path[dot_index + 1 :])) is not _ABSENT:
            return result
        dot_index = path.find(".", dot_index + 1)
    return _ABSENT


def count_field_values(documents: Iterable[Any]) -> Counter[str]:
    """Count, for each field that is not an object, the documents with a non-empty value. A count may be 0."""
    counts: Counter[str] = Counter()

    def count_members(document: Document, prefix: str, depth: int) -> None:
        for key, value in document.items():
            if not isinstance(value, dict):
                counts[f"{prefix}{key}"] += bool(value) if isinstance(value, str) else value is not None
            elif depth < _MAX_COUNTED_DEPTH:
                count_members(value, f"{prefix}{key}.", depth + 1)

    for document in documents:
        if isinstance(document, dict):
            count_members(document, "", 1)
    return counts
