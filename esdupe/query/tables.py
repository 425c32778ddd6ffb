"""`esdupe.to_table`: conversion of results to Arrow tables."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

lazy import pyarrow

from esdupe.common.json_codec import encode_json
from esdupe.errors import InputError
from esdupe.query.results import Cluster, Facet, Match, Matches, Page, Post, Ranking, Shared, Variant
from esdupe.schema.fields import ROOT
lazy from esdupe.text.signatures import Signatures

# For each container: the attribute that holds its rows, and their type.
_ROW_ATTRIBUTES: dict[type, tuple[str, type]] = {
    Ranking: ("clusters", Shared),
    Page: ("posts", Post),
    Matches: ("hits", Match),
    Cluster: ("variants", Variant),
}


def to_table(result: Any) -> pyarrow.Table:
    """Convert a result to an Arrow table, for `table.to_pandas()` or `polars.DataFrame(table)`.

    A nested result becomes columns with dotted names, such as `sample.author`, and so does a document's
    `dupe`. A post's `document`, and any column whose values have no common type, hold JSON text.

    Args:
        result: A `Ranking`, `Page`, `Matches`, `Cluster` or `Signatures`; or an iterable of facets, value
            groups, posts or enriched documents.

    Returns:
        A table with one row per ranked cluster, post, match, variant, text, value or document.

    Raises:
        InputError: `result` is of another type.
    """
    result_type = Ranking if isinstance(result, Ranking) else type(result)
    if result_type in _ROW_ATTRIBUTES:
        attribute, row_type = _ROW_ATTRIBUTES[result_type]
        if not (items := getattr(result, attribute)):
            return pyarrow.table({field.name: [] for field in fields(row_type)})
    elif isinstance(result, Facet):
        items = [result]
    elif isinstance(result, Iterable) and not isinstance(result, str | bytes | Mapping):
        items = result
    elif isinstance(result, Signatures):
        return _convert_signatures(result)
    else:
        raise InputError(f"`result` must be a result or an iterable of them, not {type(result).__name__}")
    rows = [row for item in items for row in _iter_rows(item)]
    names = dict.fromkeys(name for row in rows for name in row)
    return pyarrow.table({str(name): _build_column([row.get(name) for row in rows]) for name in names})


def _convert_signatures(signatures: Signatures) -> pyarrow.Table:
    arrays = {field.name: getattr(signatures, field.name) for field in fields(signatures)}
    return pyarrow.table(
        {
            name: array
            if array.ndim == 1
            else pyarrow.FixedSizeListArray.from_arrays(array.ravel(), array.shape[1])
            for name, array in arrays.items()
        }
    )


def _iter_rows(item: Any) -> Iterator[dict[str, Any]]:
    if isinstance(item, Mapping):
        row = dict(item)
        dupe = row.pop(ROOT) if isinstance(row.get(ROOT), dict) else {}
        yield row | {f"{ROOT}.{name}": value for name, value in dupe.items()}
    elif isinstance(item, Facet):
        yield from ({"field": item.field} | _flatten_result(value) for value in item.values)
    elif hasattr(item, "suggested"):  # a `ValueGroup`, whose package this one may not import
        group = {"suggested": item.suggested, "group_count": item.count}
        yield from (group | _flatten_result(value) for value in item.values)
    elif is_dataclass(item):
        yield _flatten_result(item)
    else:
        raise InputError(f"`result` must hold results or documents, not {type(item).__name__}")


def _flatten_result(result: Any, prefix: str = "") -> dict[str, Any]:
    row: dict[str, Any] = {}
    for field in fields(result):
        name, value = prefix + field.name, getattr(result, field.name)
        if is_dataclass(value):
            row |= _flatten_result(value, f"{name}.")
        elif isinstance(value, dict):
            row[name] = encode_json(value).decode()
        elif isinstance(value, list):
            row[name] = [_flatten_result(item) if is_dataclass(item) else item for item in value]
        else:
            row[name] = value
    return row


def _build_column(values: list[Any]) -> Any:
    try:
        return pyarrow.array(values, from_pandas=True)
    except pyarrow.ArrowException, OverflowError:
        return pyarrow.array([None if value is None else encode_json(value).decode() for value in values])
