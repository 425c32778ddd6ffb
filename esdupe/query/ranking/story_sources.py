"""What a ranking by story reads besides the clusters' rows, from an index or from a `PostDatabase`."""

from collections.abc import Sequence
from itertools import batched, islice

from esdupe.config import Profile
from esdupe.engine import Plan
from esdupe.query.clauses import EARLIEST_FIRST
from esdupe.query.context import SearchContext
from esdupe.query.curation.overlay import Overlay
from esdupe.query.hits import build_post, get_hits
from esdupe.query.ranking.bucket_details import add_origins, fetch_rows
from esdupe.query.ranking.bucket_stats import (
    AUTHORS_PRECISION,
    BucketStats,
    aggregate_by_key,
    estimate_author_error,
    fetch_bucket_stats,
)
from esdupe.query.ranking.stories import StorySelection, StoryStats, build_story, combine_stats
from esdupe.query.story_results import STORY_ID_SEPARATOR, Story
from esdupe.schema.fields import CLUSTER
lazy from esdupe.query.ranking.post_database import PostDatabase

_TEXTS_PER_REQUEST = 1000


def select_index_stories(
    selection: StorySelection,
    top_buckets: Sequence[BucketStats],
    context: SearchContext,
    previous_context: SearchContext | None,
) -> Plan[list[BucketStats]]:
    """Complete `selection`, and return the clusters of its stories."""
    buckets = selection.select_clusters(top_buckets)
    keys = [stats.key for stats in buckets]
    texts = yield from _fetch_first_texts(context, keys)
    if previous_context:
        previous_buckets = yield from fetch_bucket_stats(previous_context, CLUSTER, keys)
        previous_counts = {stats.key: stats.post_count for stats in previous_buckets}
        for stats in buckets:
            stats.growth = stats.post_count - previous_counts.get(stats.key, 0)
    selection.group_clusters(buckets, texts, context.config.profile, context.overlay)
    if selection.needs_all_author_counts:
        yield from _count_authors(context, selection.stories)
        selection.select_top_stories()
    else:
        selection.select_top_stories()
        yield from _count_authors(context, [story for story in selection.stories if len(story.clusters) > 1])
    return selection.cluster_buckets


def select_file_stories(
    selection: StorySelection, database: PostDatabase, profile: Profile, overlay: Overlay
) -> list[BucketStats]:
    """Complete `selection`, and return the clusters of its stories."""
    ranked_buckets = database.iter_top_buckets(selection.cluster_minimums, selection.cluster_rank)
    buckets = selection.select_clusters(list(islice(ranked_buckets, selection.depth)))
    texts = [database.find_first_and_sample(stats)[0].text for stats in buckets]
    selection.group_clusters(buckets, texts, profile, overlay)
    for story in selection.stories:
        story.author_count = database.count_authors([stats.key for stats in story.clusters])
    selection.select_top_stories()
    return selection.cluster_buckets


def fetch_story(
    unfiltered_context: SearchContext, context: SearchContext, id: str, sum_fields: Sequence[str]
) -> Plan[Story | None]:
    """Count the clusters that `id` lists, without grouping them again."""
    keys = list(dict.fromkeys(map(context.overlay.get_row_key, id.split(STORY_ID_SEPARATOR))))
    buckets = yield from fetch_bucket_stats(context, CLUSTER, keys, sum_fields=sum_fields)
    if not buckets:
        return None
    story = combine_stats(buckets, context.overlay)
    yield from _count_authors(context, [story])
    rows = yield from fetch_rows(context, CLUSTER, buckets)
    rows = yield from add_origins(unfiltered_context, context, CLUSTER, rows)
    return build_story(story, {row.cluster: row for row in rows})


def merge_story_clusters(context: SearchContext, stories: Sequence[Sequence[str]]) -> SearchContext:
    """Return a context that counts the cluster ids of each story as one row, under the first of them."""
    merged = {members[0]: tuple(members) for members in stories if len(members) > 1}
    return context.with_overlay(Overlay(merged=merged))


def _fetch_first_texts(context: SearchContext, keys: Sequence[str]) -> Plan[list[str]]:
    aggs, texts = {"first": {"top_hits": {"size": 1, "sort": EARLIEST_FIRST}}}, {}
    for batch in batched(keys, _TEXTS_PER_REQUEST):
        for key, bucket in (yield from aggregate_by_key(context, CLUSTER, batch, aggs)).items():
            texts[key] = build_post(get_hits(bucket["first"])[0], context.config.fields).text
    return [texts.get(key, "") for key in keys]


def _count_authors(context: SearchContext, stories: Sequence[StoryStats]) -> Plan[None]:
    stories_by_key = {story.members[0]: story for story in stories}
    context = merge_story_clusters(context, [story.members for story in stories])
    keys = list(stories_by_key)
    for stats in (yield from fetch_bucket_stats(context, CLUSTER, keys, authors_precision=AUTHORS_PRECISION)):
        story = stories_by_key[stats.key]
        story.author_count, story.author_error = stats.author_count, estimate_author_error(stats.author_count)
