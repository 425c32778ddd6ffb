"""Conversion of pandas, Polars and Arrow data to Python values, through the Arrow PyCapsule interface."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Protocol, TypeIs

lazy import pyarrow

from esdupe.errors import InputError

ROWS_PER_CONVERSION = 256
_PANDAS_INDEX_PREFIX = "__index_level_"  # the column of an unnamed index, as a filtered DataFrame has


class ArrowData(Protocol):
    """A table or a column of pandas, Polars, Arrow or another library with the Arrow stream interface."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


def is_arrow_data(value: object) -> TypeIs[ArrowData]:
    return hasattr(value, "__arrow_c_stream__") or hasattr(value, "__arrow_c_array__")


def iter_table_rows(table: ArrowData) -> Iterator[dict[str, Any]]:
    """Yield each row of `table` as a dict, converting `ROWS_PER_CONVERSION` rows at a time."""
    with _translate_errors(table):
        reader = pyarrow.RecordBatchReader.from_stream(table)
        indices = [
            index
            for index, name in enumerate(reader.schema.names)
            if not name.startswith(_PANDAS_INDEX_PREFIX)
        ]
        for record_batch in reader:
            for start in range(0, record_batch.num_rows, ROWS_PER_CONVERSION):
                yield from convert_to_rows(record_batch.slice(start, ROWS_PER_CONVERSION).select(indices))


def convert_to_rows(record_batch: Any) -> list[dict[str, Any]]:
    """Convert to dicts, with times truncated to microseconds and binary values decoded if they are UTF-8."""
    schema = pyarrow.schema(map(_truncate_field_unit, record_batch.schema))
    if schema != record_batch.schema:
        record_batch = record_batch.cast(schema, safe=False)
    rows: list[dict[str, Any]] = record_batch.to_pylist()
    for name in [field.name for field in schema if _has_binary_values(field.type)]:
        for row in rows:
            row[name] = _decode_binary(row[name])
    return rows


def read_text_column(
    texts: Iterable[str | None] | ArrowData, detect_names: Callable[[Any], Sequence[str]] = lambda _: ["text"]
) -> Iterable[str | None]:
    """Return the values of a column, or of a table's text column. Any other iterable is returned as it is.

    `detect_names` maps a table's column names, with their non-null counts, to the names of its text columns.
    """
    if not is_arrow_data(texts):
        return texts
    with _translate_errors(texts):
        column = pyarrow.chunked_array(texts if hasattr(texts, "__arrow_c_stream__") else [texts])
    if pyarrow.types.is_struct(column.type):
        columns = {
            field.name: values
            for field, values in zip(column.type, column.flatten(), strict=True)
            if not field.name.startswith(_PANDAS_INDEX_PREFIX)
        }
        value_counts = {name: len(values) - values.null_count for name, values in columns.items()}
        names = list(columns if len(columns) == 1 else detect_names(value_counts))
        if len(names) != 1 or names[0] not in columns:
            raise InputError(
                "cannot choose the table's text column; pass one of these columns as `texts`: "
                + ", ".join(map(repr, columns))
            )
        column = columns[names[0]]
    values: list[str | None] = column.to_pylist()
    return _decode_binary(values) if _has_binary_values(column.type) else values


@contextmanager
def _translate_errors(data: object) -> Iterator[None]:
    try:
        yield
    except (pyarrow.ArrowException, ValueError, TypeError, OverflowError) as error:
        reason = " ".join(str(error).split())[:300]
        raise InputError(
            f"cannot read the {type(data).__name__} ({reason}); documents must be a table, "
            "and each column must have values of one type"
        ) from None


def _truncate_field_unit(field: Any) -> Any:
    """Replace nanoseconds, which `datetime` cannot hold, with microseconds at any depth."""
    data_type, types = field.type, pyarrow.types
    if types.is_timestamp(data_type) and data_type.unit == "ns":
        return field.with_type(pyarrow.timestamp("us", data_type.tz))
    if types.is_duration(data_type) and data_type.unit == "ns":
        return field.with_type(pyarrow.duration("us"))
    if types.is_time64(data_type):
        return field.with_type(pyarrow.time64("us"))
    children = [data_type.field(index) for index in range(data_type.num_fields)]
    truncated_children = list(map(_truncate_field_unit, children))
    if truncated_children == children:
        return field
    if types.is_struct(data_type):
        return field.with_type(pyarrow.struct(truncated_children))
    if types.is_map(data_type):
        return field.with_type(pyarrow.map_(*truncated_children[0].type))
    return field.with_type(pyarrow.large_list(truncated_children[0]))


def _has_binary_values(data_type: Any) -> bool:
    if pyarrow.types.is_dictionary(data_type):
        return _has_binary_values(data_type.value_type)
    return data_type in (pyarrow.binary(), pyarrow.large_binary(), pyarrow.binary_view()) or any(
        _has_binary_values(data_type.field(index).type) for index in range(data_type.num_fields)
    )


def _decode_binary(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _decode_binary(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_decode_binary, value))
    if isinstance(value, bytes):
        with suppress(UnicodeDecodeError):
            return value.decode()
    return value
