"""Relays other programs' requests to an engine's nodes, without the engine's credentials."""

import asyncio
import ssl
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from urllib.parse import unquote_to_bytes

import httpcore

from esdupe.engine.node_config import NodeConfig
from esdupe.engine.nodes import SyncHttpNode
from esdupe.engine.tls import ProbeError
from esdupe.engine.transport import Engine
from esdupe.errors import InputError, UnreachableError

type Headers = list[tuple[bytes, bytes]]

CONNECT_TIMEOUT_SECONDS = 5

_CONNECT_ERRORS = (httpcore.ConnectError, httpcore.ConnectTimeout, ProbeError)
_TRANSFER_ERRORS = (httpcore.NetworkError, httpcore.ProtocolError, httpcore.TimeoutException, ssl.SSLError)


class Forwarder:
    """A connection pool for one event loop. It follows no redirect and repeats no request."""

    def __init__(self, engine: Engine) -> None:
        configs = [node.config for node in engine._nodes if isinstance(node, SyncHttpNode)]
        if not configs:
            raise InputError("a proxy needs the server's URL, not a client: pass a URL or use `connect`")
        # A client certificate is a credential too.
        tls = next((config.tls.copy_without_client_certificate() for config in configs if config.tls), None)
        self._configs = [
            replace(config, headers={}, signer=None, tls=config.tls and tls) for config in configs
        ]
        self._node_index = 0
        self._pool = httpcore.AsyncConnectionPool(
            ssl_context=tls.context if tls else None, max_connections=None, keepalive_expiry=30
        )

    def is_valid_target(self, target: bytes) -> bool:
        """Return whether the request target is a path, and one that cannot leave a node's path prefix."""
        has_prefix = any(config.path_prefix for config in self._configs)
        segments = unquote_to_bytes(target.partition(b"?")[0]).replace(b"\\", b"/").split(b"/")
        return target.startswith(b"/") and not (has_prefix and b".." in segments)

    @asynccontextmanager
    async def open_response(
        self,
        method: str,
        target: bytes,
        headers: Headers,
        body: bytes | AsyncIterable[bytes],
        timeout: float | None = None,
    ) -> AsyncIterator[httpcore.Response]:
        """Send a request, and yield its response with the body unread. `headers` must frame `body`.

        Raises:
            UnreachableError: No node accepts a connection, or the connection failed or stalled for `timeout`
                seconds.
        """
        try:
            response = await self._send_with_failover(method, target, headers, body, timeout)
            try:
                yield response
            finally:
                await response.aclose()
        except _TRANSFER_ERRORS as error:
            raise UnreachableError(
                f"the server connection failed ({type(error).__name__}); the request may have been applied"
            ) from error

    async def close(self) -> None:
        await self._pool.aclose()

    async def _send_with_failover(
        self,
        method: str,
        target: bytes,
        headers: Headers,
        body: bytes | AsyncIterable[bytes],
        timeout: float | None,
    ) -> httpcore.Response:
        timeouts = {"connect": CONNECT_TIMEOUT_SECONDS, "read": timeout, "write": timeout}
        first_index = self._node_index
        for offset in range(len(self._configs)):
            self._node_index = (first_index + offset) % len(self._configs)
            config = self._configs[self._node_index]
            request = httpcore.Request(
                method,
                _build_url(config, target),
                headers=[(b"host", config.origin.partition("://")[2].encode()), *headers],
                content=body,
                extensions={"timeout": timeouts},
            )
            try:
                if config.tls and config.tls.needs_pinned_ca:
                    await asyncio.to_thread(
                        config.tls.load_pinned_ca, config.host, config.port, CONNECT_TIMEOUT_SECONDS
                    )
                return await self._pool.handle_async_request(request)
            except _CONNECT_ERRORS:
                continue  # nothing was sent
        raise UnreachableError("cannot connect to the server; the request was not applied")


def _build_url(config: NodeConfig, target: bytes) -> httpcore.URL:
    """The target is never parsed, so it keeps its bytes and has no say in the host."""
    return httpcore.URL(
        scheme="https" if config.tls else "http",
        host=config.host.encode("idna"),
        port=config.port,
        target=config.path_prefix.encode() + target,
    )
