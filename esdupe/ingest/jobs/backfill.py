"""`backfill`: adds `dupe` in place to documents that other programs wrote."""

import logging
import math
import time
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import msgspec

from esdupe.config import UNSET_FIELDS, Fields, resolve_fields
from esdupe.engine import is_retryable
from esdupe.errors import ServerError
from esdupe.indices.alias_filters import encode_selection
from esdupe.indices.change_feed import ChangePage
from esdupe.indices.checkpoints import (
    CheckpointStore,
    GlobalCheckpoints,
    JobCheckpoint,
    fetch_global_checkpoints,
)
from esdupe.indices.manager import build_replaced_index_error
from esdupe.indices.metadata import IndexMetadata
from esdupe.indices.validation import is_write_blocked, validate_rewrite, validate_writable
from esdupe.ingest.context import IngestContext
from esdupe.ingest.enricher import EnrichmentTask
from esdupe.ingest.executor import BatchTask, Sequencer
from esdupe.ingest.jobs.reconcile import Reconciler
from esdupe.ingest.jobs.runner import JobOptions, JobRunner
from esdupe.ingest.jobs.stored_documents import (
    StoredBatch,
    check_explicit_fields,
    detect_index_fields,
    iter_stored_batches,
)
from esdupe.ingest.jobs.survey import STATE_INDEX_CHANGE, UNENRICHED_QUERY, count_documents
from esdupe.ingest.report import Report, ReportCollector, Survey
from esdupe.ingest.session import WriteSession
from esdupe.ingest.updater import (
    DocumentUpdate,
    build_update_search_body,
    collect_permanent_failures,
    update_documents,
)
from esdupe.schema.fields import ARRIVAL, format_backfill_job

log = logging.getLogger("esdupe.backfill")

MAX_PASSES = 3  # without `follow`, however busy the index is

POLL_INTERVAL_SECONDS = 0.5
RECONCILE_INTERVAL_SECONDS = 3
RECONCILE_BUDGET_SECONDS = 1  # in each iteration of `follow`
OUTAGE_DELAY_SECONDS = 3
SWEEP_INTERVAL_SECONDS = 600
LOG_INTERVAL_SECONDS = 10
MIN_LOGGED_BACKLOG = 50_000


class BackfillJob:
    """The constructor only validates: it raises whatever can be foreseen, and writes nothing."""

    def __init__(
        self, context: IngestContext, collector: ReportCollector, options: JobOptions, follow: bool
    ) -> None:
        self._context, self._manager, self._engine = context, context.manager, context.manager.engine
        self._collector, self._options, self._follow = collector, options, follow
        self._layout = self._manager.reload_layout()
        self._validate_indices()
        self._manager.validate_adoption(index for index in self._layout.indices if index.config is None)
        self._manager.validate_state_access()
        self._fields = resolve_fields(self._manager.options.fields, self._manager.get_stored_fields())
        if self._layout.config is None:
            self._fields = detect_index_fields(self._manager, self._layout, self._fields)
        else:
            check_explicit_fields(self._manager, self._layout)
        if blocked := [index for index in self._layout.indices if is_write_blocked(index) and not follow]:
            self._manager.refresh_indices(blocked)
            for index in blocked:
                if count_documents(self._engine, self._layout, [index])[1]:
                    validate_writable(index)
        self._service = context.get_service()
        self._reconciler = Reconciler(context, collector, options)
        self._runner = JobRunner(self._engine, options, CheckpointStore(self._manager))
        self._is_sliced = options.slice_count > 1
        self._is_first_pass = True  # later passes read this run's own writes again
        self._conflict_count, self._logged_at = 0, time.monotonic()
        self._blocked_names: set[str] = set()
        self._session: WriteSession | None = None
        self._swept_at, self._reconciled_at = -math.inf, time.monotonic()

    def survey_documents(self) -> Survey:
        indices = self._layout.indices
        self._manager.refresh_indices(indices)
        changes = [
            change
            for index in indices
            if not is_write_blocked(index)
            for change in self._manager.list_pending_changes(index, self._fields)
        ]
        changes.append(STATE_INDEX_CHANGE)
        counts = count_documents(self._engine, self._layout, indices)
        return Survey([index.name for index in indices], self._fields, *counts, changes)

    def run(self) -> None:
        self._manager.reset_bulk_refresh_intervals()
        self._follow_changes() if self._follow else self._catch_up()
        self.save_checkpoints()
        if not self._options.stop.is_set():
            self._context.refresh_summaries()

    def run_cycle(self, exclusive_range: tuple[GlobalCheckpoints, GlobalCheckpoints] | None = None) -> float:
        """Run one iteration of `follow`. Return the time (monotonic) at which its pass ended.

        `exclusive_range` holds the latest writes if this process made and enriched them all: it is skipped.
        """
        started_at = time.monotonic()
        indices = self._skip_blocked_indices(self._prepare_indices())
        self._run_pass(indices, exclusive_range[0] if exclusive_range else None)
        pass_ended_at = time.monotonic()
        if exclusive_range and not self._options.stop.is_set():
            for index in indices:
                end = exclusive_range[1].seq_nos.get(index.uuid, ())
                self._get_checkpoint(index).advance_shards(enumerate(end))
        self._retry_failures(indices)
        if started_at - self._swept_at > SWEEP_INTERVAL_SECONDS and not self._is_sliced:
            self._sweep_unenriched(indices)
            self._swept_at = time.monotonic()
        is_due = exclusive_range or started_at - self._reconciled_at > RECONCILE_INTERVAL_SECONDS
        if is_due and self._reconciler.run(
            exclusive_range=exclusive_range,
            max_rounds=1,
            deadline=time.monotonic() + RECONCILE_BUDGET_SECONDS,
        ):
            self._reconciled_at = time.monotonic()
        self._runner.checkpoints.save_if_due()
        self._context.refresh_summaries_if_due()
        return pass_ended_at

    def save_checkpoints(self) -> None:
        self._runner.checkpoints.save_all()
        self._reconciler.save_checkpoints()

    def _catch_up(self) -> None:
        indices = self._prepare_indices()
        with WriteSession(
            self._context, self._collector, self._reconciler, None if self._is_sliced else 0
        ) as session:
            self._session = session
            self._retry_failures(indices)
            # Another pass of a slice would read what the other slices wrote.
            for _ in range(1 if self._is_sliced else MAX_PASSES):
                attempt_count = self._collector.write_count + self._conflict_count
                self._run_pass(indices)
                if (
                    self._options.stop.is_set()
                    or self._collector.write_count + self._conflict_count == attempt_count
                ):
                    break
                if current := session.fetch_checkpoints_if_sole_writer():
                    for index in indices:
                        self._get_checkpoint(index).advance_shards(
                            enumerate(current.seq_nos.get(index.uuid, ()))
                        )
                    break
            self._sweep_unenriched(indices)
        self._manager.refresh_indices(indices)

    def _follow_changes(self) -> None:
        """Run until the stop event is set, through outages of the server."""
        stop, previous_started_at = self._options.stop, time.monotonic()
        max_lag, logged_write_count = 0.0, 0
        while not stop.is_set():
            started_at = time.monotonic()
            try:
                # The oldest write that this pass can have seen came just after the previous one started.
                max_lag = max(max_lag, self.run_cycle() - previous_started_at)
                previous_started_at = started_at
                if self._options.on_pass:
                    self._options.on_pass(time.monotonic() - started_at)
            except ServerError as error:
                if not (
                    _is_block_error(error) or is_retryable(error.status, {error.error_type}, unattended=True)
                ):
                    raise
                log.warning("%s (retrying)", error)
                stop.wait(OUTAGE_DELAY_SECONDS)
            if stop.wait(started_at + POLL_INTERVAL_SECONDS - time.monotonic()):
                break
            if time.monotonic() - self._logged_at > LOG_INTERVAL_SECONDS:
                log.info(
                    "lag at most %.1f s; %d enriched",
                    max_lag,
                    self._collector.write_count - logged_write_count,
                )
                self._logged_at, max_lag = time.monotonic(), 0.0
                logged_write_count = self._collector.write_count
        log.info(
            "stopping; lag at most %.1f s; %d enriched",
            max_lag,
            self._collector.write_count - logged_write_count,
        )

    def _validate_indices(self) -> None:
        for index in self._layout.require_indices():
            validate_rewrite(index)
            try:
                if not is_write_blocked(index):
                    self._manager.validate_rewrite_access(index)
            except ServerError as error:
                # The block is newer than the layout. Access is validated again before the first write.
                if not (self._follow and _is_block_error(error)):
                    raise

    def _prepare_indices(self) -> list[IndexMetadata]:
        """Install the mapping where it is missing, as after a rollover. Return the enriched indices."""
        self._layout = self._manager.get_layout(POLL_INTERVAL_SECONDS)
        if not self._layout.indices:
            raise build_replaced_index_error(self._layout.name)
        self._validate_indices()
        config = msgspec.structs.replace(self._manager.build_config(self._fields), fields=self._fields)
        self._manager.install_mapping(
            [index for index in self._layout.indices if not is_write_blocked(index)], config
        )
        if self._manager.options.fields != UNSET_FIELDS:
            self._manager.store_fields(self._fields)
        return [
            index if is_write_blocked(index) else self._manager.prepare_index(index)
            for index in self._manager.get_enriched_indices()
        ]

    def _skip_blocked_indices(self, indices: list[IndexMetadata]) -> list[IndexMetadata]:
        blocked_names = {index.name for index in self._layout.indices if is_write_blocked(index)}
        for name in sorted(blocked_names - self._blocked_names):
            log.warning("index %r has a write block: it is skipped until the block is removed", name)
        self._blocked_names = blocked_names
        return [index for index in indices if not is_write_blocked(index)]

    def _get_checkpoint(self, index: IndexMetadata) -> JobCheckpoint:
        """Each combination of fields and alias filter has a checkpoint of its own."""
        crc = compute_job_crc(self._fields, encode_selection(self._layout, index))
        job = format_backfill_job(self._options.slice_number, self._options.slice_count, crc)
        return self._runner.checkpoints.get_checkpoint(job, index)

    def _run_pass(self, indices: Sequence[IndexMetadata], end: GlobalCheckpoints | None = None) -> None:
        current = (end or fetch_global_checkpoints(self._engine, indices)).seq_nos
        changed = [
            index
            for index in indices
            if index.uuid in current and self._get_checkpoint(index).seq_nos != current[index.uuid]
        ]
        self._manager.refresh_indices(changed)
        for index in changed:
            checkpoint, until = self._get_checkpoint(index), current[index.uuid]
            body = build_update_search_body([index]) | {"docvalue_fields": [ARRIVAL]}
            if not self._runner.process_changes(
                self._layout, checkpoint, until, body, partial(self._process_changes, checkpoint, until)
            ):
                return
        self._is_first_pass = False

    def _retry_failures(self, indices: Sequence[IndexMetadata]) -> None:
        for checkpoint in (self._get_checkpoint(index) for index in indices if not is_write_blocked(index)):
            body = build_update_search_body([checkpoint.index])
            self._runner.retry_failures(
                self._layout, checkpoint, body, partial(self._create_tasks, checkpoint)
            )

    def _sweep_unenriched(self, indices: Sequence[IndexMetadata]) -> None:
        """Check coverage against the server: enrich whatever has no `dupe` behind the checkpoints.

        Those of a slice are not all its own, so it checks what was written during its pass instead.
        """
        current = fetch_global_checkpoints(self._engine, indices).seq_nos
        self._manager.refresh_indices(indices)
        for checkpoint in map(self._get_checkpoint, indices):
            index, seq_nos = checkpoint.index, list(checkpoint.seq_nos)
            seq_no_range = (
                (seq_nos, current[index.uuid]) if self._is_sliced else ([-1] * len(seq_nos), seq_nos)
            )
            query = {
                "bool": {"filter": UNENRICHED_QUERY, "must_not": {"ids": {"values": checkpoint.retry_ids}}}
            }
            body = build_update_search_body([index]) | {"query": query}
            self._runner.process_matches(
                self._layout, index, seq_no_range, body, partial(self._create_tasks, checkpoint)
            )

    def _process_changes(
        self, checkpoint: JobCheckpoint, until: list[int], page: ChangePage
    ) -> Iterator[BatchTask]:
        backlog = sum(until) - sum(checkpoint.seq_nos)
        if backlog > MIN_LOGGED_BACKLOG and time.monotonic() - self._logged_at > LOG_INTERVAL_SECONDS:
            log.info("%s: lag of up to %s writes", checkpoint.index.name, f"{backlog:,}")
            self._logged_at = time.monotonic()
        current_count = len(page.hits)
        for stored in iter_stored_batches(page.hits, self._fields, skip_current=self._service.profile):
            current_count -= len(stored.hits) + len(stored.batch.failures)
            yield partial(self._enrich_batch, checkpoint, stored, page)
        self._collector.add_report(Report(unchanged=current_count if self._is_first_pass else 0))

    def _create_tasks(self, checkpoint: JobCheckpoint, page: ChangePage) -> Iterator[BatchTask]:
        """Enrich every hit, whether or not its `dupe` looks current."""
        for stored in iter_stored_batches(page.hits, self._fields):
            yield partial(self._enrich_batch, checkpoint, stored, page)

    def _enrich_batch(
        self, checkpoint: JobCheckpoint, stored: StoredBatch, page: ChangePage, sequencer: Sequencer
    ) -> None:
        index = checkpoint.index

        def write_updates(documents: list[bytes]) -> Report:
            updates = list(map(DocumentUpdate, stored.hits, documents, strict=True))
            results = update_documents(self._manager, index, updates, self._options.guard, page.read_at)
            if self._session:
                self._session.record_writes(zip((hit.id for hit in stored.hits), results, strict=True))
            self._conflict_count += any(result.status == 409 for result in results)
            failures = collect_permanent_failures(stored.hits, results)
            return Report(updated=sum(not result.error for result in results), failures=failures)

        task = EnrichmentTask(
            stored.batch, self._context.image_access, index.name, stored.own_fields, stored.dupes
        )
        report = self._service.write_batch(task, write_updates, sequencer) if stored.hits else Report()
        report.failures = stored.batch.failures + stored.relocate_failures(report.failures)
        self._collector.add_report(
            self._runner.retries.record_outcomes(checkpoint, [hit.id for hit in stored.hits], report)
        )


def compute_job_crc(fields: Fields, selection: bytes) -> int:
    """Return the part of a checkpoint's key that identifies `fields` and an alias filter's `selection`."""
    return zlib.crc32(msgspec.json.encode(replace(fields, id=None)) + selection)


def _is_block_error(error: ServerError) -> bool:
    return error.error_type == "cluster_block_exception"
