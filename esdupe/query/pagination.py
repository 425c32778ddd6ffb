"""Pages of posts, and counts of newly arrived posts. Cursors and marks hold no state on the server."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from esdupe.common.time import datetime_to_millis, millis_to_datetime
from esdupe.engine import Plan
from esdupe.errors import InputError
from esdupe.query.arguments import MAX_RESULT_WINDOW, check_choice, check_range
from esdupe.query.clauses import Json, build_sort, exclude_documents, match_terms
from esdupe.query.context import IndexRef, SearchContext, create_context
from esdupe.query.cursors import Cursor, Mark, decode_token, encode_token
from esdupe.query.filters import Filter
from esdupe.query.hits import build_post, get_hits
from esdupe.query.results import Order, Page, Post
from esdupe.schema.fields import ARRIVAL, TIME, VARIANT

# A new post's arrival timestamp is earlier than a mark if the post was slow to become searchable, or if its
# writer's clock is behind. Each range is counted separately, so a deletion in one hides no post in another.
_LOOKBACK_MINUTES = (10, 60, 24 * 60)


def fetch_page(
    index_ref: IndexRef, size: int, order: Order, cursor: str | None, where: Filter | None, query: Any
) -> Plan[Page]:
    check_range("size", size, 1, MAX_RESULT_WINDOW - 1)
    check_choice("order", order, Order)
    position = decode_token(cursor, Cursor, "cursor") if cursor else None
    if position and position.order != order:
        raise InputError(f"`cursor` is for the order {position.order!r}, not {order!r}: restart without it")
    context = yield from create_context(index_ref, where, query)
    direction = "desc" if order == "newest" else "asc"
    has_seq_nos = all(index.has_seq_nos for index in context.layout.indices)
    tie_breaker = build_sort("_seq_no" if has_seq_nos else VARIANT, "asc")
    sort = [build_sort(TIME, direction), build_sort(ARRIVAL, direction), tie_breaker]
    body: Json = {"size": size + 1, "sort": sort}
    remaining_context = context
    if position:
        # The tie-breaker is not unique, so the search starts just before its last value.
        body["search_after"] = [*position.sort_values[:2], position.sort_values[2] - 1]
        remaining_context = context.with_queries(exclude_documents(position.returned_posts))
    hits = get_hits((yield from remaining_context.search(body)))
    next_cursor = encode_token(_advance_cursor(position, order, hits[:size])) if len(hits) > size else None
    posts = [build_post(hit, context.config.fields) for hit in hits[:size]]
    return Page((yield from context.count_posts()), posts, next_cursor)


def fetch_post(index_ref: IndexRef, id: str) -> Plan[Post | None]:
    context = yield from create_context(index_ref)
    hit = yield from find_hit_by_id(context, id)
    return build_post(hit, context.config.fields) if hit else None


def find_hit_by_id(context: SearchContext, id: str) -> Plan[Json | None]:
    """Search for the id, because the get API fails behind an alias and misses a routed document."""
    body = {"size": 1, "sort": [build_sort(ARRIVAL, "desc")]}
    hits = get_hits((yield from context.with_queries(match_terms("_id", [id])).search(body)))
    return hits[0] if hits else None


def create_mark(index_ref: IndexRef, where: Filter | None, query: Any) -> Plan[str]:
    where = (where or Filter()).with_query(query)
    since, until = where.resolve_period()
    unfiltered_context = yield from create_context(index_ref)
    results = yield from unfiltered_context.aggregate({"arrival": {"max": {"field": ARRIVAL}}})
    latest_arrival = int(results["arrival"]["value"] or 0)
    lookback_end = min(latest_arrival, time.time_ns() // 1000)  # a writer's clock may also be ahead
    starts = [latest_arrival, *(lookback_end - minutes * 60 * 10**6 for minutes in _LOOKBACK_MINUTES)]
    context = unfiltered_context.with_filter(replace(where, since=since, until=until))
    _, *counts = yield from _count_arrivals(context, starts)
    since_millis, until_millis = (datetime_to_millis(bound) if bound else None for bound in (since, until))
    earlier_ranges = tuple(zip(starts[1:], counts, strict=True))
    return encode_token(Mark(latest_arrival, 0, earlier_ranges, since_millis, until_millis))


def count_new_posts(index_ref: IndexRef, mark: str, where: Filter | None, query: Any) -> Plan[int]:
    baseline = decode_token(mark, Mark, "mark")
    where = where or Filter()
    # With a moving period such as "1h", the posts that leave it would be subtracted from the new ones.
    since = millis_to_datetime(baseline.since_millis) or where.since
    until = millis_to_datetime(baseline.until_millis) or where.until
    context = yield from create_context(index_ref, replace(where, since=since, until=until), query)
    starts, old_counts = zip(
        (baseline.after_arrival, baseline.post_count), *baseline.earlier_ranges, strict=True
    )
    counts = yield from _count_arrivals(context, starts)
    return sum(max(count - old_count, 0) for count, old_count in zip(counts, old_counts, strict=True))


def _advance_cursor(cursor: Cursor | None, order: Order, hits: list[Json]) -> Cursor:
    sort_values = tuple(hits[-1]["sort"])
    returned_posts = [(hit["_index"], hit["_id"]) for hit in hits if tuple(hit["sort"]) == sort_values]
    if cursor and cursor.sort_values == sort_values:
        returned_posts += cursor.returned_posts
    return Cursor(order, sort_values, returned_posts)


def _count_arrivals(context: SearchContext, starts: Sequence[int]) -> Plan[list[int]]:
    """Count the posts that arrived after each of the descending `starts`, up to the preceding one."""
    ranges = [
        {"range": {ARRIVAL: {"gt": start, "lte": end}}}
        for start, end in zip(starts, [None, *starts], strict=False)
    ]
    recent_context = context.with_queries({"range": {ARRIVAL: {"gt": starts[-1]}}})
    results = yield from recent_context.aggregate({"arrivals": {"filters": {"filters": ranges}}})
    return [bucket["doc_count"] for bucket in results["arrivals"]["buckets"]]
