"""HTTP adapters for the nodes of the user's Elasticsearch or OpenSearch client. Import this module lazily.

They send through copies of the client's nodes, one for each process and event loop, because the client's own
sockets may be shared with a parent process or bound to a closed loop. This is the only module in the engine
that relies on undocumented behaviour of those clients.
"""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from elastic_transport import HttpHeaders, TransportError
lazy from opensearchpy import ConnectionError as OpenSearchConnectionError

from esdupe.engine.failures import classify_failure
from esdupe.engine.node_config import check_path_prefix, format_origin
from esdupe.engine.pools import LoopLocal, ProcessLocal
from esdupe.engine.response import Response
from esdupe.engine.retry import Attempt, AttemptResult

# A full synchronous pool blocks without a timeout, and would send an attempt long after it was abandoned.
_MIN_SYNC_CONNECTIONS = 1024

# The copies live as long as the client, so that an engine for each web request opens no new connection.
_copies_by_transport: WeakKeyDictionary[Any, dict[str, Any]] = WeakKeyDictionary()


class _TransportNode:
    """A node of `elastic_transport`."""

    def __init__(self, client: Any, node: Any) -> None:
        check_path_prefix(node.path_prefix)
        self.url: str = format_origin(node.scheme, node.host, node.port) + node.path_prefix
        # Some versions of the httpx node drop the path prefix, so it is added to each target instead.
        self._path_prefix: str = node.path_prefix
        self._config = node.config.replace(path_prefix="")
        self._node_class: Any = type(node)
        # The client keeps its credentials only in the private `_headers`. Its public `perform_request` is no
        # substitute: it rejects OpenSearch, asks for media types of its own major version, and decodes
        # every response. pyproject.toml bounds the version of `elasticsearch` for this reason.
        self._headers = client._headers

    def _perform_request(self, node: Any, attempt: Attempt) -> Any:
        headers = HttpHeaders(self._headers)
        headers.update(attempt.build_media_type_headers())
        return node.perform_request(
            attempt.method,
            self._path_prefix + attempt.target,
            body=attempt.body,
            headers=headers,
            request_timeout=attempt.request_timeout,
        )


class SyncTransportNode(_TransportNode):
    def __init__(self, client: Any, node: Any) -> None:
        super().__init__(client, node)
        config = self._config.replace(connections_per_node=_MIN_SYNC_CONNECTIONS)
        self._copy = _share_copy(client, self.url, ProcessLocal(partial(self._node_class, config)))

    def send_attempt(self, attempt: Attempt) -> AttemptResult:
        try:
            metadata, body = self._perform_request(self._copy.get_value(), attempt)
        except TransportError as error:
            return classify_failure(error.errors[0] if error.errors else error)
        return Response(metadata.status, body)

    def close(self) -> None:
        """Leave the connections open for other engines of the same client."""


class AsyncTransportNode(_TransportNode):
    def __init__(self, client: Any, node: Any) -> None:
        super().__init__(client, node)
        node_class = self._node_class
        self._copy = _share_copy(
            client, self.url, LoopLocal(partial(node_class, self._config), node_class.close)
        )

    async def send_attempt(self, attempt: Attempt) -> AttemptResult:
        try:
            metadata, body = await self._perform_request(await self._copy.get_value(), attempt)
        except TransportError as error:
            return classify_failure(error.errors[0] if error.errors else error)
        return Response(metadata.status, body)

    async def close(self) -> None:
        """Leave the connections open for other engines of the same client."""


class OpenSearchNode:
    """A connection of opensearch-py, which handles request signing and TLS."""

    def __init__(self, client: Any, connection: Any, host: Any) -> None:
        check_path_prefix(connection.url_prefix)
        self.url: str = connection.host
        template = copy.copy(client.transport)
        del template.connection_pool  # else `set_connections` reuses its connections
        create: Callable[[], Any] = partial(_create_opensearch_connection, template, host)
        self._copy = _share_copy(client, self.url + connection.url_prefix, ProcessLocal(create))

    def send_attempt(self, attempt: Attempt) -> AttemptResult:
        try:
            status, _, text = self._copy.get_value().perform_request(
                attempt.method,
                attempt.target,
                body=attempt.body,
                timeout=attempt.request_timeout,
                ignore=range(300, 600),
                headers=attempt.build_media_type_headers(),
            )
        except OpenSearchConnectionError as error:
            return classify_failure(error.info if isinstance(error.info, BaseException) else error)
        return Response(status, text.encode("utf-8", "surrogatepass"))

    def close(self) -> None:
        """Leave the connections open for other engines of the same client."""


def wrap_sync_client(client: Any) -> list[SyncTransportNode] | list[OpenSearchNode]:
    if hasattr(client.transport, "node_pool"):
        return [SyncTransportNode(client, node) for node in client.transport.node_pool.all()]
    return [OpenSearchNode(client, *pair) for pair in client.transport.connection_pool.connection_opts]


def wrap_async_client(client: Any) -> list[AsyncTransportNode]:
    return [AsyncTransportNode(client, node) for node in client.transport.node_pool.all()]


def _share_copy[T](client: Any, url: str, holder: T) -> T:
    """Return the holder that the engines of `client` share for `url`, which is `holder` for the first."""
    shared_holder: T = _copies_by_transport.setdefault(client.transport, {}).setdefault(url, holder)
    return shared_holder


def _create_opensearch_connection(template: Any, host: Any) -> Any:
    transport = copy.copy(template)
    transport.set_connections([host])
    return transport.connection_pool.get_connection()
