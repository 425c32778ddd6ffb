"""Runs the backfill and reconciliation beside the proxy, for the writes that it could not enrich alone."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from esdupe.indices.checkpoints import GlobalCheckpoints
from esdupe.indices.metadata import IndexConfig, Layout
from esdupe.indices.validation import is_rewritable, validate_rewrite
from esdupe.ingest.context import IngestContext
from esdupe.ingest.jobs.backfill import OUTAGE_DELAY_SECONDS, POLL_INTERVAL_SECONDS, BackfillJob
from esdupe.ingest.jobs.bulk_load import MAX_FILTER_READS
from esdupe.ingest.jobs.runner import JobOptions
from esdupe.ingest.report import ReportCollector
from esdupe.monitoring import Monitor
from esdupe.proxy.intervals import IntervalTracker
from esdupe.proxy.targets import has_writes
from esdupe.proxy.throttled_log import ThrottledLog
from esdupe.records import Failure
from esdupe.schema.fields import RECONCILE_JOB

INTERVAL_SECONDS = 10  # the time between two pauses of the enriched writes
FINAL_CYCLE_SECONDS = 1.5
STOP_TIMEOUT_SECONDS = 1.5


def is_reconciled(layout: Layout, until: GlobalCheckpoints) -> bool:
    """Return whether the saved checkpoints of reconciliation have reached `until`."""
    indices = filter(is_rewritable, layout.enriched_indices)
    saved = GlobalCheckpoints({index.uuid: index.get_checkpoint(RECONCILE_JOB) for index in indices})
    return saved.is_at_or_after(until)


class Follower:
    """The constructor raises what a backfill of the existing indices would, and writes nothing."""

    def __init__(
        self, context: IngestContext, tracker: IntervalTracker, options: JobOptions, monitor: Monitor
    ) -> None:
        self._context, self._manager, self._tracker = context, context.manager, tracker
        self._options, self._monitor, self._log = options, monitor, ThrottledLog()
        self._collector = ReportCollector(self._log_failure, monitor.record_progress)
        self._is_finishing = threading.Event()
        self._job: BackfillJob | None = None
        self._job_config: IndexConfig | None = None
        self._has_earlier_writes = True  # some may precede the interval, and not be processed yet
        self._paused_at = -math.inf
        layout = self._manager.reload_layout()
        for index in layout.indices:
            validate_rewrite(index)
        self._manager.validate_adoption(index for index in layout.indices if index.config is None)
        self._manager.validate_state_access()
        self._get_job()

    @contextmanager
    def run_in_background(self) -> Iterator[None]:
        """Leave it after the last write, which a final cycle then covers."""
        self._tracker.start_interval(MAX_FILTER_READS)
        self._monitor.start_job()
        thread = threading.Thread(target=self._follow_changes, name="follower", daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._is_finishing.set()
            thread.join(FINAL_CYCLE_SECONDS)
            self._options.stop.set()
            thread.join(STOP_TIMEOUT_SECONDS)  # a later run repeats whatever has no checkpoint yet

    def _follow_changes(self) -> None:
        delay, is_final = 0.0, False
        while not is_final:
            is_final = self._is_finishing.wait(delay)
            started_at = time.monotonic()
            try:
                had_interval = self._tracker.interval_start is not None
                if job := self._get_job():
                    self._run_cycle(job, is_final)
                elif had_interval:  # its indices have been deleted
                    self._tracker.end_interval()
                self._monitor.record_pass(time.monotonic() - started_at)
                delay = started_at + POLL_INTERVAL_SECONDS - time.monotonic()
            except Exception as error:  # forwarding must go on
                self._log.log_warning("the backfill failed, and is retried", error)
                self._job, delay = None, OUTAGE_DELAY_SECONDS
                with suppress(Exception):  # other writers would go unnoticed in the interval
                    self._tracker.end_interval()

    def _get_job(self) -> BackfillJob | None:
        """Return None until there is a document in which to detect the fields."""
        layout = self._manager.get_layout(POLL_INTERVAL_SECONDS)
        if self._job and layout.config != self._job_config:  # the index may have been recreated
            self._job = None
        if not self._job and (layout.config or has_writes(self._manager, layout)):
            self._job = BackfillJob(self._context, self._collector, self._options, follow=True)
            self._job_config, self._has_earlier_writes = layout.config, True
        return self._job

    def _run_cycle(self, job: BackfillJob, is_final: bool) -> None:
        tracker = self._tracker
        if tracker.interval_start and tracker.has_other_writes():
            tracker.end_interval()
            self._paused_at = time.monotonic()  # another writer is likely to go on
        is_pause_due = time.monotonic() - self._paused_at > INTERVAL_SECONDS
        if not (start := tracker.interval_start):
            job.run_cycle()
            if is_pause_due and not is_final:
                tracker.start_interval()
                self._has_earlier_writes, self._paused_at = True, time.monotonic()
        elif self._has_earlier_writes and not is_final:
            job.run_cycle((start, start))
            # A cycle reconciles only for a limited time.
            self._has_earlier_writes = not is_reconciled(self._manager.get_layout(), start)
            self._paused_at = time.monotonic()
        elif is_pause_due or is_final:
            job.run_cycle(tracker.restart_interval())
            self._paused_at = time.monotonic()
        if is_final:
            job.save_checkpoints()
            tracker.end_interval()  # saves the band filter

    def _log_failure(self, failure: Failure) -> None:
        # What follows a colon is the server's message, which may quote the post.
        cause = f"{failure.place}: {failure.reason.partition(':')[0]}"
        self._log.log_warning("the backfill cannot enrich a document", cause)
