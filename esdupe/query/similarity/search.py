"""Searches for the posts that are similar to a text, a stored post or an image."""

from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any

from esdupe.engine import Plan
from esdupe.errors import InputError, ProfileError
from esdupe.query.arguments import MAX_RESULT_WINDOW, check_choice, check_range
from esdupe.query.clauses import (
    EARLIEST_FIRST,
    Json,
    build_included_terms_agg,
    match_all_of,
    match_documents,
    match_none_of,
    match_terms,
)
from esdupe.query.context import IndexRef, SearchContext, create_context
from esdupe.query.filters import Filter
from esdupe.query.hits import build_post, get_cleaned_text, get_doc_value, get_dupe, get_hits, get_total_hits
from esdupe.query.pagination import find_hit_by_id
from esdupe.query.results import Match, Matches, Method, Rerank
from esdupe.schema.fields import SIMHASH, VARIANT
lazy from esdupe.images.hashing import picture_hash
lazy from esdupe.images.matching import THRESHOLD
lazy from esdupe.query.similarity import candidate_queries, verification
lazy from esdupe.query.similarity.reranking import rerank_matches
lazy from esdupe.query.similarity.verification import VerifiedVariants
lazy from esdupe.text.hash_kernels import compute_hashes
lazy from esdupe.text.normalization import CleanedTexts
lazy from esdupe.text.signatures import compute_checksum, compute_signatures

MIN_RERANK_WINDOW = 100
RERANK_WINDOW_FACTOR = 3
MIN_THRESHOLD = 0.1

type _SearchResult = tuple[Matches, list[Json]]  # the matches, and the hit of each


def find_similar_posts(
    index_ref: IndexRef,
    text: str | None,
    id: str | None,
    method: Method,
    size: int,
    threshold: float | None,
    radius: int,
    rerank: Rerank | None,
    distinct: bool,
    where: Filter | None,
    query: Any,
) -> Plan[Matches]:
    _check_size_and_threshold(size, threshold)
    check_choice("method", method, Method)
    check_range("radius", radius, 0, 64)
    if rerank:
        check_choice("rerank", rerank, Rerank)
    if (text is None) == (id is None):
        raise InputError("pass either a text or the id of a post")
    if threshold is not None and method != "near":
        raise InputError(f"`threshold` applies only if `method` is near, not {method}")

    unfiltered_context = yield from create_context(index_ref)
    unfiltered_context.layout.validate_current_format()
    context = unfiltered_context.with_filter(
        (where or Filter()).with_query(query)
    ).without_unenriched_indices()
    if id is None:
        query_text = _normalize_text(context, text or "")
    else:
        hit = yield from find_hit_by_id(unfiltered_context, id)
        if hit is None:
            raise InputError(f"index {index_ref.name!r} has no post with the id {id!r}")
        stored_text = get_cleaned_text(hit)
        query_text = stored_text or _normalize_text(context, build_post(hit, context.config.fields).text)
        context = context.with_queries(match_none_of(match_documents(hit["_index"], [id])))
    if not query_text.strip():
        return Matches(0, True, [], "the text has no content to compare")

    window = min(max(MIN_RERANK_WINDOW, RERANK_WINDOW_FACTOR * size), MAX_RESULT_WINDOW) if rerank else size
    collapse_field = VARIANT if distinct else None
    match method:
        case "near":
            plan = _search_near(context, query_text, threshold, size, window, collapse_field)
        case "simhash":
            plan = _search_simhash(context, query_text, radius, window, collapse_field)
        case "mlt":
            # Term frequencies differ widely between the shards of a small index.
            params = {"search_type": "dfs_query_then_fetch"}
            mlt_query = candidate_queries.build_more_like_this_query(query_text)
            plan = _search_matches(context, mlt_query, window, collapse_field, params)
        case "fuzzy":
            plan = _search_matches(
                context, candidate_queries.build_fuzzy_query(query_text), window, collapse_field
            )
    result, hits = yield from plan
    matches = rerank_matches(result.hits, hits, query_text, rerank) if rerank else result.hits
    return replace(result, hits=matches[:size])


def find_similar_images(
    index_ref: IndexRef,
    data: bytes,
    size: int,
    threshold: float | None,
    distinct: bool,
    where: Filter | None,
    query: Any,
) -> Plan[Matches]:
    _check_size_and_threshold(size, threshold)
    context = (yield from create_context(index_ref, where, query)).without_unenriched_indices()
    context.layout.validate_current_format()
    if not context.config.image_checksum:
        raise InputError(f"index {index_ref.name!r} has no image hashes: enrich it with `fields.image`")
    query_hash = picture_hash(data)
    if query_hash is None:
        return Matches(0, True, [], "the image has too little detail to compare")
    threshold = THRESHOLD if threshold is None else threshold
    verified = yield from verification.verify_image_candidates(context, query_hash, threshold, size)
    result, _ = yield from _search_verified(context, verified, size, verified.field if distinct else None)
    return result


def _check_size_and_threshold(size: int, threshold: float | None) -> None:
    check_range("size", size, 1, MAX_RESULT_WINDOW)
    if threshold is not None:
        check_range("threshold", threshold, MIN_THRESHOLD, 1)


def _normalize_text(context: SearchContext, text: str) -> str:
    config = context.config
    if (checksum := compute_checksum(config.profile)) != config.text_checksum:
        raise ProfileError(
            f"hash checksum mismatch for index {context.layout.name!r}, stored {config.text_checksum} and "
            f"computed {checksum}: install the library versions that enriched it, or enrich it again"
        )
    return compute_signatures([text], config.profile).cleaned.to_strings()[0]


def _search_near(
    context: SearchContext,
    query_text: str,
    threshold: float | None,
    size: int,
    window: int,
    collapse_field: str | None,
) -> Plan[_SearchResult]:
    query_hashes = compute_hashes(CleanedTexts.from_strings([query_text]))
    threshold = context.config.profile.threshold if threshold is None else threshold
    verified = yield from verification.verify_text_candidates(
        context, query_hashes, threshold, size, query_text
    )
    return (yield from _search_verified(context, verified, window, collapse_field))


def _search_simhash(
    context: SearchContext, query_text: str, radius: int, size: int, collapse_field: str | None
) -> Plan[_SearchResult]:
    query_hashes = compute_hashes(CleanedTexts.from_strings([query_text]))
    prefilter, scores, note = yield from verification.verify_simhash_candidates(context, query_hashes, radius)
    if not scores:
        return Matches(0, note is None, [], note), []
    match_simhashes = partial(match_terms, SIMHASH)
    filter_query = match_all_of(prefilter, match_simhashes(scores))
    query = verification.build_scoring_query(filter_query, scores, match_simhashes, size)
    result, hits = yield from _search_matches(context, query, size, collapse_field)
    query_hash = int(query_hashes.simhash[0])
    matches = [
        replace(match, distance=(int(get_dupe(hit)["simhash"], 16) ^ query_hash).bit_count())
        for match, hit in zip(result.hits, hits, strict=True)
    ]
    return Matches(result.total, note is None, matches, note), hits


def _search_verified(
    context: SearchContext, verified: VerifiedVariants, size: int, collapse_field: str | None
) -> Plan[_SearchResult]:
    """Search the variants' whole clusters, and count each variant in an aggregation.

    That is much faster than a filter on hundreds of variants, and reveals the posts of unscored variants.
    """
    if not (verified.scores or verified.verify_remaining):
        return Matches(0, verified.note is None, [], verified.note), []
    query = verification.build_scoring_query(
        verified.prefilter, verified.scores, verified.match_variants, size
    )
    body = _build_search_body(query, size, collapse_field)
    response = yield from context.search(body | {"aggs": _build_count_aggs(verified.field, verified.scored)})
    counts = _get_variant_counts(response["aggregations"])
    if verified.verify_remaining and get_total_hits(response) > counts.total():
        verified = yield from verified.verify_remaining()
        return (yield from _search_verified(context, verified, size, collapse_field))
    hits = [hit for hit in get_hits(response) if hit["sort"][0] > 0]
    total = sum(counts[variant] for variant in verified.scores)
    matches = _build_matches(context, hits, collapse_field, counts)
    return Matches(total, verified.note is None, matches, verified.note), hits


def _search_matches(
    context: SearchContext, query: Json, size: int, collapse_field: str | None, params: Json | None = None
) -> Plan[_SearchResult]:
    response = yield from context.search(_build_search_body(query, size, collapse_field), params)
    hits, counts = get_hits(response), Counter[int]()
    if collapse_field and hits:
        aggs = _build_count_aggs(collapse_field, [get_doc_value(hit, collapse_field) for hit in hits])
        counts = _get_variant_counts((yield from context.with_queries(query).aggregate(aggs)))
    matches = _build_matches(context, hits, collapse_field, counts)
    return Matches(get_total_hits(response), True, matches), hits


def _build_search_body(query: Json, size: int, collapse_field: str | None) -> Json:
    """Request the best posts. Among equal scores, the earliest comes first."""
    body = {"query": query, "size": size, "sort": ["_score", *EARLIEST_FIRST], "track_total_hits": True}
    return body | {"collapse": {"field": collapse_field}} if collapse_field else body


def _build_count_aggs(field: str, variants: list[int]) -> Json:
    return {"variants": build_included_terms_agg(field, variants)}


def _get_variant_counts(results: Json) -> Counter[int]:
    return Counter({bucket["key"]: bucket["doc_count"] for bucket in results["variants"]["buckets"]})


def _build_matches(
    context: SearchContext, hits: list[Json], collapse_field: str | None, variant_counts: Counter[int]
) -> list[Match]:
    matches = []
    for hit in hits:
        post = build_post(hit, context.config.fields)
        copy_count = variant_counts.get(get_doc_value(hit, collapse_field), 1) if collapse_field else 1
        matches.append(Match(post.id, post.text, round(hit["sort"][0], 3), post, copy_count))
    return matches
