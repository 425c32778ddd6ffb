"""Rescoring of the hits of a similarity search."""

from dataclasses import replace

from rapidfuzz.distance import Levenshtein

from esdupe.query.clauses import Json
from esdupe.query.hits import get_cleaned_text
from esdupe.query.results import Match, Rerank
from esdupe.text.distances import compute_levenshtein_similarity, ncd

MAX_EXACT_CHARACTERS = 10_000  # the edit distance takes quadratic time, and holds the GIL


def rerank_matches(matches: list[Match], hits: list[Json], query_text: str, rerank: Rerank) -> list[Match]:
    def compute_score(text: str) -> float:
        if rerank == "levenshtein":
            return estimate_edit_similarity(query_text, text)
        return 1 - ncd(query_text, text)

    texts = list(map(get_cleaned_text, hits))
    scores = {text: round(compute_score(text), 3) for text in set(texts)}
    rescored_matches = [
        replace(match, score=scores[text]) for match, text in zip(matches, texts, strict=True)
    ]
    return sorted(rescored_matches, key=lambda match: -match.score)


def estimate_edit_similarity(a: str, b: str) -> float:
    """Return the Levenshtein similarity, at about the cost of two texts of `MAX_EXACT_CHARACTERS`.

    It is exact unless both texts are long and many edits apart. Their prefixes then give an estimate.
    """
    min_length, max_length = sorted((len(a), len(b)))
    if min_length * max_length <= MAX_EXACT_CHARACTERS**2:
        return compute_levenshtein_similarity(a, b)
    max_edits = MAX_EXACT_CHARACTERS**2 // max_length
    distance = Levenshtein.distance(a, b, score_cutoff=max_edits)  # at most `max_edits` + 1
    upper_bound = 1 - max(distance, max_length - min_length) / max_length
    if distance <= max_edits:
        return upper_bound
    prefixes = (text[: len(text) * MAX_EXACT_CHARACTERS // max_length] for text in (a, b))
    return min(upper_bound, compute_levenshtein_similarity(*prefixes))
