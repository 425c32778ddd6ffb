"""Runs several batches at once, so that look-ups, clustering and writes overlap."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence, Set
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Self

MAX_CONCURRENT_BATCHES = 3


@dataclass(frozen=True)
class Sequencer:
    """Orders one task after the tasks that were submitted before it."""

    predecessor_done: threading.Event | None = None
    done: threading.Event = field(default_factory=threading.Event)
    conflicts: Sequence[Future[None]] = ()

    @contextmanager
    def run_in_order(self) -> Iterator[None]:
        """Enter once every earlier task has left its own ordered section."""
        if self.predecessor_done:
            self.predecessor_done.wait()
        try:
            yield
        finally:
            self.done.set()

    def wait_for_conflicts(self) -> None:
        """Wait until the earlier tasks that share a key with this one have finished."""
        if self.conflicts:
            wait(self.conflicts)


UNORDERED = Sequencer()

type BatchTask = Callable[[Sequencer], None]


@dataclass(frozen=True)
class _Submission:
    future: Future[None]
    keys: Set[object]
    callbacks: list[Callable[[], None]] = field(default_factory=list)


class OrderedExecutor:
    """A bounded thread pool for one submitting thread. A task's error is raised in that thread."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(MAX_CONCURRENT_BATCHES, "esdupe")
        self._running: deque[_Submission] = deque()
        self._last_done: threading.Event | None = None

    def submit(self, task: BatchTask, keys: Set[object] = frozenset()) -> None:
        """Start `task`, and block while the executor is full."""
        conflicts = [other.future for other in self._running if not keys.isdisjoint(other.keys)]
        sequencer = Sequencer(self._last_done, conflicts=conflicts)
        self._last_done = sequencer.done
        self._running.append(_Submission(self._pool.submit(_run_task, task, sequencer), keys))
        while self._running and (
            len(self._running) > MAX_CONCURRENT_BATCHES or self._running[0].future.done()
        ):
            self._finish_oldest()

    def call_when_done(self, callback: Callable[[], None]) -> None:
        """Call `callback`, in the submitting thread, once all tasks submitted so far have succeeded."""
        if self._running:
            self._running[-1].callbacks.append(callback)
        else:
            callback()

    def wait_for_all(self) -> None:
        while self._running:
            self._finish_oldest()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        try:
            if error_type is None:
                self.wait_for_all()
        finally:
            self._pool.shutdown()  # batches that were read are still written or reported

    def _finish_oldest(self) -> None:
        submission = self._running.popleft()
        submission.future.result()
        for callback in submission.callbacks:
            callback()


def _run_task(task: BatchTask, sequencer: Sequencer) -> None:
    try:
        task(sequencer)
    finally:
        with sequencer.run_in_order():  # a task that failed early must not block its successors
            pass
