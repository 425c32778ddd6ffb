"""Streaming writers of CSV and Parquet."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Any

lazy import pyarrow as pa
lazy import pyarrow.parquet as pq

from esdupe.files.writers.flatten import CellType, FlatTable, format_cell

ROW_GROUP_BYTES = 32 * 2**20
_CELL_OVERHEAD_BYTES = 64  # the approximate size of a Python object

_FORMULA_PREFIX = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
# A spreadsheet that splits at semicolons or tabs ignores the quotes, so a cell can also start inside a value.
_SEPARATOR_BEFORE_FORMULA = re.compile(r'[;\t\r\n](?=(?:[^\S\t\r\n]|")*+[=+\-@＝＋－＠])')
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(?:[.,][0-9]+)?")


def write_csv(table: FlatTable, path: Path) -> None:
    write_csv_rows(chain([table.columns], table.iter_rows()), path)


def write_csv_rows(rows: Iterable[Iterable[Any]], path: Path) -> None:
    # Without the byte order mark Excel reads UTF-8 as a local code page.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_format_csv_cell, row) for row in rows)


def _format_csv_cell(value: Any) -> Any:
    """Insert an apostrophe before any text that a spreadsheet could evaluate as a formula."""
    if value is None or type(value) in (int, Decimal):
        return value
    text = _SEPARATOR_BEFORE_FORMULA.sub(r"\g<0>'", format_cell(value))
    return f"'{text}" if _FORMULA_PREFIX.match(text) and not _NEGATIVE_NUMBER.fullmatch(text) else text


def write_parquet(table: FlatTable, path: Path) -> None:
    time_type = pa.timestamp("ms", "UTC"), datetime.fromisoformat
    arrow_types, converters = zip(
        *(
            time_type if name in table.time_columns else _choose_arrow_type(cell_types)
            for name, cell_types in table.columns.items()
        ),
        strict=True,
    )
    schema = pa.schema(zip(table.columns, arrow_types, strict=True))
    with pq.ParquetWriter(path, schema, compression="zstd") as writer:
        for row_group in _split_row_groups(table.iter_rows()):
            columns = [
                [None if value is None else convert(value) for value in values]
                for convert, values in zip(converters, zip(*row_group, strict=True), strict=True)
            ]
            writer.write_table(pa.table(columns, schema=schema))


def _choose_arrow_type(cell_types: set[CellType]) -> tuple[Any, Callable[[Any], Any]]:
    """Return the narrowest Arrow type that holds all of `cell_types`, and the converter to it."""
    candidates: list[tuple[set[CellType], Any, Callable[[Any], Any]]] = [
        ({CellType.BOOLEAN}, pa.bool_(), bool),
        ({CellType.SAFE_INTEGER, CellType.INT64}, pa.int64(), int),
        ({CellType.SAFE_INTEGER, CellType.DECIMAL}, pa.float64(), float),
        ({CellType.STRING_LIST}, pa.list_(pa.string()), list),
    ]
    for supported_types, arrow_type, convert in candidates:
        if cell_types and cell_types <= supported_types:
            return arrow_type, convert
    return pa.string(), format_cell


def _split_row_groups(rows: Iterator[list[Any]]) -> Iterator[list[list[Any]]]:
    row_group, byte_count = [], 0
    for row in rows:
        row_group.append(row)
        byte_count += _CELL_OVERHEAD_BYTES * len(row)
        byte_count += sum(len(format_cell(value)) for value in row if isinstance(value, str | list | dict))
        if byte_count >= ROW_GROUP_BYTES:
            yield row_group
            row_group, byte_count = [], 0
    if row_group:
        yield row_group
