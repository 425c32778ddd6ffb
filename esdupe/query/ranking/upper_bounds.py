"""Upper bounds from aggregations over all matching posts. Their cost grows with the number of those posts."""

import math
from collections.abc import Sequence

from esdupe.engine import Plan
from esdupe.indices.summaries.bounds import (
    Bounds,
    add_bounds,
    build_per_shard_body,
    build_terms_agg,
    compute_count_bounds,
    tune_terms_agg,
)
from esdupe.query.clauses import Json
from esdupe.query.context import SearchContext
from esdupe.query.ranking.bucket_stats import build_sum_aggs, get_total_sum

COMPOSITE_PAGE_SIZE = 20_000

type ScanPage = tuple[dict[str, float], Json | None]  # upper bounds by key, and the next page's `after_key`


def find_by_post_count(context: SearchContext, field: str, size: int, post_count: int) -> Plan[Bounds]:
    aggs = {"keys": tune_terms_agg(build_terms_agg(field, size), post_count)}
    response = yield from _aggregate_per_shard(context, aggs)
    return compute_count_bounds(response["aggregations"]["keys"])


def find_by_sum(
    context: SearchContext, field: str, size: int, post_count: int, sum_fields: Sequence[str]
) -> Plan[Bounds | None]:
    """Bound the sum of each of `sum_fields` separately, and add the bounds.

    Return None if a value is negative, because a partial sum then gives no bound on the total.
    """
    terms = {"field": field, "size": size, "shard_size": size, "order": {"sum": "desc"}}
    aggs: Json = {}
    for position, sum_field in enumerate(sum_fields):
        terms_agg = {"terms": terms, "aggs": {"sum": {"sum": {"field": sum_field}}}}
        aggs[f"keys_{position}"] = tune_terms_agg(terms_agg, post_count)
        aggs[f"min_{position}"] = {"min": {"field": sum_field}}
    # One request, so that all fields see the same posts: either every list of buckets is complete or none is.
    response = yield from _aggregate_per_shard(context, aggs)
    results, shard_count = response["aggregations"], response["_shards"]["total"]
    field_bounds = []
    for position in range(len(sum_fields)):
        terms_result = results[f"keys_{position}"]
        if terms_result["sum_other_doc_count"] and (results[f"min_{position}"]["value"] or 0) < 0:
            return None
        field_bounds.append(_compute_sum_bounds(terms_result, shard_count))
    if all(bounds.unlisted == -math.inf for bounds in field_bounds):
        return Bounds(add_bounds(Bounds(bounds.listed, 0) for bounds in field_bounds).listed, -math.inf)
    return add_bounds(field_bounds)


def scan_buckets(
    context: SearchContext, field: str, min_count: int, sum_fields: Sequence[str], after_key: Json | None
) -> Plan[ScanPage]:
    """Return the exact counts or sums of one page of all buckets."""
    composite = {"size": COMPOSITE_PAGE_SIZE, "sources": [{"key": {"terms": {"field": field}}}]}
    if after_key:
        composite["after"] = after_key
    results = yield from context.aggregate(
        {"keys": {"composite": composite, "aggs": build_sum_aggs(sum_fields)}}
    )
    page = results["keys"]
    scores = {
        bucket["key"]["key"]: get_total_sum(bucket, sum_fields) if sum_fields else bucket["doc_count"]
        for bucket in page["buckets"]
        if bucket["doc_count"] >= min_count
    }
    return scores, page["after_key"] if len(page["buckets"]) == COMPOSITE_PAGE_SIZE else None


def _aggregate_per_shard(context: SearchContext, aggs: Json) -> Plan[Json]:
    is_opensearch = yield from context.index_ref.is_opensearch()
    return (yield from context.search(build_per_shard_body(aggs, is_opensearch)))


def _compute_sum_bounds(terms_result: Json, shard_count: int) -> Bounds:
    sums = {bucket["key"]: bucket["sum"]["value"] for bucket in terms_result["buckets"]}
    if not terms_result["sum_other_doc_count"]:
        return Bounds(sums, -math.inf)
    # No shard omitted a sum that is larger than the last listed one.
    error = min(sums.values()) * shard_count
    return Bounds({key: partial_sum + error for key, partial_sum in sums.items()}, error)
