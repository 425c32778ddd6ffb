"""The commands that enrich: enrich, index, backfill, reconcile, migrate and template."""

import logging
import re
import time
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from esdupe.cli.failures import DEFAULT_REJECTS_PATH, FailureLog
from esdupe.cli.input_options import (
    FieldOptions,
    FileOptions,
    ImageOptions,
    ProfileOptions,
    build_enrichment_arguments,
)
from esdupe.cli.monitoring_options import MonitoringOptions
from esdupe.cli.options import AsJson, IndexName, InputPaths
from esdupe.cli.output import (
    ProgressBar,
    create_file_progress_bar,
    print_json,
    print_library_message,
    print_notice,
    write_stdout,
)
from esdupe.cli.server_options import ServerOptions
from esdupe.cli.stop_signals import install_stop_handlers
from esdupe.config import Guard
from esdupe.errors import InputError, ServerError
lazy from esdupe import enrich_files
lazy from esdupe.engine import is_retryable
lazy from esdupe.ingest import Report, Survey

log = logging.getLogger("esdupe")

RECONCILE_POLL_SECONDS = 2

RejectsPath = Annotated[Path, Option("--rejects", help="The file that failed records are appended to.")]
Window = Annotated[str | None, Option(help="How far back look-ups reach, such as 30d. Default: no limit.")]
ShardCount = Annotated[int | None, Option(min=1, help="The number of shards of an index that is created.")]
Follow = Annotated[bool, Option("--follow", help="Keep running until SIGTERM or Ctrl-C.")]
Rate = Annotated[float | None, Option(help="The maximum number of documents to read in a second.")]
DryRun = Annotated[bool, Option("--dry-run", help="Validate and count, without writing.")]
GuardOption = Annotated[
    Guard, Option(help="How a concurrent change is detected: version keeps _version, seq_no increments it.")
]


def run_enrich(
    files: InputPaths,
    fields: FieldOptions,
    reading: FileOptions,
    profile: ProfileOptions,
    images: ImageOptions,
    rejects: RejectsPath = DEFAULT_REJECTS_PATH,
) -> None:
    """Print each record with its `dupe` object, as JSON Lines. Needs no server."""
    post_count = 0
    with FailureLog(rejects) as failures:
        with create_file_progress_bar("Reading", files) as bar:
            for batch in enrich_files(
                files,
                options=reading.build_read_options(),
                on_failure=failures.add_failure,
                on_bytes_read=bar.advance,
                notify=print_library_message,
                **build_enrichment_arguments(fields, profile, images),
            ):
                write_stdout(batch.to_json_lines())
                bar.update(post_count := post_count + len(batch))
        print_notice(f"{post_count:,} enriched")


def run_index(
    files: InputPaths,
    index: IndexName,
    server: ServerOptions,
    fields: FieldOptions,
    reading: FileOptions,
    profile: ProfileOptions,
    images: ImageOptions,
    shards: ShardCount = None,
    window: Window = None,
    write_to: Annotated[str | None, Option(help="The index for new posts, if --index is a pattern.")] = None,
    reconcile: Annotated[
        bool, Option(help="Join split clusters. Turn it off only if `esdupe reconcile --follow` is running.")
    ] = True,
    rejects: RejectsPath = DEFAULT_REJECTS_PATH,
    as_json: AsJson = False,
) -> None:
    """Enrich records and write them to an index, which is created if necessary. Safe to run twice."""
    settings = build_enrichment_arguments(fields, profile, images)
    with (
        server.open_index(index, shards=shards, window=window, write_to=write_to, **settings) as client,
        FailureLog(rejects) as failures,
    ):
        stop = install_stop_handlers(client.engine)
        with create_file_progress_bar("Indexing", files) as bar:
            report = client.ingest_files(
                files,
                options=reading.build_read_options(),
                on_failure=failures.add_failure,
                on_progress=lambda report: bar.update(report.indexed),
                on_bytes_read=bar.advance,
                notify=print_library_message,
                reconcile=reconcile,
                stop=stop,
            )
        _print_report(report, f"{report.indexed:,} in {write_to or index}", as_json)
        if stop.is_set():
            raise InputError("stopped before the end of the input: all that was read is accounted for")


def run_backfill(
    index: IndexName,
    server: ServerOptions,
    fields: FieldOptions,
    profile: ProfileOptions,
    images: ImageOptions,
    monitoring: MonitoringOptions,
    follow: Follow = False,
    into: Annotated[
        str | None, Option(help="Write an enriched copy to this index; leave --index unchanged.")
    ] = None,
    slice_text: Annotated[
        str, Option("--slice", metavar="I/N", help="Process slice I of N, from 1.")
    ] = "1/1",
    rate: Rate = None,
    dry_run: DryRun = False,
    window: Window = None,
    shards: ShardCount = None,
    guard: GuardOption = "version",
    rejects: RejectsPath = DEFAULT_REJECTS_PATH,
    as_json: AsJson = False,
) -> None:
    """Enrich documents that other programs wrote, in place. Resumes from its last checkpoint."""
    monitoring.start_log(is_service=follow)
    slice_number, slice_count = _parse_slice(slice_text)
    settings = build_enrichment_arguments(fields, profile, images)
    with (
        server.open_index(index, shards=shards, window=window, **settings) as client,
        monitoring.open_monitor("backfill", client) as monitor,
        FailureLog(rejects) as failures,
    ):
        stop = install_stop_handlers(client.engine)
        survey = client.survey(into=into, follow=follow)
        print_notice(
            f"{index}: {survey.documents:,} documents, {survey.unenriched:,} to enrich; "
            f"text from {' + '.join(map(repr, survey.fields.text)) or 'no field'}"
        )
        if dry_run:
            print_json(survey) if as_json else _print_changes(survey)
            return
        with ProgressBar("Enriching", None if follow else survey.unenriched // slice_count) as bar:

            def record_progress(report: Report) -> None:
                bar.update(written := report.created + report.updated, written)
                monitor.record_progress(report)

            monitor.start_job()
            record_progress(Report())
            report = client.backfill(
                follow=follow,
                into=into,
                share=(slice_number, slice_count),
                rate=rate,
                guard=guard,
                stop=stop,
                on_failure=failures.add_failure,
                on_progress=record_progress,
                on_pass=monitor.record_pass,
            )
        _print_report(report, f"{report.created + report.updated:,} enriched in {into or index}", as_json)
        if stop.is_set() and not follow:
            raise InputError("stopped before the end: run the command again to resume")


def run_reconcile(
    index: IndexName,
    server: ServerOptions,
    monitoring: MonitoringOptions,
    follow: Follow = False,
    window: Window = None,
    guard: GuardOption = "version",
    as_json: AsJson = False,
) -> None:
    """Join clusters that concurrent writers split. `index` and `backfill` do this automatically."""
    monitoring.start_log(is_service=follow)
    with (
        server.open_index(index, window=window) as client,
        monitoring.open_monitor("reconcile", client) as monitor,
        FailureLog() as failures,
    ):
        stop, has_succeeded = install_stop_handlers(client.engine), False
        monitor.start_job()
        while True:
            started_at = time.monotonic()
            try:
                report = client.reconcile(guard=guard, stop=stop, on_failure=failures.add_failure)
            except ServerError as error:
                # Before the first pass, a wrong URL is more likely than an outage.
                if not (has_succeeded and is_retryable(error.status, {error.error_type}, unattended=True)):
                    raise
                log.warning("%s (retrying)", error)
            else:
                has_succeeded = True
                monitor.record_pass(time.monotonic() - started_at)
                monitor.record_documents("merged", report.merged)
                monitor.record_documents("failed", report.failed)
                if as_json:
                    print_json(report)
                if report.merged or not follow:
                    print_notice(f"{report.merged:,} moved to another cluster")
            if not follow or stop.wait(RECONCILE_POLL_SECONDS):
                return


def run_migrate(
    index: IndexName,
    server: ServerOptions,
    rate: Rate = None,
    dry_run: DryRun = False,
    guard: GuardOption = "version",
    rejects: RejectsPath = DEFAULT_REJECTS_PATH,
    as_json: AsJson = False,
) -> None:
    """Convert an index that an earlier version wrote to the current format, in place. Safe to run twice."""
    with server.open_index(index) as client, FailureLog(rejects) as failures:
        stop = install_stop_handlers(client.engine)
        survey = client.survey_migration()
        print_notice(f"{index}: {survey.documents:,} documents, {survey.unenriched:,} to migrate")
        if dry_run:
            print_json(survey) if as_json else _print_changes(survey)
            return
        with ProgressBar("Migrating", survey.unenriched) as bar:
            report = client.migrate(
                rate=rate,
                guard=guard,
                stop=stop,
                on_failure=failures.add_failure,
                on_progress=lambda report: bar.update(report.updated, report.updated),
            )
        _print_report(report, f"{report.updated:,} migrated in {index}", as_json)
        if stop.is_set():
            raise InputError("stopped before the end: run the command again to resume")


def run_template(
    index: IndexName,
    server: ServerOptions,
    fields: FieldOptions,
    profile: ProfileOptions,
    pattern: Annotated[
        str | None, Option(help="Matches the names of the future indices. Default: inferred from --index.")
    ] = None,
) -> None:
    """Add the `dupe` mapping to the template of future indices, such as those of a rollover."""
    with server.open_index(index, **build_enrichment_arguments(fields, profile, ImageOptions())) as client:
        print_notice(f"The template {client.install_template(pattern)} now has the dupe mapping.")


def _parse_slice(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text.strip())
    if not (match and 1 <= int(match[1]) <= int(match[2])):
        raise BadParameter(
            f"expected I/N with I from 1 to N, such as 2/4, not {text!r}", param_hint="--slice"
        )
    return int(match[1]), int(match[2])


def _print_report(report: Report, summary: str, as_json: bool) -> None:
    counts = {
        "new": report.created,
        "updated": report.updated,
        "unchanged": report.unchanged,
        "moved to another cluster": report.merged,
    }
    details = ", ".join(f"{count:,} {label}" for label, count in counts.items() if count)
    print_notice(f"{summary}: {details}" if details else summary)
    if as_json:
        print_json(report)


def _print_changes(survey: Survey) -> None:
    for change in survey.changes:
        print_notice(f"would {change}")
    print_notice("Nothing would be lost. Nothing was written.")
