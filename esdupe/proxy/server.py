"""`serve()`: opens the socket, and runs the proxy and its backfill."""

import asyncio
import ipaddress
import socket
import ssl
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path

import uvicorn

from esdupe import Index
from esdupe.config import Fields, Guard
from esdupe.engine.forwarding import Forwarder
from esdupe.engine.node_config import format_origin
from esdupe.errors import InputError
from esdupe.ingest.assigner import Assigner
from esdupe.ingest.context import IngestContext
from esdupe.ingest.enricher import EnrichmentTask
from esdupe.ingest.jobs.runner import JobOptions
from esdupe.ingest.service import EnrichmentService
from esdupe.monitoring import Monitor, MonitoringMiddleware
from esdupe.monitoring.endpoints import ALL_PATHS, PROBE_PATHS
from esdupe.monitoring.readiness import check_index
from esdupe.proxy.app import ProxyApp, get_route_label
from esdupe.proxy.enricher import RequestEnricher
from esdupe.proxy.follower import Follower
from esdupe.proxy.intervals import IntervalTracker
from esdupe.proxy.limits import ProxyLimits
from esdupe.records import Extractor
from esdupe.web.connections import create_listener, create_protocol_class

MONITORING_PREFIX = "/_esdupe"  # no index name starts with an underscore

_SHUTDOWN_TIMEOUT_SECONDS = 5
_KEEP_ALIVE_SECONDS = 75
_STOP_POLL_SECONDS = 0.05
_WARM_UP_TEXTS = ("A few words to warm up with, https://example.org/a", "A few words to warm up with again")


def serve(
    index: Index,
    *,
    host: str = "127.0.0.1",
    port: int = 9201,
    tls_cert: str | Path | None = None,
    tls_key: str | Path | None = None,
    max_body_mb: float = 100,
    max_requests: int = 256,
    client_timeout: float = 60,
    enrich_timeout: float = 5,
    guard: Guard = "version",
    monitor: Monitor | None = None,
    stop: threading.Event | None = None,
    on_listening: Callable[[str], None] | None = None,
) -> None:
    """Forward requests to the server of `index`, and add `dupe` to the documents that they write to it.

    A backfill in the same process enriches the documents that were stored without `dupe` or edited later,
    and reconciles clusters. It uses the credentials of `index`; a forwarded request has only its caller's.

    Args:
        index: The index, alias, data stream or pattern, on a URL or the result of `connect`. It need not
            exist yet.
        host: The address to listen on. /_esdupe/metrics is served only on a loopback address.
        port: The port to listen on; 0 selects a free port.
        tls_cert: A PEM file with the certificate to serve HTTPS with.
        tls_key: A PEM file with its private key, unless `tls_cert` holds it.
        max_body_mb: The maximum size of a write's body, before and after decompression. A larger one gets
            status 413.
        max_requests: The maximum number of requests in progress. Another one gets status 429.
        client_timeout: Seconds that a client may take to send its headers, or stall in a body or response.
        enrich_timeout: Seconds, plus one for each megabyte, after which a write is forwarded without `dupe`.
        guard: As for `Index.backfill`.
        monitor: The source of /_esdupe/readyz and /_esdupe/metrics. Defaults to a new one for `index`.
        stop: Set it from another thread to stop. Requests in progress get five seconds to finish.
        on_listening: Called with the proxy's URL once it is about to accept requests.

    Raises:
        InputError: An argument is invalid, the address cannot be bound, or the fields of the existing
            documents cannot be resolved.
        UnsafeRewriteError: The backfill would lose data in an existing index.
        ProfileError: The index was enriched with another profile or text field.
        ServerError: The search server is unreachable, or refuses the credentials of `index`.
    """
    limits = ProxyLimits(max_body_mb, max_requests, client_timeout, enrich_timeout)
    forwarder, context = Forwarder(index.engine), index._get_context()
    monitor = monitor or Monitor("proxy", index, create_readiness_check(index))
    tracker = IntervalTracker(context)
    app = ProxyApp(forwarder, RequestEnricher(context, tracker, monitor), limits)
    tls_context = _create_tls_context(tls_cert, tls_key)
    with create_listener(host, port) as listener:  # any address, as the server authenticates each caller
        address, port = listener.getsockname()[:2]
        paths = ALL_PATHS if ipaddress.ip_address(address).is_loopback else PROBE_PATHS
        config = uvicorn.Config(
            MonitoringMiddleware(
                app, monitor, prefix=MONITORING_PREFIX, paths=paths, get_route=get_route_label
            ),
            log_config=None,
            log_level="warning",
            access_log=False,  # URLs contain ids and search terms
            server_header=False,
            date_header=False,
            proxy_headers=False,
            lifespan="off",
            http=create_protocol_class(client_timeout),
            ws="none",
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
        )
        config.load()
        config.ssl = tls_context
        follower = Follower(context, tracker, JobOptions(guard=guard), monitor)
        _warm_up_kernels(context)
        with follower.run_in_background():
            if on_listening:
                on_listening(format_origin("https" if tls_context else "http", address, port))
            asyncio.run(_run_server(uvicorn.Server(config), listener, app, stop or threading.Event()))


def create_readiness_check(index: Index) -> Callable[[], None]:
    """A proxy is ready as soon as the server responds, since a writer may be about to create the index."""
    return partial(check_index, index.engine, index.name, must_exist=False)


def _create_tls_context(tls_cert: str | Path | None, tls_key: str | Path | None) -> ssl.SSLContext | None:
    if tls_cert is None:
        if tls_key:
            raise InputError("`tls_key` requires `tls_cert`")
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(tls_cert, tls_key, password="")  # no prompt for an encrypted key
    except OSError as error:
        raise InputError(
            "`tls_cert` and `tls_key` must be PEM files with a certificate and its unencrypted key: "
            f"{error.strerror}"
        ) from None
    return context


def _warm_up_kernels(context: IngestContext) -> None:
    """Load or compile the numba kernels, so that the first write does not exceed `enrich_timeout`."""
    batch = Extractor(Fields("text")).extract_documents([{"text": text} for text in _WARM_UP_TEXTS])
    service = EnrichmentService(context.manager.get_profile(), Assigner())
    service.begin(EnrichmentTask(batch, context.image_access)).enriched.to_json_lines()


async def _run_server(
    server: uvicorn.Server, listener: socket.socket, app: ProxyApp, stop: threading.Event
) -> None:
    async def exit_when_stopped() -> None:
        while not stop.is_set():
            await asyncio.sleep(_STOP_POLL_SECONDS)
        server.should_exit = True

    watcher = asyncio.create_task(exit_when_stopped())
    try:
        await server.serve([listener])
    finally:
        watcher.cancel()
        await app.close()
