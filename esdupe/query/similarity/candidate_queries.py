"""The query with which each similarity method finds its candidates."""

from math import ceil

import numpy as np

from esdupe.errors import InputError
from esdupe.query.clauses import Json, build_constant_score, match_any_of, match_terms
from esdupe.schema import fields
from esdupe.schema.terms import encode_band_terms, encode_simhash_band_lines
from esdupe.schema.tokens import TOKEN_PREFIX, split_tokens
from esdupe.text.hash_kernels import Hashes
from esdupe.text.signatures import SIMHASH_BAND_COUNT

# SimHashes this close differ by at most one bit in some band, and the query probes each such bit.
MAX_COMPLETE_RADIUS = 2 * SIMHASH_BAND_COUNT - 1
MAX_FUZZY_WORDS = 100

_EXACT_BAND_SCORE = 100
_MAX_OVERLAP_WORDS = 200  # each is a clause, and servers allow 1,024 clauses
_MAX_FUZZY_WORD_LENGTH = 40  # the automaton of a longer word may be too complex for the server
_TIE_BREAK_BOOST = 1e-5


def build_band_query(field: str, bands: Hashes) -> Json:
    """Score by the number of shared LSH bands. The first band, the exact-match band, outweighs the others."""
    exact_terms = encode_band_terms(bands[:1])
    return match_any_of(
        build_constant_score(_EXACT_BAND_SCORE if term in exact_terms else 1, {"term": {field: term}})
        for term in encode_band_terms(bands)
    )


def build_word_overlap_query(normalized_text: str, threshold: float) -> Json:
    """Match the posts that share enough words to reach `threshold`, scored by BM25."""
    tokens = list(dict.fromkeys(split_tokens(normalized_text)))[:_MAX_OVERLAP_WORDS]
    # A post that has only shared words needs the fewest. The last word of a truncated text cannot match.
    word_count = len(tokens) - ("\t" in normalized_text)
    min_shared_count = max(1, ceil(round(word_count * threshold / (2 - threshold), 2)))
    return match_any_of(({"term": {fields.TOKENS: token}} for token in tokens), min_shared_count)


def build_simhash_query(simhash: Hashes, radius: int) -> Json:
    bit_masks = [0, *(1 << bit for bit in range(64) if radius >= SIMHASH_BAND_COUNT)]
    probes = b"".join(encode_simhash_band_lines(simhash ^ np.array(bit_masks, np.uint64)))
    return match_terms(fields.SIMHASH_BANDS, sorted(set(probes.decode().split())))


def build_more_like_this_query(normalized_text: str) -> Json:
    # Lucene's defaults require a term twice in the text and in five documents, which no short post meets.
    options = {"min_term_freq": 1, "min_doc_freq": 1, "max_query_terms": 25, "minimum_should_match": "30%"}
    like = " ".join(split_tokens(normalized_text))
    return {"more_like_this": {"fields": [fields.TOKENS], "like": like, **options}}


def build_fuzzy_query(normalized_text: str) -> Json:
    """Score from 0 to 1: the mean over all words, where an exact match is 1 and each edit lowers it.

    Lucene's own scores would rank a rare misspelling above the frequent word.
    """
    words = list(dict.fromkeys(split_tokens(normalized_text)))
    if len(words) > MAX_FUZZY_WORDS:
        raise InputError(
            f"fuzzy search accepts up to {MAX_FUZZY_WORDS} distinct words or ideographs, not {len(words)}: "
            "set `method` to `near` or `mlt`"
        )
    words_query = match_any_of((_build_fuzzy_word_query(word, 1 / len(words)) for word in words), "2<75%")
    # Among equal scores, BM25 ranks the shorter text first.
    tie_breaker = {"query": " ".join(words), "boost": _TIE_BREAK_BOOST / len(words)}
    return {"bool": {"must": [words_query], "should": [{"match": {fields.TOKENS: tie_breaker}}]}}


def _build_fuzzy_word_query(token: str, weight: float) -> Json:
    length = len(token) - len(TOKEN_PREFIX)
    max_edits = 0 if not 3 <= length <= _MAX_FUZZY_WORD_LENGTH else 1 if length <= 5 else 2
    queries = [build_constant_score(weight, {"term": {fields.TOKENS: token}})]
    for edits in range(1, max_edits + 1):
        # This rewrite does not limit the number of expansions.
        options = {"fuzziness": edits, "prefix_length": len(TOKEN_PREFIX), "rewrite": "constant_score"}
        fuzzy_query = {"fuzzy": {fields.TOKENS: {"value": token, **options}}}
        queries.append(build_constant_score(weight * (1 - edits / length), fuzzy_query))
    return {"dis_max": {"queries": queries}}
