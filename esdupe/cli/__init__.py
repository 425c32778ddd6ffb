"""The command line. Commands import the library lazily, so that `--help` is fast."""

import gc
import logging
import sys
import warnings
from collections.abc import Callable
from typing import Annotated
lazy from importlib.metadata import version

import typer

from esdupe.cli import (
    coordination,
    curate,
    dashboards,
    ingest_commands,
    operating_commands,
    proxy,
    query_commands,
    serve,
    text_commands,
    watch,
)
from esdupe.cli.options import expand_option_groups
from esdupe.cli.output import print_error, print_library_message
from esdupe.errors import EsdupeError

_COMMANDS: dict[str, Callable[..., None]] = {
    "enrich": ingest_commands.run_enrich,
    "index": ingest_commands.run_index,
    "backfill": ingest_commands.run_backfill,
    "reconcile": ingest_commands.run_reconcile,
    "migrate": ingest_commands.run_migrate,
    "template": ingest_commands.run_template,
    "status": operating_commands.run_status,
    "remove": operating_commands.run_remove,
    "top": query_commands.run_top,
    "cluster": query_commands.run_cluster,
    "curate": curate.run_curate,
    "facets": query_commands.run_facets,
    "similar": query_commands.run_similar,
    "coordination": coordination.run_coordination,
    "compare": text_commands.run_compare,
    "values": text_commands.run_values,
    "watch": watch.run_watch,
    "export": query_commands.run_export,
    "serve": serve.run_serve,
    "proxy": proxy.run_proxy,
    "dashboards": dashboards.run_dashboards,
}

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for _name, _function in _COMMANDS.items():
    app.command(_name)(expand_option_groups(_function))


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"esdupe {version('esdupe')}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Near-duplicate clusters and most shared content for Elasticsearch and OpenSearch."""


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_library_message(self.format(record))


def main() -> None:
    gc.set_threshold(300_000)  # imports and batches allocate many containers and almost no cycles
    sys.setswitchinterval(0.0005)  # a thread that returns from a kernel or a request gets the GIL sooner
    handler = _StderrHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logging.getLogger("esdupe").addHandler(handler)
    warnings.filterwarnings("ignore", module="PIL")  # an oversized image is reported as a failure
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        app(prog_name="esdupe")
    except (EsdupeError, OSError) as error:
        print_error(error)
        sys.exit(1)
    finally:
        gc.freeze()  # skips the collection at exit, which would traverse all of numba
