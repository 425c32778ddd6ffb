"""Builders of query DSL clauses, as plain dicts."""

from collections.abc import Iterable, Sequence
from typing import Any

from esdupe.errors import InputError
from esdupe.schema.fields import ARRIVAL, KEY, TIME, TOKENS

type Json = dict[str, Any]


def convert_to_dict(value: Any) -> Json:
    """Convert an `elasticsearch.dsl` object to a dict. Return a dict unchanged."""
    converted = value.to_dict() if hasattr(value, "to_dict") else value
    if not isinstance(converted, dict):
        raise InputError(f"a query must be a dict or an elasticsearch.dsl object, not {type(value).__name__}")
    return converted


def match_all_of(*queries: Json | None) -> Json:
    clauses = [query for query in queries if query and query != {"match_all": {}}]
    return {"bool": {"filter": clauses}} if clauses else {"match_all": {}}


def match_any_of(queries: Iterable[Json], minimum_should_match: int | str = 1) -> Json:
    if clauses := list(queries):
        return {"bool": {"should": clauses, "minimum_should_match": minimum_should_match}}
    return {"match_none": {}}


def match_none_of(*queries: Json) -> Json:
    return {"bool": {"must_not": list(queries)}}


def match_terms(field: str, values: Iterable[Any]) -> Json:
    return {"terms": {field: list(values)}}


def match_exists(field: str) -> Json:
    return {"exists": {"field": field}}


def match_format_1_posts() -> Json:
    """Decide for each post with content, because an index holds both formats during a migration."""
    return match_all_of(match_exists(KEY), match_none_of(match_exists(TOKENS)))


def match_documents(index: str, ids: Iterable[str]) -> Json:
    return match_all_of({"term": {"_index": index}}, match_terms("_id", ids))


def exclude_documents(documents: Iterable[tuple[str, str]]) -> Json:
    """Exclude each pair of an index name and a document id, with one clause for each index."""
    ids_by_index: dict[str, list[str]] = {}
    for index, id in documents:
        ids_by_index.setdefault(index, []).append(id)
    return match_none_of(*(match_documents(index, ids) for index, ids in ids_by_index.items()))


def build_constant_score(score: float, query: Json) -> Json:
    return {"constant_score": {"filter": query, "boost": score}}


def build_included_terms_agg(field: str, values: Sequence[int]) -> Json:
    """Build a bucket for each value. A filter on an unindexed number would test every value on every post."""
    return {"terms": {"field": field, "include": values, "size": len(values)}}


def build_sort(field: str, order: str) -> Json:
    """Sort documents without the field last, also in an index that does not map it."""
    unmapped_type = "date" if field == TIME else "long"
    # `_last` is the default, but unless it is explicit OpenSearch skips those documents when paging.
    return {field: {"order": order, "missing": "_last", "unmapped_type": unmapped_type}}


EARLIEST_FIRST = [build_sort(TIME, "asc"), build_sort(ARRIVAL, "asc")]
