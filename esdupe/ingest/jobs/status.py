"""`status`: the coverage of an index and the lag of its jobs. It needs only a reader's privileges."""

import math
from collections.abc import Iterator
from typing import Any

from esdupe.engine import Engine, Hit, search, search_hits
from esdupe.errors import InputError
from esdupe.indices.alias_filters import encode_selection
from esdupe.indices.change_feed import MAX_PAGE_BYTES
from esdupe.indices.metadata import IndexMetadata, Layout, build_read_params, resolve_indices
from esdupe.indices.state import STATE_INDEX, list_state_documents
from esdupe.indices.validation import validate_open
from esdupe.ingest.jobs.backfill import compute_job_crc
from esdupe.ingest.jobs.survey import count_documents
from esdupe.ingest.operation_results import JobStatus, Status
from esdupe.schema.fields import ARRIVAL, PROGRESS_KEY, RECONCILE_JOB, format_backfill_job
lazy from esdupe.ingest.jobs.stored_documents import iter_stored_batches

_WATCH_KIND = "watch"  # of the state documents of the `watch` package, which is in a higher layer
_MAX_PAGE_SIZE = 2000
_FIRST_PAGE_SIZE = 100  # small, in case the documents are huge


def fetch_status(engine: Engine, name: str, sample_size: int | None) -> Status:
    """Check about `sample_size` of the latest enriched documents for staleness, or all if it is None."""
    if sample_size is not None and sample_size < 0:
        raise InputError(f"`sample_size` must be at least 0, not {sample_size}")
    layout = engine.run(resolve_indices(name))
    for index in layout.require_indices():
        validate_open(index)
    document_count, unenriched_count = count_documents(engine, layout, layout.indices)
    enriched_count = document_count - unenriched_count
    configs = [index.config for index in layout.indices if index.config]
    stale_count, checked_count = None, 0
    if configs and layout.is_current_format:
        is_exhaustive = sample_size is None or sample_size >= enriched_count
        stale_count, checked_count = _count_stale(engine, layout, None if is_exhaustive else sample_size)
    unfinished = [
        *("remove" for config in configs if config.is_removing),
        *("migrate" for config in configs if config.is_migrating),
    ]
    is_forbidden = any(index.state.is_forbidden for index in layout.indices)
    jobs = list(_measure_jobs(engine, layout))
    if configs and not is_forbidden:
        jobs += _measure_watches(engine, layout)
    return Status(
        indices=[index.name for index in layout.indices],
        documents=document_count,
        enriched=enriched_count,
        stale=stale_count,
        checked=checked_count,
        format=min((config.format for config in configs), default=None),
        unfinished=next(iter(unfinished), None),
        profile=configs[-1].profile if configs else None,
        fields=configs[-1].fields if configs else None,
        jobs=jobs,
        note=f"this user may not read the checkpoints in {STATE_INDEX}" if is_forbidden else None,
    )


def _measure_jobs(engine: Engine, layout: Layout) -> Iterator[JobStatus]:
    """An index without a checkpoint is wholly behind. Reconciliation ignores those that are not enriched."""
    for name, find_runs, indices in (
        ("backfill", _find_backfill_jobs, layout.indices),
        ("reconcile", _find_reconcile_jobs, layout.enriched_indices),
    ):
        jobs = [(index, find_runs(layout, index)) for index in indices if index.has_seq_nos]
        if not any(runs for _, runs in jobs):
            continue
        lag = retry_count = 0
        for index, runs in jobs:
            # A run has reached what all of its slices have. The run that is furthest counts.
            reached = [map(min, zip(*map(index.get_checkpoint, run), strict=True)) for run in runs]
            lag += _count_later(engine, layout, index, list(map(max, zip(*reached, strict=True))))
            retry_ids = index.state.retry_ids
            retry_count += len({id for run in runs for job in run for id in retry_ids.get(job, ())})
        yield JobStatus(name, lag, retry_count)


def _measure_watches(engine: Engine, layout: Layout) -> Iterator[JobStatus]:
    indices = [index for index in layout.enriched_indices if index.has_seq_nos]
    for watch in engine.run(list_state_documents(_WATCH_KIND, [layout.name])):
        checkpoints = watch.value.get("checkpoints", {})
        lag = sum(_count_later(engine, layout, index, checkpoints.get(index.uuid, [])) for index in indices)
        yield JobStatus(_WATCH_KIND, lag, len(watch.value.get("pending_alerts", ())))


def _count_later(engine: Engine, layout: Layout, index: IndexMetadata, seq_nos: list[int]) -> int:
    """Count the documents that were written after `seq_nos`, or all if that is empty."""
    count = 0
    for shard, seq_no in enumerate(seq_nos or [-1] * index.shard_count):
        body = _build_shard_body(index, {"range": {"_seq_no": {"gt": seq_no}}})
        body |= {"size": 0, "track_total_hits": True}
        response = engine.run(search(layout.name, body, build_read_params([index], shard)))
        count += response["hits"]["total"]["value"]
    return count


def _list_job_keys(index: IndexMetadata) -> set[str]:
    return {*index.state.checkpoints, *(index.meta.get(PROGRESS_KEY) or {}).get("done", ())}


def _find_reconcile_jobs(_: Layout, index: IndexMetadata) -> list[list[str]]:
    return [[RECONCILE_JOB]] if RECONCILE_JOB in _list_job_keys(index) else []


def _find_backfill_jobs(layout: Layout, index: IndexMetadata) -> list[list[str]]:
    """Return the keys of the slices of each run that had the stored fields, and covered `layout`."""
    if not index.config:
        return []
    keys = _list_job_keys(index)
    slice_counts = {int(count) for key in keys if (count := key.partition("/")[2].partition(" ")[0])}
    runs = [
        [
            format_backfill_job(number, count, compute_job_crc(index.config.fields, selection))
            for number in range(1, count + 1)
        ]
        for selection in {b"", encode_selection(layout, index)}
        for count in slice_counts
    ]
    return [run for run in runs if not keys.isdisjoint(run)]


def _count_stale(engine: Engine, layout: Layout, sample_size: int | None) -> tuple[int, int]:
    """Return the numbers of stale and of checked documents. An edit makes a document its shard's latest."""
    indices = [index for index in layout.enriched_indices if index.has_seq_nos]
    shard_count = sum(index.shard_count for index in indices) or 1
    limit = math.inf if sample_size is None else math.ceil(sample_size / shard_count)
    stale_count = checked_count = 0
    for index in indices:
        assert index.config
        for shard in range(index.shard_count):
            for hits in _iter_latest_hits(engine, layout, index, shard, limit):
                hits = [hit for hit in hits if hit.source]
                batches = iter_stored_batches(hits, index.config.fields, skip_current=index.config.profile)
                stale_count += sum(len(stored.hits) + len(stored.batch.failures) for stored in batches)
                checked_count += len(hits)
    return stale_count, checked_count


def _iter_latest_hits(
    engine: Engine, layout: Layout, index: IndexMetadata, shard: int, limit: float
) -> Iterator[list[Hit]]:
    body = _build_shard_body(index, {"exists": {"field": ARRIVAL}})
    # `_doc` separates the documents of a shrunk index, which share sequence numbers.
    sort = [{"_seq_no": {"order": "desc", "unmapped_type": "long"}}, "_doc"]  # a new index has no mapping
    body |= {"sort": sort, "docvalue_fields": [ARRIVAL], "track_total_hits": False}
    size = _FIRST_PAGE_SIZE
    while size := int(min(size, limit)):
        hits = engine.run(search_hits(layout.name, body | {"size": size}, build_read_params([index], shard)))
        yield hits
        if len(hits) < size:
            return
        limit, body["search_after"] = limit - size, hits[-1].sort
        fitting_count = MAX_PAGE_BYTES * size // (sum(len(hit.source) for hit in hits) + 1)
        size = max(1, min(fitting_count, _MAX_PAGE_SIZE))


def _build_shard_body(index: IndexMetadata, query: dict[str, Any]) -> dict[str, Any]:
    """The request names the layout, so that an alias's filter and privileges apply."""
    return {"query": {"bool": {"filter": [{"term": {"_index": index.name}}, query]}}}
