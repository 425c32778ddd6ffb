"""Admission control: the limits on the memory, the threads and the time that API requests use."""

import asyncio
from contextlib import AsyncExitStack

import numpy as np
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from esdupe.web.responses import build_error_response

SMALL_BODY_BYTES = 64 * 2**10
LARGE_BODY_BYTES = 2**20
MAX_BUFFERED_BYTES = 128 * 2**20
MAX_DOCUMENT_VALUES = 1_000_000
MAX_PARAMETER_VALUES = 10_000
MAX_RUNNING_REQUESTS = 32  # fewer than anyio's 40 threads, which also serve the static files
MIN_UPLOAD_BYTES_PER_SECOND = 16 * 2**10

# Each pair is a body size in bytes, and the number of requests above that size that may run at once.
_CONCURRENCY_BY_BODY_SIZE = ((LARGE_BODY_BYTES, 1), (SMALL_BODY_BYTES, 4))
_RETRY_HEADERS = {"retry-after": "5"}


class AdmissionMiddleware:
    """ASGI middleware that buffers each API request, queues it, and limits the time until its response.

    A request is queued only once its body is complete, so a slow client cannot block the others.
    """

    def __init__(self, app: ASGIApp, client_timeout: float, response_timeout: float) -> None:
        self._app = app
        self._client_timeout = client_timeout
        self._response_timeout = response_timeout
        self._buffered_bytes = 0
        self._request_semaphore = asyncio.Semaphore(MAX_RUNNING_REQUESTS)
        self._body_semaphores = {size: asyncio.Semaphore(count) for size, count in _CONCURRENCY_BY_BODY_SIZE}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not _needs_admission(scope):
            await self._app(scope, receive, send)
            return
        body = bytearray()
        try:
            try:
                await self._read_body(receive, body)
                await self._run_request(scope, body, send)
            finally:
                self._buffered_bytes -= len(body)
                body.clear()  # a traceback may keep it until the next garbage collection
        except HTTPException as error:
            response = build_error_response(error.status_code, error.detail, dict(error.headers or {}))
            await response(scope, receive, send)
        except ClientDisconnect:
            return

    async def _read_body(self, receive: Receive, body: bytearray) -> None:
        loop = asyncio.get_running_loop()
        start_time, has_more = loop.time(), True
        while has_more:
            progress_time = min(loop.time(), start_time + len(body) / MIN_UPLOAD_BYTES_PER_SECOND)
            try:
                async with asyncio.timeout_at(progress_time + self._client_timeout):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(
                    408, f"the request body stalled for {self._client_timeout:g} s", {"connection": "close"}
                ) from None
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            chunk, has_more = message.get("body", b""), message.get("more_body", False)
            body += chunk
            self._buffered_bytes += len(chunk)
            if self._buffered_bytes > MAX_BUFFERED_BYTES and len(body) > SMALL_BODY_BYTES:
                raise HTTPException(
                    429,
                    f"the requests in progress exceed {MAX_BUFFERED_BYTES // 2**20} MiB; retry later",
                    _RETRY_HEADERS,
                )

    async def _run_request(self, scope: Scope, body: bytearray, send: Send) -> None:
        messages: list[Message] = []

        async def receive_body() -> Message:
            return {"type": "http.request", "body": bytes(body)}

        async def buffer_message(message: Message) -> None:
            messages.append(message)

        async def run_handler(semaphores: AsyncExitStack) -> None:
            async with semaphores:
                if len(body) > MAX_PARAMETER_VALUES:
                    await run_in_threadpool(_check_value_count, body, scope["path"])
                await self._app(scope, receive_body, buffer_message)

        start_time = asyncio.get_running_loop().time()
        handler = asyncio.create_task(run_handler(await self._acquire_semaphores(len(body))))
        queued_seconds = asyncio.get_running_loop().time() - start_time
        await asyncio.wait([handler], timeout=self._response_timeout - queued_seconds)
        if handler.done():
            handler.result()
            await self._send_messages(messages, send)
            return
        message = f"no result within {self._response_timeout:g} s; the search server is slow or unreachable"
        await build_error_response(503, message, _RETRY_HEADERS)(scope, receive_body, send)
        await handler  # a thread cannot be cancelled, so it counts against the limits until it returns

    async def _acquire_semaphores(self, body_size: int) -> AsyncExitStack:
        semaphores = [semaphore for size, semaphore in self._body_semaphores.items() if body_size > size]
        async with AsyncExitStack() as stack:
            try:
                async with asyncio.timeout(self._response_timeout / 2):  # the handler gets the other half
                    for semaphore in (*semaphores, self._request_semaphore):
                        await stack.enter_async_context(semaphore)
            except TimeoutError:
                status = 503 if self._request_semaphore.locked() else 429
                raise HTTPException(
                    status, "too many requests are in progress; retry later", _RETRY_HEADERS
                ) from None
            return stack.pop_all()

    async def _send_messages(self, messages: list[Message], send: Send) -> None:
        """Send a response, which counts against `MAX_BUFFERED_BYTES` until the client has read it."""
        size = sum(len(message.get("body", b"")) for message in messages)
        self._buffered_bytes += size
        try:
            while messages:
                await send({**messages.pop(0), "more_body": True})
            await send({"type": "http.response.body"})  # waits until the write buffer is drained
        finally:
            self._buffered_bytes -= size


def _needs_admission(scope: Scope) -> bool:
    """Static files and existing exports need neither a request body nor the search server."""
    if scope["path"].startswith("/api/exports"):
        return bool(scope["method"] == "POST")
    return bool(scope["path"].startswith("/api/"))


def _check_value_count(body: bytearray, path: str) -> None:
    """Count the JSON values without decoding them, because an object takes up to 50 times its JSON size."""
    if b"\0" in body:  # the count would be wrong for UTF-16, which `json.loads` accepts
        raise HTTPException(400, "the body must be JSON in UTF-8")
    codes = np.frombuffer(body.replace(b"\\\\", b"").replace(b'\\"', b""), np.uint8)
    is_in_string = np.logical_xor.accumulate(codes == ord('"'))
    structure = codes[~is_in_string].tobytes()
    value_count = sum(map(structure.count, b",[{"))
    max_count = MAX_DOCUMENT_VALUES if path == "/api/enrich" else MAX_PARAMETER_VALUES
    if value_count > max_count:
        raise HTTPException(413, f"the body has more than {max_count:,} JSON values; send smaller requests")
