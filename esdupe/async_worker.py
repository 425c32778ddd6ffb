"""Runs the blocking methods of `Index` for `AsyncIndex`: in threads, with their requests on the event loop.

The threads are not the loop's default executor, which the requests need for name resolution.
"""

import asyncio
import contextvars
import inspect
import threading
from collections import deque
from collections.abc import AsyncIterable, Callable, Iterable, Iterator, Sized
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import takewhile
from typing import Any

from esdupe.client import Index
from esdupe.common.arrow_input import ArrowData, is_arrow_data
from esdupe.engine import AsyncEngine
from esdupe.engine.bridge import BridgeEngine, Caller, current_caller
from esdupe.engine.pools import ProcessLocal
from esdupe.ingest.report import Report
from esdupe.records import Document, Failure

MAX_CONCURRENT_CALLS = 32
MAX_PREFETCHED_DOCUMENTS = 500
STOP_TIMEOUT_SECONDS = 8.0
ABORT_TIMEOUT_SECONDS = 10.0  # for an aborted job to report what it had read, and to delete its files


class AsyncWorker:
    """`settings` are the keyword arguments of `Index`."""

    def __init__(self, engine: AsyncEngine, name: str, **settings: Any) -> None:
        self._engine = engine
        self._create_index: Callable[[BridgeEngine], Index] = lambda bridge: Index(bridge, name, **settings)
        self._index = self._create_index(BridgeEngine(engine))
        self._executor = ProcessLocal(partial(ThreadPoolExecutor, MAX_CONCURRENT_CALLS, "esdupe-call"))

    async def run_call[T](self, function: Callable[[Index], T]) -> T:
        """Run a short method on the shared `Index`. Once cancelled, it sends no further request."""
        caller, context = Caller(asyncio.get_running_loop(), threading.Event()), contextvars.copy_context()
        context.run(current_caller.set, caller)
        try:
            return await caller.loop.run_in_executor(
                self._executor.get_value(), context.run, function, self._index
            )
        finally:
            caller.cancelled.set()

    async def run_job[T](
        self,
        function: Callable[[Index, threading.Event], T],
        on_cancel: Callable[[], object] = lambda: None,
    ) -> T:
        """Run a long method on an `Index` of its own, so that its requests alone can be aborted.

        Cancellation sets the event and waits for `function`. After `STOP_TIMEOUT_SECONDS`, or a second
        cancellation, it aborts the requests.
        """
        loop, stop = asyncio.get_running_loop(), threading.Event()
        engine = BridgeEngine(self._engine, Caller(loop, threading.Event()))
        executor = ThreadPoolExecutor(1, "esdupe-job")
        context = contextvars.copy_context()
        future = loop.run_in_executor(executor, context.run, function, self._create_index(engine), stop)
        executor.shutdown(wait=False)
        try:
            await asyncio.wait([future])
        except asyncio.CancelledError:
            future.add_done_callback(lambda done: done.exception())  # the cancellation replaces its error
            stop.set()
            on_cancel()
            try:
                await asyncio.wait([future], timeout=STOP_TIMEOUT_SECONDS)
            finally:
                engine.abort()
            await asyncio.wait([future], timeout=ABORT_TIMEOUT_SECONDS)
            raise
        return future.result()

    async def ingest_documents(
        self,
        documents: Iterable[Document] | AsyncIterable[Document] | ArrowData,
        on_failure: Callable[[Failure], object] | None,
        on_progress: Callable[[Report], object] | None,
        reconcile: bool,
    ) -> Report:
        """What was taken from an iterator cannot be read again, so cancellation ends only the reading."""
        on_failure = bind_to_loop(on_failure)
        options: dict[str, Any] = {"on_failure": on_failure, "on_progress": bind_to_loop(on_progress)}
        options["reconcile"] = reconcile
        if not isinstance(documents, AsyncIterable):
            iterable: Any = documents
            if isinstance(documents, Sized) or is_arrow_data(documents):
                return await self.run_job(lambda index, stop: index.ingest(iterable, stop=stop, **options))
            return await self.run_job(
                lambda index, stop: index.ingest(_iter_until(stop, iterable), **options)
            )
        reader = _AsyncReader(documents)

        def ingest_stream(index: Index, _: threading.Event) -> Report:
            try:
                return index.ingest(reader.iter_documents(), **options)
            finally:
                for document in reader.drain_documents():
                    if on_failure:
                        on_failure(Failure("a later document", "not written: the job failed", document))

        return await self.run_job(ingest_stream, reader.stop_reading)


def bind_to_loop(callback: Callable[..., object] | None) -> Callable[..., None] | None:
    """Return a function for a worker thread that runs `callback` on the current loop, and waits for it."""
    if callback is None:
        return None
    loop = asyncio.get_running_loop()

    async def run_callback(*arguments: object) -> None:
        if inspect.isawaitable(result := callback(*arguments)):
            await result

    return lambda *arguments: asyncio.run_coroutine_threadsafe(run_callback(*arguments), loop).result()


def _iter_until(stop: threading.Event, documents: Iterable[Document]) -> Iterator[Document]:
    """Test `stop` before each document is taken, so that none is dropped."""
    turns = takewhile(lambda is_stopped: not is_stopped, iter(stop.is_set, None))
    return (document for _, document in zip(turns, documents, strict=False))


class _AsyncReader:
    """Reads an async iterable on the loop, and hands its documents to one thread, many at a time."""

    def __init__(self, documents: AsyncIterable[Document]) -> None:
        self._loop = asyncio.get_running_loop()
        self._documents = deque[Document]()
        self._has_news, self._has_space = asyncio.Event(), asyncio.Event()
        self._task = self._loop.create_task(self._read_documents(documents))
        self._task.add_done_callback(lambda _: self._has_news.set())

    def stop_reading(self) -> None:
        self._task.cancel()

    def iter_documents(self) -> Iterator[Document]:
        """Yield every document that was read, and then raise the iterable's error, if it had one."""
        while asyncio.run_coroutine_threadsafe(self._wait_for_documents(), self._loop).result():
            while self._documents:
                yield self._documents.popleft()

    def drain_documents(self) -> list[Document]:
        """Stop reading, and return the documents that were not yielded."""

        async def stop_and_wait() -> None:
            self._task.cancel()
            await asyncio.gather(self._task, return_exceptions=True)

        asyncio.run_coroutine_threadsafe(stop_and_wait(), self._loop).result()
        return list(self._documents)

    async def _read_documents(self, documents: AsyncIterable[Document]) -> None:
        async for document in documents:
            # A generator may reuse one dict for all its documents.
            self._documents.append(document.copy() if type(document) is dict else document)
            self._has_news.set()
            if len(self._documents) >= MAX_PREFETCHED_DOCUMENTS:
                self._has_space.clear()
                await self._has_space.wait()

    async def _wait_for_documents(self) -> bool:
        self._has_space.set()
        while not (self._documents or self._task.done()):
            self._has_news.clear()
            await self._has_news.wait()
            self._has_space.set()
        if not (self._documents or self._task.cancelled()):
            self._task.result()
        return bool(self._documents)
