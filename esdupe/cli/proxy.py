"""The `esdupe proxy` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from esdupe.cli.ingest_commands import GuardOption, Window
from esdupe.cli.input_options import FieldOptions, ImageOptions, ProfileOptions, build_enrichment_arguments
from esdupe.cli.monitoring_options import MonitoringOptions
from esdupe.cli.options import IndexName, create_option_factory
from esdupe.cli.output import print_notice
from esdupe.cli.server_options import ServerOptions
from esdupe.cli.stop_signals import install_stop_handlers
lazy from esdupe import Index
lazy from esdupe.proxy import create_readiness_check, serve

# Shorter than the default, so that a write soon goes on without `dupe` if its look-up keeps failing.
RETRY_TIMEOUT_SECONDS = 2.0

_tls_option, _limit_option = create_option_factory("TLS"), create_option_factory("Limits")


def run_proxy(
    index: IndexName,
    server: ServerOptions,
    fields: FieldOptions,
    profile: ProfileOptions,
    images: ImageOptions,
    monitoring: MonitoringOptions,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[
        int, Option(min=0, max=65535, help="The port to listen on; 0 selects a free port.")
    ] = 9201,
    window: Window = None,
    guard: GuardOption = "version",
    tls_cert: Annotated[Path | None, _tls_option(help="The certificate to serve HTTPS with, as PEM.")] = None,
    tls_key: Annotated[Path | None, _tls_option(help="Its private key, as PEM.")] = None,
    max_body_mb: Annotated[
        float, _limit_option(help="The maximum size of a write's body, also once decompressed. Default: 100.")
    ] = 100,
    max_requests: Annotated[
        int, _limit_option(help="The maximum number of requests in progress. Default: 256.")
    ] = 256,
    client_timeout: Annotated[
        float, _limit_option(help="Seconds after which a stalled client is disconnected. Default: 60.")
    ] = 60,
    enrich_timeout: Annotated[
        float,
        _limit_option(
            help="Seconds, plus 1 per MB, after which a write is enriched later instead. Default: 5."
        ),
    ] = 5,
) -> None:
    """Forward requests to the server, and add `dupe` to the documents that they write to the index.

    Example: esdupe proxy --index posts --port 9201 --url http://localhost:9200
    """
    monitoring.start_log()
    with server.connect(retry_timeout=RETRY_TIMEOUT_SECONDS) as engine:
        client = Index(engine, index, window=window, **build_enrichment_arguments(fields, profile, images))
        with monitoring.open_monitor("proxy", client, create_readiness_check(client)) as monitor:
            serve(
                client,
                host=host,
                port=port,
                tls_cert=tls_cert,
                tls_key=tls_key,
                max_body_mb=max_body_mb,
                max_requests=max_requests,
                client_timeout=client_timeout,
                enrich_timeout=enrich_timeout,
                guard=guard,
                monitor=monitor,
                stop=install_stop_handlers(engine),
                on_listening=lambda url: print_notice(f"Proxying writes to {index} at {url}"),
            )
