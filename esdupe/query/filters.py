"""The filter that selects the posts of a query."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

import msgspec

from esdupe.common.time import datetime_to_millis
from esdupe.errors import InputError
from esdupe.indices.mapped_fields import check_query_fields, group_by_nested_path, resolve_keyword_field
from esdupe.indices.metadata import IndexConfig, Layout
from esdupe.query.arguments import get_group_field
from esdupe.query.clauses import (
    Json,
    convert_to_dict,
    match_all_of,
    match_any_of,
    match_format_1_posts,
    match_none_of,
    match_terms,
)
from esdupe.query.cursors import Mark, decode_token
from esdupe.query.full_text import build_query_string_query, build_words_query
from esdupe.query.results import By
from esdupe.query.time_values import TimeValue, parse_time_value, resolve_timezone
from esdupe.schema.dupe import parse_cluster_id
from esdupe.schema.fields import ARRIVAL, FORMAT_VERSION, TIME, VARIANT


@dataclass(frozen=True)
class Filter:
    """The conditions that a post must all meet. They are validated when a query uses the filter.

    Attributes:
        text: Words that must all occur, regardless of case and diacritics.
        query: An `elasticsearch.dsl` query, or a query as a dict.
        since: The inclusive start of the period: a `datetime`, a `date`, an ISO 8601 string, an age such
            as "30m", "24h", "7d" or "2w", or an epoch timestamp. As in ingest, the magnitude of a timestamp
            determines whether it is in seconds or in milliseconds.
        until: The exclusive end of the period, in the same forms as `since`.
        facets: A value or a list of values for each field. A post needs one of the values of each field,
            so an empty list or None matches no post.
        syntax: Whether `text` is in Lucene's query string syntax.
        timezone: The IANA zone, such as "Europe/Prague", of a `since` or `until` that names none.
            The default is UTC.
    """

    text: str = ""
    query: Any = None
    since: TimeValue | None = None
    until: TimeValue | None = None
    facets: Mapping[str, Any] = field(default_factory=dict)
    syntax: bool = False
    timezone: str | None = None

    def resolve_period(self) -> tuple[datetime | None, datetime | None]:
        """Parse `since` and `until`. An age such as "7d" is relative to the time of this call.

        Returns:
            The start and the end as aware datetimes, each None if it is unset.

        Raises:
            InputError: `since`, `until` or `timezone` is invalid, or `since` is after `until`.
        """
        timezone = resolve_timezone(self.timezone)
        since = parse_time_value("since", self.since, timezone)
        until = parse_time_value("until", self.until, timezone)
        if since and until and since > until:
            raise InputError(f"`since` ({since.isoformat()}) must not be after `until` ({until.isoformat()})")
        return since, until

    def with_query(self, query: Any) -> Filter:
        """Add a query to the conditions.

        Args:
            query: An `elasticsearch.dsl` query, a dict, or None to add nothing.

        Returns:
            A filter whose posts match both this filter and `query`.

        Raises:
            InputError: `query` has another type.
        """
        if query is None:
            return self
        return replace(self, query=match_all_of(_unwrap_query(self.query), _unwrap_query(query)))

    def within(self, id: str | Sequence[str], by: By = "cluster", variant: str | None = None) -> Filter:
        """Restrict the filter to one row of a ranking, or to one variant of that row.

        Args:
            id: The row's `Shared.cluster`, or the `Shared.members` of a merged row.
            by: The `by` of the ranking.
            variant: A `Variant.variant` of the row.

        Returns:
            The restricted filter.

        Raises:
            InputError: `by` or `variant` is invalid.
        """
        if isinstance(id, str):
            id = id.split(",") if by == "story" else [id]
        row_filter = self.with_query(match_terms(get_group_field(by), id))
        if variant is None:
            return row_filter
        if not re.fullmatch(r"[0-9a-f]{16}", variant):
            raise InputError(f"`variant` must be an id of 16 hexadecimal digits, not {variant!r}")
        return row_filter.with_query({"term": {VARIANT: parse_cluster_id(variant)}})

    def as_of(self, mark: str) -> Filter:
        """Leave out the posts that arrived after a mark, so that several queries count the same posts.

        Args:
            mark: The result of `Index.mark()`, with any filter.

        Returns:
            The restricted filter.

        Raises:
            InputError: `mark` is invalid.
        """
        after_arrival = decode_token(mark, Mark, "mark").after_arrival
        return self.with_query(match_none_of({"range": {ARRIVAL: {"gt": after_arrival}}}))

    def to_query(self, layout: Layout) -> Json:
        """Convert the filter to query DSL.

        Args:
            layout: The result of `Index.layout()`, against which field names are resolved.

        Returns:
            The query as a dict.

        Raises:
            InputError: An attribute is invalid, or names a field that the index does not have.
        """
        config = layout.require_config()
        user_query = _unwrap_query(self.query)
        build_text_query = build_query_string_query if self.syntax else build_words_query
        text_query = build_text_query(self.text, config) if self.text.strip() else None
        check_query_fields(layout, [user_query, text_query if self.syntax else None])
        if text_query and self.syntax and not layout.is_current_format:
            text_query = _match_query_string_by_format(self.text, config)
        facet_queries = [_match_facet(layout, name, value) for name, value in self.facets.items()]
        return match_all_of(user_query, text_query, _match_period(*self.resolve_period()), *facet_queries)


def parse_facets(conditions: Iterable[str]) -> dict[str, list[str]]:
    """Parse FIELD=VALUE conditions into the `facets` of a `Filter`.

    Args:
        conditions: Strings such as "source=forum". The value may be empty or contain "=".

    Returns:
        The values of each field, in their original order.

    Raises:
        InputError: A condition has no "=" or no field name.
    """
    facets: dict[str, list[str]] = {}
    for condition in conditions:
        name, separator, value = condition.partition("=")
        if not (name and separator):
            raise InputError(f"a facet condition must have the form FIELD=VALUE, not {condition[:80]!r}")
        facets.setdefault(name, []).append(value)
    return facets


def _unwrap_query(value: Any) -> Json:
    """Convert a query, or a search body that holds only a query, to a query dict."""
    query = {} if value is None else convert_to_dict(value)
    return convert_to_dict(query["query"]) if query.keys() == {"query"} else query


def _match_query_string_by_format(text: str, config: IndexConfig) -> Json:
    """Search each post in the field that its own stored format indexes."""
    post_queries = {1: match_format_1_posts(), FORMAT_VERSION: match_none_of(match_format_1_posts())}
    return match_any_of(
        match_all_of(
            post_query, build_query_string_query(text, msgspec.structs.replace(config, format=version))
        )
        for version, post_query in post_queries.items()
    )


def _match_facet(layout: Layout, name: str, value: Any) -> Json:
    keyword_field = resolve_keyword_field(layout, name)
    is_collection = isinstance(value, Collection) and not isinstance(value, str | bytes | Mapping)
    values = [item for item in (value if is_collection else [value]) if item is not None]
    terms_query = match_terms(keyword_field, values)
    index_names_by_path = group_by_nested_path(layout, keyword_field)
    if not any(index_names_by_path):
        return terms_query
    return match_any_of(
        match_all_of(
            match_terms("_index", index_names),
            {"nested": {"path": path, "query": terms_query, "ignore_unmapped": True}}
            if path
            else terms_query,
        )
        for path, index_names in index_names_by_path.items()
    )


def _match_period(since: datetime | None, until: datetime | None) -> Json | None:
    bounds = {name: datetime_to_millis(time) for name, time in (("gte", since), ("lt", until)) if time}
    return {"range": {TIME: {**bounds, "format": "epoch_millis"}}} if bounds else None
