"""Builders of `elasticsearch.dsl` objects, for callers who combine and run their own searches.

Each is a single request: the similarity queries return unverified candidates, and the aggregation has the
usual count error across shards. The methods of `Index` verify candidates and return exact counts.
"""

from typing import Any

lazy from elasticsearch.dsl import A, Q, Search
lazy from elasticsearch.dsl.aggs import Agg
lazy from elasticsearch.dsl.query import Query

from esdupe.config import DEFAULT_PROFILE, Profile
from esdupe.errors import InputError
from esdupe.indices.metadata import Layout
from esdupe.indices.summaries.bounds import build_terms_agg
from esdupe.query.arguments import check_choice, get_group_field
from esdupe.query.clauses import Json
from esdupe.query.filters import Filter
from esdupe.query.ranking.bucket_details import build_detail_aggs
from esdupe.query.ranking.eligibility import match_long_posts, resolve_minimums
from esdupe.query.results import DEFAULT_MIN_WORDS, By, Method
from esdupe.schema.fields import AUTHOR, BANDS, TIME
lazy from esdupe.query.similarity import candidate_queries
lazy from esdupe.text.signatures import compute_signatures

_EXTRA_SHARD_SIZE = 1000


def filter_query(where: Filter, layout: Layout) -> Query:
    """Convert a filter to a `Query`.

    Args:
        where: The filter.
        layout: The result of `Index.layout()`, against which field names are resolved.

    Returns:
        A query that matches the posts of `where`.

    Raises:
        InputError: `where` is invalid, or names a field that the index does not have.
    """
    return Q(where.to_query(layout))


def similar_query(
    text: str, method: Method = "near", *, radius: int = 3, profile: Profile = DEFAULT_PROFILE
) -> Query:
    """Build a `Query` for the posts that are similar to a text.

    Args:
        text: The text to search for.
        method: "near", "simhash", "mlt" or "fuzzy", as in `Index.similar`.
        radius: The maximum Hamming distance in bits, for "simhash".
        profile: The profile of the index.

    Returns:
        The query. For "near" and "simhash" it matches candidates, which are not verified. It matches nothing
        if `text` has no content.

    Raises:
        InputError: `method` is unknown, or `text` has too many words for "fuzzy".
    """
    check_choice("method", method, Method)
    return Q(_build_candidate_query(text, method, radius, profile))


def most_shared_aggregation(size: int = 20, *, by: By = "cluster", min_count: int = 2) -> Agg[Any]:
    """Build a terms aggregation of the most shared content.

    Args:
        size: The maximum number of buckets.
        by: What the posts of a bucket share, as in `Index.most_shared`.
        min_count: The minimum number of posts in a bucket.

    Returns:
        The aggregation. Each bucket has `authors` (cardinality), `times` (stats) and `first` (top hits).

    Raises:
        InputError: `by` is unknown.
    """
    if by == "story":
        raise InputError("stories need several requests: call `Index.most_shared`")
    terms = build_terms_agg(get_group_field(by), size, _EXTRA_SHARD_SIZE)["terms"]
    aggs = build_detail_aggs({"cardinality": {"field": AUTHOR}}, None) | {"times": {"stats": {"field": TIME}}}
    return A({"terms": terms | {"min_doc_count": min_count}, "aggs": aggs})


def most_shared_search(
    size: int = 20, *, by: By = "cluster", min_count: int = 2, min_words: int = DEFAULT_MIN_WORDS
) -> Search[Any]:
    """Build a `Search` for the most shared content.

    Args:
        size: The maximum number of buckets.
        by: What the posts of a bucket share, as in `Index.most_shared`.
        min_count: The minimum number of posts in a bucket.
        min_words: The minimum number of distinct words of a post, unless `by` is "link" or "image". Unlike
            in `Index.most_shared`, a bucket does not count its shorter variants.

    Returns:
        A search without hits that has `most_shared_aggregation` under the name "most_shared".

    Raises:
        InputError: `by` is unknown, or `min_words` is out of range.
    """
    search: Search[Any] = Search().extra(size=0)
    if word_count := resolve_minimums(by, 1, min_words, 1).words:
        search = search.filter(Q(match_long_posts(word_count)))
    search.aggs.bucket("most_shared", most_shared_aggregation(size, by=by, min_count=min_count))
    return search


def _build_candidate_query(text: str, method: Method, radius: int, profile: Profile) -> Json:
    signatures = compute_signatures([text], profile)
    normalized_text = signatures.cleaned.to_strings()[0]
    if not normalized_text.strip():
        return {"match_none": {}}
    match method:
        case "near":
            return candidate_queries.build_band_query(BANDS, signatures.hashes.bands[0])
        case "simhash":
            return candidate_queries.build_simhash_query(signatures.hashes.simhash, radius)
        case "mlt":
            return candidate_queries.build_more_like_this_query(normalized_text)
        case "fuzzy":
            return candidate_queries.build_fuzzy_query(normalized_text)
