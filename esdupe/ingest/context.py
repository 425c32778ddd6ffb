"""What the write operations on one index share, and the two that handle a single call: `add` and `enrich`."""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import replace
from datetime import timedelta

from esdupe.common.arrow_input import ArrowData
from esdupe.config import Fields, is_read_alike
from esdupe.errors import ServerError
from esdupe.indices.dynamic_mapping import DynamicMapper
from esdupe.indices.manager import IndexManager
from esdupe.indices.metadata import IndexMetadata
from esdupe.indices.summaries.store import refresh_summaries
from esdupe.ingest.enricher import EnrichmentTask
from esdupe.ingest.image_enricher import ImageAccess
from esdupe.ingest.index_assigner import IndexAssigner
from esdupe.ingest.indexer import BatchIndexer, IdState
from esdupe.ingest.report import Added, raise_failure
from esdupe.ingest.service import EnrichmentService
from esdupe.ingest.stored_ids import StoredIdResolver
from esdupe.records import Batch, Document
from esdupe.records.batching import chunk_documents
from esdupe.records.stream import ChunkSource, ExtractionOptions, extract_batches
from esdupe.schema.dupe import Dupe
from esdupe.schema.fields import ROOT

log = logging.getLogger("esdupe")

SUMMARY_INTERVAL_SECONDS = 60

# These follow fields of the document, which a partial update keeps too.
_OPTIONAL_MEMBERS = ("time", "author", "fields", "unmapped")


class IngestContext:
    """Thread-safe."""

    def __init__(
        self, manager: IndexManager, window: timedelta | None, image_access: ImageAccess, batch_size: int
    ) -> None:
        self.manager, self.window = manager, window
        self.image_access, self.batch_size = image_access, batch_size
        self._mapper = DynamicMapper(manager)
        self._lock, self._summarized_at = threading.Lock(), time.monotonic()
        self._service: EnrichmentService[IndexAssigner] | None = None

    def get_service(self) -> EnrichmentService[IndexAssigner]:
        """Return the service, a new one if the index has been recreated with another profile."""
        profile = self.manager.get_profile()
        with self._lock:
            if self._service is None or self._service.profile != profile:
                self._service = EnrichmentService(profile, IndexAssigner(self.manager, self.window))
            return self._service

    def create_task(
        self, batch: Batch, index: IndexMetadata, image_access: ImageAccess | None = None
    ) -> EnrichmentTask:
        """Return the task for new documents that go to `index`."""
        assert index.config
        own_fields = _get_own_fields(batch.fields, index.config.fields)
        return EnrichmentTask(batch, image_access or self.image_access, index.name, own_fields)

    def create_indexer(self, batch: Batch, index: IndexMetadata, id_state: IdState) -> BatchIndexer:
        filters = self.get_service().assigner.filters
        return BatchIndexer(self.manager, self._mapper, filters, index, batch, id_state)

    def create_id_resolver(self, is_stream: bool, notify: Callable[[str], None]) -> StoredIdResolver:
        return StoredIdResolver(self.manager, self.get_service().assigner.filters, is_stream, notify)

    def refresh_summaries(self) -> None:
        """Advance the stored summaries from which rankings start. Call it after reconciliation."""
        self.manager.engine.run(refresh_summaries(self.manager.reload_layout().enriched_indices))
        self._summarized_at = time.monotonic()

    def refresh_summaries_if_due(self) -> None:
        if time.monotonic() - self._summarized_at > SUMMARY_INTERVAL_SECONDS:
            self.refresh_summaries()

    def add_document(self, document: Document, id: str | None) -> Added:
        [batch] = self._extract_batches([document])
        id_state = IdState.RESOLVED if id else IdState.UNRESOLVED if batch.ids[0] else IdState.NEW
        batch.ids[0] = str(id or batch.ids[0] or uuid.uuid4().hex)
        index, service = self.manager.prepare_write_index(batch.fields), self.get_service()
        transaction = service.begin(self.create_task(batch, index))
        is_repeat, indexer = transaction.enriched.is_repeat(0), self.create_indexer(batch, index, id_state)
        report = service.write_transaction(transaction, indexer.write_documents)
        if indexer.deferred_rows:
            self.create_id_resolver(is_stream=True, notify=log.info).resolve_collisions(batch)
            indexer = self.create_indexer(batch, index, IdState.RESOLVED)
            report = service.write_batch(self.create_task(batch, index), indexer.write_documents)
        if not report.indexed:
            raise ServerError(report.failures[0].reason, 400)
        problems = [failure.reason for failure in report.failures]
        return Added(str(batch.ids[0]), indexer.get_dupe(0).cluster, is_repeat, problems)

    def enrich_documents(self, documents: Iterable[Document] | ArrowData) -> list[Document]:
        enriched = []
        for batch in self._extract_batches(documents):
            index = self.manager.prepare_write_index(batch.fields)
            service = self.get_service()
            transaction = service.begin(self.create_task(batch, index))
            service.detach(transaction)
            for failure in transaction.enriched.image_failures:
                log.warning("%s: %s", failure.place, failure.reason, extra={"quotes_post": True})
            enriched += transaction.enriched.to_documents()
            _fill_absent_members(enriched[-len(batch) :], has_images=bool(batch.fields.image))
        return enriched

    def _extract_batches(self, documents: Iterable[Document] | ArrowData) -> list[Batch]:
        """A single call need not have every field. Only the first write must have the text."""
        explicit, stored = self.manager.options.fields, self.manager.get_stored_fields()
        is_first_write = self.manager.get_layout().config is None
        chunks = list(chunk_documents(documents, self.batch_size))
        if is_first_write and explicit.text:  # raises for a misspelt name
            list(
                extract_batches(
                    ChunkSource("document", iter(chunks)),
                    ExtractionOptions(Fields(explicit.text), details=False),
                )
            )
        options = ExtractionOptions(explicit, stored, require_explicit=False, require_text=is_first_write)
        batches = list(extract_batches(ChunkSource("document", iter(chunks)), options))
        for batch in batches:
            for failure in batch.failures:
                raise_failure(failure)
        return batches


def _fill_absent_members(documents: list[Document], has_images: bool) -> None:
    """The caller may write `dupe` in a partial update, which would keep the old value of an absent member."""
    defaults = Dupe().to_members()
    names = [
        name
        for name in defaults
        if name not in _OPTIONAL_MEMBERS and (has_images or not name.startswith("image_"))
    ]
    for document in documents:
        document[ROOT] |= {name: copy(defaults[name]) for name in names if name not in document[ROOT]}


def _get_own_fields(used: Fields, stored: Fields) -> Fields | None:
    """Return the value of `dupe.fields`: `used`, if `stored` would read the batch differently."""
    return None if is_read_alike(used, stored) else replace(used, id=None)
