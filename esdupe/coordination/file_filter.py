"""The part of a `Filter` that applies to files: the period and the facets."""

from collections.abc import Collection, Mapping
from typing import Any

from esdupe.common.time import datetime_to_millis
from esdupe.errors import InputError
from esdupe.query.filters import Filter
from esdupe.records import Batch
from esdupe.records.field_detection import find_missing_fields
from esdupe.records.field_paths import convert_to_text, flatten_values, get_column


class PostSelector:
    """Applies a filter to batches, and notes which of the needed fields they have."""

    def __init__(self, where: Filter, object_field: str | None) -> None:
        if where.text or where.query:
            raise InputError("a filter by words or by a query needs an index: run `ingest_files()` first")
        self._since, self._until = (
            datetime_to_millis(time) if time else None for time in where.resolve_period()
        )
        self._facets = {name: _convert_to_facet_values(value) for name, value in where.facets.items()}
        self._missing_names = [*filter(None, [object_field]), *self._facets]
        self._has_records = self._has_times = self._has_authors = False

    def find_unmatched_rows(self, batch: Batch) -> set[int]:
        self._missing_names = find_missing_fields(batch.documents, self._missing_names)
        self._has_records |= bool(batch)
        self._has_times |= batch.times.count(None) < len(batch)
        self._has_authors |= any(batch.authors)
        rows: set[int] = set()
        if (since := self._since) is not None:
            rows.update(row for row, time in enumerate(batch.times) if time is None or time < since)
        if (until := self._until) is not None:
            rows.update(row for row, time in enumerate(batch.times) if time is None or time >= until)
        for name, expected_values in self._facets.items():
            columns = map(_convert_to_facet_values, get_column(batch.documents, name))
            rows.update(row for row, values in enumerate(columns) if expected_values.isdisjoint(values))
        return rows

    def check_required_fields(self) -> None:
        if not self._has_records:
            return
        if self._missing_names:
            raise InputError(f"no record has the field {self._missing_names[0]!r}: check its name")
        if not self._has_authors:
            raise InputError("no record has an author: set `fields.author`")
        if not self._has_times:
            raise InputError("no record has a time: set `fields.time`")


def _convert_to_facet_values(value: Any) -> set[str]:
    """Spell booleans as JSON does, and as an index matches them."""
    is_collection = isinstance(value, Collection) and not isinstance(value, str | bytes | Mapping)
    items = flatten_values(value if is_collection else [value], keep_empty=True)
    return {str(item).lower() if isinstance(item, bool) else convert_to_text(item) for item in items}
