"""The HTTP server: `serve()` opens the socket and runs the application on it."""

import hashlib
import logging
import os
import socket
import threading
from collections.abc import Callable
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Response
from platformdirs import user_cache_path
from starlette.types import ASGIApp

from esdupe import Index
from esdupe.errors import EsdupeError, InputError
from esdupe.monitoring import Monitor, MonitoringMiddleware
from esdupe.monitoring.endpoints import METRICS_PATH, PROBE_PATHS, build_response
from esdupe.web.app import CLIENT_TIMEOUT_SECONDS, RESPONSE_TIMEOUT_SECONDS, create_app
from esdupe.web.connections import create_listener, create_protocol_class
from esdupe.web.export_jobs import BYTES_PER_GB, ExportJobQueue, ExportLimits
from esdupe.web.security import is_loopback, validate_token
lazy from esdupe import compare

_SHUTDOWN_TIMEOUT_SECONDS = 5
_KEEP_ALIVE_SECONDS = 75
_WARM_UP_TEXT = "A few words to warm up with"

log = logging.getLogger("esdupe.web")


def serve(
    index: Index,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    token: str | None = None,
    export_dir: str | Path | None = None,
    export_gb: float = 20,
    export_index: Index | None = None,
    client_timeout: float = CLIENT_TIMEOUT_SECONDS,
    response_timeout: float = RESPONSE_TIMEOUT_SECONDS,
    monitor: Monitor | None = None,
    on_listening: Callable[[str], None] | None = None,
) -> None:
    """Serve the web page and the HTTP API for one index until the process is interrupted.

    Args:
        index: An existing, enriched index. The page has thumbnails if it has `image_root` or `image_hosts`.
        host: The address to listen on. Any address other than loopback requires a token.
        port: The port to listen on; 0 selects a free port.
        token: The bearer token that clients must send: at least 16 ASCII characters without spaces.
            Defaults to the environment variable ESDUPE_TOKEN. Without one there is no authentication.
        export_dir: The directory for exported files. Defaults to the user's cache directory.
        export_gb: The maximum total size of the exported files, in gigabytes.
        export_index: The same index on an engine with longer timeouts, for exports. Defaults to `index`.
        client_timeout: Seconds that a client may take to send its headers, or stall in a body or response.
        response_timeout: Seconds after which an API request without a result gets status 503.
        monitor: The source of /readyz and /metrics. Defaults to a new one for `index`.
        on_listening: Called with the server's URL once the socket accepts connections.

    Raises:
        InputError: The token is invalid or missing, the address cannot be bound, `export_dir` is not
            writable, or the index does not exist or is not enriched.
        ServerError: The search server is unreachable or rejected the request for the index's metadata.
    """
    if not (client_timeout > 0 and response_timeout > 0):
        raise InputError("`client_timeout` and `response_timeout` must be positive numbers of seconds")
    if token is None:
        token = os.environ.get("ESDUPE_TOKEN")
    if token:
        validate_token(token)
    with open_listener(host, port, token) as listener:
        index.layout().require_config()
        _warm_up_kernels(index)
        limits = ExportLimits(max_bytes=round(export_gb * BYTES_PER_GB))
        jobs = ExportJobQueue(_resolve_export_directory(index, export_dir), limits)
        app = create_app(
            index,
            jobs,
            token=token,
            export_index=export_index,
            client_timeout=client_timeout,
            response_timeout=response_timeout,
        )
        if on_listening:
            on_listening(_format_url(listener))
        _run_app(_add_monitoring(app, monitor or Monitor("serve", index)), listener, client_timeout)


def open_listener(host: str, port: int, token: str | None) -> socket.socket:
    """Open a listening socket. Without `token`, only a loopback address is allowed."""

    def validate_address(address: str) -> None:
        if not (token or is_loopback(address)):
            raise InputError(f"`host` {host!r} is not a loopback address and needs a token; set ESDUPE_TOKEN")

    return create_listener(host, port, validate_address)


def _format_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _resolve_export_directory(index: Index, export_dir: str | Path | None) -> Path:
    """Return a subdirectory unique to the server and the index, so no page lists another's exports."""
    digest = hashlib.sha256(repr((index.engine.urls, index.name)).encode()).hexdigest()[:16]
    return Path(export_dir or user_cache_path("esdupe")) / f"exports-{digest}"


def _warm_up_kernels(index: Index) -> None:
    """Load or compile the numba kernels in a background thread, so that the first request is not delayed."""

    def run_sample_queries() -> None:
        try:
            compare(_WARM_UP_TEXT, _WARM_UP_TEXT + " again", index.layout().require_config().profile)
            for post in index.posts(1).posts:  # only a text that has a match runs every kernel
                index.similar(post.text[:1000] or _WARM_UP_TEXT, size=1)
        except EsdupeError as error:
            log.debug("kernel warm-up failed: %s", error)

    threading.Thread(target=run_sample_queries, name="warm-up", daemon=True).start()


def _add_monitoring(app: FastAPI, monitor: Monitor) -> ASGIApp:
    """The probes need no token. The metrics do, so they are a route of `app`."""

    @app.get(METRICS_PATH, include_in_schema=False)
    def get_metrics() -> Response:
        response = build_response(monitor, METRICS_PATH)
        return Response(response.body, headers=response.headers)

    return MonitoringMiddleware(app, monitor, paths=PROBE_PATHS)


def _run_app(app: ASGIApp, listener: socket.socket, client_timeout: float) -> None:
    config = uvicorn.Config(
        app,
        log_config=None,  # its records go to the handlers of the process
        log_level="warning",
        access_log=False,  # URLs contain the users' search terms
        server_header=False,
        http=create_protocol_class(client_timeout),
        ws="none",
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
    )
    uvicorn.Server(config).run([listener])
