"""The CSV and TSV reader. Cells stay strings, so ids, postcodes and phone numbers keep every digit."""

import csv
import re
from collections import deque
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

from esdupe.config import Fields
from esdupe.errors import InputError
from esdupe.files.byte_stream import OVERSIZED_LINE, Blocks, peek_head, split_lines
from esdupe.files.readers.context import ReaderContext
from esdupe.files.readers.table import SAMPLE_ROW_COUNT, Row, find_header_index, read_table, score_header
from esdupe.records.batch import Chunk, Failure
from esdupe.records.limits import MAX_RECORD_BYTES, TOO_LARGE_REASON

DELIMITERS = ",;\t|"
_SAMPLE_BYTES = 2**18
_MAX_REPARSED_LINES = 2_000_000
_EXCEL_DELIMITER_HINT = re.compile(rb'"?sep=(.)"?\s*?[\r\n]')
_SINGLE_COLUMN_DIALECT = {"delimiter": "\x1f"}  # commas in later rows belong to the text
_OVERSIZED_LINE_TEXT = OVERSIZED_LINE.decode()


class _DialectScore(NamedTuple):
    """How well a dialect fits a sample, in order of significance."""

    header_score: int
    has_columns: bool
    matching_row_ratio: float  # the fraction of rows with as many cells as the header
    column_count: int


class _RowTooLargeError(csv.Error):
    pass


def read_csv(blocks: Blocks, context: ReaderContext, delimiters: str) -> Iterator[Chunk]:
    """Read a table with the best fitting of `delimiters`. On a tie the first wins."""
    head, blocks = peek_head(blocks, lambda head: len(head) >= _SAMPLE_BYTES)
    if hint := _EXCEL_DELIMITER_HINT.match(head):
        delimiters = hint[1].decode("latin-1")
    score, dialect = _detect_dialect(head, delimiters, context.fields)
    if score.column_count <= 1:
        dialect = _SINGLE_COLUMN_DIALECT
    rows = _parse_rows(_decode_lines(blocks, context.origin), context.origin, dialect, score.column_count)
    return read_table(islice(rows, 1 if hint else 0, None), context, is_spreadsheet=False)


def has_header(head: bytes, fields: Fields) -> bool:
    """Return whether text of unknown format starts like a table."""
    score, _ = _detect_dialect(head, DELIMITERS, fields)
    first_line = head.strip().split(b"\n", 1)[0].decode(errors="replace")
    if (
        score.header_score > 1
        or (score.header_score and score.has_columns)
        or score_header([first_line], fields)
    ):
        return True
    # Lines of plain text do not all have the same number of commas.
    return score.column_count > 2 and score.matching_row_ratio == 1 and head.count(b"\n") > 2


def _detect_dialect(head: bytes, delimiters: str, fields: Fields) -> tuple[_DialectScore, dict[str, Any]]:
    candidates = (_score_delimiter(head, delimiter, fields) for delimiter in delimiters)
    return max(candidates, key=lambda candidate: candidate[0])


def _score_delimiter(head: bytes, delimiter: str, fields: Fields) -> tuple[_DialectScore, dict[str, Any]]:
    dialect = {"delimiter": delimiter, "skipinitialspace": False}
    lines = _decode_lines(iter([head[:_SAMPLE_BYTES]]), "")
    sample = islice(_parse_rows(lines, "", dialect), SAMPLE_ROW_COUNT)
    rows = [() if isinstance(row, Failure) else row[1] for row in sample] or [()]
    header, *body = rows[find_header_index(rows, fields) :]
    cell_counts = [len(cells) for cells in body if cells]
    matching_row_ratio = cell_counts.count(len(header)) / len(cell_counts) if cell_counts else 1.0
    has_columns = len(header) > 1 and matching_row_ratio > 0.5
    dialect["skipinitialspace"] = len(header) > 1 and all(name.startswith(" ") for name in header[1:])
    return _DialectScore(score_header(header, fields), has_columns, matching_row_ratio, len(header)), dialect


def _decode_lines(blocks: Blocks, origin: str) -> Iterator[str]:
    # Invalid UTF-8 is kept as surrogates, so that only its own row fails.
    return chain.from_iterable(
        [line.decode("utf-8", "surrogateescape") for line in lines] for lines in split_lines(blocks, origin)
    )


def _parse_rows(
    lines: Iterator[str], origin: str, dialect: dict[str, Any], column_count: int = 0
) -> Iterator[Row | Failure]:
    """Parse rows. An unclosed quote consumes the next lines, so they are parsed again after an error."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
    row_lines: list[str] = []
    lines_to_reparse: deque[str] = deque()

    def iter_lines() -> Iterator[str]:
        row_length = 0
        while line := lines_to_reparse.popleft() if lines_to_reparse else next(lines, ""):
            row_length = row_length + len(line) if row_lines else len(line)
            row_lines.append(line)
            if row_length > MAX_RECORD_BYTES or line == _OVERSIZED_LINE_TEXT:
                raise _RowTooLargeError
            yield line

    position, reparsed_count = 1, 0
    while True:
        try:
            for cells in csv.reader(iter_lines(), strict=True, **dialect):
                if (
                    len(row_lines) > 1
                    and dialect["delimiter"] == "\t"
                    and _are_tsv_rows(row_lines, column_count)
                ):
                    yield from enumerate((line.rstrip("\r\n").split("\t") for line in row_lines), position)
                else:
                    yield position, cells
                position += len(row_lines)
                row_lines.clear()
            return
        except csv.Error as error:
            if isinstance(error, _RowTooLargeError) and len(row_lines) == 1:
                yield Failure(f"{origin}:{position}", TOO_LARGE_REASON)
            else:
                yield _parse_row_leniently(row_lines[0], position, origin, dialect)
            reparsed_count += len(row_lines)
            if reparsed_count > _MAX_REPARSED_LINES + 10 * position:
                raise InputError(
                    f"{origin}:{position}: too many unclosed quotes; the rest of the file was not read"
                ) from None
            lines_to_reparse.extendleft(reversed(row_lines[1:]))
            row_lines.clear()
            position += 1


def _are_tsv_rows(lines: list[str], column_count: int) -> bool:
    """Return whether each line is a complete row, so that the quotes that seem to join them are literal."""
    return all(line.count("\t") == column_count - 1 for line in lines if line.strip("\r\n"))


def _parse_row_leniently(line: str, position: int, origin: str, dialect: dict[str, Any]) -> Row | Failure:
    """Accept quotes that are escaped with a backslash, as in database dumps, or literal, as in most TSV."""
    try:
        if '\\"' in line:
            return position, next(csv.reader([line], strict=True, escapechar="\\", **dialect))
    except csv.Error:
        pass
    if dialect["delimiter"] == "\t" or line.count('"') % 2 == 0:
        return position, line.rstrip("\r\n").split(dialect["delimiter"])
    reason = "a quote is not closed, or not doubled inside its cell"
    return Failure(f"{origin}:{position}", reason, line.encode(errors="replace").decode())
