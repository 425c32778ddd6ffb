"""Finds ids outside the write index. An id is unique only within one index, and a post must not repeat."""

from collections.abc import Sequence

from esdupe.engine import Hit, api
from esdupe.indices.manager import IndexManager
from esdupe.indices.metadata import IndexMetadata
from esdupe.ingest.filter_set import FilterSet

MAX_IDS_PER_REQUEST = 10_000


def search_other_indices(
    manager: IndexManager, filters: FilterSet, index: IndexMetadata, ids: Sequence[str], *, source: bool
) -> list[Hit]:
    """Return the documents with one of `ids` in the indices other than `index`."""
    if manager.name == index.name:
        return []
    # The cached layout may lack the new index of a rollover, or name the source of a shrink.
    others = [other for other in manager.reload_layout().indices if other.name != index.name]
    hits = []
    for indices, selected_ids in filters.iter_id_lookups(others, ids):
        body = {"query": {"ids": {"values": selected_ids}}, "size": MAX_IDS_PER_REQUEST, "_source": source}
        hits += api.search_index_hits(manager.engine, [other.name for other in indices], body)
    return hits
