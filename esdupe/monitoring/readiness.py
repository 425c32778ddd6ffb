"""A readiness check that answers quickly, however long the server takes."""

import math
import threading
import time
from collections.abc import Callable

from esdupe.engine import Engine
from esdupe.errors import EsdupeError, InputError, ServerError
from esdupe.indices.metadata import resolve_indices

TIMEOUT_SECONDS = 0.8  # below the default timeout of a Kubernetes probe
MAX_AGE_SECONDS = 1.0  # probes need no credentials, so they must not multiply the load on the server

_NO_RESPONSE = "the search server does not respond"


def check_index(engine: Engine, name: str, *, must_exist: bool = True) -> None:
    """Raise `EsdupeError` unless the server responds and `name` matches an index, if it `must_exist`."""
    layout = engine.run(resolve_indices(name))
    if must_exist:
        layout.require_indices()


class ReadinessProbe:
    """Runs `check` in a thread, one call at a time, as the engine may retry a request for minutes."""

    def __init__(self, check: Callable[[], None]) -> None:
        self._check = check
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._problem: str | None = None
        self._started_at = self._finished_at = -math.inf

    def find_problem(self) -> str | None:
        """Return None if the process is ready, or else a fixed text that names no host or index."""
        with self._lock:
            is_running = self._thread is not None and self._thread.is_alive()
            if self._thread is None or (
                not is_running and time.monotonic() - self._finished_at > MAX_AGE_SECONDS
            ):
                self._started_at = time.monotonic()
                self._thread = threading.Thread(target=self._run_check, name="readiness", daemon=True)
                self._thread.start()
            thread, deadline = self._thread, self._started_at + TIMEOUT_SECONDS
        thread.join(deadline - time.monotonic())
        return _NO_RESPONSE if thread.is_alive() else self._problem

    def _run_check(self) -> None:
        problem: str | None = "the check failed"
        try:
            self._check()
            problem = None
        except EsdupeError as error:
            problem = _describe_error(error)
        finally:
            self._problem, self._finished_at = problem, time.monotonic()


def _describe_error(error: EsdupeError) -> str:
    if isinstance(error, ServerError):
        return f"the search server returned HTTP {error.status}" if error.status else _NO_RESPONSE
    return "the index is missing" if isinstance(error, InputError) else "the index cannot be used"
