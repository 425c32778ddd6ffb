"""Returns to the documents that failed behind a job's checkpoint."""

import threading
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace

from esdupe.indices.checkpoints import JobCheckpoint
from esdupe.ingest.report import Report
from esdupe.records import Failure

FIRST_RETRY_DELAY_SECONDS = 5
MAX_RETRY_DELAY_SECONDS = 3600
MAX_RETRY_IDS = 10_000  # in one index; beyond that the oldest are left to the sweep for unenriched documents


class RetrySchedule:
    """Keeps `JobCheckpoint.retry_ids`, and spaces out the attempts of one run. Thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._attempts: dict[tuple[str, str], tuple[float, float]] = {}  # the next one's time, and its delay

    def is_due(self, checkpoint: JobCheckpoint, id: str) -> bool:
        return self._attempts.get((checkpoint.index.uuid, id), (0, 0))[0] <= time.monotonic()

    def record_outcomes(
        self, checkpoint: JobCheckpoint, attempted_ids: Sequence[str], report: Report
    ) -> Report:
        """Note the failures of `report`, located as INDEX/ID. Return it without those already reported."""
        if not (report.failures or checkpoint.retry_ids):
            return report
        failures = dict.fromkeys(map(_get_id, report.failures))
        with self._lock:
            known = {id for id in failures if (checkpoint.index.uuid, id) in self._attempts}
            self._remove_ids(checkpoint, set(attempted_ids) - failures.keys())
            for id in failures:
                _, delay = self._attempts.get((checkpoint.index.uuid, id), (0, FIRST_RETRY_DELAY_SECONDS / 2))
                delay = min(2 * delay, MAX_RETRY_DELAY_SECONDS)
                self._attempts[checkpoint.index.uuid, id] = time.monotonic() + delay, delay
            checkpoint.retry_ids = list(dict.fromkeys([*checkpoint.retry_ids, *failures]))
            self._remove_ids(checkpoint, set(checkpoint.retry_ids[:-MAX_RETRY_IDS]))
        return replace(
            report, failures=[failure for failure in report.failures if _get_id(failure) not in known]
        )

    def forget_ids(self, checkpoint: JobCheckpoint, ids: Iterable[str]) -> None:
        with self._lock:
            self._remove_ids(checkpoint, set(ids))

    def _remove_ids(self, checkpoint: JobCheckpoint, ids: set[str]) -> None:
        for id in ids:
            self._attempts.pop((checkpoint.index.uuid, id), None)
        checkpoint.retry_ids = [id for id in checkpoint.retry_ids if id not in ids]


def _get_id(failure: Failure) -> str:
    return failure.place.partition("/")[2]
