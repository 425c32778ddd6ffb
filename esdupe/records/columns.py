"""The text, id, time, author and links of documents, by field name or by a source's declaration."""

import re
from typing import Any

from esdupe.config import Fields
from esdupe.records.batch import FIELD_SEPARATOR, Document
from esdupe.records.field_detection import normalize_field_name
from esdupe.records.field_paths import convert_to_text, get_column
from esdupe.records.full_links import find_links
from esdupe.records.sources.declaration import get_first_value, get_string, get_values
from esdupe.records.sources.registry import get_source

# Twitter dumps mix records that have the preferred field with records that have only the fallback.
_FALLBACK_FIELDS = {"full_text": "text", "id_str": "id"}
# For each name of a date column, the name of the column with its time of day.
_TIME_OF_DAY_NAMES = {
    **{"date": ("time",), "dategmt": ("time", "timegmt"), "dateutc": ("time", "timeutc")},
    **{"datum": ("cas", "zeit", "uhrzeit"), "дата": ("время", "час")},
}
_MIDNIGHT = re.compile(r"[T ]00:00(?::00(?:\.0+)?)?$")  # a spreadsheet's date cell
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d")


def extract_texts(documents: list[Document], fields: Fields) -> list[str]:
    """Return each document's text fields joined with `FIELD_SEPARATOR`, or "" if all are empty."""
    source = get_source(fields)
    if source and fields.text == source.text:
        if source.get_text:
            return list(map(source.get_text, documents))
        return [get_string(document, *source.text) for document in documents]
    columns = [_extract_strings(documents, name) for name in fields.text]
    if len(columns) == 1:
        return columns[0]
    if not columns:
        return [""] * len(documents)
    return [FIELD_SEPARATOR.join(texts) if any(texts) else "" for texts in zip(*columns, strict=True)]


def extract_ids(documents: list[Document], fields: Fields) -> list[str]:
    """Return each document's id, or ""."""
    if fields.id:
        return _extract_strings(documents, fields.id)
    source = get_source(fields)
    return list(map(source.get_id, documents)) if source and source.get_id else [""] * len(documents)


def extract_authors(documents: list[Document], fields: Fields) -> list[str]:
    """Return each document's author, or ""."""
    source = get_source(fields)
    if source and fields.author in source.author:
        return [get_string(document, fields.author, *source.author) for document in documents]
    return _extract_strings(documents, fields.author) if fields.author else [""] * len(documents)


def extract_time_values(documents: list[Document], fields: Fields) -> list[Any]:
    """Return each document's unparsed time. A date is combined with a separate column for the time of day."""
    if not (fields.time and documents):
        return [None] * len(documents)
    source = get_source(fields)
    if source and fields.time in source.time:
        values = [get_first_value(document, fields.time, *source.time) for document in documents]
    else:
        values = get_column(documents, fields.time)
    if names := _TIME_OF_DAY_NAMES.get(normalize_field_name(fields.time)):
        for key in sorted(map(str, set().union(*documents))):
            if normalize_field_name(key) in names:
                return list(map(_combine_date_and_time, values, get_column(documents, key), strict=True))
    return values


def extract_links(documents: list[Document], fields: Fields) -> list[list[str] | None] | None:
    """Return each document's full links as `find_links` does, or None for a document that lists none.

    The result itself is None if `fields` has neither link fields nor a source with links.
    """
    source = get_source(fields)
    if not fields.links and source and source.get_links:
        return [None if links is None else find_links(links) for links in map(source.get_links, documents)]
    if names := fields.links or (source.links if source else ()):
        return [find_links(get_values(document, *names)) or None for document in documents]
    return None


def _combine_date_and_time(date: Any, time_of_day: Any) -> Any:
    if not (date and _TIME_OF_DAY.match(time_text := str(time_of_day).strip())):
        return date
    date_text = _MIDNIGHT.sub("", str(date).strip())
    return date if ":" in date_text or date_text.isdigit() else f"{date_text} {time_text}"


def _extract_strings(documents: list[Document], name: str) -> list[str]:
    values = get_column(documents, name)
    if set(map(type, values)) <= {str}:
        return values
    if name in _FALLBACK_FIELDS:
        fallbacks = get_column(documents, _FALLBACK_FIELDS[name])
        values = [
            fallback if value is None else value for value, fallback in zip(values, fallbacks, strict=True)
        ]
    return list(map(convert_to_text, values))
