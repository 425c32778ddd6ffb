"""`migrate`: rewrites the `dupe` of format 1 documents in place.

A converted document no longer matches the query that selects them, so the job needs no checkpoint to resume.
"""

import logging
import math
from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any

from msgspec.structs import replace

from esdupe.engine import api
from esdupe.errors import ServerError
from esdupe.indices.change_feed import ChangePage, scan_by_seq_no
from esdupe.indices.checkpoints import CheckpointStore, GlobalCheckpoints, fetch_global_checkpoints
from esdupe.indices.manager import LAYOUT_TTL_SECONDS
from esdupe.indices.metadata import IndexConfig, IndexMetadata, build_read_params
from esdupe.indices.templates import OutdatedTemplate, find_outdated_templates, replace_template_config
from esdupe.indices.validation import is_rewritable, validate_mapping, validate_rewrite, validate_writable
from esdupe.ingest.context import IngestContext
from esdupe.ingest.jobs.conversion import convert_batches
from esdupe.ingest.jobs.reconcile import Reconciler
from esdupe.ingest.jobs.runner import JobOptions, JobRunner
from esdupe.ingest.jobs.stored_documents import format_hit_location, iter_stored_batches
from esdupe.ingest.jobs.survey import STATE_INDEX_CHANGE
from esdupe.ingest.report import Report, ReportCollector, Survey
from esdupe.ingest.updater import (
    DocumentUpdate,
    build_update_search_body,
    collect_permanent_failures,
    update_documents,
)
from esdupe.schema.dupe import append_dupe
from esdupe.schema.fields import ARRIVAL, FORMAT_VERSION, WORD_COUNT
from esdupe.text import signatures

log = logging.getLogger("esdupe.migrate")

MAX_PASSES = 30  # each pass after the first reads only what other writers changed during the previous one
MAX_PAGE_SIZE = 1000
OLD_WRITER_TIMEOUT_SECONDS = LAYOUT_TTL_SECONDS + 1  # until a running writer has read the new format

_OUTDATED_QUERY = {
    "bool": {"filter": {"exists": {"field": ARRIVAL}}, "must_not": {"exists": {"field": WORD_COUNT}}}
}


class MigrationJob:
    """The constructor only validates: it raises whatever can be foreseen, and writes nothing."""

    def __init__(self, context: IngestContext, collector: ReportCollector, options: JobOptions) -> None:
        self._context, self._manager, self._engine = context, context.manager, context.manager.engine
        self._collector, self._options = collector, options
        self._runner = JobRunner(self._engine, options, CheckpointStore(self._manager))
        self._attempt_count = 0
        self._failed_locations: set[str] = set()
        self._manager.reload_layout().require_config()
        self._manager.validate_state_access()
        self._indices = self._find_outdated_indices()
        self._templates = self._find_outdated_templates()

    def survey_documents(self) -> Survey:
        layout = self._manager.get_layout()
        changes = [
            f"give {index.name} the mapping and `_meta.esdupe` of format {FORMAT_VERSION}"
            for index in self._indices
            if not _get_config(index).is_current_format
        ]
        changes += [
            f"give the template {template.name} the mapping and profile of format {FORMAT_VERSION}"
            for template in self._templates
        ]
        return Survey(
            [index.name for index in layout.enriched_indices],
            layout.require_config().fields,
            self._count_matches(layout.enriched_indices, {"match_all": {}}),
            self._count_matches(self._indices, _OUTDATED_QUERY),
            [*changes, STATE_INDEX_CHANGE] if self._indices else changes,
        )

    def run(self) -> None:
        self._upgrade_mappings(self._indices)
        for template in self._templates:
            replace_template_config(self._engine, template, _upgrade_config(template.config))
        start = self._fetch_checkpoints()
        if not self._convert_documents():
            return
        if self._indices and not self._reconcile_writes(start):
            return
        for index in self._manager.reload_layout().enriched_indices:
            if (config := _get_config(index)).is_migrating:
                self._manager.store_config(index, replace(config, is_migrating=False))

    def _find_outdated_indices(self) -> list[IndexMetadata]:
        """Return the indices to migrate, or raise for the first that cannot be migrated.

        An index in the current format is among them if a delayed write has added a format 1 document.
        """
        enriched = self._manager.reload_layout().enriched_indices
        self._manager.refresh_indices(enriched)
        indices = [
            index
            for index in enriched
            if not _get_config(index).is_current_format or self._count_matches([index], _OUTDATED_QUERY)
        ]
        for index in indices:
            validate_writable(index)
            validate_mapping(index)
            if self._count_matches([index], _OUTDATED_QUERY):
                validate_rewrite(index)
                self._manager.validate_rewrite_access(index)
        return indices

    def _find_outdated_templates(self) -> list[OutdatedTemplate]:
        try:
            return find_outdated_templates(self._engine, self._manager.get_layout())
        except ServerError as error:
            if error.status != 403:
                raise
            log.warning("the index templates are not migrated, as this user may not read them: %s", error)
            return []

    def _upgrade_mappings(self, indices: Sequence[IndexMetadata]) -> None:
        """Store the new format first, because it makes the writers of format 1 stop."""
        outdated = [index for index in indices if _get_config(index).format < FORMAT_VERSION]
        for index in outdated:
            self._manager.store_config(index, replace(_upgrade_config(_get_config(index)), is_migrating=True))
        if outdated:
            self._options.stop.wait(OLD_WRITER_TIMEOUT_SECONDS)

    def _convert_documents(self) -> bool:
        """Make passes until one finds nothing to write. Return False if stopped."""
        page_size = min(MAX_PAGE_SIZE, math.ceil(self._options.rate or MAX_PAGE_SIZE))
        for _ in range(MAX_PASSES):
            # A rollover may have used an old template, or an old writer may have restored its `_meta`.
            indices = self._find_outdated_indices()
            self._upgrade_mappings(indices)
            indices = [self._manager.prepare_index(self._manager.get_index(index.name)) for index in indices]
            self._indices = self._indices or indices
            self._manager.refresh_indices(indices)
            attempt_count = self._attempt_count
            body = build_update_search_body(indices) | {"query": _OUTDATED_QUERY}
            pages = scan_by_seq_no(self._engine, indices, body, page_size, sort_field=ARRIVAL)
            if not self._runner.process_pages(pages, self._convert_page) or self._options.stop.is_set():
                return False
            if self._attempt_count == attempt_count:
                return True
        raise ServerError(
            f"documents of {self._manager.name!r} were still being written in format 1, or changed during "
            f"their conversion, after {MAX_PASSES} passes: resume with `migrate()`"
        )

    def _convert_page(self, page: ChangePage) -> tuple[()]:
        hits = [hit for hit in page.hits if format_hit_location(hit) not in self._failed_locations]
        batches = [
            (index, stored)
            for name, index_hits in groupby(sorted(hits, key=attrgetter("index")), attrgetter("index"))
            for index in [self._manager.get_index(name)]
            for stored in iter_stored_batches(list(index_hits), _get_config(index).fields)
        ]
        converted = convert_batches(self._context, [stored for _, stored in batches])
        written_indices = {}
        for (index, stored), dupes in zip(batches, converted, strict=True):
            updates = [
                DocumentUpdate(hit, append_dupe(source, dupe))
                for hit, source, previous, dupe in zip(
                    stored.hits, stored.batch.encoded, stored.dupes, dupes, strict=True
                )
                if previous and dupe != previous
            ]
            results = update_documents(self._manager, index, updates, self._options.guard, page.read_at)
            failures = stored.batch.failures + collect_permanent_failures(
                [update.hit for update in updates], results
            )
            self._attempt_count += len(updates)
            self._failed_locations.update(failure.place for failure in failures)
            self._collector.add_report(
                Report(updated=sum(not result.error for result in results), failures=failures)
            )
            written_indices[index.name] = index
        self._manager.refresh_indices(written_indices.values())  # the next page looks these documents up
        return ()

    def _reconcile_writes(self, start: GlobalCheckpoints) -> bool:
        """Advance the reconcile checkpoint, and return False if stopped."""
        end = self._fetch_checkpoints()
        is_sole_writer = end.is_idle and end.count_writes_since(start) == self._collector.write_count
        reconciler = Reconciler(self._context, self._collector, self._options)
        is_complete = reconciler.run(
            exclusive_range=(start, end) if is_sole_writer and not self._failed_locations else None
        )
        reconciler.save_checkpoints()
        self._context.refresh_summaries()
        return is_complete

    def _fetch_checkpoints(self) -> GlobalCheckpoints:
        indices = self._manager.reload_layout().enriched_indices
        return fetch_global_checkpoints(self._engine, list(filter(is_rewritable, indices)))

    def _count_matches(self, indices: Sequence[IndexMetadata], query: dict[str, Any]) -> int:
        body = {"query": query, "size": 0, "track_total_hits": True}
        names = [index.name for index in indices]
        responses = api.search_indices(self._engine, names, body, build_read_params(indices))
        return sum(response["hits"]["total"]["value"] for response in responses)


def _get_config(index: IndexMetadata) -> IndexConfig:
    assert index.config
    return index.config


def _upgrade_config(config: IndexConfig) -> IndexConfig:
    return replace(config, format=FORMAT_VERSION, text_checksum=signatures.compute_checksum(config.profile))
