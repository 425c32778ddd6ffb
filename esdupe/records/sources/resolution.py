"""The merging of a source's declaration with the explicit, stored and detected fields."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

from esdupe.config import UNSET_FIELDS, Fields, resolve_fields
from esdupe.records.batch import Document
from esdupe.records.field_detection import (
    build_missing_field_error,
    build_undetected_text_error,
    detect_fields,
    find_missing_fields,
    get_field_roles,
)
from esdupe.records.sources.declaration import Source, get_first_value
from esdupe.records.sources.registry import get_source, has_text_field, recognize_source

_ROLES = ("text", "id", "time", "author")


def choose_source(
    documents: Sequence[Document], explicit: Fields, stored: Fields, detected: Fields
) -> Source | None:
    """Return the explicit source, else the recognised one, else the stored one if only it finds a text."""
    if explicit.source:
        return get_source(explicit)
    if source := recognize_source(documents):
        return source
    source = None if detected.text else get_source(stored)
    return source if source and any(has_text_field(document, source) for document in documents) else None


def resolve_source_fields(
    source: Source | None, documents: Sequence[Document], explicit: Fields, stored: Fields, detected: Fields
) -> Fields:
    """Take each attribute from the first of `explicit`, `stored`, `source` and `detected` that sets it.

    A stored name yields to `source` unless a user chose it: that is, if another source declared it, or if
    detection gives it.
    """
    stored_source = get_source(stored)
    if stored_source is not source:
        stored = _unset_roles(
            stored,
            [
                role
                for role in _ROLES
                if (source and getattr(stored, role) == getattr(detected, role))
                or (stored_source and _is_declared(stored_source, stored, role))
            ],
        )
    stored = replace(stored, source=None)
    if not source:
        return resolve_fields(explicit, stored, detected)

    def choose_name(names: tuple[str, ...]) -> str | None:
        return next(
            (
                name
                for name in names
                if any(get_first_value(document, name) is not None for document in documents)
            ),
            None,
        )

    declared = Fields(
        source.text,
        choose_name(source.id),
        choose_name(source.time),
        choose_name(source.author),
        source=source.name,
    )
    if source.get_id:
        detected = replace(detected, id=None)
    return resolve_fields(explicit, stored, resolve_fields(declared, detected))


def resolve_fields_among(
    names: Iterable[str], known: Fields, origin: str, sample: Sequence[Document] = ()
) -> Fields:
    """Detect the unset attributes of `known` among the dotted `names` of an index and in its `sample`."""
    value_counts = dict.fromkeys(names, 1)
    check_field_names(value_counts, known, origin, sample)
    detected = detect_fields(value_counts, known.text, sample)
    source = choose_source(sample, known, UNSET_FIELDS, detected)
    fields = resolve_source_fields(source, sample, known, UNSET_FIELDS, detected)
    if not (fields.text or fields.image):
        raise build_undetected_text_error(value_counts, origin)
    return fields


def check_field_names(
    names: Collection[str], fields: Fields, origin: str, sample: Sequence[Document]
) -> None:
    """Raise `InputError` for a name in `fields` that is neither among `names` nor in `sample`."""
    source = get_source(fields)
    declared_names = source.text if source and fields.text == source.text else ()
    unlisted_names = [name for name in get_field_roles(fields) if name not in (*names, *declared_names)]
    if missing_names := find_missing_fields(sample, unlisted_names):
        raise build_missing_field_error(missing_names[0], fields, names, origin)


def _is_declared(source: Source, fields: Fields, role: str) -> bool:
    return fields.text == source.text if role == "text" else getattr(fields, role) in getattr(source, role)


def _unset_roles(fields: Fields, roles: list[str]) -> Fields:
    values: dict[str, Any] = dict.fromkeys(roles)
    return replace(fields, **values)
