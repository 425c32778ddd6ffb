"""The xlsx reader."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from datetime import date, time, timedelta
from itertools import islice
from typing import IO, Any

lazy import openpyxl

from esdupe.config import Fields
from esdupe.errors import InputError
from esdupe.files.readers.context import ReaderContext
from esdupe.files.readers.table import SAMPLE_ROW_COUNT, Row, find_header_index, is_text_column, read_table
from esdupe.records.batch import Chunk
from esdupe.records.field_detection import detect_field_role

# The size is limited because a workbook's shared string table must fit in memory.
MAX_UNCOMPRESSED_BYTES = 2 * 2**30
_MAX_COMPRESSION_RATIO = 200
_MAX_BYTES_AT_ANY_RATIO = 32 * 2**20
_MAX_EXACT_DIGITS = 15
_ESCAPED_CONTROL_CHARACTER = re.compile(r"_x(00[01][0-9A-Fa-f])_")


def read_xlsx(file: IO[bytes], context: ReaderContext, sheet_name: str | None) -> Iterator[Chunk]:
    try:
        _check_uncompressed_size(file, context.origin)
        with warnings.catch_warnings(action="ignore"):  # the warnings concern styles, which are not read
            workbook = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        sheet = _select_sheet(workbook.worksheets, context, sheet_name)
        yield from read_table(_iter_rows(sheet), context, is_spreadsheet=True)
    except InputError:
        raise
    except Exception as error:  # openpyxl propagates any exception of its zip and XML parsers
        reason = f"{type(error).__name__}: {error}"[:200]
        raise InputError(
            f"{context.origin}: not a readable xlsx workbook ({reason}); "
            "save it again, or extract it if it is a zip archive"
        ) from None


def _check_uncompressed_size(file: IO[bytes], origin: str) -> None:
    members = zipfile.ZipFile(file).infolist()
    uncompressed_bytes = sum(member.file_size for member in members)
    compressed_bytes = sum(member.compress_size for member in members)
    max_bytes = max(_MAX_BYTES_AT_ANY_RATIO, compressed_bytes * _MAX_COMPRESSION_RATIO)
    if uncompressed_bytes > min(max_bytes, MAX_UNCOMPRESSED_BYTES):
        raise InputError(
            f"{origin}: the workbook decompresses to {uncompressed_bytes // 2**20:,} MB; save it as CSV"
        )


def _select_sheet(sheets: list[Any], context: ReaderContext, sheet_name: str | None) -> Any:
    titles = ", ".join(repr(sheet.title) for sheet in sheets)
    if sheet_name is not None:
        for sheet in sheets:
            if sheet.title == sheet_name:
                return sheet
        raise InputError(
            f"{context.origin}: no sheet is named {sheet_name!r}; set `options.sheet` to one of {titles}"
        )
    if len(sheets) == 1:
        return sheets[0]
    visible_sheets = [sheet for sheet in sheets if sheet.sheet_state == "visible"] or sheets
    best_sheet = max(visible_sheets, key=lambda sheet: _score_sheet(sheet, context.fields))
    context.notify(
        f"{context.origin}: only the sheet {best_sheet.title!r} of {titles} is read; "
        "select another with `options.sheet`"
    )
    return best_sheet


def _score_sheet(sheet: Any, fields: Fields) -> tuple[int, bool]:
    """Score how likely `sheet` is to hold the posts, since a summary or cover sheet often comes first."""
    rows = [cells for _, cells in islice(_iter_rows(sheet), SAMPLE_ROW_COUNT)] or [[]]
    names = [str(cell).strip() for cell in rows[find_header_index(rows, fields)]]
    has_text = any(is_text_column(name, fields) for name in names)
    role_count = len(set(map(detect_field_role, names)) - {None})
    return 1 + role_count if has_text else 0, any(map(any, rows))


def _iter_rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some tools store wrong dimensions
    for position, cells in enumerate(sheet.iter_rows(values_only=True), 1):
        yield position, list(map(_convert_cell, cells))


def _convert_cell(cell: Any) -> Any:
    if isinstance(cell, str):
        return _ESCAPED_CONTROL_CHARACTER.sub(lambda match: chr(int(match[1], 16)), cell)
    if isinstance(cell, date | time):
        return cell.isoformat()
    if isinstance(cell, timedelta):
        return str(cell)
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 10**_MAX_EXACT_DIGITS:
        return int(cell)
    return cell
