"""Selection of the sample, the post that represents a bucket.

The sample has the most frequent variant among the bucket's earliest posts, because counting the variants of
all posts would cost as much as all other details together. They are counted only if no early variant repeats.
If the variant is truncated, the other early variants are tried, and then the most frequent variants of the
entire bucket. An untruncated variant is represented by its best post: the earliest that is not a retweet.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import batched, chain
from typing import NamedTuple

from esdupe.engine import Plan
from esdupe.query.clauses import (
    EARLIEST_FIRST,
    Json,
    build_constant_score,
    build_included_terms_agg,
    match_none_of,
)
from esdupe.query.context import SearchContext
from esdupe.query.hits import build_post, get_cleaned_text, get_dupe, get_hits
from esdupe.query.ranking.bucket_stats import aggregate_by_key
from esdupe.query.results import DEFAULT_MIN_WORDS
from esdupe.schema.fields import VARIANT

EARLY_POST_COUNT = 9
VARIANT_SEARCH_SIZES = (8, 500)  # tried in turn for a bucket whose early posts are all truncated
MIN_WORD_COVERAGE = 0.85  # the fraction of a truncated post's words that its replacement must contain

_RETWEET_LABEL = re.compile(r"\brt\b", re.IGNORECASE)
_TRUNCATION_MARKER = "\t"  # in the normalised text
_MAX_BUCKETS_PER_REQUEST = 10_000


class VariantStats(NamedTuple):
    variant: int
    post_count: int
    best_hit: Json


def is_retweet(text: str) -> bool:
    return bool(_RETWEET_LABEL.search(text))


def is_untruncated(hit: Json) -> bool:
    """Return whether the hit has a normalised text, and it is not truncated."""
    return _TRUNCATION_MARKER not in (get_cleaned_text(hit) or _TRUNCATION_MARKER)


def get_variant(hit: Json) -> int:
    return int(get_dupe(hit).get("variant", 0))


def has_only_distinct_variants(early_hits: Sequence[Json]) -> bool:
    """Return whether the bucket may have more posts, and its early ones reveal no frequent variant."""
    return len(set(map(get_variant, early_hits))) == EARLY_POST_COUNT


def choose_sample_variant(early_hits: Sequence[Json], variant_hits: Iterable[Json] = ()) -> Json:
    """Return a hit with the sample's variant.

    `variant_hits` has one hit for each variant, most frequent first. It is consumed only as far as needed.
    """
    variants, short_flags = list(map(get_variant, early_hits)), list(map(_is_short, early_hits))
    counts = Counter(variants)
    # A short variant must not represent a bucket that is ranked for its longer ones.
    is_mostly_long = 2 * sum(short_flags) <= len(early_hits)
    positions = sorted(
        range(len(early_hits)), key=lambda at: (is_mostly_long and short_flags[at], -counts[variants[at]])
    )
    modal_hit, *other_hits = (early_hits[position] for position in positions)
    candidates = chain([modal_hit, early_hits[0]], other_hits, variant_hits)
    return next((hit for hit in candidates if is_untruncated(hit) and _has_words(hit, modal_hit)), modal_hit)


def fetch_top_variants(
    context: SearchContext, field: str, keys: Sequence[str], size: int
) -> Plan[dict[str, list[int]]]:
    terms = {"field": VARIANT, "size": size, "shard_size": 2 * size + 30}
    buckets = yield from aggregate_by_key(context, field, keys, {"variants": {"terms": terms}})
    return {key: [term["key"] for term in bucket["variants"]["buckets"]] for key, bucket in buckets.items()}


def fetch_variant_stats(
    context: SearchContext, field: str, variants_by_key: Mapping[str, list[int]]
) -> Plan[dict[str, list[VariantStats]]]:
    """Fetch the exact count and the best post of each listed variant, most frequent first."""
    all_variants = sorted(set(chain.from_iterable(variants_by_key.values())))
    if not all_variants:
        return {}
    best_hit_agg = {"top_hits": {"size": 1, "sort": ["_score", *EARLIEST_FIRST]}}
    aggs = {"variants": build_included_terms_agg(VARIANT, all_variants) | {"aggs": {"best": best_hit_agg}}}
    original_boost = build_constant_score(1, match_none_of(*_build_retweet_queries(context)))
    scoring_query = {"bool": {"must": {"match_all": {}}, "should": original_boost}}
    buckets = yield from aggregate_by_key(context, field, list(variants_by_key), aggs, query=scoring_query)
    return {
        key: [
            VariantStats(term["key"], term["doc_count"], get_hits(term["best"])[0])
            for term in bucket["variants"]["buckets"]
            if term["key"] in variants_by_key[key]
        ]
        for key, bucket in buckets.items()
    }


def fetch_samples(
    context: SearchContext, field: str, early_hits: Mapping[str, list[Json]]
) -> Plan[dict[str, Json]]:
    """Return each bucket's sample. Only buckets whose early posts do not determine it cost a request."""
    samples = {key: choose_sample_variant(hits) for key, hits in early_hits.items()}
    retweeted_variants = {}
    for key, sample in samples.items():
        if is_untruncated(sample):
            if original := _find_original(context, early_hits[key], get_variant(sample)):
                samples[key] = original
            elif len(early_hits[key]) == EARLY_POST_COUNT:
                retweeted_variants[key] = [get_variant(sample)]
    for key, variant_stats in (yield from fetch_variant_stats(context, field, retweeted_variants)).items():
        if variant_stats:
            samples[key] = variant_stats[0].best_hit

    diverse_keys = [key for key, hits in early_hits.items() if has_only_distinct_variants(hits)]
    samples |= yield from _fetch_modal_samples(context, field, diverse_keys)

    pending_keys = [key for key, hits in early_hits.items() if len(hits) == EARLY_POST_COUNT]
    for size in VARIANT_SEARCH_SIZES:
        truncated_keys = [key for key in pending_keys if not is_untruncated(samples[key])]
        pending_keys = []
        for keys in batched(truncated_keys, _MAX_BUCKETS_PER_REQUEST // size):
            top_variants = yield from fetch_top_variants(context, field, keys, size)
            alternatives = {key: variants for key, variants in top_variants.items() if len(variants) > 1}
            for key, variant_stats in (yield from fetch_variant_stats(context, field, alternatives)).items():
                variant_hits = (stats.best_hit for stats in variant_stats)
                samples[key] = choose_sample_variant(early_hits[key], variant_hits)
            pending_keys += [key for key, variants in top_variants.items() if len(variants) == size]
    return samples


def _fetch_modal_samples(context: SearchContext, field: str, keys: Sequence[str]) -> Plan[dict[str, Json]]:
    """Return the best post of each bucket's most frequent variant, if that repeats and is untruncated."""
    if not keys:
        return {}
    top_variants = yield from fetch_top_variants(context, field, keys, VARIANT_SEARCH_SIZES[0])
    modal_variants = {key: variants[:1] for key, variants in top_variants.items()}
    return {
        key: stats.best_hit
        for key, variant_stats in (yield from fetch_variant_stats(context, field, modal_variants)).items()
        for stats in variant_stats
        if stats.post_count > 1 and is_untruncated(stats.best_hit)
    }


def _is_short(hit: Json) -> bool:
    return int(get_dupe(hit).get("words", 0)) < DEFAULT_MIN_WORDS


def _has_words(hit: Json, reference_hit: Json) -> bool:
    """Reject a spam copy with another ending, which is untruncated but says less than the truncated post."""
    words = set(get_cleaned_text(reference_hit).partition(_TRUNCATION_MARKER)[0].split()[:-1])
    return len(words.intersection(get_cleaned_text(hit).split())) >= MIN_WORD_COVERAGE * len(words)


def _find_original(context: SearchContext, hits: Iterable[Json], variant: int) -> Json | None:
    """Return the first hit of `variant` that is not a retweet."""
    for hit in hits:
        if get_variant(hit) == variant and not is_retweet(build_post(hit, context.config.fields).text):
            return hit
    return None


def _build_retweet_queries(context: SearchContext) -> list[Json]:
    """Search the original text fields, because normalisation drops the retweet label."""
    return [
        {"match": {name: {"query": "rt", "lenient": True}}}
        for name in context.config.fields.text
        if all(index.fields.get(name, {}).get("index", True) for index in context.layout.indices)
    ]
