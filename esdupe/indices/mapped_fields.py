"""Resolution of the user's field names against the mappings of all indices in a layout."""

import difflib
import re
from collections.abc import Collection, Iterator
from typing import Any

from esdupe.errors import InputError
from esdupe.indices.metadata import IndexMetadata, Layout
from esdupe.schema.fields import ROOT

STRING_TYPES = frozenset({"keyword", "constant_keyword", "wildcard"})
KEYWORD_TYPES = STRING_TYPES | {"boolean", "ip", "version"}
NUMERIC_TYPES = frozenset(
    {"long", "integer", "short", "byte", "double", "float", "half_float", "scaled_float", "unsigned_long"}
)

_FLATTENED_TYPES = frozenset({"flattened", "flat_object"})  # their keys are not in the mapping
_FIELD_QUERY_TYPES = frozenset(
    {"term", "terms", "range", "match", "match_phrase", "match_phrase_prefix", "prefix", "wildcard", "fuzzy"}
)
# Escapes, phrases, ranges and regular expressions: a colon inside them does not end a field name.
_QUERY_STRING_LITERAL = re.compile(r'\\.|"[^"]*"|[\[{][^\]}]*[\]}]|/[^/]*/')


def resolve_keyword_field(
    layout: Layout, name: str, type_groups: Collection[Collection[str]] = (KEYWORD_TYPES, NUMERIC_TYPES)
) -> str:
    """Return `name` or its keyword subfield: the one that every index with the field can aggregate.

    Its types in all these indices must belong to one of `type_groups`.
    """
    _check_field_exists(layout, name)
    for types in type_groups:
        if field := _find_aggregatable_field(layout, name, types):
            return field
    raise InputError(
        f"field {name!r} cannot be counted in {layout.name!r}, where its type is "
        f"{', '.join(sorted(_get_field_types(layout, name)))}: name a keyword field with doc values"
    )


def resolve_numeric_field(layout: Layout, name: str) -> str:
    _check_field_exists(layout, name)
    check_not_nested(layout, name, "name a numeric field of the post itself")
    if field := _find_aggregatable_field(layout, name, NUMERIC_TYPES):
        return field
    raise InputError(f"field {name!r} is not mapped as a number: name a numeric field with doc values")


def list_keyword_fields(layout: Layout) -> list[str]:
    return _list_user_fields(layout, KEYWORD_TYPES)


def list_numeric_fields(layout: Layout) -> list[str]:
    return _list_user_fields(layout, NUMERIC_TYPES)


def _list_user_fields(layout: Layout, types: Collection[str]) -> list[str]:
    """Return the user's fields of `types`, except nested ones and those that differ in every post."""
    fields = layout.require_config().fields
    names = {name.removesuffix(".keyword") for index in layout.indices for name in index.fields}
    nested_names = [name for name in names if "nested" in _get_field_types(layout, name)]
    excluded_names = (*fields.text, fields.id, fields.time, fields.image, ROOT, *nested_names)
    excluded_prefixes = tuple(f"{name}." for name in excluded_names if name)
    return sorted(
        name
        for name in names
        if not f"{name}.".startswith(excluded_prefixes) and _find_aggregatable_field(layout, name, types)
    )


def group_by_nested_path(layout: Layout, name: str) -> dict[str | None, list[str]]:
    """Group the names of the indices that map `name` by the path of its nested object, or by None."""
    index_names: dict[str | None, list[str]] = {}
    for index in layout.indices:
        if name in index.fields:
            index_names.setdefault(_find_nested_path(index, name), []).append(index.name)
    return index_names


def check_not_nested(layout: Layout, name: str, advice: str) -> None:
    """Raise `InputError` if `name` is nested in every index, where a plain query would not see it."""
    paths = group_by_nested_path(layout, name)
    if paths and None not in paths:
        raise InputError(f"field {name!r} is inside the nested object {next(iter(paths))!r}: {advice}")


def check_query_fields(layout: Layout, query: Any) -> None:
    """Raise `InputError` if `query` names an unmapped or nested field, which would silently match nothing."""
    for name in _iter_query_fields(query):
        is_flattened = any(
            _FLATTENED_TYPES & _get_field_types(layout, parent) for parent in _list_parents(name)
        )
        if not (name.startswith("_") or "*" in name or is_flattened):
            _check_field_exists(layout, name)
            check_not_nested(layout, name, "use `facets` or a nested query")


def _list_parents(name: str) -> list[str]:
    return [name[: dot.start()] for dot in re.finditer(r"\.", name)]


def _find_nested_path(index: IndexMetadata, name: str) -> str | None:
    """Return the innermost nested object that holds `name`, or None if the root document has its values."""
    for parent in reversed(_list_parents(index.fields[name].get("path", name))):
        mapping = index.fields.get(parent, {})
        if mapping.get("include_in_root"):
            return None
        if mapping.get("type") == "nested" and not mapping.get("include_in_parent"):
            return parent
    return None


def _iter_query_fields(query: Any) -> Iterator[str]:
    if isinstance(query, list):
        for clause in query:
            yield from _iter_query_fields(clause)
    elif isinstance(query, dict):
        for query_type, body in query.items():
            if not isinstance(body, dict):
                continue
            if query_type == "bool":
                yield from _iter_query_fields(list(body.values()))
            elif query_type == "query_string":
                masked_text = _QUERY_STRING_LITERAL.sub("*", str(body.get("query")))
                yield from re.findall(r"(?:^|[\s(])[+!-]?([\w@][\w.@-]*):", masked_text)
            elif query_type in _FIELD_QUERY_TYPES:
                yield from (name for name in body if name != "boost")


def _get_field_mappings(layout: Layout, name: str) -> list[dict[str, Any]]:
    """Return the field's mapping in each index that has it, with field aliases resolved."""
    mappings = []
    for index in layout.indices:
        mapping = index.mappings.get("runtime", {}).get(name) or index.fields.get(name)
        if mapping is not None:
            is_alias = mapping.get("type") == "alias"
            mappings.append(index.fields.get(mapping["path"], {}) if is_alias else mapping)
    return mappings


def _get_field_types(layout: Layout, name: str) -> set[str]:
    return {mapping.get("type", "object") for mapping in _get_field_mappings(layout, name)}


def _check_field_exists(layout: Layout, name: str) -> None:
    if not _get_field_mappings(layout, name):
        mapped_names = {mapped_name for index in layout.indices for mapped_name in index.fields}
        suggestions = difflib.get_close_matches(name, mapped_names, 1)
        advice = f"did you mean {suggestions[0]!r}?" if suggestions else "check its name in the mapping"
        raise InputError(f"index {layout.name!r} has no field {name!r}: {advice}")


def _find_aggregatable_field(layout: Layout, name: str, types: Collection[str]) -> str | None:
    index_count = len(_get_field_mappings(layout, name))
    for candidate in (name, f"{name}.keyword"):
        mappings = _get_field_mappings(layout, candidate)
        if len(mappings) >= index_count and all(
            mapping.get("type") in types and mapping.get("doc_values", True) for mapping in mappings
        ):
            return candidate
    return None
