"""When each pending alert is next attempted. Times are those of `time.monotonic`."""

import math
from collections.abc import Iterable
from time import monotonic

from esdupe.watch.state import PendingAlert

MIN_RETRY_SECONDS = 0.25
MAX_RETRY_SECONDS = 60.0
MAX_RETRY_AFTER_SECONDS = 3600.0
BACKOFF_FACTOR = 1.5


class RetrySchedule:
    """Each alert backs off alone, so one that the receiver always rejects delays no other."""

    def __init__(self) -> None:
        self._delays: dict[str, float] = {}
        self._retry_times: dict[str, float] = {}
        self._paused_until = -math.inf

    def select_due_alerts(self, alerts: Iterable[PendingAlert]) -> list[PendingAlert]:
        """New alerts come first, and then those that have been due longest."""
        now = monotonic()
        due_alerts = (alert for alert in alerts if max(self._get_time(alert), self._paused_until) <= now)
        return sorted(due_alerts, key=self._get_time)

    def record_failure(self, alert_id: str, retry_after: float) -> None:
        """Pause all alerts for the `retry_after` seconds that the receiver requested."""
        delay, now = self._delays.get(alert_id, MIN_RETRY_SECONDS), monotonic()
        self._delays[alert_id] = min(BACKOFF_FACTOR * delay, MAX_RETRY_SECONDS)
        self._retry_times[alert_id] = now + delay
        self._paused_until = now + min(max(retry_after, MIN_RETRY_SECONDS), MAX_RETRY_AFTER_SECONDS)

    def forget_alert(self, alert_id: str) -> None:
        self._delays.pop(alert_id, None)
        self._retry_times.pop(alert_id, None)

    def get_next_time(self, after: float) -> float:
        """Return the first time later than `after` at which an alert becomes due, or infinity."""
        times = (max(retry_time, self._paused_until) for retry_time in self._retry_times.values())
        return min((retry_time for retry_time in times if retry_time > after), default=math.inf)

    def _get_time(self, alert: PendingAlert) -> float:
        return self._retry_times.get(alert.id, -math.inf)
