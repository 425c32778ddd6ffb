"""Runs a `WriteSession` around the proxy's writes, to find the intervals in which it was the only writer.

The writes of such an interval need neither a backfill nor reconciliation, and their look-ups use the band
filter. An interval starts and ends in a pause, when no enriched write is in progress.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from esdupe.indices.checkpoints import GlobalCheckpoints, fetch_global_checkpoints
from esdupe.ingest.context import IngestContext
from esdupe.ingest.jobs.bulk_load import MAX_FILTER_READS, MIN_BURST_SIZE
from esdupe.ingest.jobs.reconcile import Reconciler
from esdupe.ingest.jobs.runner import JobOptions
from esdupe.ingest.report import Report, ReportCollector
from esdupe.ingest.session import WriteSession

MAX_PAUSE_SECONDS = 2
MAX_QUIET_FILTER_READS = 2000  # outside a burst, since writes wait for these reads


class _Interval(NamedTuple):
    session: WriteSession
    start: GlobalCheckpoints
    write_count: int  # at its start


class IntervalTracker:
    """Thread-safe."""

    def __init__(self, context: IngestContext) -> None:
        self._context, self._manager, self._collector = context, context.manager, ReportCollector()
        self._condition, self._session_lock = threading.Condition(), threading.RLock()
        self._paused_until, self._pending_count = 0.0, 0
        self._interval: _Interval | None = None
        self._session_stack = ExitStack()

    @property
    def interval_start(self) -> GlobalCheckpoints | None:
        """None if there is no interval."""
        interval = self._interval
        return interval.start if interval else None

    def begin_writes(self, count: int) -> None:
        """Announce up to `count` enriched documents, before their look-up."""
        with self._condition:
            self._condition.wait_for(lambda: not self._paused_until, self._paused_until - time.monotonic())
            self._pending_count += count

    def end_writes(self, count: int, stored_count: int) -> None:
        """End a `begin_writes(count)`, of whose documents `stored_count` were stored with `dupe`."""
        with self._condition:
            self._pending_count -= count
            self._collector.add_report(Report(created=stored_count))
            self._condition.notify_all()

    def has_other_writes(self) -> bool:
        """Return whether the current interval certainly has other writes. This needs no pause."""
        interval, current = self._interval, self._fetch_checkpoints()
        with self._condition:
            own_count = self._collector.write_count + self._pending_count
        return not interval or current.count_writes_since(interval.start) > own_count - interval.write_count

    def start_interval(self, max_filter_reads: int = MAX_QUIET_FILTER_READS) -> None:
        """Start an interval unless there is one. `max_filter_reads` is as for `WriteSession`."""
        with self._session_lock:
            if self._interval:
                return
        with self._pause_writes() as is_drained:
            if is_drained and not self._interval and self._manager.get_enriched_indices():
                # A stopped reconciler checks nothing, which keeps the pause short. The follower's own does.
                options = JobOptions()
                options.stop.set()
                reconciler = Reconciler(self._context, ReportCollector(), options)
                session = WriteSession(self._context, self._collector, reconciler, max_filter_reads)
                self._record_start(self._session_stack.enter_context(session))

    def restart_interval(self) -> tuple[GlobalCheckpoints, GlobalCheckpoints] | None:
        """Return the interval's range and start the next, if the proxy was the only writer. Else end it.

        If the writes in progress outlast the pause, the interval goes on and the range is empty.
        """
        with self._pause_writes() as is_drained:
            interval = self._interval
            if interval and not is_drained:
                return interval.start, interval.start
            if interval and (end := interval.session.fetch_checkpoints_if_sole_writer()):
                if write_count := self._collector.write_count - interval.write_count:
                    is_burst = write_count > MIN_BURST_SIZE
                    interval.session.restart_interval(
                        MAX_FILTER_READS if is_burst else MAX_QUIET_FILTER_READS
                    )
                self._record_start(interval.session)
                return interval.start, end
        self.end_interval()
        return None

    def end_interval(self) -> None:
        with self._session_lock:
            self._interval = None
            self._session_stack.close()

    def _record_start(self, session: WriteSession) -> None:
        """It follows the session's own start, so that the session verifies all of the range."""
        write_count = self._collector.write_count
        self._interval = _Interval(session, self._fetch_checkpoints(), write_count)

    def _fetch_checkpoints(self) -> GlobalCheckpoints:
        return fetch_global_checkpoints(self._manager.engine, self._manager.get_layout().indices)

    @contextmanager
    def _pause_writes(self) -> Iterator[bool]:
        """Hold back new enriched writes for a limited time, and yield whether the others have ended."""
        with self._session_lock:
            try:
                with self._condition:
                    self._paused_until = time.monotonic() + MAX_PAUSE_SECONDS
                    is_drained = self._condition.wait_for(lambda: not self._pending_count, MAX_PAUSE_SECONDS)
                yield is_drained
            finally:
                with self._condition:
                    self._paused_until = 0.0
                    self._condition.notify_all()
