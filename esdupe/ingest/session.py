"""Brackets a job's writes in intervals, and reconciles each interval as cheaply as it can.

A sole writer has seen every document, so its writes need no check. It is recognised by the shards' sequence
numbers, which must have grown by its own writes alone. Otherwise the other writes are read once, which
advances the Bloom filters, and those that share a band with another post are checked.
"""

from collections import defaultdict
from collections.abc import Iterable
from itertools import compress
from typing import Self

import numpy as np

from esdupe.engine import BulkItemResult
from esdupe.indices.checkpoints import GlobalCheckpoints, fetch_global_checkpoints
from esdupe.indices.validation import is_rewritable
from esdupe.ingest.candidates import LookupScope
from esdupe.ingest.changed_posts import HashedMembers, iter_changed_posts
from esdupe.ingest.context import IngestContext
from esdupe.ingest.jobs.reconcile import MAX_ROUNDS, Reconciler
from esdupe.ingest.journal import WriteJournal
from esdupe.ingest.report import ReportCollector


class WriteSession:
    """A context manager that reconciles the writes made inside it, which `collector` must count.

    `max_filter_reads` is the number of stored documents that may be read to build Bloom filters; None builds
    none. Without a `reconciler` there is no filter either, and another process must reconcile.
    """

    def __init__(
        self,
        context: IngestContext,
        collector: ReportCollector,
        reconciler: Reconciler | None,
        max_filter_reads: int | None = None,
    ) -> None:
        self._manager, self._window = context.manager, context.window
        self._assigner = context.get_service().assigner
        self._filters, self._max_filter_reads = self._assigner.filters, max_filter_reads
        self._collector, self._reconciler = collector, reconciler
        self._start, self._start_write_count = GlobalCheckpoints({}), 0
        self._journal, self._has_earlier_batches = WriteJournal(), False
        self._owns_assigner = False  # false also while another thread's session does
        self.exclusive_range: tuple[GlobalCheckpoints, GlobalCheckpoints] | None = None
        """The last finished interval, if this job made all its writes."""
        self.has_unchecked_moves = False
        """Whether the last reconciliation moved documents, which the next one checks again."""

    @property
    def has_filters(self) -> bool:
        return self._filters.is_active

    def __enter__(self) -> Self:
        self._owns_assigner = bool(self._reconciler) and self._assigner.session_lock.acquire(blocking=False)
        try:
            if self._owns_assigner:
                indices = self._manager.get_enriched_indices()
                self._start = fetch_global_checkpoints(self._manager.engine, indices)
            self._start_interval(
                self._max_filter_reads, set() if self._start.is_idle else {*self._start.seq_nos}
            )
        except BaseException:
            self._release_assigner()
            raise
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        try:
            for round_number in range(MAX_ROUNDS if error_type is None else 0):
                if round_number:
                    self._start_interval(None, set())
                self._finish_interval()
                if not self.has_unchecked_moves:
                    break
            if self._owns_assigner and error_type is None:
                self._filters.save_filters(is_final=True)
        finally:
            self._release_assigner()

    def restart_interval(self, max_filter_reads: int | None) -> bool:
        """Reconcile the writes so far. Return whether this was the sole writer."""
        start = self._start
        self._finish_interval()
        changed_uuids = {uuid for uuid, end in self._start.seq_nos.items() if end != start.seq_nos.get(uuid)}
        if self._owns_assigner:
            self._filters.save_filters(is_final=False)
        self._start_interval(max_filter_reads, set() if self.exclusive_range else changed_uuids)
        return self.exclusive_range is not None

    def record_writes(self, writes: Iterable[tuple[str, BulkItemResult]]) -> None:
        """Spare a batch's documents, each with its id, a check. Their look-up must be of this interval."""
        writes_by_index = defaultdict(list)
        for id, result in writes:
            if not result.error and result.seq_no >= 0:
                writes_by_index[result.index].append((id, result.seq_no))
        for index_name, index_writes in writes_by_index.items() if self._owns_assigner else ():
            ids, seq_nos = zip(*index_writes, strict=True)
            self._journal.add_writes(index_name, ids, seq_nos)
            self._filters.add_ids(index_name, ids)

    def fetch_checkpoints_if_sole_writer(self) -> GlobalCheckpoints | None:
        """Return the current checkpoints if every write in this interval was this job's own."""
        current = self._fetch_checkpoints()
        return current if self._is_sole_writer(current) else None

    def _fetch_checkpoints(self) -> GlobalCheckpoints:
        return fetch_global_checkpoints(self._manager.engine, self._manager.reload_layout().enriched_indices)

    def _count_own_writes(self) -> int:
        return self._collector.write_count - self._start_write_count

    def _is_sole_writer(self, end: GlobalCheckpoints) -> bool:
        return (
            self._owns_assigner
            and not (self._has_earlier_batches or self._assigner.has_unwritten_batches)
            and end.is_idle
            and end.count_writes_since(self._start) == self._count_own_writes()
        )

    def _start_interval(self, max_filter_reads: int | None, busy_uuids: set[str]) -> None:
        if not self._owns_assigner:
            self._assigner.refresh_and_reset_cache()
            return
        if max_filter_reads is not None:
            self._filters.prepare_filters(self._start, max_filter_reads)
        self._filters.set_expected_writers(self._start, busy_uuids)
        if self.exclusive_range and not self.has_unchecked_moves:
            self._assigner.confirm_cache()
        else:  # after the checkpoints, so that the look-ups see every write before them
            self._assigner.refresh_and_reset_cache()
        self._journal, self._has_earlier_batches = WriteJournal(), self._assigner.has_unwritten_batches
        self._start_write_count = self._collector.write_count

    def _finish_interval(self) -> None:
        """The next interval starts at this one's end, unless the job was stopped."""
        self.exclusive_range, self.has_unchecked_moves = None, False
        if not self._reconciler:
            return
        if not self._owns_assigner:
            self._reconciler.run()
            self._reconciler.save_checkpoints()
            return
        start, end, update_count = self._start, self._fetch_checkpoints(), self._reconciler.update_count
        if self._is_sole_writer(end):
            self.exclusive_range = start, end
            self._manager.refresh_indices(self._manager.get_enriched_indices())
            self._filters.extend_coverage(start, end, self._journal.write_count == self._count_own_writes())
        elif not self._check_writes(self._reconciler, end):
            return
        self._reconciler.run(exclusive_range=(start, end), max_rounds=1)
        self._reconciler.save_checkpoints()
        self._start, self.has_unchecked_moves = end, self._reconciler.update_count > update_count

    def _check_writes(self, reconciler: Reconciler, end: GlobalCheckpoints) -> bool:
        """Reconcile the interval, and add its writes to the filters. Return False if stopped."""
        indices = [index for index in self._manager.get_enriched_indices() if index.uuid in end.seq_nos]
        self._manager.refresh_indices(indices)
        start, journal, reconciled = self._start, self._journal, reconciler.get_checkpoints(indices)
        # Among many writers, another has checked most of the interval. What it has not seen includes ours.
        if 2 * end.count_writes_since(reconciled) < end.count_writes_since(start) - journal.write_count:
            start, journal = reconciled, WriteJournal()
        for index in indices:
            after, until = start.get_shards(index), end.get_shards(index)
            for posts in iter_changed_posts(self._manager, index, after, until, journal):
                if reconciler.is_stopped:
                    return False
                scope = LookupScope(indices, self._window, posts.times, index.name)
                for group in posts.groups if is_rewritable(index) else ():
                    self._check_members(reconciler, scope, group, start)
                self._filters.add_posts(index, posts)
        self._filters.extend_coverage(start, end, has_ids=True)
        return True

    def _check_members(
        self, reconciler: Reconciler, scope: LookupScope, group: HashedMembers, start: GlobalCheckpoints
    ) -> None:
        rows = {member: row for row, member in enumerate(group.members)}
        lookups = self._filters.plan_checks(scope, group.items.bands[list(rows.values())], start)
        is_shared = np.logical_or.reduce([bands.any(axis=1) for _, bands in lookups])
        reconciler.merge_clusters(scope, group.modality, list(compress(rows, is_shared)), lookups)

    def _release_assigner(self) -> None:
        if self._owns_assigner:
            self._owns_assigner = False
            self._filters.clear_filters()
            self._assigner.session_lock.release()
