"""Parsing of the date and time formats that exports use into epoch milliseconds."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any

from esdupe.errors import InputError
from esdupe.records.field_detection import normalize_field_name
from esdupe.records.zone_names import KNOWN_ABBREVIATIONS, resolve_zone_name
from esdupe.records.zone_names import get_timezone as get_timezone

_MONTH_NAMES = """
    jan january leden ledna januar januara; feb february unor unora februar februara;
    mar march brezen brezna marec marca; apr april duben dubna aprila; may kveten kvetna maj maja;
    jun june cerven cervna juna; jul july cervenec cervence jula; aug august srpen srpna augusta;
    sep sept september zari septembra; oct october rijen rijna oktober oktobra;
    nov november listopad listopadu novembra; dec december prosinec prosince decembra"""
_MONTHS = {name: number for number, names in enumerate(_MONTH_NAMES.split(";"), 1) for name in names.split()}
# Upper-case words that may follow a time of day, and are not zone abbreviations.
_NON_ZONE_WORDS = [*_MONTHS, "mon", "tue", "tues", "wed", "thu", "thur", "thurs", "fri", "sat", "sun"]
_NON_ZONE_WORDS += ["on", "hod", "hodin", "hr", "hrs", "hs", "uhr"]

_NUMBER = re.compile(r"\d+(\.\d+)?", re.ASCII)
_EPOCH_INTEGER = re.compile(r"[1-9][0-9]{9}(?:[0-9]{3})?")  # in seconds or milliseconds, from 2001 to 2286
_TIME_OF_DAY = re.compile(
    rf"""T?(?<!\d)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?
    \s*(?:(?P<meridiem>[AP])\.?M\b\.?)?
    \s*(?:[(\[]?(?P<zone>
        [A-Z]+(?:/[A-Z_]+(?:-[A-Z]+)*)+
        | (?:[A-Z]+\ )+Time
        | {"|".join(KNOWN_ABBREVIATIONS)}
        | (?!(?:{"|".join(_NON_ZONE_WORDS)})\b)(?-i:[A-Z]{{2,5}})
    )(?![^\W\d]))?
    \s*(?:(?P<sign>[+-])(?P<offset_hours>\d\d?):?(?P<offset_minutes>\d\d)?(?!\d))?""",
    re.VERBOSE | re.IGNORECASE,
)
_CZECH_TIME_OF_DAY = re.compile(r"(\d{4},?(?: ve?| o)? \d\d?)\.(\d\d)")
_NUMERIC_DATE = re.compile(r"(\d{1,4}) ?([./-]) ?(\d\d?) ?\2 ?(\d{1,4})(?!\d)")
# With dots the day comes first everywhere; with slashes and dashes it depends on the country.
_LOCALE_DEPENDENT_DATE = re.compile(r"\n ?((\d\d?)[/-](\d\d?)[/-]\d{2,4})")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)
_MAX_TIMESTAMP_LENGTH = 80


class _UnknownZoneError(Exception):
    pass


def detect_day_order(values: Sequence[Any]) -> tuple[bool | None, str | None]:
    """Return `day_first` if a value shows the order, and otherwise the first ambiguous date, if any."""
    ambiguous_date = None
    lines = "\n" + "\n".join([value for value in values if isinstance(value, str)])
    for date_text, first, second in _LOCALE_DEPENDENT_DATE.findall(lines):
        if (int(first) > 12) != (int(second) > 12):
            return int(first) > 12, None
        if int(first) != int(second) and int(first) <= 12:
            ambiguous_date = ambiguous_date or date_text
    return None, ambiguous_date


def parse_timestamps(
    values: Sequence[Any], zone: tzinfo, day_first: bool | None, *, strict_zones: bool = True
) -> list[int | None]:
    """Return epoch milliseconds, or None for an invalid or ambiguous value. `zone` applies to naive times.

    Raises:
        InputError: With `strict_zones`, a value has an ambiguous or unknown zone name, and `zone` is UTC or
            no value is valid.
    """
    try:  # subtracting is faster than `timestamp()`, and raises TypeError for a naive time
        return [
            round((value - _EPOCH).total_seconds() * 1000) for value in map(datetime.fromisoformat, values)
        ]
    except TypeError, ValueError:
        pass
    if set(map(type, values)) <= {int, str} and all(map(_EPOCH_INTEGER.fullmatch, map(str, values))):
        return [number * 1000 if number < 10**10 else number for number in map(int, values)]
    if day_first is None:
        day_first, _ = detect_day_order(values)
    timestamps: list[int | None] = []
    zone_error = None
    for value in values:
        try:
            timestamps.append(None if value is None else _parse_timestamp(value, zone, day_first))
        except _UnknownZoneError as error:
            timestamps.append(None)
            zone_error = zone_error or error
    # No single `zone` resolves a column that mixes ambiguous abbreviations, so that must not be an error.
    if strict_zones and zone_error and (zone is UTC or not any(timestamps)):
        raise InputError(str(zone_error))
    return timestamps


def _parse_timestamp(value: Any, zone: tzinfo, day_first: bool | None) -> int | None:
    if isinstance(value, list):
        value = value[0] if value else None
    try:
        text = str(value).strip()
        if not 0 < len(text) <= _MAX_TIMESTAMP_LENGTH:
            return None
        date_time = _parse_number(text) if _NUMBER.fullmatch(text) else _parse_datetime(text, zone, day_first)
        return round((date_time if date_time.tzinfo else date_time.replace(tzinfo=zone)).timestamp() * 1000)
    except ValueError, OverflowError, OSError:
        return None


def _parse_number(text: str) -> datetime:
    number = float(text)
    if 20_000 < number < 80_000:  # a spreadsheet's serial date, from 1954 to 2119
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(number * 86_400))
    if len(text) in (8, 14) and text.isdigit():
        return datetime.strptime(text.ljust(14, "0"), "%Y%m%d%H%M%S")
    if not 1e8 <= number < 1e20:
        raise ValueError(text)
    while number >= 1e11:  # milli-, micro- or nanoseconds
        number /= 1000
    return datetime.fromtimestamp(number, UTC)


def _parse_datetime(text: str, zone: tzinfo, day_first: bool | None) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        text = _CZECH_TIME_OF_DAY.sub(r"\1:\2", " ".join(text.split()))
    match = _TIME_OF_DAY.search(text)
    if not match:
        return _parse_date(text, day_first)
    midnight = _parse_date(f"{text[: match.start()]} {text[match.end() :]}", day_first)
    hour = int(match["hour"])
    if match["meridiem"]:
        hour = hour % 12 + (12 if match["meridiem"] in "Pp" else 0)
    microsecond = int((match["fraction"] or "").ljust(6, "0")[:6])
    date_time = midnight.replace(
        hour=hour, minute=int(match["minute"]), second=int(match["second"] or 0), microsecond=microsecond
    )
    if match["sign"]:
        offset = timedelta(hours=int(match["offset_hours"]), minutes=int(match["offset_minutes"] or 0))
        return date_time.replace(tzinfo=UTC) - (offset if match["sign"] == "+" else -offset)
    if not match["zone"]:
        return date_time
    if named_zone := resolve_zone_name(match["zone"], date_time, zone):
        return date_time.replace(tzinfo=named_zone)
    raise _UnknownZoneError(
        f"the time zone {match['zone']!r} in {text!r} is ambiguous or unknown; "
        "set `fields.timezone` to the IANA name of a zone that uses it, such as Europe/London for BST"
    )


def _parse_date(text: str, day_first: bool | None) -> datetime:
    if match := _NUMERIC_DATE.search(text):
        first, separator, second, last = match.groups()
        if len(first) == 4:
            return datetime(int(first), int(second), int(last))
        day, month = int(first), int(second)
        if separator != "." and day <= 12 and day != month:
            if month > 12 or day_first is False:
                day, month = month, day
            elif day_first is None:
                raise ValueError(text)
        return datetime(_parse_year(last), month, day)
    words = map(normalize_field_name, re.findall(r"[^\W\d]+", text))
    (month,) = (_MONTHS[word] for word in words if word in _MONTHS)
    first, last = re.findall(r"\d+", text)
    if len(first) == 4:
        first, last = last, first
    return datetime(_parse_year(last), month, int(first))


def _parse_year(digits: str) -> int:
    if len(digits) == 2:
        return int(digits) + (2000 if int(digits) < 70 else 1900)
    if len(digits) != 4:
        raise ValueError(digits)
    return int(digits)
