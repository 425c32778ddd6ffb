"""Flattening of nested documents into the columns of a table."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, tzinfo
from decimal import Decimal
from enum import Enum, auto
from typing import Any

from esdupe.common.json_codec import encode_json
from esdupe.errors import InputError
from esdupe.records.batch import Document

MAX_COLUMNS = 16_384  # the limit of xlsx
# An object with more members is keyed by data, such as user ids, and stays in one column.
MAX_FLATTENED_MEMBERS = 200
MAX_FLATTENED_DEPTH = 8


class CellType(Enum):
    BOOLEAN = auto()
    SAFE_INTEGER = auto()  # exact as a double
    INT64 = auto()
    DECIMAL = auto()
    STRING_LIST = auto()
    TEXT = auto()


@dataclass(frozen=True)
class FlatTable:
    columns: dict[str, set[CellType]]  # the types that occur in each column
    iter_rows: Callable[[], Iterator[list[Any]]]
    time_columns: Collection[str] = ()  # those that hold only ISO 8601 times
    zone: tzinfo = UTC  # for a format that cannot store one


def build_table(
    iter_documents: Callable[[], Iterable[Document]],
    leading_columns: Sequence[str],
    trailing_columns: Sequence[str],
) -> FlatTable:
    """Flatten documents in several passes, so that a field of only the last document still gets a column.

    `leading_columns` and `trailing_columns` exist even in an empty table, and are not flattened.
    """
    unflattened_names = {*leading_columns, *trailing_columns}
    while isinstance(scan_result := _scan_columns(iter_documents(), unflattened_names), str):
        unflattened_names.add(scan_result)
    middle_columns = [name for name in scan_result if name not in trailing_columns]
    columns = {
        name: scan_result.get(name, set()) for name in [*leading_columns, *middle_columns, *trailing_columns]
    }

    def iter_rows() -> Iterator[list[Any]]:
        for document in iter_documents():
            yield list(map(_flatten_document(document, unflattened_names).get, columns))

    return FlatTable(columns, iter_rows)


def format_cell(value: Any) -> str:
    return value if isinstance(value, str) else encode_json(value).decode()


def _scan_columns(
    documents: Iterable[Document], unflattened_names: set[str]
) -> dict[str, set[CellType]] | str:
    """Return the columns, or the name of the first object that has too many members to be flattened."""
    columns: dict[str, set[CellType]] = {}
    member_counts: Counter[str] = Counter()
    for document in documents:
        for name, value in _flatten_document(document, unflattened_names).items():
            if name not in columns:
                columns[name] = set()
                parent = name.rpartition(".")[0]
                member_counts[parent] += 1
                while parent and member_counts[parent] == 1:  # a new object is a new member of its parent
                    parent = parent.rpartition(".")[0]
                    member_counts[parent] += 1
                if (
                    parent
                    and member_counts[parent] > MAX_FLATTENED_MEMBERS
                    and parent not in unflattened_names
                ):
                    return parent
                if len(columns) > MAX_COLUMNS:
                    raise InputError(
                        f"the documents have over {MAX_COLUMNS:,} fields; "
                        "select fewer with `columns`, or export to .jsonl"
                    )
            if value is not None:
                columns[name].add(_get_cell_type(value))
    return columns


def _flatten_document(document: Document, unflattened_names: set[str]) -> Document:
    cells: Document = {}
    _add_cells(cells, document, unflattened_names, "", 1)
    return cells


def _add_cells(
    cells: Document, members: Document, unflattened_names: set[str], prefix: str, depth: int
) -> None:
    for key, value in members.items():
        name = prefix + key
        if type(value) is dict and value and depth < MAX_FLATTENED_DEPTH and name not in unflattened_names:
            _add_cells(cells, value, unflattened_names, f"{name}.", depth + 1)
        elif name in cells:  # both "a.b" and "a": {"b"}, which the server also treats as two values
            cells[name] = [cells[name], value]
        else:
            cells[name] = value


def _get_cell_type(value: Any) -> CellType:
    if isinstance(value, str):
        return CellType.TEXT
    if isinstance(value, bool):
        return CellType.BOOLEAN
    if isinstance(value, int):
        if abs(value) <= 2**53:
            return CellType.SAFE_INTEGER
        return CellType.INT64 if -(2**63) <= value < 2**63 else CellType.TEXT
    if isinstance(value, Decimal) and abs(value.adjusted()) < 308:  # within the range of a double
        return CellType.DECIMAL
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return CellType.STRING_LIST
    return CellType.TEXT
