"""Sliced scroll: every hit of a query exactly once, from a snapshot taken when the scroll opens."""

import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple, Self

import msgspec

from esdupe.engine.request import Plan, Request, path
from esdupe.engine.response import decode_response
from esdupe.engine.searches import Hit, decode_search_response, search_hits
from esdupe.engine.transport import Engine
from esdupe.errors import ServerError, UnreachableError

MAX_PAGE_BYTES = 8 * 2**20
MAX_PAGE_HITS = 5_000
# A node allows 500 open scroll contexts by default, for all of its clients together.
MAX_SNAPSHOT_SHARDS = 400
_MAX_GROUP_CONTEXTS = 128
_SHARDS_SETTING = "index.number_of_shards"
_KEEP_ALIVE = "10m"
_CLEAR_TIMEOUT_SECONDS = 2
_SAMPLE_SIZES = (4, 32, 256)  # small at first, in case the documents are very large


class ScrollLostError(ServerError):
    """A page was lost or the scroll expired. A scroll cannot repeat a page, so the caller must restart it."""


class _IndexGroup(NamedTuple):
    query: Any
    shard_count: int


class _TotalHits(msgspec.Struct):
    value: int


class _ScrollPage(msgspec.Struct):
    total: _TotalHits
    hits: list[Hit]


class _ScrollResponse(msgspec.Struct):
    page: _ScrollPage = msgspec.field(name="hits")


class _ScrollId(msgspec.Struct):
    value: str | None = msgspec.field(name="_scroll_id", default=None)


def estimate_page_size(index: str, query: Any, max_hits: int, source: Any = None) -> Plan[int]:
    """Return how many hits fit `MAX_PAGE_BYTES`, assuming all are as large as the largest of a random sample.

    A scroll's page size cannot change after it opens.
    """
    random_order_query = {
        "function_score": {"query": {"bool": {"filter": query}}, "random_score": {}, "boost_mode": "replace"}
    }
    page_size = min(MAX_PAGE_HITS, max_hits)
    for sample_size in _SAMPLE_SIZES:
        size = min(sample_size, max(page_size, 1))
        body = {"query": random_order_query, "size": size, "track_total_hits": False}
        if source:
            body["_source"] = source
        hits = yield from search_hits(index, body)
        page_size = min([page_size, *(MAX_PAGE_BYTES // (len(hit.source) + 1) for hit in hits)])
        if len(hits) < sample_size:
            break
    return max(page_size, 1)


class _ScrollSlice:
    """One scroll context. It sets no `filter_path`, which would make the server re-encode each `_source`."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._scroll_id: str | None = None
        # The pool does not join a thread that was starting during a KeyboardInterrupt, so `close` waits
        # for a running request on this lock.
        self._lock = threading.Lock()
        self._is_closed = False
        self.total_count = self.remaining_count = 0

    def fetch_first_page(self, index: str, body: dict[str, Any]) -> list[Hit]:
        params = {"scroll": _KEEP_ALIVE, "allow_partial_search_results": False, "allow_no_indices": False}
        page = self._fetch_page(Request("POST", path(index, "_search"), body, params, raw=True))
        self.total_count = page.total.value
        self.remaining_count = self.total_count - len(page.hits)
        return page.hits

    def fetch_next_page(self) -> list[Hit]:
        body = {"scroll": _KEEP_ALIVE, "scroll_id": self._scroll_id}
        try:
            hits = self._fetch_page(Request("POST", "/_search/scroll", body, raw=True, resend=False)).hits
        except ServerError as error:
            if isinstance(error, UnreachableError) or error.error_type == "search_context_missing_exception":
                raise ScrollLostError(
                    f"the scroll snapshot was lost: {error}", error.status, error.error_type
                ) from error
            raise
        if not 0 < len(hits) <= self.remaining_count:
            received_count = self.total_count - self.remaining_count + len(hits)
            raise ScrollLostError(
                f"the server counted {self.total_count} documents but sent {received_count}: try again"
            )
        self.remaining_count -= len(hits)
        return hits

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        if self._scroll_id:
            body = {"scroll_id": [self._scroll_id]}
            request = Request("DELETE", "/_search/scroll", body, timeout=_CLEAR_TIMEOUT_SECONDS)
            with suppress(ServerError):  # the scroll then expires after _KEEP_ALIVE
                self._engine.fetch_response(request, retry_timeout=_CLEAR_TIMEOUT_SECONDS)
            self._scroll_id = None

    def _fetch_page(self, request: Request) -> _ScrollPage:
        with self._lock:
            if self._is_closed:
                raise ScrollLostError("the scroll is closed")
            body = self._engine.send(request)
            # Store the id before the page is validated: a partial page also leaves a scroll to clear.
            self._scroll_id = decode_response(body, _ScrollId).value or self._scroll_id
        response: _ScrollResponse = decode_search_response(body, _ScrollResponse)
        return response.page


class SlicedScroll:
    """A context manager that iterates over pages of hits, unordered, and prefetches one page for each slice.

    Each slice opens a scroll context on every shard, so fewer than `slice_count` slices are used on many
    shards. Above `MAX_SNAPSHOT_SHARDS`, the indices are read in groups, each from its own snapshot.

    A `slice_count` above the shard count is slow, because slices then read the same compressed blocks.

    Attributes:
        total: The number of hits, known once the context is entered. With several groups, it is corrected
            after the last page for writes between their snapshots.
    """

    def __init__(
        self, engine: Engine, index: str, query: Any, page_size: int, slice_count: int = 1, source: Any = None
    ) -> None:
        self._engine, self._index, self._query = engine, index, query
        self._page_size, self._max_slice_count = page_size, slice_count
        self._source = source
        self._groups: deque[_IndexGroup] = deque()
        self._slices: list[_ScrollSlice] = []
        self._pool = ThreadPoolExecutor(slice_count, "esdupe-scroll")
        self._pending_pages: deque[tuple[_ScrollSlice, Future[list[Hit]]]] = deque()
        self._opened_hit_count = self.total = 0

    def __enter__(self) -> Self:
        try:
            self._groups += self._engine.run(_plan_groups(self._index, self._query))
            self._open_next_group()
            self.total = self._opened_hit_count
            if self._groups:
                self.total = self._engine.send(_build_count_request(self._index, self._query))["count"]
        except BaseException:
            self.__exit__()
            raise
        return self

    def __iter__(self) -> Iterator[list[Hit]]:
        while self._pending_pages:
            scroll_slice, future = self._pending_pages.popleft()
            hits = future.result()
            if scroll_slice.remaining_count:
                self._pending_pages.append((scroll_slice, self._pool.submit(scroll_slice.fetch_next_page)))
            yield hits
            if self._groups and not self._pending_pages:
                self._open_next_group()
        self.total = self._opened_hit_count
        self.__exit__()  # free the server's resources now, as the caller may exit the context much later

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)
        self._close_slices()

    def _open_next_group(self) -> None:
        self._close_slices()
        query, shard_count = self._groups.popleft()
        slice_count = max(1, min(self._max_slice_count, _MAX_GROUP_CONTEXTS // max(shard_count, 1)))
        self._slices = [_ScrollSlice(self._engine) for _ in range(slice_count)]
        for slice_id, scroll_slice in enumerate(self._slices):
            body = {"query": query, "size": self._page_size, "sort": ["_doc"], "track_total_hits": True}
            if self._source:
                body["_source"] = self._source
            if slice_count > 1:
                body["slice"] = {"id": slice_id, "max": slice_count}
            future = self._pool.submit(scroll_slice.fetch_first_page, self._index, body)
            self._pending_pages.append((scroll_slice, future))
        for _, future in self._pending_pages:
            future.result()
        self._opened_hit_count += sum(scroll_slice.total_count for scroll_slice in self._slices)

    def _close_slices(self) -> None:
        for scroll_slice in self._slices:
            scroll_slice.close()


def _plan_groups(index: str, query: Any) -> Plan[list[_IndexGroup]]:
    """Split `query` by index, so that no part needs too many scroll contexts.

    A group is a filter on `_index`, not a list of names, so that an alias keeps its filter and privileges.
    The server opens no context on a shard that such a filter excludes.
    """
    shard_count = (yield _build_count_request(index, {"match_none": {}}))["_shards"]["total"]
    if shard_count <= MAX_SNAPSHOT_SHARDS:
        return [_IndexGroup(query, shard_count)]
    settings = yield Request("GET", path(index, "_settings", _SHARDS_SETTING), params={"flat_settings": True})
    groups: list[dict[str, int]] = [{}]
    for name, entry in sorted(settings.items()):
        index_shard_count = int(entry["settings"].get(_SHARDS_SETTING, 1))
        if groups[-1] and sum(groups[-1].values()) + index_shard_count > _MAX_GROUP_CONTEXTS:
            groups.append({})
        groups[-1][name] = index_shard_count
    if sum(sum(group.values()) for group in groups) < shard_count:  # Serverless hides the setting
        return [_IndexGroup(query, shard_count)]
    return [
        _IndexGroup({"bool": {"filter": [query, {"terms": {"_index": list(group)}}]}}, sum(group.values()))
        for group in groups
    ]


def _build_count_request(index: str, query: Any) -> Request:
    return Request("POST", path(index, "_count"), {"query": query})
