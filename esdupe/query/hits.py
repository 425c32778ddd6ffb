"""Accessors for search responses and hits, and the conversion of a hit to a `Post`."""

from datetime import datetime
from typing import Any

import msgspec

from esdupe.common.time import datetime_to_millis, millis_to_datetime
from esdupe.config import Fields
from esdupe.query.clauses import Json
from esdupe.query.results import Post
from esdupe.records import FIELD_SEPARATOR
from esdupe.records.extractor import extract_texts
from esdupe.schema.fields import ROOT
from esdupe.schema.tokens import decode_tokens
from esdupe.text.display import decode_display_text


def get_hits(response: Json) -> list[Json]:
    return list(response["hits"]["hits"])


def get_total_hits(response: Json) -> int:
    return int(response["hits"]["total"]["value"])


def get_dupe(hit: Json) -> Json:
    """Return the hit's `dupe` object, or an empty dict if the document is not enriched."""
    dupe = hit.get("_source", {}).get(ROOT)
    if not (isinstance(dupe, dict) and "cluster" in dupe):
        return {}
    # A `_source` that the server rebuilds from doc values has formatted dates, and no lists of one element.
    if isinstance(dupe.get("time"), str):
        dupe = dupe | {"time": _parse_stored_time(dupe["time"])}
    if isinstance(dupe.get("links"), str):
        dupe = dupe | {"links": [dupe["links"]]}
    return dupe


def get_doc_value(hit: Json, field: str) -> Any:
    """Return the first value of a field in the search's `docvalue_fields`, or None if it is not indexed."""
    return hit.get("fields", {}).get(field, [None])[0]


def get_cleaned_text(hit: Json) -> str:
    """Return the hit's cleaned text, in either stored format, or "" if it has none."""
    dupe = get_dupe(hit)
    return decode_tokens(dupe.get("tokens", "")) or str(dupe.get("text", ""))


def get_dupe_value(hit: Json, field: str) -> Any:
    """Return the value of one of the fields that `esdupe.schema.fields` names, or None."""
    return hit["_source"][ROOT].get(field.removeprefix(f"{ROOT}."))


def convert_to_list(value: str | list[str] | None) -> list[str]:
    return [value] if isinstance(value, str) else value or []


def build_post(hit: Json, fields: Fields) -> Post:
    dupe, document = get_dupe(hit), dict(hit.get("_source", {}))
    if dupe:
        del document[ROOT]
        document |= dupe.get("unmapped") or {}
    if dupe.get("fields"):
        fields = msgspec.convert(dupe["fields"], Fields)
    [text] = extract_texts([document], fields)
    text = text.replace(FIELD_SEPARATOR, "\n").strip("\n")
    decoded_text = decode_display_text(text)
    return Post(
        id=hit["_id"],
        index=hit["_index"],
        text=text,
        time=millis_to_datetime(dupe.get("time")),
        author=dupe.get("author"),
        cluster=dupe.get("cluster"),
        links=dupe.get("links", []),
        image_clusters=convert_to_list(dupe.get("image_cluster")),
        document=document,
        decoded_text=None if decoded_text == text else decoded_text,
    )


def _parse_stored_time(text: str) -> int | None:
    try:
        return datetime_to_millis(datetime.fromisoformat(text))
    except ValueError, TypeError:  # a year above 9999, or no offset
        return None
