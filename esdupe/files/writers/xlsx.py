"""The streaming writer of xlsx tables. It measures the columns in a pass of its own."""

import re
from dataclasses import dataclass
from datetime import datetime, tzinfo
from decimal import Decimal
from pathlib import Path
from typing import Any

from esdupe.errors import InputError
from esdupe.files.writers.flatten import MAX_COLUMNS, FlatTable, format_cell
from esdupe.files.writers.workbook import (
    HEADER_STYLE,
    LINE_HEIGHT_POINTS,
    convert_to_cell_time,
    estimate_line_count,
    open_workbook,
    split_cell_text,
    write_text,
)

MIN_WIDTH = 8  # widths are in characters
MAX_WIDTH = 70
_TIME_WIDTH = 25
_FILTER_BUTTON_WIDTH = 4

# A spreadsheet's dates are exact to a millisecond, so a more precise time stays text.
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d{1,3}0*)?(Z|[+-]\d\d:?\d\d)", re.ASCII)


@dataclass
class _Column:
    name: str
    width: int = MIN_WIDTH
    part_count: int = 1  # a text that exceeds a cell continues in further columns
    position: int = 0

    def list_headers(self) -> list[str]:
        name = split_cell_text(self.name)[0]
        return [name, *(f"{name} ({number})" for number in range(2, self.part_count + 1))]


def write_xlsx(table: FlatTable, path: Path) -> None:
    columns = _measure_columns(table)
    with open_workbook(path, constant_memory=True) as workbook:
        writer = _SheetWriter(workbook, columns)
        row = 0
        for row, values in enumerate(table.iter_rows(), 1):
            writer.write_row(row, [_convert_value(value, table.zone) for value in values])
        if columns:
            writer.sheet.autofilter(0, 0, row, sum(column.part_count for column in columns) - 1)


def _measure_columns(table: FlatTable) -> list[_Column]:
    columns = [_Column(name, max(len(name) + _FILTER_BUTTON_WIDTH, MIN_WIDTH)) for name in table.columns]
    for values in table.iter_rows():
        for column, value in zip(columns, values, strict=True):
            cell = _convert_value(value, table.zone)
            if isinstance(cell, str):
                column.part_count = max(column.part_count, len(split_cell_text(cell)))
                if column.width < MAX_WIDTH:
                    column.width = max(column.width, max(map(len, cell.split("\n"))) + 2)
            elif cell is not None:
                width = _TIME_WIDTH if isinstance(cell, datetime) else len(str(cell)) + 2
                column.width = max(column.width, width)
    position = 0
    for column in columns:
        column.width, column.position = min(column.width, MAX_WIDTH), position
        position += column.part_count
    if position > MAX_COLUMNS:
        raise InputError(
            f"the texts need over {MAX_COLUMNS:,} xlsx columns; export to .csv, .parquet or .jsonl"
        )
    return columns


def _convert_value(value: Any, zone: tzinfo) -> str | float | datetime | None:
    if isinstance(value, str):
        return (_ISO_TIME.fullmatch(value) and _parse_time(value, zone)) or value
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int | Decimal) and -(10**15) < value < 10**15:  # a spreadsheet keeps 15 digits
        return value if isinstance(value, int) else float(value)
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return "\n".join(value) or None
    return format_cell(value)


def _parse_time(text: str, zone: tzinfo) -> datetime | None:
    try:
        return convert_to_cell_time(datetime.fromisoformat(text), zone)
    except ValueError:
        return None


class _SheetWriter:
    def __init__(self, workbook: Any, columns: list[_Column]) -> None:
        self.sheet = workbook.add_worksheet()
        self._workbook, self._columns = workbook, columns
        self._text_style = workbook.add_format({"valign": "top", "text_wrap": True})
        self._plain_style = workbook.add_format({"valign": "top"})
        # The general format shows an integer of 12 digits or more with an exponent.
        self._integer_style = workbook.add_format({"valign": "top", "num_format": "0"})
        self._time_styles: dict[str | None, Any] = {}
        header_style = workbook.add_format(HEADER_STYLE)
        for column in columns:
            self.sheet.set_column(column.position, column.position + column.part_count - 1, column.width)
            for position, header in enumerate(column.list_headers(), column.position):
                write_text(self.sheet, 0, position, header, header_style)
        self.sheet.freeze_panes(1, 0)
        self.sheet.set_landscape()
        self.sheet.fit_to_pages(1, 0)
        self.sheet.repeat_rows(0)

    def write_row(self, row: int, cells: list[Any]) -> None:
        line_count = 1
        for column, cell in zip(self._columns, cells, strict=True):
            if isinstance(cell, str):
                line_count = max(line_count, estimate_line_count(cell, column.width))
                for position, part in enumerate(split_cell_text(cell), column.position):
                    write_text(self.sheet, row, position, part, self._text_style)
            elif isinstance(cell, bool):
                self.sheet.write_boolean(row, column.position, cell, self._plain_style)
            elif isinstance(cell, datetime):
                style = self._get_time_style(cell.tzname())
                self.sheet.write_datetime(row, column.position, cell.replace(tzinfo=None), style)
            elif cell is not None:
                style = self._integer_style if isinstance(cell, int) else self._plain_style
                self.sheet.write_number(row, column.position, cell, style)
        if line_count > 1:
            # Even in `constant_memory` mode, XlsxWriter keeps the heights of the rows that it has written.
            self.sheet.row_info.clear()
            self.sheet.row_sizes.clear()
            self.sheet.set_row(row, line_count * LINE_HEIGHT_POINTS)

    def _get_time_style(self, zone_name: str | None) -> Any:
        """A cell's date has no zone, so its format shows it."""
        if zone_name not in self._time_styles:
            options = {"valign": "top", "align": "left", "num_format": f'yyyy-mm-dd hh:mm:ss "{zone_name}"'}
            self._time_styles[zone_name] = self._workbook.add_format(options)
        return self._time_styles[zone_name]
