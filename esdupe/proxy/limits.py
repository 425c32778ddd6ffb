"""The limits on requests, and the reading of a body within them."""

import asyncio
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from esdupe.errors import InputError
from esdupe.proxy.messages import CallerRequest, RefusalError, get_header, iter_decoded

BUFFERED_BODY_COUNT = 4  # the bodies in memory may total this many of the maximum size


@dataclass(frozen=True)
class ProxyLimits:
    max_body_mb: float
    max_requests: int
    client_timeout: float
    enrich_timeout: float

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not value > 0:
                raise InputError(f"`{name}` must be above 0, not {value}")

    @property
    def max_body_bytes(self) -> float:
        return self.max_body_mb * 2**20


class Admission:
    """Counts the requests in progress and their bodies. Use it from one event loop."""

    def __init__(self, limits: ProxyLimits) -> None:
        self._limits = limits
        self._buffered_bytes: dict[int, int] = {}  # by `id` of the request
        self._total_bytes = 0

    @contextmanager
    def admit_request(self, request: CallerRequest) -> Iterator[None]:
        if len(self._buffered_bytes) >= self._limits.max_requests:
            raise RefusalError(429, f"{self._limits.max_requests} requests are in progress: try again")
        self._buffered_bytes[id(request)] = 0
        try:
            yield
        finally:
            self._total_bytes -= self._buffered_bytes.pop(id(request))

    async def read_body(self, request: CallerRequest) -> bytes:
        self._validate_size(int(get_header(request.framing, b"content-length") or 0), "body")
        body = bytearray()
        async for chunk in request.iter_body():
            self._append_chunk(request, body, chunk, "body")
        return bytes(body)

    async def decode_body(self, request: CallerRequest, body: bytes) -> bytes | None:
        """Undo the request's Content-Encoding. Return None for a corrupt body, for the server to judge."""
        if get_header(request.headers, b"content-encoding") in (b"", b"identity"):
            return body
        chunks, decoded = iter_decoded(body), bytearray()
        try:
            while (chunk := await asyncio.to_thread(next, chunks, None)) is not None:
                self._append_chunk(request, decoded, chunk, "decompressed body")
        except zlib.error:
            return None
        return bytes(decoded)

    def _append_chunk(self, request: CallerRequest, buffer: bytearray, chunk: bytes, label: str) -> None:
        self._validate_size(len(buffer) + len(chunk), label)
        if self._total_bytes + len(chunk) > BUFFERED_BODY_COUNT * self._limits.max_body_bytes:
            raise RefusalError(429, "the bodies of the requests in progress fill its memory limit: try again")
        self._total_bytes += len(chunk)
        self._buffered_bytes[id(request)] += len(chunk)
        buffer += chunk

    def _validate_size(self, size: int, label: str) -> None:
        if size > self._limits.max_body_bytes:
            raise RefusalError(
                413, f"the {label} is larger than the limit of {self._limits.max_body_mb:g} MB"
            )
