"""Parsing of the `since` and `until` values of a filter."""

import re
from datetime import UTC, date, datetime, tzinfo

from esdupe.common.time import millis_to_datetime, parse_duration
from esdupe.errors import InputError
from esdupe.records.timestamps import get_timezone, parse_timestamps

type TimeValue = datetime | date | str | float

# Shorter digit strings are excluded, so that "2024" is an error and not a time in 1970.
_NUMERIC_STRING = re.compile(r"0|-?\d{9,}(\.\d+)?", re.ASCII)


def resolve_timezone(name: str | None) -> tzinfo:
    try:
        return get_timezone(name or "UTC")
    except InputError:
        raise InputError(f"unknown `timezone` {name!r}: use an IANA name such as Europe/Prague") from None


def parse_time_value(parameter: str, value: TimeValue | None, timezone: tzinfo) -> datetime | None:
    """Return an aware datetime, or None if `value` is unset. `timezone` applies if `value` has no offset."""
    if value is None or value == "":
        return None
    try:
        if isinstance(value, int | float):
            return _parse_number(value, timezone)
        text = value.strip() if isinstance(value, str) else value.isoformat()
        if _NUMERIC_STRING.fullmatch(text):
            return _parse_number(text, timezone)
        if (age := parse_duration(text.removeprefix("now-"))) is not None:
            return datetime.now(UTC) - age
        time = datetime.fromisoformat(text)
        # Arithmetic in a zone with daylight saving time would use wall-clock hours, hence UTC.
        return time if time.tzinfo else time.replace(tzinfo=timezone).astimezone(UTC)
    except ValueError, OverflowError, AttributeError:
        raise InputError(
            f"`{parameter}` value {value!r} is not a valid time: "
            "use a form such as 2024-05-31, 2024-05-31T14:00+02:00, 1717156800, 24h or 7d"
        ) from None


def _parse_number(number: str | float, timezone: tzinfo) -> datetime:
    """Apply the rule of ingest. What it rejects, such as 0 and negative numbers, is epoch milliseconds."""
    [millis] = parse_timestamps([number], timezone, None)
    time = millis_to_datetime(int(number) if millis is None else millis)
    if time is None:
        raise OverflowError(number)
    return time
