"""Creation of an engine from URLs or from the user's client."""

import inspect
import math
import os
from numbers import Integral, Real
from typing import Any

from esdupe.engine.node_config import build_node_configs
from esdupe.engine.options import ConnectionOptions
from esdupe.engine.transport import AsyncEngine, AsyncNode, Engine, Node
from esdupe.errors import InputError
lazy from esdupe.engine.client_nodes import wrap_async_client, wrap_sync_client
lazy from esdupe.engine.nodes import AsyncHttpNode, SyncHttpNode

_DEFAULT_RETRY_TIMEOUT = 120.0
_DEFAULT_REQUEST_TIMEOUT = 120.0
_DEFAULT_MAX_BULK_BYTES = 10 * 2**20


def connect(
    target: Any = None,
    *,
    cloud_id: str | None = None,
    api_key: str | None = None,
    username: str | None = None,
    password: str | None = None,
    ca_file: str | os.PathLike[str] | None = None,
    ca_fingerprint: str | None = None,
    client_cert: str | os.PathLike[str] | None = None,
    client_key: str | os.PathLike[str] | None = None,
    aws_region: str | None = None,
    aws_service: str | None = None,
    retry_timeout: float = _DEFAULT_RETRY_TIMEOUT,
    request_timeout: float = _DEFAULT_REQUEST_TIMEOUT,
    max_bulk_bytes: int = _DEFAULT_MAX_BULK_BYTES,
) -> Engine:
    """Create an engine for an Elasticsearch or OpenSearch cluster, without sending a request.

    Credentials come from the arguments, else from `user:password@` in the URL, else from the environment
    variables ESDUPE_API_KEY, or ESDUPE_USERNAME and ESDUPE_PASSWORD.

    Args:
        target: A URL, or the URLs of several nodes as a list or separated by commas. None means ESDUPE_URL,
            else http://localhost:9200. An `Elasticsearch` or `OpenSearch` client supplies its nodes,
            credentials and TLS settings, and is never closed. An `Engine` is returned unchanged.
        cloud_id: The id of an Elastic Cloud deployment, instead of `target`. None means ESDUPE_CLOUD_ID.
        api_key: An API key, base64-encoded or as "id:key".
        username: The username for basic authentication.
        password: The password for basic authentication.
        ca_file: A PEM file with the CA that signed the server's certificate. None means ESDUPE_CA_FILE, else
            the system's CAs.
        ca_fingerprint: The SHA-256 fingerprint of that CA, instead of `ca_file`. None means
            ESDUPE_CA_FINGERPRINT.
        client_cert: A PEM file with the client's certificate. None means ESDUPE_CLIENT_CERT.
        client_key: A PEM file with its private key, unless `client_cert` holds it. None means
            ESDUPE_CLIENT_KEY.
        aws_region: The region for which to sign requests with AWS SigV4. None means ESDUPE_AWS_REGION.
        aws_service: The service to sign for, "es" or "aoss". None means ESDUPE_AWS_SERVICE, else "es".
        retry_timeout: Seconds to retry transient failures for, from the first failure. With 0, each node is
            tried once.
        request_timeout: Seconds that each attempt may take. With its retries, a request takes at most
            `request_timeout` + `retry_timeout`.
        max_bulk_bytes: The maximum body size of a bulk request. A larger document is sent in a request of
            its own.

    Returns:
        The engine. Close it, or use it as a context manager.

    Raises:
        InputError: An argument is invalid, or conflicts with the client or engine in `target`.
    """
    options = ConnectionOptions(
        cloud_id,
        api_key,
        username,
        password,
        ca_file,
        ca_fingerprint,
        client_cert,
        client_key,
        aws_region,
        aws_service,
    )
    _validate_timeouts(retry_timeout, request_timeout)
    if not (_is_number(max_bulk_bytes, Integral) and max_bulk_bytes > 0):
        raise InputError(f"`max_bulk_bytes` must be a positive integer, not {max_bulk_bytes!r}")
    if isinstance(target, Engine):
        _reject_overrides(options, retry_timeout, request_timeout, max_bulk_bytes)
        return target
    nodes: list[Node] = []
    if _is_url_target(target):
        nodes += map(SyncHttpNode, build_node_configs(target, options))
    else:
        _validate_client(target, options, is_async=False)
        nodes += wrap_sync_client(target)
    return Engine(
        nodes, retry_timeout=retry_timeout, request_timeout=request_timeout, max_bulk_bytes=max_bulk_bytes
    )


def connect_async(
    target: Any = None,
    *,
    cloud_id: str | None = None,
    api_key: str | None = None,
    username: str | None = None,
    password: str | None = None,
    ca_file: str | os.PathLike[str] | None = None,
    ca_fingerprint: str | None = None,
    client_cert: str | os.PathLike[str] | None = None,
    client_key: str | os.PathLike[str] | None = None,
    aws_region: str | None = None,
    aws_service: str | None = None,
    retry_timeout: float = _DEFAULT_RETRY_TIMEOUT,
    request_timeout: float = _DEFAULT_REQUEST_TIMEOUT,
) -> AsyncEngine:
    """Create an engine for asyncio, without sending a request. Credentials are resolved as in `connect`.

    Args:
        target: URLs or None, as in `connect`. An `AsyncElasticsearch` client supplies its nodes, credentials
            and TLS settings, and is never closed. An `AsyncEngine` is returned unchanged.
        cloud_id: The id of an Elastic Cloud deployment, instead of `target`. None means ESDUPE_CLOUD_ID.
        api_key: An API key, base64-encoded or as "id:key".
        username: The username for basic authentication.
        password: The password for basic authentication.
        ca_file: A PEM file with the CA that signed the server's certificate. None means ESDUPE_CA_FILE, else
            the system's CAs.
        ca_fingerprint: The SHA-256 fingerprint of that CA, instead of `ca_file`. None means
            ESDUPE_CA_FINGERPRINT.
        client_cert: A PEM file with the client's certificate. None means ESDUPE_CLIENT_CERT.
        client_key: A PEM file with its private key, unless `client_cert` holds it. None means
            ESDUPE_CLIENT_KEY.
        aws_region: The region for which to sign requests with AWS SigV4. None means ESDUPE_AWS_REGION.
        aws_service: The service to sign for, "es" or "aoss". None means ESDUPE_AWS_SERVICE, else "es".
        retry_timeout: Seconds to retry transient failures for, from the first failure. With 0, each node is
            tried once.
        request_timeout: Seconds that each attempt may take. With its retries, a request takes at most
            `request_timeout` + `retry_timeout`.

    Returns:
        The engine. Close it, or use it as an asynchronous context manager.

    Raises:
        InputError: An argument is invalid, or conflicts with the client or engine in `target`.
    """
    options = ConnectionOptions(
        cloud_id,
        api_key,
        username,
        password,
        ca_file,
        ca_fingerprint,
        client_cert,
        client_key,
        aws_region,
        aws_service,
    )
    _validate_timeouts(retry_timeout, request_timeout)
    if isinstance(target, AsyncEngine):
        _reject_overrides(options, retry_timeout, request_timeout)
        return target
    nodes: list[AsyncNode] = []
    if _is_url_target(target):
        nodes += map(AsyncHttpNode, build_node_configs(target, options))
    else:
        _validate_client(target, options, is_async=True)
        nodes += wrap_async_client(target)
    return AsyncEngine(nodes, retry_timeout=retry_timeout, request_timeout=request_timeout)


def _is_url_target(target: Any) -> bool:
    return target is None or isinstance(target, str | list | tuple)


def _is_number(value: object, number_type: type) -> bool:
    return isinstance(value, number_type) and not isinstance(value, bool)


def _validate_timeouts(retry_timeout: float, request_timeout: float) -> None:
    if not (_is_number(retry_timeout, Real) and retry_timeout >= 0):
        raise InputError(f"`retry_timeout` must be a non-negative number of seconds, not {retry_timeout!r}")
    if not (_is_number(request_timeout, Real) and 0 < request_timeout < math.inf):
        raise InputError(
            f"`request_timeout` must be a positive, finite number of seconds, not {request_timeout!r}"
        )


def _reject_overrides(
    options: ConnectionOptions,
    retry_timeout: float,
    request_timeout: float,
    max_bulk_bytes: int = _DEFAULT_MAX_BULK_BYTES,
) -> None:
    """Raise if the caller tries to reconfigure an existing engine, which other code may be using."""
    if names := options.list_given_names():
        raise InputError(f"`{names[0]}` cannot be applied to an existing engine: pass a URL")
    for name, value, default in (
        ("retry_timeout", retry_timeout, _DEFAULT_RETRY_TIMEOUT),
        ("request_timeout", request_timeout, _DEFAULT_REQUEST_TIMEOUT),
        ("max_bulk_bytes", max_bulk_bytes, _DEFAULT_MAX_BULK_BYTES),
    ):
        if value != default:
            raise InputError(f"`{name}` cannot be applied to an existing engine: pass a URL or a client")


def _validate_client(client: Any, options: ConnectionOptions, *, is_async: bool) -> None:
    transport: Any = getattr(client, "transport", None)
    is_supported = hasattr(transport, "node_pool") or (hasattr(transport, "connection_pool") and not is_async)
    if not is_supported or inspect.iscoroutinefunction(transport.perform_request) != is_async:
        expected = "an AsyncElasticsearch" if is_async else "an Elasticsearch or OpenSearch"
        raise InputError(f"expected a URL or {expected} client, not {type(client).__name__}")
    if options.list_given_names():
        raise InputError("a client uses its own credentials and CA: set them on the client, or pass a URL")
