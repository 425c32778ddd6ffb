"""Turns SIGINT, SIGTERM and SIGHUP into a job's stop event."""

import logging
import signal
import threading
import time

lazy from esdupe.engine import Engine

STOP_TIMEOUT_SECONDS = 8  # below the 10 s after which Docker kills a container


def install_stop_handlers(engine: Engine) -> threading.Event:
    """Return an event that a signal sets. A second signal, or a timeout, aborts the requests in progress."""
    stop = threading.Event()

    def stop_then_abort() -> None:
        if not stop.is_set():
            stop.set()
            time.sleep(STOP_TIMEOUT_SECONDS)
        engine.abort()

    def handle_signal(*_: object) -> None:
        # In a thread, since this one may be holding the event's lock.
        threading.Thread(target=stop_then_abort, daemon=True).start()

    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if (
            hasattr(signal, name) and signal.getsignal(getattr(signal, name)) is not signal.SIG_IGN
        ):  # as under nohup
            signal.signal(getattr(signal, name), handle_signal)
    logging.getLogger("esdupe").setLevel(logging.INFO)
    return stop
