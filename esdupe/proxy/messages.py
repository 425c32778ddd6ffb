"""HTTP messages as a proxy sees them: the headers that it passes on, and bodies of bounded size."""

import asyncio
import zlib
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from esdupe.engine.forwarding import Headers

_HOP_BY_HOP_NAMES = frozenset(
    b"connection keep-alive proxy-authenticate proxy-authorization proxy-connection te trailer "
    b"transfer-encoding upgrade".split()
)
_ERROR_TYPES = {
    400: "illegal_argument_exception",
    408: "timeout_exception",
    413: "content_too_long_exception",
    429: "es_rejected_execution_exception",
    502: "connect_transport_exception",
}
DECODABLE_ENCODINGS = (b"", b"identity", b"gzip", b"deflate")


class RefusalError(Exception):
    """The proxy answers the request itself, with an error `status`."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Reply(NamedTuple):
    status: int
    headers: Headers
    body: bytes

    async def send_to(self, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status, "headers": self.headers})
        await send({"type": "http.response.body", "body": self.body})


@dataclass(frozen=True, repr=False)  # a repr would show the credentials
class CallerRequest:
    """A request whose body is not read yet. `headers` are those to forward, without the body's framing."""

    method: str
    path: bytes
    query: bytes
    headers: Headers
    framing: Headers
    receive: Receive
    client_timeout: float

    @classmethod
    def from_scope(cls, scope: Scope, receive: Receive, client_timeout: float) -> CallerRequest:
        values = dict(scope["headers"])
        # If a request has both, the first one frames it, and the second must not reach the server.
        framing = [
            (name, values[name]) for name in (b"transfer-encoding", b"content-length") if name in values
        ]
        headers = remove_headers(
            remove_hop_by_hop_headers(scope["headers"]), b"host", b"expect", b"content-length"
        )
        return cls(
            scope["method"],
            scope["raw_path"],
            scope["query_string"],
            headers,
            framing[:1],
            receive,
            client_timeout,
        )

    @property
    def target(self) -> bytes:
        return b"%b?%b" % (self.path, self.query) if self.query else self.path

    async def iter_body(self) -> AsyncIterator[bytes]:
        """Raise `ClientDisconnect` for an incomplete body, so that it is never mistaken for a whole one."""
        while True:
            try:
                async with asyncio.timeout(self.client_timeout):
                    message = await self.receive()
            except TimeoutError:
                raise RefusalError(408, f"the request body stalled for {self.client_timeout:g} s") from None
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            if message["body"]:
                yield message["body"]
            if not message["more_body"]:
                return


def get_header(headers: Headers, name: bytes) -> bytes:
    """Return the lower-case values of the header, joined by commas."""
    return b",".join(value for key, value in headers if key.lower() == name).lower()


def remove_headers(headers: Headers, *names: bytes) -> Headers:
    return [(name, value) for name, value in headers if name.lower() not in names]


def remove_hop_by_hop_headers(headers: Headers) -> Headers:
    listed_names = (name.strip() for name in get_header(headers, b"connection").split(b","))
    return remove_headers(headers, *_HOP_BY_HOP_NAMES, *listed_names)


def add_content_length(headers: Headers, body: bytes) -> Headers:
    return [*remove_headers(headers, b"content-length"), (b"content-length", b"%d" % len(body))]


def iter_decoded(body: bytes, chunk_size: int = 2**22) -> Iterator[bytes]:
    """Decompress a gzip or deflate body in chunks, so that the caller can stop at a limit.

    Raises:
        zlib.error: The body is corrupt or truncated, or has data after its end.
    """
    decompressor = zlib.decompressobj(zlib.MAX_WBITS | 32)  # detects either header
    view = memoryview(body)
    for start in range(0, len(body), chunk_size):
        data: bytes | memoryview = view[start : start + chunk_size]
        while data and not decompressor.eof:
            yield decompressor.decompress(data, chunk_size)
            data = decompressor.unconsumed_tail
        if decompressor.eof and start + chunk_size < len(body):
            break
    else:
        yield decompressor.flush()
        if decompressor.eof and not decompressor.unused_data:
            return
    raise zlib.error("the body is not one complete compressed stream")


def build_error_reply(status: int, reason: str) -> Reply:
    """Return an error in the server's format, which its clients can parse."""
    error = {"type": _ERROR_TYPES[status], "reason": f"esdupe proxy: {reason}"}
    body = msgspec.json.encode({"error": {"root_cause": [error], **error}, "status": status})
    headers = [(b"content-type", b"application/json"), *([(b"retry-after", b"1")] if status == 429 else [])]
    return Reply(status, add_content_length(headers, body), body)
