"""The parts of writing xlsx that exports and reports share."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, tzinfo
from pathlib import Path
from typing import Any

lazy from xlsxwriter import Workbook
lazy from xlsxwriter.exceptions import FileCreateError

MAX_CELL_CHARACTERS = 32_767  # UTF-16 code units
MAX_VISIBLE_LINES = 8
LINE_HEIGHT_POINTS = 15
HEADER_STYLE = {"bold": True, "bg_color": "#E8EDF3", "bottom": 1, "bottom_color": "#7A8796"}

_WIDE_CHARACTER = re.compile("[\u2e80-\U0010ffff]")


@contextmanager
def open_workbook(path: Path, **options: Any) -> Iterator[Any]:
    """Yield a workbook that is written to `path` unless the block raises."""
    workbook = Workbook(path, {"tmpdir": path.parent, "use_zip64": True, **options})
    try:
        yield workbook
        workbook.close()
    except FileCreateError as error:
        raise error.args[0] from None  # the underlying OSError
    finally:
        # `row_data_fh` is XlsxWriter's undocumented handle of its temporary row file. The only public way to
        # close it is `Workbook.close`, which would first compress every row of a failed or cancelled export.
        for sheet in workbook.worksheets():
            if sheet.row_data_fh:
                sheet.row_data_fh.close()


def write_text(sheet: Any, row: int, column: int, text: str, style: Any) -> None:
    """Write `text`, which must fit a cell, so that it is never a formula, a link or markup."""
    if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would treat it as rich text XML
        sheet.write_rich_string(row, column, text[0], text[1], text[2:], style)
    else:
        sheet.write_string(row, column, text, style)


def split_cell_text(text: str) -> list[str]:
    """Split `text` into as few parts as fit a cell each, without splitting a surrogate pair."""
    if len(text) <= MAX_CELL_CHARACTERS // 2:
        return [text]
    parts, remaining = [], text.encode("utf-16-le")
    while remaining:
        parts.append(remaining[: 2 * MAX_CELL_CHARACTERS].decode("utf-16-le", "ignore"))
        remaining = remaining[len(parts[-1].encode("utf-16-le")) :]
    return parts


def estimate_line_count(text: str, width: int) -> int:
    """Estimate how many lines `text` wraps to in a column of `width` characters, up to a maximum.

    Rows need an explicit height, because LibreOffice does not fit them to their content on opening a file.
    """
    lines = _WIDE_CHARACTER.sub("  ", text[: width * MAX_VISIBLE_LINES]).split("\n")
    line_count = sum(math.ceil(len(line) / width) or 1 for line in lines)
    return min(line_count, MAX_VISIBLE_LINES)


def convert_to_cell_time(time: datetime, zone: tzinfo) -> datetime | None:
    """Return `time` in `zone`, or None if it is outside the range of a spreadsheet's dates."""
    return time.astimezone(zone) if 1901 < time.year < 9999 else None
