"""Verification of the candidates that share a band. A variant is scored once, however many posts have it."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from functools import partial
from itertools import batched
from math import isqrt
from typing import Any, NamedTuple

from esdupe.engine import Plan
from esdupe.query.arguments import MAX_RESULT_WINDOW
from esdupe.query.clauses import (
    Json,
    build_constant_score,
    match_all_of,
    match_any_of,
    match_none_of,
    match_terms,
)
from esdupe.query.context import SearchContext
from esdupe.query.hits import convert_to_list, get_dupe_value, get_hits
from esdupe.query.similarity.candidate_queries import (
    MAX_COMPLETE_RADIUS,
    build_band_query,
    build_simhash_query,
    build_word_overlap_query,
)
from esdupe.schema.fields import IMAGE_FIELDS, SIMHASH, TEXT_FIELDS, ModalityFields
from esdupe.schema.tokens import decode_tokens
from esdupe.text.hash_kernels import HashArrays, compute_hashes
from esdupe.text.normalization import CleanedTexts
from esdupe.text.signatures import compute_row_similarity
lazy from esdupe.clusters.modality import ImageModality
lazy from esdupe.images.matching import THRESHOLD, features, picture_similarity

MIN_BAND_THRESHOLD = 0.75  # the bands miss many pairs that are less similar
MIN_VARIANT_LIMIT = 200
VARIANTS_PER_HIT = 5
MAX_SCANNED_VARIANTS = 16  # up to this many, testing each one on every post is cheap
HASHES_PER_REQUEST = 20_000
MAX_TERMS = 65_536  # the server's limit for a terms query


class VerifiedVariants(NamedTuple):
    """The variants that were scored.

    Attributes:
        field: The field that holds the variant. It has only doc values.
        prefilter: Matches the clusters of the variants that passed, or that are near enough to expand.
        match_variants: Builds the query for the posts that have one of the specified variants.
        scored: All scored variants, also those below the threshold.
        scores: The score of each variant that passed.
        note: The limit that was reached, if any.
        verify_remaining: Scores the other variants that `prefilter` matches, and returns all variants.
    """

    field: str
    prefilter: Json
    match_variants: Callable[[Collection[int]], Json]
    scored: list[int]
    scores: dict[int, float]
    note: str | None
    verify_remaining: Callable[[], Plan[VerifiedVariants]] | None = None


class VerifiedSimhashes(NamedTuple):
    """The SimHashes within the radius. `prefilter` matches at least their posts, on indexed fields."""

    prefilter: Json
    scores: dict[str, float]
    note: str | None


def build_scoring_query[Value](
    filter_query: Json,
    scores: Mapping[Value, float],
    match_values: Callable[[Collection[Value]], Json],
    size: int,
) -> Json:
    """Match `filter_query`. Only the posts of the best `size` values get their scores; the others score 0."""
    values_by_score = defaultdict(list)
    for value in sorted(scores, key=scores.__getitem__, reverse=True)[:size]:
        values_by_score[scores[value]].append(value)
    queries = [build_constant_score(score, match_values(values)) for score, values in values_by_score.items()]
    return {"bool": {"filter": [filter_query], "should": queries}}


def verify_text_candidates(
    context: SearchContext, query_hashes: HashArrays, threshold: float, size: int, query_text: str
) -> Plan[VerifiedVariants]:
    """Below the thresholds that the bands serve, the words of `query_text` propose candidates as well."""

    def score_texts(stored_values: list[str]) -> list[float]:
        texts = list(map(decode_tokens, stored_values))
        hashes = compute_hashes(CleanedTexts.from_strings(texts))
        return [compute_row_similarity(query_hashes, 0, hashes, row) for row in range(len(texts))]

    expansion_threshold = min(threshold, context.config.profile.threshold)
    query = build_band_query(TEXT_FIELDS.bands, query_hashes.bands[0])
    if threshold < max(context.config.profile.threshold, MIN_BAND_THRESHOLD):
        query = match_any_of([query, build_word_overlap_query(query_text, threshold)])
    return _verify_candidates(context, TEXT_FIELDS, query, score_texts, threshold, expansion_threshold, size)


def verify_image_candidates(
    context: SearchContext, query_hash: str, threshold: float, size: int
) -> Plan[VerifiedVariants]:
    query_features = features([query_hash])[0]

    def score_images(stored_values: list[str | list[str]]) -> list[float]:
        hashes_by_post = (list(filter(None, convert_to_list(value))) for value in stored_values)
        return [
            max(picture_similarity(query_features, candidate) for candidate in features(hashes))
            for hashes in hashes_by_post
        ]

    expansion_threshold = min(threshold, THRESHOLD)
    query = build_band_query(IMAGE_FIELDS.bands, ImageModality().build_items([query_hash]).bands[0])
    return _verify_candidates(
        context, IMAGE_FIELDS, query, score_images, threshold, expansion_threshold, size
    )


def verify_simhash_candidates(
    context: SearchContext, query_hashes: HashArrays, radius: int
) -> Plan[VerifiedSimhashes]:
    """Read every distinct SimHash that shares a band, in as many partitions as that takes."""
    band_query = build_simhash_query(query_hashes.simhash, radius)
    if radius > MAX_COMPLETE_RADIUS:  # one changed word can move a short post out of every SimHash band
        band_query = match_any_of([band_query, build_band_query(TEXT_FIELDS.bands, query_hashes.bands[0])])
    candidate_context, query_hash = context.with_queries(band_query), int(query_hashes.simhash[0])
    distances: dict[str, int] = {}
    partitions = [(0, 1)]
    while partitions:
        partition, partition_count = partitions.pop()
        terms: Json = {"field": SIMHASH, "size": HASHES_PER_REQUEST, "execution_hint": "map"}
        if partition_count > 1:
            terms["include"] = {"partition": partition, "num_partitions": partition_count}
        terms_result = (yield from candidate_context.aggregate({"hashes": {"terms": terms}}))["hashes"]
        if terms_result["sum_other_doc_count"]:
            partitions += [(partition + partition_count * offset, 4 * partition_count) for offset in range(4)]
        for bucket in terms_result["buckets"]:
            if (distance := (int(bucket["key"], 16) ^ query_hash).bit_count()) <= radius:
                distances[bucket["key"]] = distance
    note = None
    if radius > MAX_COMPLETE_RADIUS:
        note = (
            f"the result is complete only within {MAX_COMPLETE_RADIUS} bits: "
            f"`radius` {radius} adds only the posts that share a SimHash band or an LSH band"
        )
    if len(distances) > MAX_TERMS:
        note = f"only the {MAX_TERMS:,} nearest distinct hashes are counted: decrease `radius`"
    nearest_hashes = sorted(distances, key=distances.__getitem__)[:MAX_TERMS]
    scores = {value: 1 - distances[value] / 64 for value in nearest_hashes}
    return VerifiedSimhashes(band_query, scores, note)


def _verify_candidates(
    context: SearchContext,
    fields: ModalityFields,
    candidate_query: Json,
    score_contents: Callable[[list[Any]], list[float]],
    threshold: float,
    expansion_threshold: float,
    size: int,
) -> Plan[VerifiedVariants]:
    """Score the variants that match `candidate_query`.

    The other variants of each cluster with a score >= `expansion_threshold` are left for a second pass.
    """
    limit = min(max(MIN_VARIANT_LIMIT, VARIANTS_PER_HIT * size), MAX_RESULT_WINDOW)
    scores: dict[int, float] = {}
    clusters: set[str] = set()
    exact_bands: dict[int, str] = {}  # of every scored variant

    def score_variants(query: Json) -> Plan[bool]:
        """Return whether all variants that match `query` were scored."""
        source = [fields.variant, fields.cluster, fields.content, fields.bands]
        body = {"query": query, "size": limit, "collapse": {"field": fields.variant}, "_source": source}
        hits = get_hits((yield from context.search(body)))
        variant_hits = [hit for hit in hits if get_dupe_value(hit, fields.variant) is not None]
        contents = [get_dupe_value(hit, fields.content) for hit in variant_hits]
        for hit, raw_score in zip(variant_hits, score_contents(contents) if contents else [], strict=True):
            variant = get_dupe_value(hit, fields.variant)
            exact_bands[variant] = get_dupe_value(hit, fields.bands).partition(" ")[0]
            score = round(raw_score, 3)  # as cluster assignment does
            if score >= threshold:
                scores[variant] = score
            if score >= expansion_threshold:
                clusters.update(convert_to_list(get_dupe_value(hit, fields.cluster)))
        return len(hits) < limit

    def verify_query(query: Json) -> Plan[VerifiedVariants]:
        is_complete = yield from score_variants(query)
        match_variants = partial(match_terms, fields.variant)
        if len(exact_bands) > MAX_SCANNED_VARIANTS and not (yield from context.index_ref.is_opensearch()):
            match_variants = partial(_match_variants_by_band, fields, exact_bands)
        note = (
            None if is_complete else f"only the {limit:,} likeliest variants were verified: increase `size`"
        )
        prefilter = match_terms(fields.cluster, sorted(clusters))
        return VerifiedVariants(fields.variant, prefilter, match_variants, list(exact_bands), scores, note)

    def verify_remaining() -> Plan[VerifiedVariants]:
        unscored_query = match_none_of(verified.match_variants(verified.scored))
        return verify_query(match_all_of(verified.prefilter, unscored_query))

    verified = yield from verify_query(candidate_query)
    return verified if verified.note or not clusters else verified._replace(verify_remaining=verify_remaining)


def _match_variants_by_band(
    fields: ModalityFields, exact_bands: Mapping[int, str], variants: Collection[int]
) -> Json:
    """Prefilter by the exact-match band: Elasticsearch tests each unindexed number on every post."""
    return match_any_of(
        match_all_of(
            match_terms(fields.bands, map(exact_bands.get, batch)), match_terms(fields.variant, batch)
        )
        for batch in batched(variants, max(MAX_SCANNED_VARIANTS, isqrt(len(variants))))
    )
