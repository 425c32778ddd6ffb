"""The plans that read corrections for display."""

from collections.abc import Iterable
from itertools import batched
from typing import get_args

from esdupe.engine import Plan
from esdupe.query.arguments import check_choice, get_group_field
from esdupe.query.context import IndexRef, SearchContext, create_context
from esdupe.query.curation.overlay import Overlay
from esdupe.query.curation.samples import EARLY_POSTS_AGGS, fetch_row_samples
from esdupe.query.curation.store import fetch_entries, fetch_overlay
from esdupe.query.hits import build_post, get_hits
from esdupe.query.ranking.bucket_stats import aggregate_by_key
from esdupe.query.results import By, Correction, CorrectionBy

_ROWS_PER_REQUEST = 200


def list_corrections(index_ref: IndexRef, by: CorrectionBy | None) -> Plan[list[Correction]]:
    if by is not None:
        check_choice("by", by, CorrectionBy)
    context = yield from create_context(index_ref)
    corrections = []
    for current_by in [by] if by else get_args(CorrectionBy):
        entries = (yield from fetch_entries(context, current_by)).entries
        rows = yield from describe_rows(context, current_by, entries.to_overlay(), entries.get_keys())
        corrections += sorted(rows, key=lambda row: (-row.count, row.cluster))
    return corrections


def fetch_row_members(index_ref: IndexRef, id: str, by: By) -> Plan[list[str]]:
    check_choice("by", by, By)
    overlay = yield from fetch_overlay((yield from create_context(index_ref)), by)
    return list(overlay.get_members(id))


def describe_rows(
    context: SearchContext, by: CorrectionBy, overlay: Overlay, keys: Iterable[str]
) -> Plan[list[Correction]]:
    """Describe each row that has one of `keys`. The state index holds no text, so the posts supply it."""
    context = context.with_overlay(overlay)
    corrections = []
    for row_keys in batched(dict.fromkeys(map(overlay.get_row_key, keys)), _ROWS_PER_REQUEST):
        buckets = yield from aggregate_by_key(context, get_group_field(by), row_keys, EARLY_POSTS_AGGS)
        early_hits = {key: get_hits(bucket["first"]) for key, bucket in buckets.items()}
        samples = yield from fetch_row_samples(context, get_group_field(by), early_hits)
        for key in row_keys:
            count, text = 0, ""
            if bucket := buckets.get(key):
                sample = build_post(samples[key], context.config.fields)
                count, text = bucket["doc_count"], sample.get_display_text()
            members = list(overlay.merged.get(key, ()))
            corrections.append(
                Correction(by, key, key in overlay.muted, overlay.get_label(key), members, count, text)
            )
    return corrections
