"""The index and the filter that all requests of one query share."""

import dataclasses
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from esdupe.common.time import datetime_to_millis
from esdupe.engine import Plan, ServerInfo, fetch_server_info, search
from esdupe.errors import InputError, ServerError
from esdupe.indices.metadata import IndexConfig, Layout, resolve_indices
from esdupe.indices.summaries.summary import Period
from esdupe.query.clauses import Json, match_all_of, match_exists, match_none_of, match_terms
from esdupe.query.curation.overlay import Overlay
from esdupe.query.filters import Filter
from esdupe.query.hits import get_doc_value, get_hits, get_total_hits
from esdupe.query.summary_cache import SummaryCache


class IndexRef:
    """An index, alias, data stream or pattern on one server."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._server_info: ServerInfo | None = None
        self._summary_caches: dict[str, SummaryCache] = {}

    def get_summary_cache(self, field: str) -> SummaryCache:
        return self._summary_caches.setdefault(field, SummaryCache(field))

    def is_opensearch(self) -> Plan[bool]:
        if self._server_info is None:
            self._server_info = yield from fetch_server_info()
        return self._server_info.is_opensearch


@dataclass(frozen=True)
class SearchContext:
    """The posts that a query covers: those in `index_ref` that match `filter_query`.

    Every request names `index_ref` itself. Its concrete indices would bypass an alias's filter, need
    privileges of their own, and overflow the request line.
    """

    index_ref: IndexRef
    layout: Layout
    filter_query: Json
    overlay: Overlay = dataclasses.field(default_factory=Overlay)  # the keys that count as one row
    period: Period | None = None  # `filter_query` matches no post outside it

    @property
    def config(self) -> IndexConfig:
        return self.layout.require_config()

    def with_queries(self, *queries: Json | None) -> SearchContext:
        return replace(self, filter_query=match_all_of(self.filter_query, *queries))

    def with_overlay(self, overlay: Overlay) -> SearchContext:
        return replace(self, overlay=overlay)

    def with_filter(self, where: Filter) -> SearchContext:
        # An age such as "7d" is resolved once, so that `period` and the query agree.
        since, until = where.resolve_period()
        context = self.with_queries(replace(where, since=since, until=until).to_query(self.layout))
        if not (since or until):
            return context
        start, end = (
            datetime_to_millis(since) if since else -math.inf,
            datetime_to_millis(until) if until else math.inf,
        )
        return replace(context, period=(start, end))

    def without_unenriched_indices(self) -> SearchContext:
        indices = self.layout.enriched_indices
        if len(indices) == len(self.layout.indices):
            return self
        return self.with_queries(match_terms("_index", (index.name for index in indices)))

    def search(self, body: Json, params: Json | None = None) -> Plan[Json]:
        """Run a search. The query in `body`, if there is one, determines the scores."""
        field = body.get("collapse", {}).get("field")
        if field and any(field not in index.fields for index in self.layout.indices):
            return (yield from self._collapse_on_client(field, body, params))
        query = self.filter_query
        if "query" in body:
            query = {"bool": {"must": [body["query"]], "filter": [query]}}
        body = {"track_total_hits": False, **body, "query": query}
        with translate_query_errors(self.layout):
            return (yield from search(self.index_ref.name, body, params))

    def aggregate(self, aggs: Json, **body: Any) -> Plan[Json]:
        results: Json = (yield from self.search({"size": 0, "aggs": aggs, **body}))["aggregations"]
        return results

    def count_posts(self) -> Plan[int]:
        return get_total_hits((yield from self.search({"size": 0, "track_total_hits": True})))

    def has_post_with(self, field: str) -> Plan[bool]:
        body = {"size": 1, "_source": False}
        return bool(get_hits((yield from self.with_queries(match_exists(field)).search(body))))

    def _collapse_on_client(self, field: str, body: Json, params: Json | None) -> Plan[Json]:
        """Emulate `collapse`, which fails if any index does not map `field`.

        Each request excludes the values of `field` that earlier requests returned.
        """
        page_body = {key: value for key, value in body.items() if key != "collapse"}
        page_body["docvalue_fields"] = [field]
        response = yield from self.search(page_body, params)
        hits, size = get_hits(response), body["size"]
        best_hits: dict[Any, Json] = {}
        while True:
            for hit in hits:
                best_hits.setdefault(get_doc_value(hit, field), hit)
            if len(hits) < size or len(best_hits) >= size:
                return response | {"hits": response["hits"] | {"hits": list(best_hits.values())[:size]}}
            remaining_context = self.with_queries(
                match_none_of(match_terms(field, (value for value in best_hits if value is not None))),
                match_exists(field) if None in best_hits else None,
            )
            hits = get_hits((yield from remaining_context.search(page_body, params)))


def fetch_layout(index_ref: IndexRef) -> Plan[Layout]:
    """Fetch the layout, and raise `InputError` unless an index in it is enriched."""
    layout = yield from resolve_indices(index_ref.name)
    layout.require_config()
    return layout


def create_context(
    index_ref: IndexRef, where: Filter | None = None, query: Any = None
) -> Plan[SearchContext]:
    layout = yield from resolve_indices(index_ref.name, needs_state=False)
    layout.require_config()
    filter_query = (where or Filter()).with_query(query).to_query(layout)
    return SearchContext(index_ref, layout, filter_query)


@contextmanager
def translate_query_errors(layout: Layout) -> Iterator[None]:
    """Raise `InputError` in place of a `ServerError` with status 400, which the caller's query caused."""
    try:
        yield
    except ServerError as error:
        if error.error_type == "index_closed_exception":
            closed_names = (
                index.name for index in layout.indices if "index.verified_before_close" in index.settings
            )
            raise InputError(
                f"index {next(closed_names, layout.name)!r} is closed: "
                "open it, or query a name that excludes it"
            ) from error
        if error.status == 400:
            raise InputError(f"the query is invalid: {error}") from error
        raise
