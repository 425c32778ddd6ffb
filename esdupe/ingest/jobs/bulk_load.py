"""`ingest`: enriches new documents and writes them to an index."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from esdupe.common.arrow_input import ArrowData, is_arrow_data
from esdupe.errors import InputError, UnreachableError
from esdupe.indices.metadata import IndexMetadata
from esdupe.ingest.context import IngestContext
from esdupe.ingest.executor import UNORDERED, OrderedExecutor, Sequencer
from esdupe.ingest.image_enricher import ImageAccess
from esdupe.ingest.indexer import IdState
from esdupe.ingest.jobs.reconcile import Reconciler
from esdupe.ingest.report import ReportCollector
from esdupe.ingest.session import WriteSession
from esdupe.ingest.stored_ids import JobIdResolver, StoredIdResolver
from esdupe.records import Batch, Document, Failure
from esdupe.records.batch import Chunk
from esdupe.records.batching import consume_in_chunks
from esdupe.records.document_ids import IdAssigner
from esdupe.records.stream import (
    ChunkSource,
    ExtractionOptions,
    FieldResolutionError,
    extract_batches,
    ignore_notice,
)

RECONCILE_INTERVAL_SECONDS = 15
BURST_RECONCILE_INTERVAL_SECONDS = 30
# A burst is an interval with more documents than this, at more than this many a second.
MIN_BURST_SIZE = 10_000
MIN_BURST_RATE = 3_000
MIN_FILTERED_BATCH_SIZE = 500  # a load whose first batch is smaller starts without filters
MAX_FILTER_READS = 100_000  # a few seconds of reading, which spare a burst most of its look-ups


class BulkLoadJob:
    """One run. With `reconcile` off, reconciliation is left to another process."""

    def __init__(
        self,
        context: IngestContext,
        collector: ReportCollector,
        reconcile: bool,
        image_access: ImageAccess,
        notify: Callable[[str], None] = ignore_notice,
    ) -> None:
        self._context, self._manager, self._collector = context, context.manager, collector
        self._manager.reload_layout()
        if reconcile:
            self._manager.validate_state_access()
        self._service, self._image_access = context.get_service(), image_access
        self._reconcile = reconcile
        self._executor = OrderedExecutor()
        self._id_resolver = JobIdResolver(
            partial(context.create_id_resolver, notify=notify),
            self._executor,
            not self._manager.get_layout().indices,
        )
        self._is_stream = False
        self._lock = threading.Lock()  # the reading thread and the timer share the executor and the session
        self._session: WriteSession | None = None
        self._written_indices: set[str] = set()
        self._interval_size, self._interval_started_at = 0, time.monotonic()
        self._is_first_interval, self._is_burst = True, False
        self._timer_error: BaseException | None = None

    def load_documents(self, documents: Iterable[Document] | ArrowData, stop: threading.Event) -> None:
        self._is_stream = not (isinstance(documents, Sized) or is_arrow_data(documents))

        def iter_batches(chunks: Iterator[Chunk]) -> Iterator[Batch]:
            ids = IdAssigner(self._is_stream, ignore_notice)
            options = ExtractionOptions(self._manager.options.fields, stored_fields)
            source = ChunkSource(
                "document", iter(lambda: None if stop.is_set() else next(chunks, None), None)
            )
            for batch in extract_batches(source, options):
                ids.assign_ids(batch)
                yield batch

        def report_unconsumed(document: Document) -> None:
            self._collector.add_failures(
                [Failure("a later document", "not written: the job failed", document)]
            )

        stored_fields = self._manager.get_stored_fields()
        consume_in_chunks(
            documents,
            lambda chunks: self.load_batches(iter_batches(chunks), stop, is_repeatable=False),
            report_unconsumed,
            self._context.batch_size,
        )

    def load_batches(self, batches: Iterator[Batch], stop: threading.Event, is_repeatable: bool) -> None:
        """Write `batches`, which must have ids. They are searchable on return.

        After an error this sets `stop`, which must end `batches`, and reports what they had already read.
        An input that `is_repeatable` is spared that if nothing was written.
        """
        is_reachable = True
        try:
            with ExitStack() as session_stack:
                with self._executor, self._reconcile_periodically():
                    for batch in batches:
                        self._collector.add_failures(batch.failures)
                        if len(batch):
                            with self._lock:
                                self._submit_batch(batch, session_stack, is_repeatable)
                self._raise_timer_error()
        except BaseException as error:
            is_reachable = not isinstance(error, UnreachableError)
            if not is_repeatable:
                stop.set()
                self._report_remaining(batches, error)
            raise
        finally:
            if self._written_indices and is_reachable:
                self._set_burst(False)
                self._manager.refresh_indices(self._manager.get_enriched_indices())
        if self._written_indices:
            self._context.refresh_summaries()

    def _submit_batch(self, batch: Batch, session_stack: ExitStack, is_repeatable: bool) -> None:
        try:
            self._raise_timer_error()
            index = self._manager.prepare_write_index(batch.fields)
            if self._session is None:  # only now does the index exist
                self._session = session_stack.enter_context(self._create_session(len(batch)))
            if self._is_first_interval and self._interval_size > MIN_BURST_SIZE:  # detect a burst early
                self._restart_interval()
            resolver = self._id_resolver.resolve_ids(batch, self._is_stream or batch.origin == "stdin")
        except BaseException as error:
            if self._written_indices or not is_repeatable:
                self._report_unwritten(batch, error)
            raise
        self._written_indices.add(index.name)
        self._interval_size += len(batch)
        self._executor.submit(partial(self._write_batch, batch, index, resolver), set(batch.ids))

    def _create_session(self, first_batch_size: int) -> WriteSession:
        self._manager.reset_bulk_refresh_intervals()
        self._reconcile &= all(index.has_seq_nos for index in self._manager.get_enriched_indices())
        reconciler = Reconciler(self._context, self._collector) if self._reconcile else None
        max_filter_reads = 4 * first_batch_size if first_batch_size >= MIN_FILTERED_BATCH_SIZE else None
        return WriteSession(self._context, self._collector, reconciler, max_filter_reads)

    def _report_remaining(self, batches: Iterator[Batch], error: BaseException) -> None:
        with suppress(InputError):  # the input may now end in the middle of a record
            if isinstance(error, FieldResolutionError):
                self._collector.add_failures(error.iter_failures())
            for batch in batches:
                self._collector.add_failures(batch.failures)
                self._report_unwritten(batch, error)

    def _write_batch(
        self, batch: Batch, index: IndexMetadata, resolver: StoredIdResolver | None, sequencer: Sequencer
    ) -> None:
        """With `resolver`, the ids of `batch` are not resolved yet."""
        try:
            task = self._context.create_task(batch, index, self._image_access)
            indexer = self._context.create_indexer(
                batch, index, IdState.UNRESOLVED if resolver else IdState.RESOLVED
            )
            report = self._service.write_batch(task, indexer.write_documents, sequencer)
            assert self._session
            self._session.record_writes(indexer.writes)
            rows = sorted(indexer.deferred_rows)
            if rows:  # the second write reports their unreadable images
                documents = {id(batch.documents[row]) for row in rows}
                report.failures = [
                    failure for failure in report.failures if id(failure.record) not in documents
                ]
            self._collector.add_report(report)
            deferred = resolver.resolve_deferred(batch, rows) if resolver and rows else None
        except BaseException as error:
            self._report_unwritten(batch, error)
            raise
        if deferred:
            self._write_batch(deferred, index, None, UNORDERED)

    def _report_unwritten(self, batch: Batch, error: BaseException) -> None:
        """A pipe cannot be read again, so the documents go into the failures."""
        reason = f"possibly not written: {error}"
        self._collector.add_failures(
            Failure(batch.get_location(row), reason, document) for row, document in enumerate(batch.documents)
        )

    def _restart_interval(self) -> None:
        assert self._session
        self._executor.wait_for_all()
        rate = self._interval_size / (time.monotonic() - self._interval_started_at)
        is_large = self._interval_size > MIN_BURST_SIZE
        max_filter_reads = 4 * self._interval_size if self._session.has_filters else None
        if is_large:  # at any rate, since the rate is low until the filters are loaded
            max_filter_reads = max(MAX_FILTER_READS, self._interval_size)
        was_sole_writer = self._session.restart_interval(max_filter_reads)
        self._context.refresh_summaries_if_due()
        if self._reconcile:  # writers that see each other late split more clusters
            self._set_burst(is_large and rate > MIN_BURST_RATE and was_sole_writer)
        self._interval_size, self._interval_started_at, self._is_first_interval = 0, time.monotonic(), False

    def _set_burst(self, is_burst: bool) -> None:
        for index in self._manager.reload_layout().indices:
            if index.name in self._written_indices:
                self._manager.set_bulk_refresh_interval(index, is_burst)
        self._is_burst = is_burst

    def _raise_timer_error(self) -> None:
        if self._timer_error:
            raise self._timer_error

    @contextmanager
    def _reconcile_periodically(self) -> Iterator[None]:
        """Use a thread of its own, since an idle pipe blocks the reading one."""
        finished = threading.Event()

        def run_timer() -> None:
            while not self._timer_error and not finished.wait(
                BURST_RECONCILE_INTERVAL_SECONDS if self._is_burst else RECONCILE_INTERVAL_SECONDS
            ):
                with self._lock:
                    try:
                        if (
                            self._interval_size
                            or self._is_burst
                            or (self._session and self._session.has_unchecked_moves)
                        ):
                            self._restart_interval()
                    except BaseException as error:
                        self._timer_error = error

        thread = threading.Thread(target=run_timer, daemon=True)
        thread.start()
        try:
            yield
        finally:
            finished.set()
            thread.join()
