"""Maps the user's own fields in an index that esdupe created.

Such an index has `dynamic: false`. A field that is not mapped here is still stored, but not searchable.
"""

import re
import threading
from collections import Counter, deque
from itertools import chain
from typing import Any

from esdupe.config import Fields
from esdupe.engine import api
from esdupe.errors import ServerError
from esdupe.indices.manager import IndexManager
from esdupe.indices.metadata import IndexMetadata
from esdupe.records import Batch, Document
from esdupe.records.field_detection import normalize_field_name
from esdupe.records.field_paths import flatten_values
from esdupe.schema.fields import ROOT, is_dupe_field

MAX_MAPPED_FIELDS = 400
MAX_MAPPED_DEPTH = 5
MAX_OBJECT_KEYS = 150  # an object with more is keyed by data, such as user ids

_MAX_MAPPING_RACES = 3
_MAX_SKIPPED_NAMES = 100 * MAX_MAPPED_FIELDS
_KEYWORD = {"type": "keyword", "ignore_above": 1024}
_NUMBER = {"type": "double", "ignore_malformed": True}
_POSTAL_CODE_NAMES = ("psc", "zip")
_DECIMAL = re.compile(r"-?(?:0|[1-9]\d{0,11})(?:\.\d+)?")
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d(?:T\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?(?:Z|[+-]\d\d:?\d\d)?)?")
_ID_NAME = re.compile(r"(?:^|[\W_])(?i:ids?|id_str)$|[a-z]I[dD]s?$")
_RESERVED_NAME = re.compile(
    r"_(?:id|index|type|source|routing|version|seq_no|primary_term|ignored|ignored_source|field_names|doc_count"
    r"|tier|feature|size|nested_path|data_stream_timestamp|tsid|ts_routing_hash|index_mode|inference_fields)"
)


class DynamicMapper:
    """Thread-safe."""

    def __init__(self, manager: IndexManager) -> None:
        self._manager = manager
        self._lock = threading.Lock()
        self._skipped_names: set[str] = set()  # fields that hold both objects and scalars

    def map_new_fields(self, index_name: str, batch: Batch) -> None:
        with self._lock:
            for attempt in range(1, _MAX_MAPPING_RACES + 1):
                properties = self._build_properties(self._manager.get_index(index_name), batch)
                if not properties:
                    return
                try:
                    api.put_mapping(self._manager.engine, index_name, {"properties": properties})
                except ServerError as error:  # a 400 if another worker has just mapped a field differently
                    if error.status != 400 or attempt == _MAX_MAPPING_RACES:
                        raise
                finally:
                    self._manager.reload_layout()

    def _build_properties(self, index: IndexMetadata, batch: Batch) -> dict[str, Any]:
        """Walk the documents breadth first. When capacity runs out, the most frequent keys win."""
        capacity = MAX_MAPPED_FIELDS - sum(name == ROOT or not is_dupe_field(name) for name in index.fields)
        properties: dict[str, Any] = {}
        queue = deque([("", batch.documents)])
        while queue and capacity > 0:
            prefix, objects = queue.popleft()
            keys = {key for key in set().union(*objects) if self._is_mappable(index, f"{prefix}{key}")}
            if prefix and len(keys) > MAX_OBJECT_KEYS:
                continue
            if len(keys) > capacity:
                counts = Counter(chain.from_iterable(objects))
                keys = set(sorted(keys, key=lambda key: (-counts[key], str(key)))[:capacity])
            for key in sorted(keys, key=str):
                name = f"{prefix}{key}"
                values = flatten_values(parent[key] for parent in objects if key in parent)
                children = [value for value in values if isinstance(value, dict)]
                if children and (len(children) == len(values) or name in index.fields):
                    queue.append((f"{name}.", children))
                elif children:
                    if len(self._skipped_names) < _MAX_SKIPPED_NAMES:
                        self._skipped_names.add(name)
                elif values and name not in index.fields and capacity > 0:
                    mapping = _infer_mapping(name, values, batch.fields)
                    capacity -= _insert_mapping(properties, name.split("."), mapping, index)
        return properties

    def _is_mappable(self, index: IndexMetadata, name: str) -> bool:
        """Return whether `name` is a new field, or an object that may have new members."""
        if name in index.fields:
            return _is_object(index, name)
        return name not in self._skipped_names and name.count(".") < MAX_MAPPED_DEPTH and _is_valid_name(name)


def find_mapping_conflicts(index: IndexMetadata, document: Document) -> list[str]:
    """Return the document's top-level keys whose values the mapping would reject."""

    def is_accepted(name: str, value: Any) -> bool:
        segments = name.split(".")
        parents = (".".join(segments[:end]) for end in range(1, len(segments)))
        if not (_is_valid_name(name) and all(_is_object(index, parent) for parent in parents)):
            return False
        field_type = index.fields[name].get("type", "object") if name in index.fields else None
        return all(
            field_type in (None, "object") and all(is_accepted(f"{name}.{key}", leaf[key]) for key in leaf)
            if isinstance(leaf, dict)
            else field_type != "object" and not (field_type in ("double", "date") and isinstance(leaf, bool))
            for leaf in flatten_values([value], keep_empty=True)
        )

    return [key for key, value in document.items() if not is_accepted(str(key), value)]


def _is_object(index: IndexMetadata, name: str) -> bool:
    """An unmapped field counts as an object."""
    return bool(index.fields.get(name, {}).get("type", "object") == "object")


def _is_valid_name(name: str) -> bool:
    segments = name.split(".")
    return (
        all(map(str.strip, segments))
        and not is_dupe_field(name)
        and not _RESERVED_NAME.fullmatch(segments[0])
    )


def _infer_mapping(name: str, values: list[Any], fields: Fields) -> dict[str, Any]:
    if name in fields.text:
        return {"type": "text"}
    if name == fields.image:
        return _KEYWORD | {"index": False, "doc_values": False}
    if (
        name in (fields.id, fields.author)
        or _ID_NAME.search(name)
        or normalize_field_name(name) in _POSTAL_CODE_NAMES
    ):
        return _KEYWORD
    if all(type(value) in (int, float) and abs(value) < 2**53 for value in values):
        return _NUMBER
    if all(_DECIMAL.fullmatch(str(value)) for value in values):
        return _NUMBER | {"fields": {"keyword": _KEYWORD}}  # as from CSV; a later word is still a facet
    if all(hasattr(value, "isoformat") or _ISO_TIME.fullmatch(str(value)) for value in values):
        return {"type": "date", "ignore_malformed": True}
    return _KEYWORD


def _insert_mapping(
    properties: dict[str, Any], segments: list[str], mapping: dict[str, Any], index: IndexMetadata
) -> int:
    """Return the number of fields added: none if `a.b` conflicts with a scalar `a`."""
    for end, segment in enumerate(segments[:-1], 1):
        if "type" in properties.get(segment, {}) or not _is_object(index, ".".join(segments[:end])):
            return 0
    added_count = 1 + len(mapping.get("fields", ()))
    for segment in segments[:-1]:
        added_count += segment not in properties
        properties = properties.setdefault(segment, {"properties": {}})["properties"]
    properties.setdefault(segments[-1], mapping)
    return added_count
