"""Value counts of a field in an index."""

from typing import Any

from esdupe.engine import Plan, search
from esdupe.errors import InputError
from esdupe.indices.mapped_fields import STRING_TYPES, resolve_keyword_field
from esdupe.indices.metadata import resolve_indices

MAX_DISTINCT_VALUES = 5_000_000

_PAGE_SIZE = 10_000


def count_in_index(index: str, field: str, query: dict[str, Any] | None = None) -> Plan[dict[str, int]]:
    """Count the documents that hold each value of a keyword field.

    Args:
        index: An index, alias, data stream or pattern. It need not be enriched.
        field: A keyword field, or a text field with a `keyword` subfield.
        query: A query that the documents must match. The default is all documents.

    Returns:
        A plan for `Engine.run` or `AsyncEngine.run`. Its result maps each value to its document count.

    Raises:
        InputError: No index matches, `field` is missing or not a keyword field, or it has more than
            5,000,000 distinct values.
        ServerError: The server rejected a request, or a shard failed.
    """
    layout = yield from resolve_indices(index)
    layout.require_indices()
    keyword_field = resolve_keyword_field(layout, field, [STRING_TYPES])
    composite = {"size": _PAGE_SIZE, "sources": [{"value": {"terms": {"field": keyword_field}}}]}
    body = {"size": 0, "track_total_hits": False, "query": query or {"match_all": {}}}
    # The first request also estimates the cardinality, so that a field of ids is rejected before it is read.
    aggs = {"values": {"composite": composite}, "distinct": {"cardinality": {"field": keyword_field}}}
    counts: dict[str, int] = {}
    while True:
        results = (yield from search(index, body | {"aggs": aggs}))["aggregations"]
        page = results["values"]
        counts.update((bucket["key"]["value"], bucket["doc_count"]) for bucket in page["buckets"])
        if max(len(counts), results.get("distinct", {}).get("value", 0)) > MAX_DISTINCT_VALUES:
            raise InputError(
                f"field {field!r} has more than {MAX_DISTINCT_VALUES:,} distinct values: narrow the query"
            )
        if len(page["buckets"]) < _PAGE_SIZE:
            return counts
        aggs = {"values": {"composite": composite | {"after": page["after_key"]}}}
