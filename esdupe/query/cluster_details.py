"""One row of a ranking, with its variants."""

from collections.abc import Sequence
from typing import Any

from esdupe.engine import Plan
from esdupe.indices.mapped_fields import resolve_numeric_field
from esdupe.query.arguments import check_range, get_group_field, normalize_names
from esdupe.query.context import IndexRef, create_context
from esdupe.query.curation.store import fetch_overlay
from esdupe.query.filters import Filter
from esdupe.query.hits import build_post
from esdupe.query.ranking.bucket_details import add_origins, fetch_rows
from esdupe.query.ranking.bucket_stats import fetch_bucket_stats
from esdupe.query.ranking.representative import fetch_top_variants, fetch_variant_stats
from esdupe.query.ranking.story_sources import fetch_story, merge_story_clusters
from esdupe.query.results import By, Cluster, Shared, Variant
from esdupe.schema.dupe import format_cluster_id
lazy from esdupe.text.comparing import compute_text_diff

MAX_VARIANTS = 1000


def fetch_cluster(
    index_ref: IndexRef,
    id: str,
    by: By,
    variants: int,
    engagement: str | Sequence[str] | None,
    where: Filter | None,
    query: Any,
) -> Plan[Cluster | None]:
    check_range("variants", variants, 1, MAX_VARIANTS)
    field = get_group_field(by)
    unfiltered_context = yield from create_context(index_ref)
    overlay = yield from fetch_overlay(unfiltered_context, "cluster" if by == "story" else by)
    unfiltered_context = unfiltered_context.with_overlay(overlay)
    context = unfiltered_context.with_filter((where or Filter()).with_query(query))
    id = context.overlay.get_row_key(id)
    sum_fields = [resolve_numeric_field(context.layout, name) for name in normalize_names(engagement)]
    summary: Shared | None
    if by == "story":
        if summary := (yield from fetch_story(unfiltered_context, context, id, sum_fields)):
            id, context = summary.members[0], merge_story_clusters(context, [summary.members])
    else:
        stats = yield from fetch_bucket_stats(context, field, [id], sum_fields=sum_fields)
        rows = yield from fetch_rows(context, field, stats)
        summary = next(iter((yield from add_origins(unfiltered_context, context, field, rows))), None)
    if summary is None:
        return None
    top_variants = yield from fetch_top_variants(context, field, [id], variants)
    variant_stats = yield from fetch_variant_stats(context, field, top_variants)
    listed_variants = []
    for variant, post_count, hit in variant_stats.get(id, []):
        post = build_post(hit, context.config.fields)
        similarity, spans = compute_text_diff(post.get_display_text(), summary.text, context.config.profile)
        listed_variants.append(Variant(format_cluster_id(variant), post_count, similarity, spans, post))
    other_post_count = max(summary.count - sum(variant.count for variant in listed_variants), 0)
    return Cluster(summary, listed_variants, other_post_count, id in context.overlay.muted)
