"""Recognition of dates without a time of day, by which all posts of a day would be simultaneous."""

import re
from collections.abc import Sequence
from datetime import datetime, time

import numpy as np

from esdupe.config import Fields
from esdupe.coordination.pairing import Integers
from esdupe.errors import InputError
from esdupe.records import Document
from esdupe.records.columns import extract_time_values
from esdupe.records.timestamps import get_timezone

DAY_MILLIS = 86_400_000

_ZONE_STEP_MILLIS = 900_000  # midnight in any zone is a multiple of this
_MIN_MIDNIGHT_SHARES = 20  # fewer may be at midnight by chance
# At most the eight digits of a date. A spreadsheet's serial date with a fraction has a time of day.
_DATE_ONLY = re.compile(r"(?!\d{5}\.\d)(?:[^\d:]*+\d){1,8}[^\d:]*+")


def find_date_only_rows(
    documents: Sequence[Document], times: Sequence[int | None], fields: Sequence[Fields]
) -> list[int]:
    """Return the rows whose time field is written as a date alone. `fields` has those of each row."""
    rows = [row for row, millis in enumerate(times) if millis and not millis % _ZONE_STEP_MILLIS]
    return [
        row
        for row in rows
        if _DATE_ONLY.fullmatch(str(extract_time_values([documents[row]], fields[row])[0]))
    ]


def check_times_of_day(times: Integers, timezone: str | None) -> None:
    """Raise `InputError` if all of many `times` are midnights, which is how some tools write dates."""
    if len(times) < _MIN_MIDNIGHT_SHARES or not np.ptp(times) or (times % _ZONE_STEP_MILLIS).any():
        return
    zone = get_timezone(timezone or "UTC")
    if all(datetime.fromtimestamp(millis / 1000, zone).time() == time.min for millis in np.unique(times)):
        raise InputError(
            "the posts have dates without a time of day: set `time_window` to 1d or more, "
            "or name a more precise `fields.time`"
        )
