"""The caller's own search, collapsed to one hit for each cluster.

The server's `collapse` would put all unenriched documents into one group, and fails on an index without the
mapping. So each request here excludes the clusters that earlier requests returned.
"""

import zlib
from collections.abc import Collection
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

from esdupe.engine import Plan
from esdupe.errors import InputError
from esdupe.indices.mapped_fields import check_query_fields
from esdupe.query.arguments import MAX_RESULT_WINDOW, check_range
from esdupe.query.clauses import (
    Json,
    convert_to_dict,
    exclude_documents,
    match_all_of,
    match_any_of,
    match_documents,
    match_none_of,
    match_terms,
)
from esdupe.query.context import IndexRef, SearchContext, create_context
from esdupe.query.hits import build_post, get_doc_value, get_hits
from esdupe.query.ranking.bucket_stats import aggregate_by_key
from esdupe.query.results import Match, Matches
from esdupe.schema.fields import CLUSTER

DEFAULT_COLLAPSED_HITS = 20
MAX_COLLAPSED_HITS = 1000

_BODY_KEYS = frozenset(
    {"query", "sort", "post_filter", "size", "_source", "from", "highlight", "aggs", "aggregations"}
)

type _GroupKey = str | tuple[str, str]  # a cluster id, or the index and id of an unenriched document


@dataclass(frozen=True)
class CollapsedMatches(Matches):
    """One page of a collapsed search. It also has the attributes of `Matches`.

    Attributes:
        next_offset: The `offset` of the next page, or None if this is the last one that can be fetched.
        aggregations: The results of the search's aggregations, as the server returns them. They count posts.
    """

    next_offset: int | None = None
    aggregations: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class CollapsedMatch(Match):
    """One hit of a collapsed search. It also has the attributes of `Match`.

    Attributes:
        highlights: The fragments of each highlighted field, as HTML unless the search sets another encoder.
    """

    highlights: dict[str, list[str]] = field(default_factory=dict)


def search_collapsed(
    index_ref: IndexRef, search: Any, size: int | None, offset: int | None = None
) -> Plan[CollapsedMatches]:
    body = _convert_to_search_body(search)
    offset, size = _resolve_page(body, offset, size)
    query = body.get("query", {"match_all": {}})
    unfiltered_context = yield from create_context(index_ref)
    context = unfiltered_context.with_queries(body.get("post_filter"))
    check_query_fields(context.layout, query)

    best_hits = yield from _find_best_hits(context, query, body.get("sort", ["_score"]), offset + size + 1)
    hits = yield from _load_hits(context, query, body.get("highlight"), best_hits[offset : offset + size])
    matching_context = context.with_queries(query)
    clusters = [cluster for hit in hits if (cluster := get_doc_value(hit, CLUSTER))]
    buckets = (yield from aggregate_by_key(matching_context, CLUSTER, clusters, {})) if clusters else {}
    post_counts: dict[str | None, int] = {key: bucket["doc_count"] for key, bucket in buckets.items()}
    matches: list[Match] = []
    for hit in hits:
        post, copies = build_post(hit, context.config.fields), post_counts.get(get_doc_value(hit, CLUSTER), 1)
        highlights = hit.get("highlight", {})
        matches.append(
            CollapsedMatch(post.id, post.text, hit["_score"] or 0.0, post, copies, None, highlights)
        )

    aggs = body.get("aggs") or body.get("aggregations")
    # As on the server, a post filter does not narrow the aggregations.
    aggregations = (yield from unfiltered_context.aggregate(aggs, query=query)) if aggs else {}
    has_more, is_at_limit = len(best_hits) > offset + size, offset + size >= MAX_RESULT_WINDOW
    return CollapsedMatches(
        total=(yield from matching_context.count_posts()),
        complete=True,
        hits=matches,
        note=f"only the first {MAX_RESULT_WINDOW:,} hits can be listed" if has_more and is_at_limit else None,
        next_offset=offset + size if has_more and not is_at_limit else None,
        aggregations=aggregations,
    )


def _resolve_page(body: Json, offset: int | None, size: int | None) -> tuple[int, int]:
    """The `size` of a body counts only beside its `from`, as in a slice of a `Search`."""
    if offset is None:
        offset = body.get("from", 0)
    if size is None:
        size = body.get("size", DEFAULT_COLLAPSED_HITS) if "from" in body else DEFAULT_COLLAPSED_HITS
    for name, value in (("size", size), ("offset", offset)):
        if not isinstance(value, Integral):
            raise InputError(f"`{name}` must be an integer, not {value!r}")
    check_range("size", size, 1, MAX_COLLAPSED_HITS)
    check_range("offset", offset, 0, MAX_RESULT_WINDOW - 1)
    return int(offset), int(min(size, MAX_RESULT_WINDOW - offset))


def _find_best_hits(context: SearchContext, query: Json, sort: Any, count: int) -> Plan[list[Json]]:
    """Return the best hit of each of the first `count` groups, without its source."""
    size = min(2 * count, MAX_RESULT_WINDOW)
    body = {"query": query, "sort": sort, "size": size, "track_scores": True, "_source": False}
    # A cluster id that is only in `_source` cannot be excluded by a query, so such a hit is its own group.
    body["docvalue_fields"] = [CLUSTER]
    # Replicas order ties differently, so every page of one search asks the same ones.
    params = {"preference": f"{zlib.crc32(repr(query).encode()):x}"}
    best_hits: dict[_GroupKey, Json] = {}
    while len(best_hits) < count:
        hits = get_hits((yield from context.with_queries(_exclude_groups(best_hits)).search(body, params)))
        for hit in hits:
            best_hits.setdefault(get_doc_value(hit, CLUSTER) or _get_address(hit), hit)
        if len(hits) < size:
            break
    return list(best_hits.values())[:count]


def _load_hits(context: SearchContext, query: Json, highlight: Any, hits: list[Json]) -> Plan[list[Json]]:
    """Add the source and the highlights to `hits`, and omit those that have since been deleted."""
    if not hits:
        return []
    body: Json = {"size": MAX_COLLAPSED_HITS}
    if highlight:
        # Fragments are markup, so the post's own text must be escaped.
        body["highlight"] = {"encoder": "html", "highlight_query": query} | convert_to_dict(highlight)
    page_query = match_any_of(
        match_documents(index, [hit["_id"] for hit in hits if hit["_index"] == index])
        for index in {hit["_index"] for hit in hits}
    )
    response = yield from context.with_queries(page_query).search(body)
    loaded = {_get_address(hit): hit for hit in get_hits(response)}
    return [loaded[_get_address(hit)] | hit for hit in hits if _get_address(hit) in loaded]


def _get_address(hit: Json) -> tuple[str, str]:
    return hit["_index"], hit["_id"]


def _convert_to_search_body(search: Any) -> Json:
    body = convert_to_dict(search)
    if body and not body.keys() & _BODY_KEYS:
        return {"query": body}
    if unsupported_keys := sorted(body.keys() - _BODY_KEYS - {"track_total_hits"}):
        raise InputError(
            "a collapsed search supports a query, a post filter, a sort, paging, highlighting and "
            f"aggregations: remove {', '.join(unsupported_keys)}"
        )
    return body


def _exclude_groups(keys: Collection[_GroupKey]) -> Json:
    clusters = [key for key in keys if isinstance(key, str)]
    documents = [key for key in keys if isinstance(key, tuple)]
    return match_all_of(match_none_of(match_terms(CLUSTER, clusters)), exclude_documents(documents))
