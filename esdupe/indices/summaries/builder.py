"""Advances summaries to the shards' current position. This needs the `manage` privilege, and writes nothing.

The parts are merged as in a log-structured tree, by aggregating their posts again. Adding the bounds instead
would raise the bound of the unlisted keys with each write, and would never lower one after a deletion.
"""

import time
from collections.abc import Mapping, Sequence

from esdupe.engine import Plan, search, shards
from esdupe.indices.metadata import IndexMetadata, build_read_params
from esdupe.indices.summaries.bounds import (
    Bounds,
    Json,
    build_per_shard_body,
    compute_count_bounds,
    tune_terms_agg,
)
from esdupe.indices.summaries.summary import DAY_MILLIS, Part, Summary, compute_link_digest
from esdupe.schema.fields import CLUSTER, KEY, LINKS, TIME

MAX_TAIL_POSTS = 10_000  # a longer tail is worth a new part
MAX_INDICES = 300  # each needs two clauses in the query for the tail, and servers allow 1,024
MAX_PART_KEYS = 5_000
MAX_DAY_KEYS = 500  # also the minimum of a part
POSTS_PER_KEY = 40
MAX_DAYS = 8  # covers the last seven days at any hour
MAX_WRITES_WITHOUT_ORDINALS = 1_000_000  # in a shard, whose heap then holds each of their keys
MIN_SIZE_RATIO = 4  # between a part and the next


def select_indices(indices: Sequence[IndexMetadata], field: str) -> list[IndexMetadata]:
    """Return the indices that can have a summary. Field-level security hides a field from the mapping."""
    return [
        index
        for index in indices
        if index.config and index.has_seq_nos and {field, KEY, TIME} <= index.fields.keys()
    ][-MAX_INDICES:]


def fetch_checkpoints(indices: Sequence[IndexMetadata]) -> Plan[dict[str, int]]:
    """Return, by UUID, the sequence number up to which all shards of each index have completed every write.

    One number serves all shards because a query cannot tell them apart. An index that has an unavailable
    shard is omitted.
    """
    by_name = yield from shards.fetch_global_checkpoints(index.name for index in indices)
    return {
        index.uuid: min(by_name[index.name])
        for index in indices
        if len(by_name.get(index.name, ())) == index.shard_count
    }


def count_unsummarized_writes(index: IndexMetadata, summary: Summary, checkpoints: Mapping[str, int]) -> int:
    return max(checkpoints.get(index.uuid, -1) - summary.checkpoint, 0) * index.shard_count


def advance_summary(
    index: IndexMetadata, field: str, summary: Summary, checkpoint: int, is_opensearch: bool
) -> Plan[Summary]:
    """Return `summary` extended to `checkpoint`, which `fetch_checkpoints` returned."""
    if checkpoint <= summary.checkpoint or not (yield from shards.try_refresh(index.name)):
        return summary
    parts, after = list(summary.parts), summary.checkpoint
    while parts and parts[-1].until - parts[-1].after < MIN_SIZE_RATIO * (checkpoint - after):
        after = parts.pop().after
    return Summary((*parts, (yield from _build_part(index, field, after, checkpoint, is_opensearch))))


def _build_part(index: IndexMetadata, field: str, after: int, until: int, is_opensearch: bool) -> Plan[Part]:
    # A post without content has a cluster but no key, and shares nothing.
    exists_query = {"exists": {"field": KEY if field == CLUSTER else field}}
    filters = [{"range": {"_seq_no": {"gt": after, "lte": until}}}, exists_query]

    def run_search(body: Json, *extra_filters: Json) -> Plan[Json]:
        body = {"track_total_hits": False, "query": {"bool": {"filter": [*filters, *extra_filters]}}} | body
        return search(index.name, body, build_read_params([index]) | {"request_cache": "false"})

    # Under document-level security the counts would be too low for other readers. It rejects `profile`.
    yield from run_search({"size": 0, "profile": True}, {"match_none": {}})
    overview = yield from run_search(
        {"size": 0, "track_total_hits": True, "aggs": {"times": {"stats": {"field": TIME}}}}
    )
    post_count, times = overview["hits"]["total"]["value"], overview["aggregations"]["times"]
    time_range = (int(times["min"]), int(times["max"])) if times["count"] else None
    witnesses: dict[str, tuple[int, int]] = {}

    # Global ordinals cover the whole shard, however small the part is.
    is_small_part = until - after <= min(until // 8, MAX_WRITES_WITHOUT_ORDINALS)

    def fetch_bounds(size: int, *extra_filters: Json) -> Plan[Bounds]:
        # Each listed key costs a term look-up. Longer shard lists would lower the bounds by very little.
        terms_agg: Json = {"terms": {"field": field, "size": size, "shard_size": size}}
        terms_agg = tune_terms_agg(terms_agg, 0 if is_small_part else post_count)
        if field == LINKS:
            terms_agg["aggs"] = {name: {name: {"field": "_seq_no"}} for name in ("min", "max")}
        body = build_per_shard_body({"keys": terms_agg}, is_opensearch)
        terms_result = (yield from run_search(body, *extra_filters))["aggregations"]["keys"]
        return _convert_to_bounds(terms_result, witnesses if field == LINKS else None)

    total = yield from fetch_bounds(min(max(post_count // POSTS_PER_KEY, MAX_DAY_KEYS), MAX_PART_KEYS))
    days, day_starts = {}, _list_day_starts(time_range)
    for day in day_starts:
        limits = {"gte": day} | ({} if day == day_starts[-1] else {"lt": day + DAY_MILLIS})
        day_query = {"range": {TIME: limits | {"format": "epoch_millis"}}}
        days[day] = yield from fetch_bounds(MAX_DAY_KEYS, day_query)
    return Part(after, until, post_count, time_range, total, days, witnesses)


def _convert_to_bounds(terms_result: Json, witnesses: dict[str, tuple[int, int]] | None) -> Bounds:
    """With `witnesses`, replace each link with its digest, and add the link's witnesses."""
    listed, unlisted = compute_count_bounds(terms_result)
    if unlisted:  # single posts would only take up space
        listed = {
            item["key"]: listed[item["key"]] for item in terms_result["buckets"] if item["doc_count"] > 1
        }
    if witnesses is None:
        return Bounds(listed, unlisted)
    digest_bounds: dict[str, float] = {}
    for bucket in terms_result["buckets"]:
        if bucket["key"] in listed:
            digest = compute_link_digest(bucket["key"])
            digest_bounds[digest] = listed[bucket["key"]]
            witnesses.setdefault(digest, (int(bucket["min"]["value"]), int(bucket["max"]["value"])))
    return Bounds(digest_bounds, unlisted)


def _list_day_starts(time_range: tuple[int, int] | None) -> range:
    """Return the latest days of `time_range` that have begun, or none if one day holds all of it."""
    if time_range is None:
        return range(0)
    first_day, last_day = (
        time_range[0] // DAY_MILLIS,
        min(time_range[1], int(time.time() * 1000)) // DAY_MILLIS,
    )
    if first_day >= last_day:
        return range(0)
    return range(
        max(first_day, last_day - MAX_DAYS + 1, 0) * DAY_MILLIS, last_day * DAY_MILLIS + 1, DAY_MILLIS
    )
