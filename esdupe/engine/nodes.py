"""HTTP adapters that send one attempt to a node that esdupe has configured. Import this module lazily."""

import time
lazy import asyncio

import urllib3
lazy import httpx

from esdupe.engine.node_config import NodeConfig
from esdupe.engine.pools import LoopLocal, ProcessLocal
from esdupe.engine.response import Response
from esdupe.engine.retry import TIMEOUT_FAILURE, Attempt, AttemptResult
lazy from esdupe.engine.failures import classify_failure

_CONNECTIONS_PER_NODE = 32
_READ_BYTES = 2**20


class SyncHttpNode:
    def __init__(self, config: NodeConfig) -> None:
        self.url = config.origin + config.path_prefix
        self.config = config
        tls_options = {"ssl_context": config.tls.context} if config.tls else {}
        self._pool = ProcessLocal[urllib3.HTTPConnectionPool](
            lambda: urllib3.connection_from_url(config.origin, maxsize=_CONNECTIONS_PER_NODE, **tls_options)
        )

    def send_attempt(self, attempt: Attempt) -> AttemptResult:
        deadline = time.monotonic() + attempt.request_timeout
        try:
            target, headers = _prepare_request(self.config, attempt)
            response = self._pool.get_value().urlopen(
                attempt.method,
                target,
                attempt.body,
                headers,
                retries=False,
                redirect=False,
                timeout=urllib3.Timeout(connect=attempt.connect_timeout, read=attempt.request_timeout),
                preload_content=False,
            )
            chunks = []
            while chunk := response.read1(_READ_BYTES, decode_content=True):
                if time.monotonic() > deadline:  # the engine has abandoned this attempt
                    response.close()
                    return TIMEOUT_FAILURE
                chunks.append(chunk)
            response.release_conn()
        except (urllib3.exceptions.HTTPError, OSError) as error:
            return classify_failure(error)
        return Response(response.status, b"".join(chunks))

    def close(self) -> None:
        if pool := self._pool.pop_value():
            pool.close()


class AsyncHttpNode:
    def __init__(self, config: NodeConfig) -> None:
        self.url = config.origin + config.path_prefix
        self._config = config
        limits = httpx.Limits(max_connections=_CONNECTIONS_PER_NODE)
        # Without TLS there is nothing to verify, and loading the default CAs is slow.
        self._client = LoopLocal(
            lambda: httpx.AsyncClient(limits=limits, verify=config.tls.context if config.tls else False),
            httpx.AsyncClient.aclose,
        )

    async def send_attempt(self, attempt: Attempt) -> AttemptResult:
        config, client = self._config, await self._client.get_value()
        try:
            if config.signer or (config.tls and config.tls.needs_pinned_ca):
                target, headers = await asyncio.to_thread(_prepare_request, config, attempt)
            else:
                target, headers = _prepare_request(config, attempt)
            response = await client.request(
                attempt.method,
                config.origin + target,
                content=attempt.body,
                headers=headers,
                timeout=httpx.Timeout(attempt.request_timeout, connect=attempt.connect_timeout),
            )
        except httpx.InvalidURL:  # httpx has its own limit of 64 KB
            return Response(414, b"")
        except (httpx.HTTPError, OSError) as error:
            return classify_failure(error)
        return Response(response.status_code, response.content)

    async def close(self) -> None:
        await self._client.close_value()


def _prepare_request(config: NodeConfig, attempt: Attempt) -> tuple[str, dict[str, str]]:
    """Return the target and the headers. This blocks to fetch a pinned CA or AWS credentials."""
    if config.tls and config.tls.needs_pinned_ca:
        config.tls.load_pinned_ca(config.host, config.port, attempt.connect_timeout)
    target, headers = config.path_prefix + attempt.target, config.headers | attempt.build_media_type_headers()
    if config.signer:
        target, signature_headers = config.signer.sign_request(
            attempt.method, config.origin, target, attempt.body
        )
        headers |= signature_headers
    return target, headers
