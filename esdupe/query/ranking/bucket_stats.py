"""Exact statistics of specified buckets. These requests read no other posts and build no global ordinals."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched, chain
from typing import Any

from esdupe.engine import Plan
from esdupe.query.clauses import Json, match_terms
from esdupe.query.context import SearchContext
from esdupe.query.results import Rank
from esdupe.schema.fields import AUTHOR, TIME

MAX_FILTERS = 64  # in a `filters` aggregation, which may test each filter on each post
AUTHORS_PRECISION = 3000


@dataclass
class BucketStats:
    """The statistics of the posts that share `key`. Times are epoch milliseconds."""

    key: str
    post_count: int
    first_time: int | None
    last_time: int | None
    author_count: int = 0
    engagement: float | None = None
    authored_post_count: int = 0  # the posts that have an author
    short_post_count: int = 0  # the posts below the ranking's `min_words`
    growth: int | None = None

    def get_score(self, rank: Rank) -> float:
        match rank:
            case "posts":
                return self.post_count
            case "authors":
                return self.author_count
            case "engagement":
                return self.engagement or 0
            case "growth":
                return self.growth or 0

    def get_sort_key(self, rank: Rank) -> tuple[float, int, str]:
        return -self.get_score(rank), -self.post_count, self.key


def aggregate_by_key(
    context: SearchContext, field: str, keys: Sequence[str], aggs: Json, **body: Any
) -> Plan[dict[str, Json]]:
    """Return a bucket with the results of `aggs` for each of `keys` that has a post.

    The bucket of a row that `context.overlay` merges holds each post of its members once.
    """
    overlay = context.overlay
    filtered_keys = [key for key in keys if len(keys) <= MAX_FILTERS or key in overlay.merged]
    buckets: dict[str, Json] = {}
    for batch in batched(filtered_keys, MAX_FILTERS):
        members = [overlay.get_members(key) for key in batch]
        filters = [match_terms(field, row) if len(row) > 1 else {"term": {field: row[0]}} for row in members]
        batch_context = context.with_queries(match_terms(field, chain.from_iterable(members)))
        filters_agg = {"filters": {"filters": filters}, "aggs": aggs}
        results = yield from batch_context.aggregate({"keys": filters_agg}, **body)
        buckets |= zip(batch, results["keys"]["buckets"], strict=True)
    if other_keys := [key for key in keys if key not in buckets]:
        terms = {"field": field, "include": other_keys, "size": len(other_keys), "execution_hint": "map"}
        key_context = context.with_queries(match_terms(field, other_keys))
        results = yield from key_context.aggregate({"keys": {"terms": terms, "aggs": aggs}}, **body)
        buckets |= {bucket["key"]: bucket for bucket in results["keys"]["buckets"]}
    return {key: bucket for key, bucket in buckets.items() if bucket["doc_count"]}


def fetch_bucket_stats(
    context: SearchContext,
    field: str,
    keys: Sequence[str],
    *,
    authors_precision: int = 0,
    long_post_query: Json | None = None,
    sum_fields: Sequence[str] = (),
) -> Plan[list[BucketStats]]:
    """Count authors only if `authors_precision` is set, and short posts only if `long_post_query` is."""
    aggs: Json = {"times": {"stats": {"field": TIME}}} | build_sum_aggs(sum_fields)
    if authors_precision:
        aggs["authors"] = yield from build_author_count_agg(context, len(keys), authors_precision)
    if long_post_query:
        aggs["long"] = {"filter": long_post_query}
    return [
        BucketStats(
            key,
            bucket["doc_count"],
            _convert_to_int(bucket["times"]["min"]),
            _convert_to_int(bucket["times"]["max"]),
            get_author_count(bucket) if authors_precision else 0,
            get_total_sum(bucket, sum_fields) if sum_fields else None,
            short_post_count=bucket["doc_count"] - bucket["long"]["doc_count"] if long_post_query else 0,
        )
        for key, bucket in (yield from aggregate_by_key(context, field, keys, aggs)).items()
    ]


def fetch_author_counts(
    context: SearchContext, field: str, keys: Sequence[str], precision: int
) -> Plan[dict[str, int]]:
    aggs = {"authors": (yield from build_author_count_agg(context, len(keys), precision))}
    buckets = yield from aggregate_by_key(context, field, keys, aggs)
    return {key: get_author_count(bucket) for key, bucket in buckets.items()}


def build_sum_aggs(sum_fields: Sequence[str]) -> Json:
    return {f"sum_{position}": {"sum": {"field": field}} for position, field in enumerate(sum_fields)}


def get_total_sum(bucket: Json, sum_fields: Sequence[str]) -> float:
    """Add up the results of `build_sum_aggs(sum_fields)`."""
    return float(sum(bucket[f"sum_{position}"]["value"] for position in range(len(sum_fields))))


def build_author_count_agg(
    context: SearchContext, bucket_count: int, precision: int = AUTHORS_PRECISION
) -> Plan[Json]:
    options: Json = {"field": AUTHOR, "precision_threshold": precision}
    # OpenSearch uses no global ordinals here, and does not have the hint.
    if not (yield from context.index_ref.is_opensearch()):
        # Ordinals are faster, but cost each bucket one bit for every author in the segment.
        options["execution_hint"] = "segment_ordinals" if bucket_count <= MAX_FILTERS else "direct"
    return {"cardinality": options}


def get_author_count(bucket: Json) -> int:
    return int(min(bucket["authors"]["value"], bucket["doc_count"]))


def estimate_author_error(author_count: int) -> int:
    """Return three standard errors of HyperLogLog++, which is nearly exact up to its precision threshold."""
    return round(author_count * (0.002 if author_count <= AUTHORS_PRECISION else 0.025))


def _convert_to_int(value: float | None) -> int | None:
    return None if value is None else int(value)
