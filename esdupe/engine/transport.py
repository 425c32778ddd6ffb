"""The synchronous and asynchronous engines, which do the I/O for plans and for the retry policy."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol, Self
lazy import asyncio

from esdupe.engine.interruption import Interrupter
from esdupe.engine.request import Plan, Request
from esdupe.engine.response import Response
from esdupe.engine.retry import TIMEOUT_FAILURE, Attempt, AttemptResult, BaseEngine
from esdupe.errors import EsdupeError


class Node(Protocol):
    url: str

    def send_attempt(self, attempt: Attempt) -> AttemptResult: ...
    def close(self) -> None: ...


class AsyncNode(Protocol):
    url: str

    async def send_attempt(self, attempt: Attempt) -> AttemptResult: ...
    async def close(self) -> None: ...


class Engine(BaseEngine):
    """A thread-safe connection pool for one cluster. Create it with `connect`.

    It retries transient failures (HTTP 429, 502, 503 and 504, a dropped connection, a timeout) on the next
    node, with exponential backoff. Until it has received its first response it fails early instead, because
    the URL is probably wrong. As a context manager, it closes its connections on exit. After a fork, each
    process opens its own.

    Attributes:
        urls: The URL of each node, without credentials.
        patience: The retry timeout in seconds, initially the `retry_timeout` of `connect`. It can be set.
        max_bulk_bytes: The maximum body size of a bulk request.
        on_request: None, or a function to call with each `Request` before its first attempt. It can be set.
    """

    def __init__(
        self, nodes: Sequence[Node], *, retry_timeout: float, request_timeout: float, max_bulk_bytes: int
    ) -> None:
        super().__init__([node.url for node in nodes], retry_timeout, request_timeout)
        self.max_bulk_bytes = max_bulk_bytes
        self._nodes = nodes
        self._interrupter = Interrupter()

    def run[T](self, plan: Plan[T]) -> T:
        """Run a plan to completion.

        Args:
            plan: A generator of requests. It receives the result of each, or its error as an exception.

        Returns:
            The plan's return value.

        Raises:
            EsdupeError: A request failed as described under `send`, and the plan did not catch the error.
        """
        try:
            request = next(plan)
            while True:
                try:
                    result = self.send(request)
                except EsdupeError as error:
                    request = plan.throw(error)
                else:
                    request = plan.send(result)
        except StopIteration as stop:
            return_value: T = stop.value
            return return_value

    def send(self, request: Request) -> Any:
        """Send one request, and retry transient failures.

        Args:
            request: The request to send.

        Returns:
            The decoded JSON response, its bytes if `request.raw`, or None for an allowed error status.

        Raises:
            InputError: The request body cannot be encoded as JSON.
            UnreachableError: The server was unreachable or overloaded, and no retry succeeded.
            ServerError: The server rejected the request, or its response is not JSON.
        """
        return self.fetch_response(request).decode_result(request)

    def fetch_response(self, request: Request, retry_timeout: float | None = None) -> Response:
        """Send one request like `send`, but return the undecoded response, even for a permanent error.

        Args:
            request: The request to send.
            retry_timeout: Seconds to retry for. None uses the engine's retry timeout.

        Returns:
            The HTTP status and the body.

        Raises:
            InputError: The request body cannot be encoded as JSON.
            UnreachableError: The server was unreachable or overloaded, and no retry succeeded.
        """
        schedule, result = self._schedule_attempts(request, retry_timeout), None
        try:
            while True:
                step = schedule.send(result)
                if isinstance(step, Attempt):
                    result = self._send_attempt(step)
                else:
                    self._interrupter.sleep(step)
        except StopIteration as stop:
            response: Response = stop.value
            return response

    def iter_attempts(self, retry_timeout: float | None = None) -> Iterator[None]:
        """Drive a retry loop for failures inside a successful response, such as rejected bulk items.

        Args:
            retry_timeout: Seconds to retry for, from the first failure. None uses the engine's retry timeout.

        Yields:
            None: once immediately, then after each backoff delay until the retry timeout expires.
        """
        backoff = self._create_backoff(retry_timeout)
        yield
        while (delay := backoff.record_failure()) is not None:
            self._interrupter.sleep(delay)
            yield

    def abort(self) -> None:
        """Make every request in flight, and every later one, raise `UnreachableError` without retries.

        Any thread or signal handler may call it. The server may still apply a request that was in flight.
        """
        self._interrupter.abort()

    def close(self) -> None:
        """Close the connections, unless they belong to a client that was passed to `connect`."""
        for node in self._nodes:
            node.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _send_attempt(self, attempt: Attempt) -> AttemptResult:
        node = self._nodes[attempt.node_index]
        try:
            return self._interrupter.call_with_timeout(
                lambda: node.send_attempt(attempt), attempt.request_timeout
            )
        except TimeoutError:
            return TIMEOUT_FAILURE


class AsyncEngine(BaseEngine):
    """The asyncio counterpart of `Engine`, with the same retry policy. Create it with `connect_async`.

    Each event loop has its own connections, which close when that loop shuts down. As an asynchronous context
    manager, it closes those of the running loop on exit.

    Attributes:
        urls: The URL of each node, without credentials.
        patience: The retry timeout in seconds, initially the `retry_timeout` of `connect_async`. It can be
            set.
        on_request: None, or a function to call with each `Request` before its first attempt. It can be set.
    """

    def __init__(self, nodes: Sequence[AsyncNode], *, retry_timeout: float, request_timeout: float) -> None:
        super().__init__([node.url for node in nodes], retry_timeout, request_timeout)
        self._nodes = nodes

    async def run[T](self, plan: Plan[T]) -> T:
        """Run a plan to completion.

        Args:
            plan: A generator of requests. It receives the result of each, or its error as an exception.

        Returns:
            The plan's return value.

        Raises:
            EsdupeError: A request failed as described under `send`, and the plan did not catch the error.
        """
        try:
            request = next(plan)
            while True:
                try:
                    result = await self.send(request)
                except EsdupeError as error:
                    request = plan.throw(error)
                else:
                    request = plan.send(result)
        except StopIteration as stop:
            return_value: T = stop.value
            return return_value

    async def send(self, request: Request) -> Any:
        """Send one request, and retry transient failures.

        Args:
            request: The request to send.

        Returns:
            The decoded JSON response, its bytes if `request.raw`, or None for an allowed error status.

        Raises:
            InputError: The request body cannot be encoded as JSON.
            UnreachableError: The server was unreachable or overloaded, and no retry succeeded.
            ServerError: The server rejected the request, or its response is not JSON.
        """
        schedule, result = self._schedule_attempts(request), None
        try:
            while True:
                step = schedule.send(result)
                if isinstance(step, Attempt):
                    result = await self._send_attempt(step)
                else:
                    await asyncio.sleep(step)
        except StopIteration as stop:
            response: Response = stop.value
            return response.decode_result(request)

    async def close(self) -> None:
        """Close the connections, unless they belong to a client that was passed to `connect_async`."""
        for node in self._nodes:
            await node.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _send_attempt(self, attempt: Attempt) -> AttemptResult:
        try:
            async with asyncio.timeout(attempt.request_timeout):
                return await self._nodes[attempt.node_index].send_attempt(attempt)
        except TimeoutError:
            return TIMEOUT_FAILURE
