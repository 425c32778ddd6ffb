"""The comparison of two texts: every measure, and the words in which they differ."""

import re
from itertools import groupby

from esdupe.config import DEFAULT_PROFILE, Profile
from esdupe.text.char_folding import TRUNCATION_MARKER
from esdupe.text.comparison_results import Comparison, Span
from esdupe.text.distances import hamming, levenshtein, ncd
from esdupe.text.signatures import compute_row_similarity, compute_signatures

# In scripts without spaces, each character counts as a word.
_SPACELESS_RANGES = "\u0e00-\u109f\u1780-\u17ff\u2e80-\u9fff\U00020000-\U0003ffff"
_WORD = re.compile(f"[{_SPACELESS_RANGES}]|[^\\s{_SPACELESS_RANGES}]+")
_WORD_OR_WHITESPACE = re.compile(f"{_WORD.pattern}|\\s+")
_SIMILARITY_DECIMALS = 3  # the precision at which clustering compares with the threshold


def compare(a: str, b: str, profile: Profile = DEFAULT_PROFILE) -> Comparison:
    """Compare two texts by every measure, to explain why they are or are not near-duplicates.

    Args:
        a: One raw text.
        b: The other raw text.
        profile: The threshold, and the stop-word and lemma settings.

    Returns:
        The similarity, the distances, the cleaned texts and the words that differ.

    Raises:
        InputError: `a` or `b` is not a string, or `profile` needs stop words or lemmas of an unsupported
            language.
    """
    batch = compute_signatures([a, b], profile)
    hashes, (cleaned_a, cleaned_b) = batch.hashes, batch.cleaned.to_strings()
    similarity = round(compute_row_similarity(hashes, 0, hashes, 1), _SIMILARITY_DECIMALS)
    only_a, only_b = _find_unshared_words(cleaned_a, cleaned_b), _find_unshared_words(cleaned_b, cleaned_a)
    links_a, links_b = map(set, batch.links.to_lists())
    edit_distance = levenshtein(a, b)
    return Comparison(
        similarity=similarity,
        hamming=hamming(hashes.simhash[0], hashes.simhash[1]),
        levenshtein=edit_distance,
        levenshtein_similarity=1 - edit_distance / max(len(a), len(b), 1),
        ncd=ncd(a, b),
        same_key=bool(hashes.key[0] == hashes.key[1] != 0),
        same_ngram_key=bool(hashes.ngram_key[0] == hashes.ngram_key[1] != 0),
        threshold=profile.threshold,
        near_duplicates=similarity >= profile.threshold,
        cleaned_a=cleaned_a,
        cleaned_b=cleaned_b,
        only_a=only_a,
        only_b=only_b,
        spans_a=_split_into_spans(a, set(only_a), links_a - links_b, profile),
        spans_b=_split_into_spans(b, set(only_b), links_b - links_a, profile),
    )


def compute_text_diff(text: str, other: str, profile: Profile) -> tuple[float, list[Span]]:
    """Return the similarity and the spans of `text`, without the distances, which are slow on long texts."""
    batch = compute_signatures([text, other], profile)
    similarity = round(compute_row_similarity(batch.hashes, 0, batch.hashes, 1), _SIMILARITY_DECIMALS)
    unshared_words = set(_find_unshared_words(*batch.cleaned.to_strings()))
    links, other_links = map(set, batch.links.to_lists())
    return similarity, _split_into_spans(text, unshared_words, links - other_links, profile)


def _find_unshared_words(cleaned: str, other_cleaned: str) -> list[str]:
    """Return the words of `cleaned` that `other_cleaned` lacks. A truncated word matches as a prefix."""
    other_words = set(_WORD.findall(other_cleaned))
    before_marker, marker, _ = cleaned.partition(chr(TRUNCATION_MARKER))
    for truncated_word in _WORD.findall(before_marker)[-1:] if marker else ():
        if any(word.startswith(truncated_word) for word in other_words):
            other_words.add(truncated_word)
    return [word for word in dict.fromkeys(_WORD.findall(cleaned)) if word not in other_words]


def _split_into_spans(
    text: str, unshared_words: set[str], unshared_links: set[str], profile: Profile
) -> list[Span]:
    tokens = _WORD_OR_WHITESPACE.findall(text)
    if not tokens:
        return []
    distinct_tokens = list(set(tokens))
    batch = compute_signatures(distinct_tokens, profile)
    rows = zip(distinct_tokens, batch.cleaned.to_strings(), batch.links.to_lists(), strict=True)
    differing_tokens = {
        token
        for token, cleaned_token, links in rows
        if unshared_words.intersection(_WORD.findall(cleaned_token)) or unshared_links.intersection(links)
    }
    return [Span("".join(run), differs) for differs, run in groupby(tokens, differing_tokens.__contains__)]
