"""The time axis that the timelines of one ranking share."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

from esdupe.common.time import millis_to_datetime
from esdupe.query.ranking.bucket_stats import BucketStats
from esdupe.query.results import Timeline

MAX_STEPS = 48

_HOUR_SECONDS = 3600
_WEEK_SECONDS = 7 * 24 * _HOUR_SECONDS
_STEP_SECONDS = (60, 300, 900, 1800, *(hours * _HOUR_SECONDS for hours in (1, 3, 6, 12, 24, 48)))


class TimeAxis(NamedTuple):
    start_millis: int
    step_millis: int
    step_count: int

    def build_timeline(self, time_counts: Iterable[tuple[int, int]]) -> Timeline:
        """Sum post counts by step. A time outside the axis, of a post that arrived later, is clamped."""
        counts = [0] * self.step_count
        for time, count in time_counts:
            counts[min(max((time - self.start_millis) // self.step_millis, 0), self.step_count - 1)] += count
        start = millis_to_datetime(self.start_millis) or datetime.min.replace(tzinfo=UTC)
        return Timeline(start, self.step_millis // 1000, counts)


def choose_time_axis(buckets: Iterable[BucketStats]) -> TimeAxis | None:
    """Return an axis of at most `MAX_STEPS` round steps that covers `buckets`, or None if none has a time."""
    times = [time for stats in buckets for time in (stats.first_time, stats.last_time) if time is not None]
    if not times:
        return None
    first_time, last_time = min(times), max(times)
    min_seconds = (last_time - first_time) // (MAX_STEPS - 1) // 1000 + 1
    week_count = -(-min_seconds // _WEEK_SECONDS)
    round_steps = (seconds for seconds in _STEP_SECONDS if seconds >= min_seconds)
    step = 1000 * next(round_steps, week_count * _WEEK_SECONDS)
    return TimeAxis(first_time // step * step, step, last_time // step - first_time // step + 1)
