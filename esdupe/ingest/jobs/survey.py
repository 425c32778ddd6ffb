"""Counts the documents that a backfill would read."""

from collections.abc import Iterable, Sequence
from typing import Any

from esdupe.engine import Engine, search
from esdupe.indices.alias_filters import is_filtered
from esdupe.indices.metadata import IndexMetadata, Layout, build_read_params
from esdupe.indices.state import STATE_INDEX
from esdupe.schema.fields import ARRIVAL

STATE_INDEX_CHANGE = f"store its checkpoints in the hidden index {STATE_INDEX}"
UNENRICHED_QUERY = {"bool": {"must_not": {"exists": {"field": ARRIVAL}}}}


def count_documents(engine: Engine, layout: Layout, indices: Sequence[IndexMetadata]) -> tuple[int, int]:
    """Count the documents that `layout.name` selects in `indices`, and the unenriched among them."""
    body = {
        "query": {"terms": {"_index": [index.name for index in indices]}},
        "size": 0,
        "track_total_hits": True,
        "aggs": {"unenriched": {"filter": UNENRICHED_QUERY}},
    }
    response = engine.run(search(layout.name, body, build_read_params(indices)))
    return response["hits"]["total"]["value"], response["aggregations"]["unenriched"]["doc_count"]


def count_documents_until(
    engine: Engine, layout: Layout, index: IndexMetadata, seq_nos: Iterable[int]
) -> int:
    """Return the number of selected documents whose last write is at or before their shard's `seq_nos`."""
    name, count = layout.name if is_filtered(layout, index) else index.name, 0
    for shard, seq_no in enumerate(seq_nos):
        filters: list[Any] = [{"term": {"_index": index.name}}, {"range": {"_seq_no": {"lte": seq_no}}}]
        body = {"query": {"bool": {"filter": filters}}, "size": 0, "track_total_hits": True}
        count += engine.run(search(name, body, build_read_params([index], shard)))["hits"]["total"]["value"]
    return count
