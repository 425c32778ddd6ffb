"""Durations, and conversion between datetimes and epoch milliseconds."""

import re
from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_DURATION = re.compile(rf"(\d{{1,8}}) *({'|'.join(_UNIT_SECONDS)})", re.ASCII)


def parse_duration(text: str) -> timedelta | None:
    """Parse an integer and a unit, such as "500ms", "12h" or "8w". Return None for anything else."""
    match = _DURATION.fullmatch(text.strip())
    return timedelta(seconds=int(match[1]) * _UNIT_SECONDS[match[2]]) if match else None


def datetime_to_millis(value: datetime) -> int:
    return (value - _EPOCH) // _MILLISECOND


def millis_to_datetime(millis: int | None) -> datetime | None:
    """Return the UTC datetime, or None if `millis` is None or outside the years 1 to 9999."""
    try:
        return None if millis is None else _EPOCH + millis * _MILLISECOND
    except OverflowError:
        return None
