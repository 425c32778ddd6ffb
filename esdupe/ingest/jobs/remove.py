"""`remove`: takes `dupe` out of the documents, and then everything else that esdupe has added.

The job needs no checkpoint to resume: a rewritten document moves to the end of the change feed, and is only
read there. `_meta.esdupe` marks the removal until its last step, and makes esdupe's writers fail meanwhile.
"""

import math
import time
from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from esdupe.common.json_codec import decode_json
from esdupe.engine import BulkItemResult, Engine, Hit, api
from esdupe.errors import InputError, ServerError, UnsafeRewriteError
from esdupe.indices import removal
from esdupe.indices.alias_filters import is_filtered
from esdupe.indices.change_feed import ChangeFeed, ChangePage
from esdupe.indices.checkpoints import CheckpointStore, fetch_global_checkpoints
from esdupe.indices.filter_snapshots import FILTER_INDEX
from esdupe.indices.manager import LAYOUT_TTL_SECONDS, IndexManager, IndexOptions
from esdupe.indices.metadata import REINDEX_ADVICE, IndexMetadata, Layout, build_read_params, resolve_indices
from esdupe.indices.state import STATE_INDEX
from esdupe.indices.validation import is_rewritable, validate_open, validate_rewrite, validate_writable
from esdupe.ingest.executor import BatchTask, Sequencer
from esdupe.ingest.jobs.runner import JobOptions, JobRunner
from esdupe.ingest.jobs.stored_documents import format_hit_location
from esdupe.ingest.operation_results import Removal
from esdupe.ingest.report import Report, ReportCollector
from esdupe.ingest.updater import (
    DocumentUpdate,
    build_update_search_body,
    collect_permanent_failures,
    needs_partial_updates,
    update_documents,
)
from esdupe.records import Failure
from esdupe.schema.dupe import parse_dupe
from esdupe.schema.fields import CLUSTER, CONFIG_KEY, ROOT
from esdupe.schema.originals import keep_only_unmapped, restore_original

MAX_PASSES = 30  # each pass after the first reads only what still has `dupe`
WRITER_TIMEOUT_SECONDS = LAYOUT_TTL_SECONDS + 1  # until a running writer has read the mark

_HAS_CLUSTER_QUERY = {"exists": {"field": CLUSTER}}
_UNMAPPED_REASON = "the index's mapping rejects some of its fields, so they stay in `dupe` as `unmapped`"


class _RemovalManager(IndexManager):
    """It validates no profile: an index whose keys this installation cannot reproduce is removable too."""

    def reload_layout(self) -> Layout:
        self._layout, self._loaded_at = self.engine.run(resolve_indices(self.name)), time.monotonic()
        return self._layout

    def mark_indices(self) -> bool:
        """Mark each enriched index, and return whether one lacked the mark."""
        unmarked = [
            (index, index.config)
            for index in self.reload_layout().indices
            if index.config and not (index.config.is_removing and CONFIG_KEY in index.meta)
        ]
        for index, config in unmarked:
            self._put_config(index, replace(config, is_removing=True))
        for index in self.reload_layout().enriched_indices:
            self.prepare_index(index)
        return bool(unmarked)


class RemovalJob:
    """The constructor only validates: it raises whatever can be foreseen, and writes nothing."""

    def __init__(self, engine: Engine, name: str, collector: ReportCollector, options: JobOptions) -> None:
        self._engine, self._collector, self._options = engine, collector, options
        self._manager = _RemovalManager(engine, name, IndexOptions())
        self._runner = JobRunner(engine, options, CheckpointStore(self._manager))
        self._scanned_uuids: set[str] = set()
        self._failed_locations: set[str] = set()
        self._has_found_documents = False
        self._manager.validate_state_access()
        self._validate_indices()

    def survey_documents(self) -> Removal:
        layout = self._manager.reload_layout()
        plans = (removal.plan_template_removal, removal.plan_alias_removal, removal.plan_state_removal)
        cleanups = [plan(self._engine, layout) for plan in plans]
        if not any(cleanup.changes for cleanup in cleanups):  # they may outlive their indices
            layout.require_indices()
        return self._build_result(self._count_enriched(layout.indices), cleanups, is_complete=False)

    def run(self) -> Removal:
        enriched_count = self.survey_documents().enriched
        cleanups: list[removal.Cleanup] = []

        def apply_changes(cleanup: removal.Cleanup) -> None:
            cleanups.append(cleanup)
            for change in cleanup.changes:
                change.apply()

        self._stop_writers()
        apply_changes(removal.plan_template_removal(self._engine, self._manager.reload_layout()))
        is_complete = self._strip_documents()
        if is_complete:
            # Without the alias, a write that was delayed until now fails. One more pass finds earlier ones.
            apply_changes(removal.plan_alias_removal(self._engine, self._manager.reload_layout()))
            is_complete = self._strip_documents()
        if is_complete:
            self._manager.reset_bulk_refresh_intervals()
            apply_changes(removal.plan_state_removal(self._engine, self._manager.reload_layout()))
        return self._build_result(enriched_count, cleanups, is_complete)

    def _validate_indices(self) -> list[IndexMetadata]:
        """Return the indices whose documents are to be read."""
        layout = self._manager.reload_layout()
        for index in layout.indices:
            validate_open(index)
            if is_filtered(layout, index):
                raise InputError(
                    f"{layout.name!r} may select only a part of index {index.name!r}, whose documents "
                    "share one profile: name the index or data stream itself"
                )
            if index.config:
                validate_writable(index)
            if not is_rewritable(index) and self._count_enriched([index]):
                validate_writable(index)
                _validate_lossless(index)
        # Without the mapping, a `dupe` is either the owner's field, or only in `_source`.
        indices = [
            index
            for index in layout.indices
            if is_rewritable(index) and (CLUSTER in index.fields or ROOT not in index.fields)
        ]
        for index in indices:
            self._manager.validate_rewrite_access(index)
        return indices

    def _stop_writers(self) -> None:
        if self._manager.mark_indices():
            self._options.stop.wait(WRITER_TIMEOUT_SECONDS)

    def _strip_documents(self) -> bool:
        """Make passes until one finds nothing to write. Return False if stopped."""
        for _ in range(MAX_PASSES):
            self._stop_writers()  # a rollover may have added an index
            indices = self._validate_indices()
            until = fetch_global_checkpoints(self._engine, indices).seq_nos
            self._manager.refresh_indices(indices)
            self._has_found_documents = False
            for index in indices:
                pages = self._create_feed(index).iter_pages(
                    index, [-1] * index.shard_count, until[index.uuid]
                )
                self._runner.process_pages(pages, partial(self._create_tasks, index))
                self._scanned_uuids.add(index.uuid)
            if self._options.stop.is_set():
                return False
            if not self._has_found_documents:
                return True
        raise ServerError(
            f"documents of {self._manager.name!r} were still being written with `dupe` after {MAX_PASSES} "
            "passes: stop the program that writes it, and resume with `remove_enrichment()`"
        )

    def _create_feed(self, index: IndexMetadata) -> ChangeFeed:
        """The first pass has no query, since a `dupe` that is older than the mapping is not indexed."""
        body = build_update_search_body([index])
        if index.uuid in self._scanned_uuids:
            body["query"] = _HAS_CLUSTER_QUERY
        rate = self._options.rate
        return ChangeFeed(self._engine, body, max_page_size=math.ceil(rate) if rate else None)

    def _create_tasks(self, index: IndexMetadata, page: ChangePage) -> Iterator[BatchTask]:
        hits = [
            hit
            for hit in page.hits
            if parse_dupe(hit.source) and format_hit_location(hit) not in self._failed_locations
        ]
        if hits:
            self._has_found_documents = True
            yield partial(self._strip_batch, index, hits, page.read_at)

    def _strip_batch(self, index: IndexMetadata, hits: list[Hit], read_at: float, _: Sequencer) -> None:
        def write_updates(updates: list[DocumentUpdate]) -> list[BulkItemResult]:
            return update_documents(self._manager, index, updates, self._options.guard, read_at)

        reduced = {id(hit): source for hit in hits if (source := keep_only_unmapped(hit.source))}
        # A partial update carries only `dupe`, so it would lose the unmapped fields.
        rejected = [hit for hit in hits if id(hit) in reduced] if needs_partial_updates(index) else []
        hits = [hit for hit in hits if id(hit) not in reduced] if rejected else hits
        results = write_updates([DocumentUpdate(hit, restore_original(hit.source)) for hit in hits])
        failures = []
        for hit, result in zip(hits, results, strict=True):
            if result.status == 400 and id(hit) in reduced:
                rejected.append(hit)
            else:
                failures += collect_permanent_failures([hit], [result])
        reduced_results = write_updates([DocumentUpdate(hit, reduced[id(hit)]) for hit in rejected])
        for hit, result in zip(rejected, reduced_results, strict=True):
            failures += collect_permanent_failures([hit], [result])
            if not result.error:
                original = decode_json(restore_original(hit.source))
                failures.append(Failure(format_hit_location(hit), _UNMAPPED_REASON, original))
        self._failed_locations.update(failure.place for failure in failures)
        updated_count = sum(not result.error for result in results)
        self._collector.add_report(Report(updated=updated_count, failures=failures))

    def _count_enriched(self, indices: list[IndexMetadata]) -> int:
        indices = [index for index in indices if CLUSTER in index.fields]
        self._manager.refresh_indices(indices)
        body = {"query": _HAS_CLUSTER_QUERY, "size": 0, "track_total_hits": True}
        names = [index.name for index in indices]
        responses = api.search_indices(self._engine, names, body, build_read_params(indices))
        return sum(response["hits"]["total"]["value"] for response in responses)

    def _build_result(
        self, enriched_count: int, cleanups: list[removal.Cleanup], is_complete: bool
    ) -> Removal:
        indices, report = self._manager.get_layout().indices, self._collector.report
        remaining = [note for cleanup in cleanups for note in cleanup.remaining]
        if mapped := [index for index in indices if CLUSTER in index.fields]:
            names = ", ".join(index.name for index in mapped)
            remaining += [
                f"the `dupe` mapping of {names}: the server cannot unmap a field without a reindex",
                "the previous form of each document, on disk until its segment is merged, and in snapshots",
                f"the hidden indices {STATE_INDEX} and {FILTER_INDEX}: delete them when no index is enriched",
            ]
        remaining += [
            f"`dupe` as null in the documents of {index.name}: only a partial update skips its final "
            "pipeline or inference, and that cannot delete a key"
            for index in mapped
            if needs_partial_updates(index)
        ]
        return Removal(
            indices=[index.name for index in indices],
            enriched=enriched_count,
            updated=report.updated,
            failed=report.failed,
            complete=is_complete,
            changes=[change.description for cleanup in cleanups for change in cleanup.changes],
            remaining=remaining,
            failures=report.failures,
        )


def _validate_lossless(index: IndexMetadata) -> None:
    try:
        validate_rewrite(index)
    except UnsafeRewriteError as error:  # its advice is for a backfill
        advice = "load the posts from their origin into a new index"
        raise UnsafeRewriteError(str(error).replace(REINDEX_ADVICE, advice)) from None
