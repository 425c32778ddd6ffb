"""Blocking calls that a timeout or another thread can interrupt."""

import contextlib
import contextvars
import threading
from collections.abc import Callable, Iterator
from queue import Empty, SimpleQueue
from typing import Any

from esdupe.errors import UnreachableError


class Interrupter:
    """Ends every wait of one engine when `abort` is called.

    It holds no lock, so it is safe in a signal handler and across a fork.
    """

    def __init__(self) -> None:
        self._is_aborted = False
        self._queues: set[SimpleQueue[Any]] = set()

    def abort(self) -> None:
        self._is_aborted = True
        for queue in self._queues.copy():
            queue.put((None, _build_abort_error()))

    def sleep(self, seconds: float) -> None:
        with self._register_queue() as queue, contextlib.suppress(Empty):
            raise queue.get(timeout=seconds)[1]

    def call_with_timeout[T](self, function: Callable[[], T], timeout: float) -> T:
        """Return `function()`, or abandon the call and raise `TimeoutError` after `timeout` seconds.

        The call runs in a daemon thread, because nothing else interrupts name resolution or the socket of an
        arbitrary HTTP library, and a socket's timeout restarts with every byte that it receives.
        """
        with self._register_queue() as queue:
            context = contextvars.copy_context()
            threading.Thread(
                target=_put_outcome,
                args=(function, queue),
                name="esdupe-request",
                daemon=True,
                context=context,
            ).start()
            try:
                result, error = queue.get(timeout=timeout)
            except Empty:
                raise TimeoutError from None
        if error:
            raise error
        return result  # type: ignore[no-any-return]

    @contextlib.contextmanager
    def _register_queue(self) -> Iterator[SimpleQueue[Any]]:
        queue: SimpleQueue[Any] = SimpleQueue()
        self._queues.add(queue)  # before the check, so that a concurrent `abort` is never missed
        try:
            if self._is_aborted:
                raise _build_abort_error()
            yield queue
        finally:
            self._queues.discard(queue)


def _put_outcome(function: Callable[[], Any], queue: SimpleQueue[Any]) -> None:
    try:
        queue.put((function(), None))
    except BaseException as error:
        queue.put((None, error))


def _build_abort_error() -> UnreachableError:
    return UnreachableError("the request was aborted before the server responded")
