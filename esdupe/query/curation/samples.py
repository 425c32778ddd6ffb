"""The samples of rows, some of which may be merged."""

from collections.abc import Mapping

from esdupe.engine import Plan
from esdupe.query.clauses import EARLIEST_FIRST, Json
from esdupe.query.context import SearchContext
from esdupe.query.curation.overlay import Overlay
from esdupe.query.hits import get_hits
from esdupe.query.ranking.bucket_stats import aggregate_by_key
from esdupe.query.ranking.representative import EARLY_POST_COUNT, fetch_samples

EARLY_POSTS_AGGS: Json = {"first": {"top_hits": {"size": EARLY_POST_COUNT, "sort": EARLIEST_FIRST}}}


def fetch_row_samples(
    context: SearchContext, field: str, early_hits: Mapping[str, list[Json]]
) -> Plan[dict[str, Json]]:
    """Like `fetch_samples`, but a merged row has the sample of its first member, if that has a match."""
    unmerged_context = context.with_overlay(Overlay())
    merged_keys = [key for key in early_hits if key in context.overlay.merged]
    buckets = yield from aggregate_by_key(unmerged_context, field, merged_keys, EARLY_POSTS_AGGS)
    own_hits = {key: get_hits(bucket["first"]) for key, bucket in buckets.items()}
    other_hits = {key: hits for key, hits in early_hits.items() if key not in own_hits}
    own_samples = yield from fetch_samples(unmerged_context, field, own_hits)
    return own_samples | (yield from fetch_samples(context, field, other_hits))
