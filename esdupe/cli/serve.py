"""The `esdupe serve` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from esdupe.cli.monitoring_options import MonitoringOptions
from esdupe.cli.options import IndexName, create_option_factory
from esdupe.cli.output import print_notice
from esdupe.cli.server_options import ServerOptions
lazy from esdupe import Index, web

# Shorter than the default, so that the page reports an outage instead of waiting for it to end.
RETRY_TIMEOUT_SECONDS = 5.0

_export_option, _image_option = create_option_factory("Exports"), create_option_factory("Images")


def run_serve(
    index: IndexName,
    server: ServerOptions,
    monitoring: MonitoringOptions,
    host: Annotated[
        str, Option(help="The address to listen on. Any address other than loopback requires a token.")
    ] = "127.0.0.1",
    port: Annotated[
        int, Option(min=0, max=65535, help="The port to listen on; 0 selects a free port.")
    ] = 8000,
    token: Annotated[
        str | None,
        Option(
            help="The bearer token that clients must send. Prefer ESDUPE_TOKEN, which other users cannot see."
        ),
    ] = None,
    export_dir: Annotated[
        Path | None,
        _export_option(help="The directory for exported files. Default: the user's cache directory."),
    ] = None,
    export_gb: Annotated[
        float, _export_option(min=0, help="The maximum total size of exported files, in GB. Default: 20.")
    ] = 20,
    client_timeout: Annotated[
        float, Option(help="Seconds after which a stalled client is disconnected.")
    ] = 20,
    response_timeout: Annotated[
        float, Option(min=0.1, help="Seconds after which an API request without a result gets status 503.")
    ] = 28,
    image_root: Annotated[
        Path | None, _image_option(help="The directory from which image files may be read.")
    ] = None,
    image_host: Annotated[
        list[str] | None, _image_option(help="A host from which images may be downloaded; repeatable.")
    ] = None,
) -> None:
    """Serve the web page and the HTTP API for one index.

    Example: esdupe serve --index posts --port 8000
    """
    monitoring.start_log()
    with (
        server.connect(retry_timeout=RETRY_TIMEOUT_SECONDS, request_timeout=response_timeout) as engine,
        server.connect(retry_timeout=RETRY_TIMEOUT_SECONDS) as export_engine,
        monitoring.open_monitor("serve", Index(engine, index)) as monitor,
    ):
        web.serve(
            Index(engine, index, image_root=image_root, image_hosts=image_host or ()),
            host=host,
            port=port,
            token=token,
            export_dir=export_dir,
            export_gb=export_gb,
            export_index=Index(export_engine, index),
            client_timeout=client_timeout,
            response_timeout=response_timeout,
            monitor=monitor,
            on_listening=lambda url: print_notice(f"Serving {index} at {url}"),
        )
