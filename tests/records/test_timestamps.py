from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from esdupe.config import Fields
from esdupe.errors import InputError
from esdupe.records import Extractor

EXPECTED_MILLIS = 1799055000000  # 4 January 2027, 9:30 UTC
HOUR_MILLIS = 3_600_000


def parse_times(*values, **options):
    return Extractor(Fields(time="t", **options)).extract_documents([{"t": value} for value in values]).times


@pytest.mark.parametrize(
    "value",
    [
        *("2027-01-04T09:30:00.000Z", "2027-01-04T10:30:00+01:00", "2027-01-04 09:30", "2027/01/04 09:30:00"),
        *("2027-01-04 09:30:00 UTC", "2027-01-04 10:30:00 CET", "20270104093000"),
        *("Mon Jan 04 09:30:00 +0000 2027", "Mon, 04 Jan 2027 04:30:00 -0500", "January 4th, 2027 9:30 AM"),
        *("4. 1. 2027 9:30", "04.01.27 09:30:00", "4.\xa01.\xa02027 9.30", "pondělí 4. ledna 2027 v 9:30"),
        *(1799055000, "1799055000000", 1799055000000000000, 1799055000.0, 46391.395833333),
        *(datetime(2027, 1, 4, 9, 30), np.datetime64("2027-01-04T09:30:00.000000000")),
    ],
)
def test_supported_formats_are_parsed(value):
    assert parse_times(value) == [EXPECTED_MILLIS]


@pytest.mark.parametrize("value", ["", "yesterday", "31. 2. 2027", "2027", True, {}, 1e300, "9:30"])
def test_invalid_time_gives_none(value):
    assert parse_times(value, "2027-01-04T09:30:00Z") == [None, EXPECTED_MILLIS]


def test_day_and_month_are_never_guessed():
    assert parse_times("04/01/2027 9:30") == [None]
    assert (
        parse_times("04/01/2027 9:30", day_first=True)
        == parse_times("01/04/2027 9:30", day_first=False)
        == [EXPECTED_MILLIS]
    )
    assert parse_times("01/04/2027 9:30 PM", "01/13/2027")[0] == EXPECTED_MILLIS + 12 * HOUR_MILLIS


def test_timezone_applies_only_to_naive_times():
    assert parse_times("4. 1. 2027 10:30", "2027-01-04T09:30Z", timezone="Europe/Prague") == [
        EXPECTED_MILLIS,
        EXPECTED_MILLIS,
    ]
    with pytest.raises(InputError, match=r"`fields\.timezone`"):
        parse_times(timezone="Praha")


@pytest.mark.parametrize(
    ("value", "timezone"),
    [
        *(
            (f"2027-01-04 {time}", None)
            for time in ("06:30:00 BRT", "12:30 MSK", "19:30 AEST", "2:30 AM MST")
        ),
        *((f"2027-01-04 {time}", None) for time in ("4:30 ET", "10:30 (CET)", "10:30 Europe/Prague")),
        *(
            (value, None)
            for value in ("Mon Jan 04 06:30:00 BRT 2027", "9:30 JAN 4 2027", "4.1.2027 9:30 Uhr")
        ),
        ("2027-01-04 10:30 GMT+0100 (Central European Standard Time)", None),
        ("2027-01-04 06:30 BRT", "Europe/Prague"),
        ("2027-01-04 03:30 CST", "America/Chicago"),
        ("2027-01-04 17:30 CST", "Asia/Shanghai"),
        ("2027-01-04 15:00 IST", "Asia/Kolkata"),
        ("2027-01-04 10:30 BST", "Europe/London"),
        ("2027-01-04 15:30 BST", "Asia/Dhaka"),
        ("2027-01-04 01:30 Pacific Standard Time", "America/Los_Angeles"),
    ],
)
def test_zone_name_is_applied(value, timezone):
    assert parse_times(value, timezone=timezone) == [EXPECTED_MILLIS]


@pytest.mark.parametrize("timezone", [None, "Europe/Prague"])
@pytest.mark.parametrize("name", ["BST", "CST", "IST", "AMT", "XYZT", "Mars/Olympus"])
def test_unresolved_zone_name_is_an_error(name, timezone):
    with pytest.raises(InputError, match=rf"'{name}'.*`fields\.timezone`"):
        parse_times(f"2027-01-04 18:02:45 {name}", timezone=timezone)


def test_mixed_ambiguous_zones_keep_resolved_times():
    values = "2027-01-04 03:30 CST", "2027-01-04 15:00 IST"
    assert parse_times(*values, timezone="America/Chicago") == [EXPECTED_MILLIS, None]


@settings(derandomize=True, deadline=None)
@given(
    st.datetimes(datetime(1980, 1, 1), datetime(2060, 1, 1)),
    st.sampled_from(["%Y-%m-%dT%H:%M:%SZ", "%d. %m. %Y %H:%M:%S", "%a %b %d %X +0000 %Y", "%d/%m/%y %r"]),
)
def test_formatted_datetime_round_trips(date_time, pattern):
    date_time = date_time.replace(microsecond=0, tzinfo=UTC)
    assert parse_times(date_time.strftime(pattern), day_first=True) == [date_time.timestamp() * 1000]
