"""Adds `dupe` to the documents of one request, and settles their clusters once the server has replied."""

import math
import time
from collections.abc import Container
from dataclasses import dataclass, field
from typing import NamedTuple

from esdupe.config import Fields
from esdupe.indices.metadata import IndexMetadata, Layout
from esdupe.ingest.context import IngestContext
from esdupe.ingest.index_assigner import IndexAssigner
from esdupe.ingest.service import EnrichmentService, Transaction
from esdupe.monitoring import Monitor
from esdupe.proxy.authorization import Caller
from esdupe.proxy.documents import decode_document, iter_batches, merge_enriched
from esdupe.proxy.intervals import IntervalTracker
from esdupe.proxy.pipelines import PipelineInspector
from esdupe.proxy.targets import TargetPreparer, find_write_index, matches_name
from esdupe.proxy.throttled_log import ThrottledLog
from esdupe.proxy.writes import Destination, DocumentWrite, WriteRoute, parse_write_body

MAX_ENRICHED_DOCUMENTS = 100_000  # of one request
MAX_DESTINATIONS = 100  # of one request; each may take a request to authorise
MAX_LAYOUT_AGE_SECONDS = 0.1  # when the request is forwarded

_DETECTION_SAMPLE_SIZE = 1000
_FAILURE_SUMMARY = "documents are forwarded without `dupe`, and left to the backfill"


@dataclass(frozen=True)
class _Target:
    index: IndexMetadata
    fields: Fields
    writes: list[DocumentWrite]


class _OpenBatch(NamedTuple):
    service: EnrichmentService[IndexAssigner]
    transaction: Transaction
    positions: list[int]


@dataclass
class Enrichment:
    """The state of a request between `begin_request` and `finish_request`."""

    caller: Caller
    body: bytes | None = None  # None if the request is to be forwarded as it came
    action_count: int = 0
    writes: dict[Destination, list[DocumentWrite]] = field(default_factory=dict)  # to the proxy's indices
    batches: list[_OpenBatch] = field(default_factory=list)
    announced_count: int = 0


class RequestEnricher:
    """Thread-safe. Its methods block, and a failure of enrichment is logged, never raised."""

    def __init__(self, context: IngestContext, tracker: IntervalTracker, monitor: Monitor) -> None:
        self._context, self._manager, self._tracker, self._monitor = (
            context,
            context.manager,
            tracker,
            monitor,
        )
        self._preparer, self._pipelines = (
            TargetPreparer(self._manager),
            PipelineInspector(self._manager.engine),
        )
        self._log = ThrottledLog()
        for outcome in ("enriched", "deferred"):
            monitor.record_documents(outcome, 0)

    def is_own_name(self, name: str) -> bool:
        """Return whether a write to `name` may reach one of the proxy's indices."""
        if matches_name(self._manager.name, name):
            return True
        try:
            return find_write_index(self._manager.get_layout(math.inf), name) is not None
        except Exception as error:
            self._log.log_warning(_FAILURE_SUMMARY, error)
            return False

    def begin_request(self, route: WriteRoute, body: bytes, caller: Caller) -> Enrichment:
        """Enrich what can be enriched. The result must be passed to `finish_request`."""
        parsed = parse_write_body(route, body)
        writes = {key: group for key, group in parsed.writes.items() if self.is_own_name(key.name)}
        enrichment = Enrichment(caller, None, parsed.action_count, writes)
        try:
            if writes:
                self._enrich_lines(enrichment, parsed.lines)
        except Exception as error:
            self._log.log_warning(_FAILURE_SUMMARY, error)
        if enrichment.body is None:
            self.discard_batches(enrichment)
        return enrichment

    def discard_batches(self, enrichment: Enrichment) -> None:
        """Declare that the enriched body is not stored, and will not be."""
        self._settle_batches(enrichment, ())

    def finish_request(self, enrichment: Enrichment, stored_positions: Container[int]) -> None:
        """Keep the clusters of the batches that the server stored in full, and forget the others."""
        enriched_count, stored_count = self._settle_batches(enrichment, stored_positions), 0
        for destination, writes in enrichment.writes.items():
            count = sum(write.position in stored_positions for write in writes)
            enrichment.caller.record_outcome(destination.name, is_accepted=count > 0)
            stored_count += count
        self._monitor.record_documents("enriched", enriched_count)
        self._monitor.record_documents("deferred", stored_count - enriched_count)

    def _settle_batches(self, enrichment: Enrichment, stored_positions: Container[int]) -> int:
        """Return the number of documents that were stored with `dupe`."""
        stored_count = 0
        for service, transaction, positions in enrichment.batches:
            count = sum(map(stored_positions.__contains__, positions))
            service.commit(transaction) if count == len(positions) else service.abort(transaction)
            stored_count += count
        self._tracker.end_writes(enrichment.announced_count, stored_count)
        enrichment.body, enrichment.batches, enrichment.announced_count = None, [], 0
        return stored_count

    def _enrich_lines(self, enrichment: Enrichment, lines: list[bytes]) -> None:
        layout, checked_at = self._preparer.fetch_current_layout(), time.monotonic()
        was_enriched, targets, capacity = bool(layout.config), [], MAX_ENRICHED_DOCUMENTS
        for destination, writes in list(enrichment.writes.items())[:MAX_DESTINATIONS]:
            try:
                if capacity and (
                    target := self._prepare_target(enrichment.caller, destination, writes[:capacity], lines)
                ):
                    targets.append(target)
                    capacity -= len(target.writes)
            except Exception as error:  # the request's other indices may be usable
                self._log.log_warning(_FAILURE_SUMMARY, error)
        if not targets:
            return
        if not was_enriched:
            self._tracker.start_interval()
        enrichment.announced_count = MAX_ENRICHED_DOCUMENTS - capacity
        self._tracker.begin_writes(enrichment.announced_count)
        indices = _list_uuids(self._manager.get_layout(math.inf))
        for target in targets:
            self._enrich_target(enrichment, target, lines)
        is_recent = time.monotonic() - checked_at < MAX_LAYOUT_AGE_SECONDS
        if enrichment.batches and (
            is_recent or _list_uuids(self._preparer.fetch_current_layout()) == indices
        ):
            enrichment.body = b"\n".join(lines)

    def _prepare_target(
        self, caller: Caller, destination: Destination, writes: list[DocumentWrite], lines: list[bytes]
    ) -> _Target | None:
        """Return None if the documents must be forwarded as they are."""
        name, routing = destination.name, writes[0].routing
        layout = self._manager.get_layout(math.inf)
        if not (index := find_write_index(layout, name)):
            # The uuids do not show a new alias.
            if not find_write_index(self._manager.reload_layout(), name) and (
                destination.pipeline not in (None, "_none")
                or not (destination.may_create_index and caller.create_index(name, routing))
            ):
                return None
            layout = self._preparer.fetch_current_layout()
            index = find_write_index(layout, name)
        if not (index and caller.may_write(name, routing)):
            return None
        sample = [] if layout.config else writes[:_DETECTION_SAMPLE_SIZE]
        decoded = (decode_document(lines[write.line_number]) for write in sample)
        documents = [document for document in decoded if document is not None]
        if not (layout.config or documents):
            return None
        fields = self._preparer.resolve_fields(layout, documents)
        if not self._pipelines.keeps_fields(index, destination.pipeline, fields):
            return None
        index = self._preparer.prepare_index(index, name, fields)
        # Another request may have stored the fields first.
        return _Target(index, self._preparer.resolve_fields(self._manager.get_layout(math.inf), []), writes)

    def _enrich_target(self, enrichment: Enrichment, target: _Target, lines: list[bytes]) -> None:
        service = self._context.get_service()
        for batch in iter_batches(lines, target.writes, target.fields):
            writes = [target.writes[row] for row in batch.positions]
            transaction = service.begin(self._context.create_task(batch, target.index))
            enrichment.batches.append(_OpenBatch(service, transaction, [write.position for write in writes]))
            documents = transaction.enriched.to_json_lines().split(b"\n")[:-1]
            for write, encoded, document in zip(writes, batch.encoded, documents, strict=True):
                lines[write.line_number] = merge_enriched(lines[write.line_number], encoded, document)


def _list_uuids(layout: Layout) -> list[str]:
    return [index.uuid for index in layout.indices]
