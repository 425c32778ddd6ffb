"""The routes /healthz, /readyz and /metrics: on a port of their own, or inside an ASGI application."""

import asyncio
import socket
import socketserver
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from typing import Any, NamedTuple

import msgspec
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from esdupe.errors import InputError
from esdupe.monitoring.monitor import Monitor

HEALTH_PATH, READINESS_PATH, METRICS_PATH = "/healthz", "/readyz", "/metrics"
PROBE_PATHS = (HEALTH_PATH, READINESS_PATH)
ALL_PATHS = (*PROBE_PATHS, METRICS_PATH)

_CLIENT_TIMEOUT_SECONDS = 10
_SHUTDOWN_POLL_SECONDS = 0.1


class EndpointResponse(NamedTuple):
    status: int
    body: bytes
    content_type: str = "application/json"

    @property
    def headers(self) -> dict[str, str]:
        length = str(len(self.body))
        return {"content-type": self.content_type, "content-length": length, "cache-control": "no-store"}


def build_response(monitor: Monitor, path: str) -> EndpointResponse:
    """Return the response to a GET of `path`. It may block for the readiness check."""
    if path == METRICS_PATH:
        return EndpointResponse(200, monitor.render_metrics(), CONTENT_TYPE_PLAIN_0_0_4)
    if path not in PROBE_PATHS:
        return EndpointResponse(404, msgspec.json.encode({"error": f"the routes are {', '.join(ALL_PATHS)}"}))
    if path == READINESS_PATH and (problem := monitor.find_problem()):
        return EndpointResponse(503, msgspec.json.encode({"status": "unavailable", "error": problem}))
    return EndpointResponse(200, b'{"status":"ok"}')


@contextmanager
def serve_endpoints(monitor: Monitor, host: str, port: int) -> Iterator[str]:
    """Serve the three routes from background threads, without authentication.

    Args:
        monitor: The source of the responses.
        host: The address to listen on.
        port: The port to listen on; 0 selects a free port.

    Yields:
        The server's URL.

    Raises:
        InputError: The address cannot be bound.
    """

    class Handler(BaseHTTPRequestHandler):
        timeout = _CLIENT_TIMEOUT_SECONDS

        def do_GET(self) -> None:
            response = build_response(monitor, self.path.partition("?")[0])
            self.send_response_only(response.status)
            for name, value in response.headers.items():
                self.send_header(name, value)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(response.body)

        do_HEAD = do_GET

        def log_message(self, format: str, *args: Any) -> None:
            """Requests are not logged."""

    class Server(socketserver.ThreadingTCPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        allow_reuse_address = daemon_threads = True

        def handle_error(self, request: Any, client_address: Any) -> None:
            """A client that disconnects is no error of the job."""

    try:
        server = Server((host, port), Handler)
    except OSError as error:
        raise InputError(
            f"cannot listen on {host}:{port}: {error.strerror}; "
            "choose another `metrics_host` or `metrics_port`"
        ) from None
    with server:
        threading.Thread(target=server.serve_forever, args=[_SHUTDOWN_POLL_SECONDS], daemon=True).start()
        try:
            yield f"http://{f'[{host}]' if ':' in host else host}:{server.server_address[1]}"
        finally:
            server.shutdown()


def get_route_name(scope: Scope) -> str:
    """Return the name of the route that the router has matched, or "other"."""
    return str(getattr(scope.get("route"), "name", "other"))


class MonitoringMiddleware:
    """ASGI middleware that answers the monitoring routes, and counts and times every other request.

    Args:
        app: The application to wrap.
        monitor: The source of the responses, and the destination of the counts.
        prefix: Precedes each of `paths`.
        paths: The routes to answer. They bypass the authentication of `app`.
        get_route: Returns the `route` label of a finished request, from a fixed set of values.
    """

    def __init__(
        self,
        app: ASGIApp,
        monitor: Monitor,
        *,
        prefix: str = "",
        paths: Collection[str] = ALL_PATHS,
        get_route: Callable[[Scope], str] = get_route_name,
    ) -> None:
        self._app, self._monitor, self._get_route = app, monitor, get_route
        self._paths = {prefix + path: path for path in paths}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
        elif scope["method"] in ("GET", "HEAD") and scope["path"] in self._paths:
            response = await asyncio.to_thread(build_response, self._monitor, self._paths[scope["path"]])
            headers = [(name.encode(), value.encode()) for name, value in response.headers.items()]
            await send({"type": "http.response.start", "status": response.status, "headers": headers})
            await send({"type": "http.response.body", "body": response.body})
        else:
            await self._measure_request(scope, receive, send)

    async def _measure_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        status, started_at = 500, time.monotonic()

        async def send_and_note_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, send_and_note_status)
        finally:
            seconds = time.monotonic() - started_at
            self._monitor.record_request(scope["method"], self._get_route(scope), status, seconds)
