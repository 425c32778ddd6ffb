"""Conversion of the rows of a CSV file or a spreadsheet to records, with header detection."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest
from statistics import median_high
from typing import Any

from esdupe.common.json_codec import encode_json
from esdupe.config import Fields
from esdupe.files.encoding import build_invalid_utf8_failure
from esdupe.files.readers.context import ReaderContext
from esdupe.records.batch import Chunk, Failure, Record
from esdupe.records.batching import chunk_records
from esdupe.records.extractor import find_previous_dupe_columns
from esdupe.records.field_detection import detect_field_role, get_field_roles

type Row = tuple[int, Sequence[Any]]  # the position and the cells

SAMPLE_ROW_COUNT = 50
_MAX_COLUMN_NAME_LENGTH = 200
_CODE_FENCE_ROW = ["```"]
# A cell that is not a column name: a label in a title row ("Report:"), a number or a date.
_LABEL_OR_NUMBER = re.compile(r".*:|[\d\s.,:/+-]+")
_UNIT = re.compile(r"\[.{0,20}\]|\(.{0,20}\)|\D{1,12}")
_NUMBER_OR_DATE = re.compile(r"[+-]?\d[\d\s.,:/+TZ%-]*")
_TOTALS_LABEL = re.compile(r"(grand )?totals?:?|(celkem|celkom|spolu|součet|súčet):?", re.IGNORECASE)


def read_table(
    rows: Iterator[Row | Failure], context: ReaderContext, is_spreadsheet: bool
) -> Iterator[Chunk]:
    """Read the rows below the header. Only in a spreadsheet is a cell certain to be in its own column."""
    sample = list(islice(rows, SAMPLE_ROW_COUNT))
    index = find_header_index([() if isinstance(row, Failure) else row[1] for row in sample], context.fields)
    if not sample or isinstance(header_row := sample[index], Failure):
        failures = (row for row in chain(sample, rows) if isinstance(row, Failure))
        return chunk_records(failures, context.batch_size)
    header_position, header = header_row
    if any(isinstance(row, Failure) or _get_nonblank_cells(row[1]) for row in sample[:index]):
        context.notify(
            f"{context.origin}: the header is in row {header_position}; the rows above it are skipped"
        )
    body = _skip_blank_and_header_rows(chain(sample[index + 1 :], rows), header)
    body = _skip_units_row(body, header, context)
    records = _build_records(_skip_totals_rows(body, header, context), header, context, is_spreadsheet)
    return chunk_records(records, context.batch_size, has_all_fields=True)


def score_header(cells: Sequence[Any], fields: Fields) -> int:
    """Count the cells that are common field names. A name in `fields` counts double."""
    explicit_names = get_field_roles(fields)
    names = [name for name in _get_nonblank_cells(cells) if len(name) <= _MAX_COLUMN_NAME_LENGTH]
    return sum(2 if name in explicit_names else detect_field_role(name) is not None for name in names)


def find_header_index(rows: Sequence[Sequence[Any]], fields: Fields) -> int:
    """Find the header below the titles, filters and notes that exports start with."""
    nonblank_cells = [_get_nonblank_cells(cells) for cells in rows]
    median_width = median_high([len(cells) for cells in nonblank_cells if cells] or [0])
    wide_indices = [index for index, cells in enumerate(nonblank_cells) if len(cells) * 2 > median_width]
    candidates = [
        index
        for index in wide_indices
        if sum(not _LABEL_OR_NUMBER.fullmatch(cell) for cell in nonblank_cells[index]) * 2 > median_width
    ]
    if not candidates:
        return wide_indices[0] if wide_indices else 0
    first_index = next(
        (index for index in candidates if len(nonblank_cells[index]) >= median_width), candidates[0]
    )
    best_index = max(candidates, key=lambda index: score_header(rows[index], fields))
    best_score = score_header(rows[best_index], fields)
    # A single common name in a later row may be a value, such as "post" in a column of types.
    is_plausible = best_index <= first_index or not nonblank_cells[best_index - 1] or median_width == 1
    return best_index if best_score > 1 or (best_score and is_plausible) else first_index


def is_text_column(name: str, fields: Fields) -> bool:
    return name in fields.text if fields.text else detect_field_role(name) == "text"


def _get_nonblank_cells(cells: Sequence[Any]) -> list[str]:
    return [text for cell in cells if cell is not None and (text := str(cell).strip())]


def _has_content(cells: Sequence[Any]) -> bool:
    for cell in cells:  # noqa: SIM110 - called for every row, and a generator is three times slower
        if cell is not None and str(cell).strip():
            return True
    return False


def _build_column_names(header: Sequence[Any]) -> list[str]:
    """Return unique names: an empty or repeated name gets its column number as a suffix."""
    original_names = ["" if cell is None else str(cell).strip() for cell in header]
    reserved_names = set(original_names)
    names: dict[str, None] = {}  # an ordered set
    for column_number, name in enumerate(original_names, 1):
        if not name or name in names:
            name = f"{name or 'column'}_{column_number}"
            while name in reserved_names:
                name += "_"
            reserved_names.add(name)
        names[name] = None
    return list(names)


def _skip_blank_and_header_rows(
    rows: Iterator[Row | Failure], header: Sequence[Any]
) -> Iterator[Row | Failure]:
    """Skip blank rows, the repeated headers of concatenated files, and the fence of a Markdown code block."""
    for row in rows:
        if isinstance(row, Failure) or (
            _has_content(cells := row[1])
            and cells != _CODE_FENCE_ROW
            and (cells != header or len(header) == 1)
        ):
            yield row


def _skip_units_row(
    rows: Iterator[Row | Failure], header: Sequence[Any], context: ReaderContext
) -> Iterator[Row | Failure]:
    first_rows = list(islice(rows, 2))
    match first_rows:
        case [(position, cells), (_, next_cells)] if _is_units_row(cells, next_cells, header, context.fields):
            context.notify(f"{context.origin}:{position}: skipped a row of units")
            del first_rows[0]
    return chain(first_rows, rows)


def _is_units_row(
    cells: Sequence[Any], next_cells: Sequence[Any], header: Sequence[Any], fields: Fields
) -> bool:
    """Return whether `cells` has no text, only short labels, and one of them is above a number or a date."""
    has_text_column = has_unit = False
    for name, cell, next_cell in zip_longest(_build_column_names(header), cells, next_cells):
        label = "" if cell is None else str(cell).strip()
        if label and not _UNIT.fullmatch(label):
            return False
        if name and is_text_column(name, fields):
            has_text_column = True
            if label.strip("-[]()").casefold() not in ("", "text", "string"):
                return False
        elif label and _NUMBER_OR_DATE.fullmatch(str(next_cell)):
            has_unit = True
    return has_text_column and has_unit


def _skip_totals_rows(
    rows: Iterator[Row | Failure], header: Sequence[Any], context: ReaderContext
) -> Iterator[Row | Failure]:
    """Skip rows that have a label such as "Total" in the first cell, and no text."""
    names = _build_column_names(header)
    text_indices = [index for index, name in enumerate(names) if is_text_column(name, context.fields)]
    for row in rows:
        if text_indices and not isinstance(row, Failure) and _TOTALS_LABEL.fullmatch(str(row[1][0])):
            position, cells = row
            if not _get_nonblank_cells([cells[index] for index in text_indices if index < len(cells)]):
                context.notify(f"{context.origin}:{position}: skipped a row of totals")
                continue
        yield row


def _build_records(
    rows: Iterator[Row | Failure], header: Sequence[Any], context: ReaderContext, is_spreadsheet: bool
) -> Iterator[Record | Failure]:
    origin, names = context.origin, _build_column_names(header)
    column_count = len(names)
    unnamed_columns = [name for name, cell in zip(names, header, strict=True) if not _has_content([cell])]
    previous_dupe_columns = find_previous_dupe_columns(names)
    should_report_short_row = not is_spreadsheet
    for row in rows:
        if isinstance(row, Failure):
            yield row
            continue
        position, cells = row
        if should_report_short_row and len(cells) < column_count - len(unnamed_columns):
            should_report_short_row = False
            context.notify(f"{origin}:{position}: {_describe_mismatch(cells, names)}; such rows are kept")
        document = dict(zip(names, cells, strict=False))
        if is_spreadsheet:  # a sheet does not store trailing empty cells
            document |= dict.fromkeys(names[len(cells) :])
        if len(cells) > column_count and _has_content(cells[column_count:]):
            if not is_spreadsheet:
                reason = f"{_describe_mismatch(cells, names)}; quote cells that contain the delimiter"
                yield Failure(f"{origin}:{position}", reason, list(map(_escape_invalid_bytes, cells)))
                continue
            extended_names = _build_column_names([*header, *[None] * (len(cells) - column_count)])
            document |= {
                name: cell for name, cell in zip(extended_names, cells, strict=True) if cell is not None
            }
        for name in unnamed_columns:
            if document.get(name) in ("", None):
                document.pop(name, None)
        for name in previous_dupe_columns:
            document.pop(name, None)
        try:
            yield Record(position, document, encode_json(document))
        except UnicodeEncodeError:
            line = "\t".join(map(_escape_invalid_bytes, cells))
            yield build_invalid_utf8_failure(f"{origin}:{position}", line.encode())


def _describe_mismatch(cells: Sequence[Any], names: list[str]) -> str:
    return f"{len(cells)} cells under {len(names)} column names"


def _escape_invalid_bytes(cell: Any) -> str:
    return str(cell).encode(errors="surrogateescape").decode(errors="backslashreplace")
