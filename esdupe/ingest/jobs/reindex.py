"""`backfill(into=...)`: an enriched copy, for an index that cannot be rewritten or needs another profile."""

import zlib
from collections.abc import Iterator
from functools import partial
from typing import Any

import msgspec

from esdupe.config import UNSET_FIELDS, resolve_fields
from esdupe.engine import BulkAction, BulkItemResult, Hit, api, search_hits
from esdupe.errors import InputError, ServerError
from esdupe.indices.alias_filters import encode_selection
from esdupe.indices.change_feed import ChangePage
from esdupe.indices.checkpoints import CheckpointStore, JobCheckpoint, fetch_global_checkpoints
from esdupe.indices.creation import validate_new_index_name
from esdupe.indices.metadata import IndexMetadata, Layout
from esdupe.indices.validation import (
    validate_change_feed,
    validate_open,
    validate_source_enabled,
    validate_writable,
)
from esdupe.ingest.bulk_writes import send_to_index
from esdupe.ingest.context import IngestContext
from esdupe.ingest.enricher import EnrichmentTask
from esdupe.ingest.executor import BatchTask, Sequencer
from esdupe.ingest.jobs.reconcile import Reconciler
from esdupe.ingest.jobs.runner import JobOptions, JobRunner
from esdupe.ingest.jobs.stored_documents import StoredBatch, detect_index_fields, iter_stored_batches
from esdupe.ingest.jobs.survey import STATE_INDEX_CHANGE, count_documents, count_documents_until
from esdupe.ingest.report import Report, ReportCollector, Survey
from esdupe.ingest.session import WriteSession
from esdupe.ingest.updater import (
    SKIP_PIPELINE,
    build_seq_no_header,
    build_update_search_body,
    build_version_header,
    collect_permanent_failures,
)
from esdupe.schema.dupe import Dupe, parse_dupe, remove_dupe
from esdupe.schema.fields import format_reindex_job

REINDEX_WRITES_JOB = "written by copies"  # how far the destination holds nothing but copies

_COPIED_SETTING_PREFIXES = (
    "index.analysis.",
    "index.similarity.",
    "index.mapping.total_fields.",
    "index.mapping.depth.",
    "index.mapping.nested_",
    "index.mapping.ignore_",
    "index.max_",
    "index.number_of_",
    "index.auto_expand_replicas",
    "index.knn",
)


class ReindexJob:
    """`context` is that of the destination. `source` is only read, and a rerun copies what has changed."""

    def __init__(
        self, source: Layout, context: IngestContext, collector: ReportCollector, options: JobOptions
    ) -> None:
        self._source, self._context, self._collector, self._options = source, context, collector, options
        self._manager, self._engine = context.manager, context.manager.engine
        for index in source.require_indices():
            validate_open(index)
            validate_source_enabled(index)
            validate_change_feed(index)
        destination = self._manager.reload_layout()
        if {index.uuid for index in destination.indices} & {index.uuid for index in source.indices}:
            raise InputError(
                f"`into` {destination.name!r} is part of the source {source.name!r}: choose another name"
            )
        if len(destination.indices) > 1:
            raise InputError(
                f"`into` must name one index, and {destination.name!r} has {len(destination.indices)}"
            )
        validate_new_index_name(destination.name, "into")
        for index in destination.indices:
            validate_writable(index)
        self._manager.validate_adoption(index for index in destination.indices if index.config is None)
        self._manager.validate_state_access()
        self._runner = JobRunner(self._engine, options, CheckpointStore(self._manager))
        self._has_only_copies = False  # no one else has written to the destination
        config = destination.config or source.latest_config
        known = resolve_fields(self._manager.options.fields, config.fields if config else UNSET_FIELDS)
        self._fields = detect_index_fields(self._manager, source, known)

    def survey_documents(self) -> Survey:
        indices, destinations = self._source.indices, self._manager.get_layout().indices
        self._manager.refresh_indices(indices)
        changes = [
            change
            for index in destinations
            for change in self._manager.list_pending_changes(index, self._fields)
        ]
        changes += (
            []
            if destinations
            else [f"create the index {self._manager.name}, with a hidden alias for esdupe's writes"]
        )
        changes.append(STATE_INDEX_CHANGE)
        document_count, _ = count_documents(self._engine, self._source, indices)
        return Survey(
            [index.name for index in indices], self._fields, document_count, document_count, changes
        )

    def run(self) -> None:
        if not self._manager.get_layout().indices:
            body = _build_index_body(self._source.indices[-1])
            self._manager.create_index(body, self._manager.build_config(self._fields))
        destination = self._manager.prepare_write_index(self._fields)
        self._manager.reset_bulk_refresh_intervals()
        own_writes = self._runner.checkpoints.get_checkpoint(REINDEX_WRITES_JOB, destination)
        self._has_only_copies = own_writes.seq_nos == self._fetch_seq_nos(destination)
        checkpoints = [self._get_checkpoint(index, destination) for index in self._source.indices]
        with WriteSession(
            self._context, self._collector, Reconciler(self._context, self._collector, self._options)
        ):
            current = fetch_global_checkpoints(self._engine, self._source.indices).seq_nos
            self._manager.refresh_indices(self._source.indices)
            for checkpoint in checkpoints:
                body = build_update_search_body([checkpoint.index])
                create_tasks = partial(self._create_tasks, checkpoint, destination)
                self._runner.retry_failures(self._source, checkpoint, body, create_tasks)
                self._runner.process_changes(
                    self._source, checkpoint, current[checkpoint.index.uuid], body, create_tasks
                )
        if self._has_only_copies:
            own_writes.advance_shards(enumerate(self._fetch_seq_nos(destination)))
        self._runner.checkpoints.save_all()
        self._manager.refresh_indices([destination])
        self._context.refresh_summaries()
        if self._options.slice_count == 1:
            self._verify_count(checkpoints, destination)

    def _fetch_seq_nos(self, index: IndexMetadata) -> list[int]:
        return fetch_global_checkpoints(self._engine, [index]).seq_nos[index.uuid]

    def _get_checkpoint(self, index: IndexMetadata, destination: IndexMetadata) -> JobCheckpoint:
        selection = encode_selection(self._source, index)
        source_key = f"{index.uuid} {zlib.crc32(selection):08x}" if selection else index.uuid
        job = format_reindex_job(self._options.slice_number, self._options.slice_count, source_key)
        return self._runner.checkpoints.get_checkpoint(job, index, destination)

    def _verify_count(self, checkpoints: list[JobCheckpoint], destination: IndexMetadata) -> None:
        """Each source document behind the checkpoints must be in the copy, or among the failures."""
        expected_count = sum(
            count_documents_until(self._engine, self._source, checkpoint.index, checkpoint.seq_nos)
            for checkpoint in checkpoints
        )
        failed_count = max(
            self._collector.report.failed, sum(len(checkpoint.retry_ids) for checkpoint in checkpoints)
        )
        copied_count, _ = count_documents(
            self._engine, Layout(destination.name, [destination]), [destination]
        )
        if copied_count + failed_count < expected_count:
            raise ServerError(
                f"the copy {destination.name!r} has {copied_count:,} of the {expected_count:,} documents of "
                f"{self._source.name!r}: delete it and copy again"
            )

    def _create_tasks(
        self, checkpoint: JobCheckpoint, destination: IndexMetadata, page: ChangePage
    ) -> Iterator[BatchTask]:
        duplicate_ids = self._find_ids_in_earlier_indices(checkpoint.index, page.hits)
        keep_own_fields = not self._manager.options.fields.text
        for stored in iter_stored_batches(page.hits, self._fields, keep_own_fields=keep_own_fields):
            stored.batch.ids = [
                f"{hit.index}:{hit.id}" if hit.id in duplicate_ids else hit.id for hit in stored.hits
            ]
            yield partial(self._copy_batch, checkpoint, destination, stored)

    def _find_ids_in_earlier_indices(self, index: IndexMetadata, hits: list[Hit]) -> set[str]:
        """A document with such an id gets INDEX:ID in the copy."""
        earlier_names = [other.name for other in self._source.indices if other.name < index.name]
        filters = [{"terms": {"_index": earlier_names}}, {"ids": {"values": [hit.id for hit in hits]}}]
        body = {"query": {"bool": {"filter": filters}}, "size": 10_000, "_source": False}
        return (
            {hit.id for hit in self._engine.run(search_hits(self._source.name, body))}
            if earlier_names
            else set()
        )

    def _copy_batch(
        self, checkpoint: JobCheckpoint, destination: IndexMetadata, stored: StoredBatch, sequencer: Sequencer
    ) -> None:
        dupes = [dupe and _strip_for_copy(dupe, checkpoint.index, destination) for dupe in stored.dupes]
        task = EnrichmentTask(
            stored.batch, self._context.image_access, destination.name, stored.own_fields, dupes
        )
        write = partial(self._write_copies, destination, stored)
        report = self._context.get_service().write_batch(task, write, sequencer) if stored.hits else Report()
        report.failures = stored.batch.failures + stored.relocate_failures(report.failures)
        self._collector.add_report(
            self._runner.retries.record_outcomes(checkpoint, [hit.id for hit in stored.hits], report)
        )

    def _write_copies(
        self, destination: IndexMetadata, stored: StoredBatch, documents: list[bytes]
    ) -> Report:
        """A copy keeps the source's version, so a conflict means that the destination has a higher one."""

        def send_rows(headers: dict[int, dict[str, Any]]) -> list[BulkItemResult]:
            actions = [
                BulkAction(msgspec.json.encode({"index": headers[row]}), documents[row]) for row in headers
            ]
            return send_to_index(self._manager, destination, actions, params=SKIP_PIPELINE)

        targets = [
            msgspec.structs.replace(hit, index=destination.name, id=id)
            for hit, id in zip(stored.hits, stored.batch.ids, strict=True)
        ]
        results = send_rows({row: build_version_header(hit, destination) for row, hit in enumerate(targets)})
        conflicts = [row for row, result in enumerate(results) if result.status == 409]
        copies = api.fetch_documents(self._engine, [targets[row] for row in conflicts]) if conflicts else []
        outdated = {}
        for row, copy in zip(conflicts, copies, strict=True):
            if copy and remove_dupe(copy.source) == stored.batch.encoded[row]:
                continue
            if copy and self._has_only_copies and parse_dupe(copy.source):
                # The source document was deleted and created again, which restarted its versions.
                outdated[row] = build_seq_no_header(copy, destination)
            else:
                results[row] = BulkItemResult(400, error=f"{destination.name!r} has a newer write to this id")
        for row, result in zip(outdated, send_rows(outdated), strict=True):
            results[row] = result
        return Report(
            created=sum(result.result == "created" for result in results),
            updated=sum(result.result == "updated" for result in results),
            unchanged=sum(result.status == 409 for result in results),
            failures=collect_permanent_failures(stored.hits, results),
        )


def _strip_for_copy(dupe: Dupe, source: IndexMetadata, destination: IndexMetadata) -> Dupe:
    """A copy inherits no cluster, and the image hashes only if both indices compute the same ones."""
    checksums = [index.config and index.config.image_checksum for index in (source, destination)]
    image_source = dupe.image_source if checksums[0] == checksums[1] else None
    return msgspec.structs.replace(dupe, cluster="", image_source=image_source)


def _build_index_body(source: IndexMetadata) -> dict[str, Any]:
    mappings = {key: value for key, value in source.mappings.items() if key[0] != "_" or key == "_routing"}
    settings = {
        key: value for key, value in source.settings.items() if key.startswith(_COPIED_SETTING_PREFIXES)
    }
    return {"mappings": mappings, "settings": settings}
