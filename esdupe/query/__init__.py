"""Queries over enriched posts: rankings, similarity searches, facets and pagination."""

lazy from esdupe.query.client import QueryClient
lazy from esdupe.query.dsl import filter_query, most_shared_aggregation, most_shared_search, similar_query
lazy from esdupe.query.filters import Filter, parse_facets

__all__ = [
    "Filter",
    "QueryClient",
    "filter_query",
    "most_shared_aggregation",
    "most_shared_search",
    "parse_facets",
    "similar_query",
]
