"""Value counts of keyword fields."""

from collections.abc import Sequence
from typing import Any

from esdupe.engine import Plan
from esdupe.indices.mapped_fields import (
    check_not_nested,
    list_keyword_fields,
    list_numeric_fields,
    resolve_keyword_field,
)
from esdupe.indices.summaries.bounds import build_terms_agg
from esdupe.query.arguments import check_range
from esdupe.query.clauses import Json
from esdupe.query.context import IndexRef, create_context, fetch_layout
from esdupe.query.filters import Filter
from esdupe.query.results import Facet, FacetValue

MAX_FACET_VALUES = 1000
MAX_DEFAULT_FACETS = 20
_EXTRA_SHARD_SIZE = 1000  # the counts of a field with fewer values are exact


def fetch_facet_fields(index_ref: IndexRef) -> Plan[list[str]]:
    return list_keyword_fields((yield from fetch_layout(index_ref)))


def fetch_numeric_fields(index_ref: IndexRef) -> Plan[list[str]]:
    return list_numeric_fields((yield from fetch_layout(index_ref)))


def count_facets(
    index_ref: IndexRef, fields: Sequence[str] | None, size: int, where: Filter | None, query: Any
) -> Plan[list[Facet]]:
    check_range("size", size, 1, MAX_FACET_VALUES)
    context = yield from create_context(index_ref, where, query)
    if fields is None:
        fields = list_keyword_fields(context.layout)[:MAX_DEFAULT_FACETS]
    names = [fields] if isinstance(fields, str) else list(fields)
    if not names:
        return []
    for name in names:
        check_not_nested(context.layout, name, "name a keyword field of the post itself")
    aggs = {
        str(position): build_terms_agg(resolve_keyword_field(context.layout, name), size, _EXTRA_SHARD_SIZE)
        for position, name in enumerate(names)
    }
    results = yield from context.aggregate(aggs)
    return [_build_facet(name, results[str(position)]) for position, name in enumerate(names)]


def _build_facet(name: str, terms_result: Json) -> Facet:
    values = [
        FacetValue(str(bucket.get("key_as_string", bucket["key"])), bucket["doc_count"])
        for bucket in terms_result["buckets"]
    ]
    return Facet(
        name, values, terms_result["sum_other_doc_count"], terms_result["doc_count_error_upper_bound"]
    )
