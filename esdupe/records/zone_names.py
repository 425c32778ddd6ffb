"""Resolution of the time zone names that follow a time of day, such as "BRT" or "Europe/Prague"."""

from datetime import UTC, datetime, timedelta, timezone, tzinfo
lazy from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from esdupe.errors import InputError

# Abbreviations with several meanings, such as AST, BST, CDT, CST and IST, are absent.
_ABBREVIATIONS_BY_OFFSET_HOURS = {
    -10: "HST",
    -9: "AKST",
    -8: "PST AKDT",
    -7: "PDT MST",
    -6: "MDT",
    -5: "EST COT PET",
    -4: "EDT CLT VET BOT",
    -3: "BRT ART CLST UYT",
    -2: "BRST",
    0: "Z UT UTC GMT WET",
    1: "CET SEČ MEZ MET WEST WAT",
    2: "CEST SELČ LSEČ MESZ MEST EET CAT SAST",
    3: "EEST MSK EAT TRT",
    5: "PKT",
    5.75: "NPT",
    7: "ICT WIB",
    8: "AWST HKT SGT MYT PHT WITA",
    9: "JST KST",
    9.5: "ACST",
    10: "AEST",
    10.5: "ACDT",
    11: "AEDT",
    12: "NZST",
    13: "NZDT",
}
_FIXED_ZONES = {
    abbreviation: timezone(timedelta(hours=hours))
    for hours, abbreviations in _ABBREVIATIONS_BY_OFFSET_HOURS.items()
    for abbreviation in abbreviations.split()
}
_IANA_NAMES = {
    "ET": "America/New_York",
    "CT": "America/Chicago",
    "MT": "America/Denver",
    "PT": "America/Los_Angeles",
}
KNOWN_ABBREVIATIONS = tuple(_FIXED_ZONES)


def resolve_zone_name(name: str, local_time: datetime, default_zone: tzinfo) -> tzinfo | None:
    """Return the zone that `name` denotes at the naive `local_time`, or None if it is ambiguous or unknown.

    The meaning that `name` has in `default_zone` takes precedence.
    """
    if "/" in name or name in _IANA_NAMES:
        return _load_zone(_IANA_NAMES.get(name, name))
    abbreviation = name.upper()
    if default_zone is UTC:
        return _FIXED_ZONES.get(abbreviation)
    # January and July cover standard time and daylight saving time.
    for sample in (local_time, datetime(local_time.year, 1, 1), datetime(local_time.year, 7, 1)):
        if default_zone.tzname(sample) == abbreviation:
            return timezone(default_zone.utcoffset(sample) or timedelta())
    if abbreviation in _FIXED_ZONES:
        return _FIXED_ZONES[abbreviation]
    # The tz database has no long names, and only numeric abbreviations ("+06") for many zones.
    is_unverifiable = " " in name or not str(default_zone.tzname(local_time)).isalpha()
    return default_zone if is_unverifiable else None


def get_timezone(name: str) -> tzinfo:
    if zone := UTC if name == "UTC" else _load_zone(name):
        return zone
    raise InputError(
        f"unknown time zone {name!r}; set `fields.timezone` to an IANA name such as Europe/Prague"
    )


def _load_zone(name: str) -> tzinfo | None:
    try:
        return ZoneInfo(name)
    except ZoneInfoNotFoundError, ValueError, OSError:
        return None
