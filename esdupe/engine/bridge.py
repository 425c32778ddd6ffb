"""A blocking engine that sends through an `AsyncEngine`'s connections, for code in a worker thread."""

import asyncio
import threading
from concurrent.futures import CancelledError
from contextvars import ContextVar
from typing import NamedTuple

from esdupe.engine.connection import _DEFAULT_MAX_BULK_BYTES
from esdupe.engine.request import Request
from esdupe.engine.retry import TIMEOUT_FAILURE, Attempt, AttemptResult
from esdupe.engine.transport import AsyncEngine, AsyncNode, Engine
from esdupe.errors import UnreachableError


class Caller(NamedTuple):
    """The coroutine on whose behalf a thread sends requests."""

    loop: asyncio.AbstractEventLoop
    cancelled: threading.Event


current_caller = ContextVar[Caller]("current_caller")


class BridgeEngine(Engine):
    """It must not be called on an event loop's own thread. It owns no connections.

    A request runs on the loop of `caller`, or without one on that of `current_caller`, and is no longer sent
    or retried once that caller is cancelled.
    """

    def __init__(self, engine: AsyncEngine, caller: Caller | None = None) -> None:
        super().__init__(
            [_BridgeNode(node, caller) for node in engine._nodes],
            retry_timeout=engine.patience,
            request_timeout=engine._request_timeout,
            max_bulk_bytes=_DEFAULT_MAX_BULK_BYTES,
        )
        self._engine = engine
        self.on_request = self._follow_engine

    def _follow_engine(self, request: Request) -> None:
        """Both engines talk to one cluster, and the settings of the asynchronous one may change."""
        self.patience = self._engine.patience
        self._has_received_response |= self._engine._has_received_response
        self._engine._has_received_response = self._has_received_response
        if self._engine.on_request:
            self._engine.on_request(request)


class _BridgeNode:
    def __init__(self, node: AsyncNode, caller: Caller | None) -> None:
        self.url, self._node, self._caller = node.url, node, caller

    def send_attempt(self, attempt: Attempt) -> AttemptResult:
        caller = self._caller or current_caller.get()
        if caller.cancelled.is_set() or caller.loop.is_closed():
            raise UnreachableError("the call was cancelled before the request was sent")
        future = asyncio.run_coroutine_threadsafe(self._node.send_attempt(attempt), caller.loop)
        try:
            return future.result(attempt.request_timeout)
        except TimeoutError:
            future.cancel()
            return TIMEOUT_FAILURE
        except CancelledError:  # the loop is shutting down
            raise UnreachableError("the request was cancelled before the server responded") from None

    def close(self) -> None:
        """The connections belong to the asynchronous engine."""
