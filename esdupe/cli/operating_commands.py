"""The commands status and remove."""

from typing import Annotated

import msgspec
from typer import Option

from esdupe.cli.failures import DEFAULT_REJECTS_PATH, FailureLog
from esdupe.cli.ingest_commands import DryRun, GuardOption, Rate, RejectsPath
from esdupe.cli.options import AsJson, IndexName
from esdupe.cli.output import ProgressBar, print_json, print_notice, sanitize_text, write_stdout
from esdupe.cli.server_options import ServerOptions
from esdupe.cli.stop_signals import install_stop_handlers
from esdupe.errors import InputError
lazy from esdupe.ingest import Status


def run_status(
    index: IndexName,
    server: ServerOptions,
    check_all: Annotated[
        bool, Option("--all", help="Check every document for a stale `dupe`, not only the latest 10,000.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show the format and profile of an index, how much of it is enriched, and each job's lag."""
    with server.open_index(index) as client:
        status = client.get_status(sample_size=None) if check_all else client.get_status()
    if as_json:
        print_json(status)
        return
    lines = (f"{label:<11}{sanitize_text(value)}\n" for label, value in _describe_status(status))
    write_stdout("".join(lines).encode())


def run_remove(
    index: IndexName,
    server: ServerOptions,
    rate: Rate = None,
    dry_run: DryRun = False,
    guard: GuardOption = "version",
    rejects: RejectsPath = DEFAULT_REJECTS_PATH,
    as_json: AsJson = False,
) -> None:
    """Take `dupe`, esdupe's templates and its side state out of an index again. Safe to run twice."""
    with server.open_index(index) as client, FailureLog(rejects) as failures:
        stop = install_stop_handlers(client.engine)
        removal = client.remove_enrichment(dry_run=True)
        print_notice(f"{index}: {removal.enriched:,} enriched documents")
        if not dry_run:
            with ProgressBar("Removing", removal.enriched) as bar:
                removal = client.remove_enrichment(
                    rate=rate,
                    guard=guard,
                    stop=stop,
                    on_failure=failures.add_failure,
                    on_progress=lambda report: bar.update(report.updated, report.updated),
                )
            print_notice(f"{removal.updated:,} restored in {index}")
        if as_json:
            print_json(removal)
        if not (dry_run or removal.complete):
            raise InputError("stopped before the end: run the command again to resume")
        for change in removal.changes:
            print_notice(f"would {change}" if dry_run else f"done: {change}")
        for note in removal.remaining:
            print_notice(f"would leave {note}" if dry_run else f"left: {note}")
        if dry_run:
            print_notice("Nothing was written.")


def _describe_status(status: Status) -> list[tuple[str, str]]:
    names, missing_count = status.indices, status.documents - status.enriched
    rows = {
        "indices": ", ".join(names) if len(names) <= 3 else f"{len(names):,}, from {names[0]} to {names[-1]}",
        "format": str(status.format or "none: run `esdupe backfill` to enrich the index"),
    }
    if status.unfinished:
        rows["unfinished"] = f"`esdupe {status.unfinished}` is running, or must be run again"
    elif status.format and status.stale is None:
        rows["format"] += ": run `esdupe migrate` before writing to the index"
    if status.profile and status.fields:
        rows |= {"profile": _format_settings(status.profile), "fields": _format_settings(status.fields)}
    rows["documents"] = f"{status.documents:,}"
    rows["enriched"] = f"{status.enriched:,}" + (f" ({missing_count:,} are not)" if missing_count else "")
    if status.stale is not None:
        is_sample = status.checked < status.enriched
        rows["stale"] = f"{status.stale:,}" + (f" of the latest {status.checked:,}" if is_sample else "")
    job_rows = [
        (job.name, f"{job.lag:,} behind" + (f", {job.retrying:,} to retry" if job.retrying else ""))
        for job in status.jobs
    ]
    return [*rows.items(), *job_rows, *([("note", status.note)] if status.note else [])]


def _format_settings(settings: object) -> str:
    return ", ".join(
        f"{name}={'+'.join(value) if isinstance(value, list | tuple) else value}"
        for name, value in msgspec.to_builtins(settings).items()
        if value not in (None, [], ())
    )
