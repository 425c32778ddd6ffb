"""Reads an index in the order of its writes, by each shard's sequence numbers. No scroll is kept open."""

import random
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from esdupe.engine import Engine, Hit, api, search_hits
from esdupe.indices.alias_filters import is_filtered
from esdupe.indices.metadata import IndexMetadata, Layout, build_read_params

BLOCK_SIZE = 4000  # sequence numbers; slices take blocks in rotation
MAX_PAGE_BYTES = 8 * 2**20

_FIRST_REQUEST_SIZE = 100  # small, in case the documents are huge


class ChangePage(NamedTuple):
    hits: list[Hit]
    last_seq_nos: dict[int, int]  # by shard: every write up to here is in this page or an earlier one
    read_at: float  # monotonic time just before the first hit was fetched


class ChangeFeed:
    """Fetches the documents that were written between two checkpoints, in pages of bounded size.

    `body` says which parts of each hit to fetch, and its query, if any, which documents. With `layout`, only
    those that its name selects are read. Slice `slice_index`, from 0, reads its share of the blocks.
    """

    def __init__(
        self,
        engine: Engine,
        body: dict[str, Any],
        *,
        layout: Layout | None = None,
        slice_index: int = 0,
        slice_count: int = 1,
        max_page_size: int | None = None,
    ) -> None:
        self._engine, self._body, self._layout = engine, body, layout
        self._slice_index, self._slice_count = slice_index, slice_count
        self._max_page_size = max(1, min(max_page_size or BLOCK_SIZE, BLOCK_SIZE))
        self._request_size = min(_FIRST_REQUEST_SIZE, self._max_page_size)

    def iter_pages(
        self, index: IndexMetadata, after: Sequence[int], until: Sequence[int]
    ) -> Iterator[ChangePage]:
        """`after` may advance during the iteration, and the feed then skips ahead."""
        page, page_bytes = ChangePage([], {}, time.monotonic()), 0
        # A random order spreads the workers that share a checkpoint over the shards.
        for shard in random.sample(range(len(until)), len(until)):
            position = -1
            while (position := max(position, after[shard])) < until[shard]:
                hits, position = self._fetch_hits(index, shard, position, until[shard])
                page.hits.extend(hits)
                page.last_seq_nos[shard] = position
                page_bytes += sum(len(hit.source) for hit in hits)
                if 2 * len(page.hits) >= self._max_page_size or 2 * page_bytes >= MAX_PAGE_BYTES:
                    yield page
                    page, page_bytes = ChangePage([], {}, time.monotonic()), 0
        if page.last_seq_nos:
            yield page

    def _fetch_hits(self, index: IndexMetadata, shard: int, after: int, until: int) -> tuple[list[Hit], int]:
        """Return the next hits of the shard, and the sequence number that they reach."""
        end = until
        if "query" not in self._body:  # a narrow range keeps the sort cheap
            block = (after + 1) // BLOCK_SIZE
            end = min(until, (block + 1) * BLOCK_SIZE - 1)
            if (block + shard) % self._slice_count != self._slice_index:
                return [], end
            end = min(end, after + self._request_size)
        size = self._request_size + 1
        while len(hits := self._search_range(index, shard, after, end, size)) == size:
            # The documents of a shrunk index share sequence numbers, so the last one may be incomplete.
            if complete := [hit for hit in hits if hit.sort[0] < hits[-1].sort[0]]:
                hits, end = complete, hits[-1].sort[0] - 1
                break
            size *= 2
        total_bytes = sum(len(hit.source) for hit in hits)
        fitting_count = MAX_PAGE_BYTES * len(hits) // (total_bytes + 1) if hits else self._max_page_size
        self._request_size = max(1, min(fitting_count, 8 * self._request_size, self._max_page_size))
        return hits, end

    def _search_range(self, index: IndexMetadata, shard: int, after: int, end: int, size: int) -> list[Hit]:
        name, filters = (
            index.name,
            [{"range": {"_seq_no": {"gt": after, "lte": end}}}, self._body.get("query")],
        )
        if self._layout and is_filtered(self._layout, index):
            name, filters = self._layout.name, [*filters, {"term": {"_index": index.name}}]
        query = {"bool": {"filter": list(filter(None, filters))}}
        body = self._body | {"query": query, "size": size, "sort": ["_seq_no"], "track_total_hits": False}
        return self._engine.run(search_hits(name, body, build_read_params([index], shard)))


def scan_by_seq_no(
    engine: Engine,
    indices: Sequence[IndexMetadata],
    body: dict[str, Any],
    page_size: int = 500,
    sort_field: str = "_seq_no",
) -> Iterator[ChangePage]:
    """Yield every hit of `body`'s query, in pages without `last_seq_nos`. The caller may rewrite them.

    `sort_field` may name another field whose values are sequence numbers: non-negative, with few ties.
    """
    for names in api.join_index_names(index.name for index in indices):
        min_seq_no, seen = 0, set[tuple[str, str, str | None]]()
        while True:
            query = {"bool": {"filter": [body["query"], {"range": {sort_field: {"gte": min_seq_no}}}]}}
            size = page_size + len(seen)  # shards share sequence numbers, so a page may end among ties
            page_body = body | {"query": query, "sort": [sort_field], "size": size, "track_total_hits": False}
            read_at = time.monotonic()
            hits = engine.run(search_hits(names, page_body, build_read_params(indices)))
            if unseen := [
                hit
                for hit in hits
                if hit.sort[0] > min_seq_no or (hit.index, hit.id, hit.routing) not in seen
            ]:
                yield ChangePage(unseen, {}, read_at)
            if len(hits) < size:
                break
            min_seq_no = hits[-1].sort[0]
            seen = {(hit.index, hit.id, hit.routing) for hit in hits if hit.sort[0] == min_seq_no}
