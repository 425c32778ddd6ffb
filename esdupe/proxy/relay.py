"""Sends a request on to the server: streamed, or with its body and its reply in memory."""

import asyncio
import re
from collections.abc import AsyncIterator

from starlette.types import Send

from esdupe.engine.forwarding import Forwarder, Headers
from esdupe.errors import UnreachableError
from esdupe.proxy.messages import (
    CallerRequest,
    RefusalError,
    Reply,
    add_content_length,
    get_header,
    remove_headers,
    remove_hop_by_hop_headers,
)

WRITE_TIMEOUT_SECONDS = 600

_SNIFFING_PATH = re.compile(rb"/_nodes/(?:_all/)?http/?")
_PUBLISH_ADDRESS = re.compile(rb'("publish_address" ?: ?")[^"]*')
_HOST = re.compile(rb"(?:[\w.-]+|\[[\w:.]+\])(?P<port>:\d+)?")


async def fetch_reply(
    forwarder: Forwarder, method: str, target: bytes, headers: Headers, body: bytes
) -> Reply:
    headers = add_content_length(headers, body)
    async with forwarder.open_response(method, target, headers, body, WRITE_TIMEOUT_SECONDS) as response:
        return Reply(response.status, remove_hop_by_hop_headers(response.headers), await response.aread())


async def stream_request(forwarder: Forwarder, request: CallerRequest, send: Send) -> None:
    """Relay both bodies in chunks. If the caller disconnects, so does the proxy, which cancels a search."""
    is_body_read, has_started = asyncio.Event(), False

    async def iter_body() -> AsyncIterator[bytes]:
        async for chunk in request.iter_body():
            yield chunk
        is_body_read.set()

    async def relay_response() -> None:
        nonlocal has_started
        headers = request.headers + request.framing
        async with forwarder.open_response(request.method, request.target, headers, iter_body()) as response:
            has_started, headers = True, remove_hop_by_hop_headers(response.headers)
            await send({"type": "http.response.start", "status": response.status, "headers": headers})
            async for chunk in response.aiter_stream():
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
        await send({"type": "http.response.body"})

    async def cancel_on_disconnect() -> None:
        await is_body_read.wait()
        while (await request.receive())["type"] != "http.disconnect":
            pass
        relay.cancel()

    relay, watcher = asyncio.create_task(relay_response()), asyncio.create_task(cancel_on_disconnect())
    try:
        await asyncio.wait([relay])
    finally:
        relay.cancel()
        watcher.cancel()
    # After the headers, only an incomplete response can tell the caller of a failure.
    if not relay.cancelled() and not (isinstance(relay.exception(), UnreachableError) and has_started):
        relay.result()


def is_sniffing_request(request: CallerRequest) -> bool:
    return request.method == "GET" and bool(_SNIFFING_PATH.fullmatch(request.path))


async def fetch_node_list(
    forwarder: Forwarder, request: CallerRequest, host: bytes, default_port: int
) -> Reply:
    """Give every node the address that the caller used, so that sniffing does not bypass the proxy."""
    if not (match := _HOST.fullmatch(host)):
        raise RefusalError(400, "the Host header must be a host and an optional port")
    address = host if match["port"] else b"%b:%d" % (host, default_port)
    headers = remove_headers(request.headers, b"accept-encoding")
    reply = await fetch_reply(forwarder, request.method, request.target, headers, b"")
    if b"json" not in get_header(reply.headers, b"content-type"):
        return reply
    body = _PUBLISH_ADDRESS.sub(lambda member: member[1] + address, reply.body)
    return Reply(reply.status, add_content_length(reply.headers, body), body)
