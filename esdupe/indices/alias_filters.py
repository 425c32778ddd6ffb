"""Binds jobs and writes to the filter of the alias that they were given, as the server does for searches."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

import msgspec

from esdupe.indices.metadata import IndexMetadata, Layout
from esdupe.records import Document
from esdupe.records.field_paths import flatten_values, get_field_value

_EXACT_TYPES = {"keyword", "constant_keyword", "long", "integer", "short", "byte", "double", "boolean"}


def is_filtered(layout: Layout, index: IndexMetadata) -> bool:
    """Return whether `layout.name` may select only a part of `index`."""
    patterns = layout.name.split(",")
    if (
        any(fnmatchcase(index.data_stream or index.name, pattern) for pattern in patterns)
        or index.name in patterns
    ):
        return False
    # The filter of a data stream's alias does not show in the metadata of its indices.
    return bool(index.data_stream or _get_alias_filters(layout, index))


def encode_selection(layout: Layout, index: IndexMetadata) -> bytes:
    """Return bytes that identify which documents of `index` are selected; empty for all of them."""
    return (
        msgspec.json.encode([layout.name, _get_alias_filters(layout, index)], order="sorted")
        if is_filtered(layout, index)
        else b""
    )


def _get_alias_filters(layout: Layout, index: IndexMetadata) -> list[dict[str, Any]]:
    return [
        alias["filter"]
        for name, alias in sorted(index.aliases.items())
        if "filter" in alias and any(fnmatchcase(name, pattern) for pattern in layout.name.split(","))
    ]


def find_filter_violation(index: IndexMetadata, alias_name: str, document: Document) -> str | None:
    """Return a field whose value puts `document` outside the alias. Only terms are checked."""
    for field, allowed in _iter_required_terms(index.aliases.get(alias_name, {}).get("filter", {})):
        mapping = index.fields.get(field, {})
        if mapping.get("type") in _EXACT_TYPES and not mapping.keys() & {"normalizer", "null_value", "value"}:
            values = flatten_values(
                [get_field_value(document, name) for name in {field, field.removesuffix(".keyword")}]
            )
            if set(map(_format_term, values)).isdisjoint(map(_format_term, allowed)):
                return field
    return None


def _iter_required_terms(query: dict[str, Any]) -> Iterator[tuple[str, list[Any]]]:
    for clause in flatten_values([query.get("bool", {}).get("filter"), query.get("bool", {}).get("must")]):
        yield from _iter_required_terms(clause)
    for field, value in query.get("term", {}).items():
        if not isinstance(value, dict):
            yield field, [value]
        elif not value.get("case_insensitive"):
            yield field, [value.get("value")]
    for field, values in query.get("terms", {}).items():
        if isinstance(values, list):
            yield field, values


def _format_term(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value).removesuffix(".0")
