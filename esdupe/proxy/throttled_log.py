"""Logs a problem that recurs with every request at most once a minute, and without post text."""

import logging
import math
import time

from esdupe.errors import EsdupeError

REPEAT_INTERVAL_SECONDS = 60

log = logging.getLogger("esdupe.proxy")


class ThrottledLog:
    def __init__(self) -> None:
        self._logged_at: dict[str, float] = {}

    def log_warning(self, summary: str, cause: BaseException | str) -> None:
        """`summary` comes from a fixed set. Another library's message may quote a post, and is omitted."""
        if time.monotonic() - self._logged_at.get(summary, -math.inf) > REPEAT_INTERVAL_SECONDS:
            self._logged_at[summary] = time.monotonic()
            log.warning(
                "%s: %s", summary, cause if isinstance(cause, EsdupeError | str) else type(cause).__name__
            )
