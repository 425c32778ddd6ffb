"""A report as CSV or as an xlsx workbook."""

from datetime import datetime
from pathlib import Path
from typing import Any

lazy from xlsxwriter.utility import xl_range

from esdupe.files.writers.table import write_csv_rows
from esdupe.files.writers.workbook import (
    HEADER_STYLE,
    LINE_HEIGHT_POINTS,
    estimate_line_count,
    open_workbook,
    split_cell_text,
    write_text,
)
from esdupe.query.report.content import COLUMN_HEADERS, ReportContent, ReportRow, format_time

_WIDTHS = {"rank": 10, "label": 22, "link": 36, "text": 64, "engagement": 17, "started_by": 20}
_DEFAULT_WIDTH = 13
_TIME_WIDTH = 22
_TIMELINE_WIDTH = 28
_FACT_WIDTH = 100
_MAX_PAGE_HEADER_LENGTH = 100  # a page header has 255 characters, and each & is doubled
_TIME_COLUMNS = ("started", "latest")
_TEXT_COLUMNS = ("label", "link", "text", "started_by")
_ROW_PADDING_POINTS = 4
# The maximum, in percent of a row's peak, keeps the bars of adjacent rows apart.
_SPARKLINE_OPTIONS = {"type": "column", "min": 0, "max": 130, "show_hidden": True, "series_color": "#2F62AD"}


def write_csv_report(content: ReportContent, path: Path) -> None:
    """Keep the empty columns too, for programs. Each interval of the timeline is a column."""
    filled_names = content.list_filled_columns()
    names = [name for name in COLUMN_HEADERS if name in filled_names or name not in ("link", "growth")]
    headers = [
        COLUMN_HEADERS[name] + (f" ({content.zone})" if name in _TIME_COLUMNS else "") for name in names
    ]
    headers += [f"Posts from {format_time(start)}" for start in content.step_starts]
    rows = (
        [*(_format_csv_value(getattr(row, name)) for name in names), *_get_counts(row)]
        for row in content.rows
    )
    write_csv_rows([headers, *rows], path)


def write_xlsx_report(content: ReportContent, path: Path) -> None:
    with open_workbook(path) as workbook:
        workbook.set_properties({"title": content.title})
        writer = _WorkbookWriter(workbook, content)
        writer.write_ranking()
        if content.step_starts:
            writer.write_timelines()
        writer.write_facts()


def _format_csv_value(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.replace(tzinfo=None).isoformat(" ", "seconds")
    return value


def _get_counts(row: ReportRow) -> list[int]:
    return row.shared.timeline.counts if row.shared.timeline else []


class _WorkbookWriter:
    def __init__(self, workbook: Any, content: ReportContent) -> None:
        self._workbook, self._content = workbook, content
        base = {"valign": "top", "bottom": 1, "bottom_color": "#D5DBE3"}
        number = base | {"align": "right", "indent": 2}
        header = HEADER_STYLE | {"valign": "top", "align": "left", "indent": 1, "text_wrap": True}
        options = {
            "header": header,
            "number_header": header | {"align": "right", "indent": 2},
            "title": {"bold": True, "font_size": 16},
            "name": {"bold": True, "valign": "top"},
            "fact": {"valign": "top", "text_wrap": True},
            "text": base | {"text_wrap": True, "align": "left", "indent": 1},
            "label": base | {"text_wrap": True, "align": "left", "indent": 1, "bold": True},
            "integer": number | {"num_format": "#,##0"},
            "estimate": number | {"num_format": '"~"#,##0'},
            "decimal": number | {"num_format": "#,##0.00"},
            "time": base | {"num_format": "yyyy-mm-dd hh:mm", "align": "left", "indent": 1},
        }
        self._styles = {name: workbook.add_format(style) for name, style in options.items()}

    def write_ranking(self) -> None:
        content, sheet = self._content, self._add_sheet("Ranking")
        names = content.list_filled_columns()
        for column, name in enumerate(names):
            is_time = name in _TIME_COLUMNS
            header = COLUMN_HEADERS[name] + (f"\n({content.zone})" if is_time else "")
            sheet.set_column(column, column, _TIME_WIDTH if is_time else _WIDTHS.get(name, _DEFAULT_WIDTH))
            is_numeric = not is_time and name not in _TEXT_COLUMNS
            write_text(sheet, 0, column, header, self._styles["number_header" if is_numeric else "header"])
        for row in content.rows:
            for column, name in enumerate(names):
                style_name = "estimate" if name == "authors" and row.shared.authors_error else None
                style_name = "label" if name == "label" else style_name
                self._write_cell(sheet, row.rank, column, getattr(row, name), style_name)
            line_counts = (
                estimate_line_count(getattr(row, name) or "", _WIDTHS[name] - 2) for name in _TEXT_COLUMNS
            )
            sheet.set_row(row.rank, max(2, *line_counts) * LINE_HEIGHT_POINTS + _ROW_PADDING_POINTS)
        if content.step_starts:
            self._add_sparklines(sheet, len(names))
        sheet.freeze_panes(1, 0)
        last_column = len(names) + len(content.step_starts) if content.step_starts else len(names) - 1
        sheet.autofilter(0, 0, len(content.rows), last_column)

    def write_timelines(self) -> None:
        """Write an interval in each row and a ranked row in each column, as a chart needs them."""
        content, sheet = self._content, self._add_sheet("Timeline")
        sheet.set_column(0, 0, _TIMELINE_WIDTH)
        sheet.set_column(1, len(content.rows), _DEFAULT_WIDTH)
        header = f"Posts in {content.step_name} from\n({content.zone})"
        write_text(sheet, 0, 0, header, self._styles["header"])
        for position, start in enumerate(content.step_starts, 1):
            self._write_cell(sheet, position, 0, start)
        for row in content.rows:
            write_text(sheet, 0, row.rank, f"Rank {row.rank}", self._styles["number_header"])
            sheet.write_column(1, row.rank, _get_counts(row), self._styles["integer"])
        sheet.freeze_panes(1, 1)

    def write_facts(self) -> None:
        content, sheet = self._content, self._add_sheet("About")
        sheet.set_column(0, 0, _TIME_WIDTH)
        sheet.set_column(1, 1, _FACT_WIDTH)
        write_text(sheet, 0, 0, content.title, self._styles["title"])
        notes = (("" if position else "Notes", note) for position, note in enumerate(content.notes))
        for row, (name, value) in enumerate([*content.facts.items(), *notes], 2):
            write_text(sheet, row, 0, name, self._styles["name"])
            self._write_cell(sheet, row, 1, value, "fact")
            sheet.set_row(
                row, estimate_line_count(value, _FACT_WIDTH) * LINE_HEIGHT_POINTS + _ROW_PADDING_POINTS
            )

    def _add_sheet(self, name: str) -> Any:
        sheet = self._workbook.add_worksheet(name)
        sheet.hide_gridlines(2)
        sheet.set_landscape()
        sheet.set_paper(9)  # A4
        sheet.set_margins(left=0.5, right=0.5)
        sheet.fit_to_pages(1, 0)
        sheet.repeat_rows(0)
        sheet.set_row(0, 2 * LINE_HEIGHT_POINTS + _ROW_PADDING_POINTS)
        title = self._content.title[:_MAX_PAGE_HEADER_LENGTH].replace("&", "&&")
        sheet.set_header(f"&L&B{title}&B&R{self._content.facts['Period']}")
        sheet.set_footer("&R&P / &N")
        return sheet

    def _add_sparklines(self, sheet: Any, column: int) -> None:
        """Sorting moves cells but no sparklines, so each sparkline reads hidden cells of its own row."""
        content = self._content
        first_column, last_column = column + 1, column + len(content.step_starts)
        sheet.set_column(column, column, _TIMELINE_WIDTH)
        sheet.set_column(first_column, last_column, options={"hidden": True})
        write_text(sheet, 0, column, f"Timeline\n(each bar: {content.step_name})", self._styles["header"])
        sheet.write_row(
            0, first_column, [f"Bar {position + 1}, %" for position in range(last_column - column)]
        )
        for row in content.rows:
            self._write_cell(sheet, row.rank, column, None)
            peak = max([*_get_counts(row), 1])
            sheet.write_row(row.rank, first_column, [100 * count / peak for count in _get_counts(row)])
            cell_range = xl_range(row.rank, first_column, row.rank, last_column)
            sheet.add_sparkline(row.rank, column, _SPARKLINE_OPTIONS | {"range": cell_range})

    def _write_cell(
        self, sheet: Any, row: int, column: int, value: Any, style_name: str | None = None
    ) -> None:
        if isinstance(value, datetime) and value.year > 1900:
            sheet.write_datetime(row, column, value.replace(tzinfo=None), self._styles["time"])
        elif isinstance(value, int | float):
            style_name = style_name or ("integer" if isinstance(value, int) else "decimal")
            sheet.write_number(row, column, value, self._styles[style_name])
        elif value:
            text, *other_parts = split_cell_text(format_time(value) if isinstance(value, datetime) else value)
            text = f"{text[:-1]}…" if other_parts else text
            write_text(sheet, row, column, text, self._styles[style_name or "text"])
        else:
            sheet.write_blank(row, column, None, self._styles["text"])
