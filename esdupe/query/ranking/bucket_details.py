"""The rows of a ranking: the top buckets with their authors, timelines and posts."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import batched

from esdupe.common.time import millis_to_datetime
from esdupe.engine import Plan
from esdupe.query.clauses import EARLIEST_FIRST, Json
from esdupe.query.context import SearchContext
from esdupe.query.curation.overlay import Overlay
from esdupe.query.curation.samples import fetch_row_samples
from esdupe.query.hits import build_post, get_hits
from esdupe.query.ranking.bucket_stats import (
    BucketStats,
    aggregate_by_key,
    build_author_count_agg,
    estimate_author_error,
    get_author_count,
)
from esdupe.query.ranking.representative import EARLY_POST_COUNT
from esdupe.query.ranking.timeline import TimeAxis, choose_time_axis
from esdupe.query.results import Post, Shared, Timeline
from esdupe.schema.fields import AUTHOR, TIME

_BUCKETS_PER_REQUEST = 200  # each returns its early posts, which may be long articles


def build_row(
    stats: BucketStats,
    author_error: int,
    timeline: Timeline | None,
    first: Post,
    sample: Post,
    overlay: Overlay,
) -> Shared:
    return Shared(
        cluster=stats.key,
        count=stats.post_count,
        text=sample.get_display_text(),
        authors=stats.author_count,
        authors_error=author_error,
        engagement=stats.engagement,
        growth=stats.growth,
        first_time=millis_to_datetime(stats.first_time),
        last_time=millis_to_datetime(stats.last_time),
        timeline=timeline,
        first=first,
        sample=sample,
        single_author=stats.author_count == 1 and stats.authored_post_count >= stats.post_count,
        origin=first,
        label=overlay.get_label(stats.key),
        members=list(overlay.merged.get(stats.key, ())),
    )


def build_detail_aggs(author_count_agg: Json, axis: TimeAxis | None) -> Json:
    aggs = {
        "authors": author_count_agg,
        "first": {"top_hits": {"size": EARLY_POST_COUNT, "sort": EARLIEST_FIRST}},
    }
    if axis:
        interval = f"{axis.step_millis // 1000}s"
        aggs["timeline"] = {"date_histogram": {"field": TIME, "fixed_interval": interval, "min_doc_count": 1}}
    return aggs


def fetch_rows(context: SearchContext, field: str, top_buckets: Sequence[BucketStats]) -> Plan[list[Shared]]:
    """Return a row for each bucket, in order. Skip a bucket whose posts have all been deleted meanwhile."""
    axis, fields = choose_time_axis(top_buckets), context.config.fields
    aggs = build_detail_aggs((yield from build_author_count_agg(context, len(top_buckets))), axis)
    stats_by_key = {stats.key: stats for stats in top_buckets}
    rows = {}
    for keys in batched(stats_by_key, _BUCKETS_PER_REQUEST):
        buckets = yield from aggregate_by_key(context, field, keys, aggs)
        early_hits = {key: get_hits(bucket["first"]) for key, bucket in buckets.items()}
        sample_hits = yield from fetch_row_samples(context, field, early_hits)
        for key, bucket in buckets.items():
            stats_by_key[key].author_count = stats_by_key[key].author_count or get_author_count(bucket)
        yield from _count_authored_posts(context, field, [stats_by_key[key] for key in buckets])
        for key, bucket in buckets.items():
            stats = stats_by_key[key]
            timeline = axis and axis.build_timeline(
                (step["key"], step["doc_count"]) for step in bucket["timeline"]["buckets"]
            )
            first, sample = build_post(early_hits[key][0], fields), build_post(sample_hits[key], fields)
            author_error = estimate_author_error(stats.author_count)
            rows[key] = build_row(stats, author_error, timeline, first, sample, context.overlay)
    return [rows[key] for key in stats_by_key if key in rows]


def _count_authored_posts(context: SearchContext, field: str, buckets: Sequence[BucketStats]) -> Plan[None]:
    """Only `single_author` needs this count, so the posts of other rows are not read again."""
    stats_by_key = {stats.key: stats for stats in buckets if stats.author_count == 1}
    aggs = {"authored": {"value_count": {"field": AUTHOR}}}
    for key, bucket in (yield from aggregate_by_key(context, field, list(stats_by_key), aggs)).items():
        stats_by_key[key].authored_post_count = bucket["authored"]["value"]


def add_origins(
    unfiltered_context: SearchContext, context: SearchContext, field: str, rows: list[Shared]
) -> Plan[list[Shared]]:
    """Set the `origin` of rows that were fetched in `context`. Without a filter, it is their `first`."""
    if context.filter_query == unfiltered_context.filter_query:
        return rows
    aggs = {"first": {"top_hits": {"size": 1, "sort": EARLIEST_FIRST}}}
    origins = {}
    for keys in batched((row.cluster for row in rows), _BUCKETS_PER_REQUEST):
        for key, bucket in (yield from aggregate_by_key(unfiltered_context, field, keys, aggs)).items():
            origins[key] = build_post(get_hits(bucket["first"])[0], context.config.fields)
    return [replace(row, origin=origins.get(row.cluster, row.first)) for row in rows]
