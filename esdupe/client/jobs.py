"""The methods of `Index` that work on stored documents, or administer the index."""

import threading
from collections.abc import Callable

from esdupe.client.writes import WriteClient
from esdupe.config import Fields, Guard, resolve_fields
from esdupe.errors import InputError
from esdupe.indices.metadata import resolve_indices
from esdupe.ingest.operation_results import DEFAULT_STALE_SAMPLE_SIZE, Removal, Status
from esdupe.ingest.report import FailureCallback, ProgressCallback, Report, ReportCollector, Survey
lazy from esdupe.indices.templates import infer_rollover_pattern, install_index_template
lazy from esdupe.indices.validation import validate_change_feed
lazy from esdupe.ingest.jobs.backfill import BackfillJob
lazy from esdupe.ingest.jobs.migrate import MigrationJob
lazy from esdupe.ingest.jobs.reconcile import Reconciler
lazy from esdupe.ingest.jobs.reindex import ReindexJob
lazy from esdupe.ingest.jobs.remove import RemovalJob
lazy from esdupe.ingest.jobs.runner import JobOptions
lazy from esdupe.ingest.jobs.status import fetch_status


class JobMethods(WriteClient):
    def backfill(
        self,
        *,
        follow: bool = False,
        into: str | None = None,
        share: tuple[int, int] = (1, 1),
        rate: float | None = None,
        guard: Guard = "version",
        stop: threading.Event | None = None,
        on_failure: FailureCallback | None = None,
        on_progress: ProgressCallback | None = None,
        on_pass: Callable[[float], None] | None = None,
    ) -> Report:
        """Enrich the documents that other programs wrote. It resumes from its last checkpoint.

        Args:
            follow: Keep enriching new and edited documents until `stop` is set.
            into: Write an enriched copy to this index, and leave the source unchanged. The copy inherits
                the stored fields and profile, except where `fields` and `profile` override them.
            share: This worker's slice, from 1, and the number of slices: (2, 4) is the second of four.
            rate: The maximum number of documents to read in a second.
            guard: How a concurrent change is detected: "version" keeps `_version`, "seq_no" increments it.
            stop: Set it from another thread to stop cleanly.
            on_failure: Called with each `Failure`, instead of collecting them in the report.
            on_progress: Called with the report so far, after each batch.
            on_pass: With `follow`, called with the seconds that each pass over the new writes took.

        Returns:
            The numbers of documents by outcome.

        Raises:
            InputError: An argument is invalid, no index matches, or the fields cannot be resolved.
            UnsafeRewriteError: A rewrite would lose data. Nothing was written.
            ProfileError: The index was enriched with another profile or text field.
            ServerError: A request failed.
        """
        collector = ReportCollector(on_failure, on_progress)
        options = JobOptions(stop or threading.Event(), guard, *share, rate, on_pass)
        self._create_backfill_job(into, follow, collector, options).run()
        return collector.report

    def survey(self, *, into: str | None = None, follow: bool = False) -> Survey:
        """Validate a backfill and count its documents, without writing anything.

        Args:
            into: As for `backfill`.
            follow: As for `backfill`.

        Returns:
            The indices, fields and document counts, and each change that the backfill would make.

        Raises:
            EsdupeError: Whatever `backfill` would raise before its first write.
        """
        return self._create_backfill_job(into, follow, ReportCollector(), JobOptions()).survey_documents()

    def reconcile(
        self,
        *,
        guard: Guard = "version",
        stop: threading.Event | None = None,
        on_failure: FailureCallback | None = None,
    ) -> Report:
        """Join the clusters that concurrent writers split. It is safe to repeat, and to run during writes.

        Args:
            guard: As for `backfill`.
            stop: Set it from another thread to stop cleanly.
            on_failure: Called with each `Failure`, instead of collecting them in the report.

        Returns:
            A report whose `merged` is the number of documents that moved to another cluster.

        Raises:
            InputError: The index does not exist or is not enriched.
            ServerError: A request failed.
        """
        context, collector = self._get_context(), ReportCollector(on_failure)
        layout = context.manager.reload_layout()
        layout.require_config()
        for index in layout.enriched_indices:
            validate_change_feed(index)
        context.manager.validate_state_access()
        context.manager.reset_bulk_refresh_intervals()
        reconciler = Reconciler(context, collector, JobOptions(stop or threading.Event(), guard))
        reconciler.run()
        reconciler.save_checkpoints()
        context.refresh_summaries()
        return collector.report

    def migrate(
        self,
        *,
        rate: float | None = None,
        guard: Guard = "version",
        stop: threading.Event | None = None,
        on_failure: FailureCallback | None = None,
        on_progress: ProgressCallback | None = None,
    ) -> Report:
        """Convert the indices and their templates to the current stored format, in place.

        Only `dupe` changes, and a cluster keeps its id. A rerun resumes an unfinished migration.

        Args:
            rate: As for `backfill`.
            guard: As for `backfill`.
            stop: Set it from another thread to stop cleanly.
            on_failure: Called with each `Failure`, instead of collecting them in the report.
            on_progress: Called with the report so far, after each batch.

        Returns:
            A report whose `updated` is the number of converted documents.

        Raises:
            InputError: An argument is invalid, or the index does not exist or is not enriched.
            UnsafeRewriteError: An index has a write block, or a rewrite would lose data. Nothing was written.
            ProfileError: An index cannot take the new mapping.
            ServerError: A request failed.
        """
        collector = ReportCollector(on_failure, on_progress)
        self._create_migration_job(collector, JobOptions(stop or threading.Event(), guard, rate=rate)).run()
        return collector.report

    def survey_migration(self) -> Survey:
        """Validate a migration and count its documents, without writing anything.

        Returns:
            The indices, fields and document counts, and each change that the migration would make.

        Raises:
            EsdupeError: Whatever `migrate` would raise before its first write.
        """
        return self._create_migration_job(ReportCollector(), JobOptions()).survey_documents()

    def get_status(self, *, sample_size: int | None = DEFAULT_STALE_SAMPLE_SIZE) -> Status:
        """Report the format and the profile, how much is enriched, and each job's lag. It writes nothing.

        Args:
            sample_size: About how many of the latest documents to check for a stale `dupe`. None checks all.

        Returns:
            The status, also of an index that is not enriched.

        Raises:
            InputError: No index matches, or one is closed.
            ServerError: A request failed.
        """
        return fetch_status(self.engine, self.name, sample_size)

    def remove_enrichment(
        self,
        *,
        dry_run: bool = False,
        rate: float | None = None,
        guard: Guard = "version",
        stop: threading.Event | None = None,
        on_failure: FailureCallback | None = None,
        on_progress: ProgressCallback | None = None,
    ) -> Removal:
        """Take `dupe` out of every document, and delete esdupe's templates, aliases and side state.

        esdupe's writers fail until it is complete. A rerun resumes an unfinished removal.

        Args:
            dry_run: Validate, count and list the changes, without writing anything.
            rate: As for `backfill`.
            guard: As for `backfill`.
            stop: Set it from another thread to stop cleanly.
            on_failure: Called with each `Failure`, instead of collecting them in the result.
            on_progress: Called with the report so far, after each batch.

        Returns:
            The numbers of documents, the other changes, and what the server cannot drop.

        Raises:
            InputError: An argument is invalid, no index matches, or the name is an alias with a filter.
            UnsafeRewriteError: An index has a write block, or a rewrite would lose data. Nothing was written.
            ServerError: A request failed, or another program keeps writing `dupe`.
        """
        options = JobOptions(stop or threading.Event(), guard, rate=rate)
        job = RemovalJob(self.engine, self.name, ReportCollector(on_failure, on_progress), options)
        try:
            return job.survey_documents() if dry_run else job.run()
        finally:
            if not dry_run:
                self._contexts.clear()  # they cache the removed profile and posts

    def install_template(self, pattern: str | None = None) -> str:
        """Add the `dupe` mapping and the profile to the index template of future indices.

        Args:
            pattern: Matches the names of those indices. The default is inferred from the existing ones.

        Returns:
            The name of the template that was extended or created.

        Raises:
            InputError: `pattern` is needed and missing.
            ServerError: A request failed.
        """
        manager = self._get_context().manager
        config = manager.build_config(resolve_fields(self._fields, detected=Fields(text="text")))
        return install_index_template(
            self.engine, pattern or infer_rollover_pattern(manager.get_layout()), config
        )

    def _create_migration_job(self, collector: ReportCollector, options: JobOptions) -> MigrationJob:
        return MigrationJob(
            self._create_context(self.name, None, allows_older_format=True), collector, options
        )

    def _create_backfill_job(
        self, into: str | None, follow: bool, collector: ReportCollector, options: JobOptions
    ) -> BackfillJob | ReindexJob:
        if not into:
            return BackfillJob(self._get_context(), collector, options, follow)
        if follow:
            raise InputError(
                "`follow` cannot be used with `into`, as a copy misses deletions: rerun it to catch up"
            )
        source = self.engine.run(resolve_indices(self.name))
        config = source.latest_config
        return ReindexJob(
            source, self._create_context(into, None, config.profile if config else None), collector, options
        )
