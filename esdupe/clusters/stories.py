"""`esdupe.group_stories`: groups of texts that say the same thing in other words.

Each text is a TF-IDF vector of its word prefixes, and the groups come from average-linkage clustering.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np

from esdupe.clusters.average_linkage import SparseRows, group_by_average_linkage
from esdupe.clusters.in_memory import cluster
from esdupe.common.arrow_input import ArrowData, read_text_column
from esdupe.config import DEFAULT_PROFILE, Profile
from esdupe.errors import InputError
from esdupe.text.common_words import COMMON_WORDS
from esdupe.text.signatures import compute_signatures, to_text_list
from esdupe.text.word_counts import count_words
lazy from esdupe.records.field_detection import detect_fields

MIN_STORY_SIMILARITY = 0.4  # the mean cosine between the texts of two groups that are merged
MAX_STORY_CLUSTERS = 20_000  # the time grows with the square of this number
MAX_TEXT_TERMS = 200  # the opening of a long text states its subject

_PREFIX_LENGTH = 5  # removes most inflections without a dictionary
_COMMON_TERMS = frozenset(word[:_PREFIX_LENGTH] for words in COMMON_WORDS.values() for word in words.split())
# Among a few texts, the words of a story would seem common. So a smaller corpus is padded to this size with
# notional texts, of which this fraction has each common term.
_MIN_CORPUS_SIZE = 300
_COMMON_TERM_FREQUENCY = 0.1
# Scripts without spaces give overlapping n-grams: 2 ideographs or kana, or 3 letters of Thai and its kin.
_TERM = re.compile(
    "(?=([\u2e80-\u9fff\U00020000-\U0003ffff]{2}|[\u0e00-\u109f\u1780-\u17ff]{3}))."
    "|([^\\s\u0e00-\u109f\u1780-\u17ff\u2e80-\u9fff\U00020000-\U0003ffff]+)"
)


def group_stories(texts: Iterable[str | None] | ArrowData, profile: Profile = DEFAULT_PROFILE) -> list[str]:
    """Group the texts that say the same thing in other words, in memory.

    Near-duplicates are always in one story. Words are weighted by their rarity among `texts`, so a pair
    may be grouped in one call and not in another.

    Args:
        texts: The texts, or a DataFrame, whose text column is detected. A text with no content gets a
            story of its own.
        profile: How texts are cleaned, and compared as near-duplicates.

    Returns:
        The story id of each text: the cluster id, as from `cluster`, of the story's first text.

    Raises:
        InputError: `texts` is a single string, holds a non-string, or forms more than 20,000 clusters.
    """
    texts = to_text_list(read_text_column(texts, lambda counts: detect_fields(counts).text))
    cluster_ids = cluster(texts, profile)
    first_texts: dict[str, str] = {}
    for cluster_id, text in zip(cluster_ids, texts, strict=True):
        first_texts.setdefault(cluster_id, text if isinstance(text, str) else "")
    if len(first_texts) > MAX_STORY_CLUSTERS:
        raise InputError(
            f"`texts` form {len(first_texts):,} clusters, and at most {MAX_STORY_CLUSTERS:,} can be grouped: "
            'pass fewer, or rank them with `by` set to "story"'
        )
    distinct_ids = list(first_texts)
    labels = assign_story_labels(list(first_texts.values()), profile)
    story_ids = {id: distinct_ids[label] for id, label in zip(distinct_ids, labels, strict=True)}
    return [story_ids[cluster_id] for cluster_id in cluster_ids]


def assign_story_labels(texts: Sequence[str], profile: Profile) -> list[int]:
    """Return, for each of `texts`, which are one for each cluster, the position of its story's first text."""
    if not texts:
        return []
    signatures = compute_signatures(texts, profile)
    cleaned_texts = signatures.cleaned.to_strings()
    # Placeholders, and texts of only links or emoji, have no words and tell no story.
    word_counts = count_words(cleaned_texts, signatures.hashes)
    term_lists = [
        _extract_terms(text) if word_count else []
        for text, word_count in zip(cleaned_texts, word_counts, strict=True)
    ]
    return group_by_average_linkage(_build_unit_vectors(term_lists), MIN_STORY_SIMILARITY)


def _extract_terms(cleaned_text: str) -> list[str]:
    terms = dict.fromkeys(ngram or word[:_PREFIX_LENGTH] for ngram, word in _TERM.findall(cleaned_text))
    return list(terms)[:MAX_TEXT_TERMS]


def _build_unit_vectors(term_lists: Sequence[Sequence[str]]) -> SparseRows:
    """Weight each term by its smoothed inverse document frequency."""
    term_ids: dict[str, int] = {}
    columns = np.fromiter(
        (term_ids.setdefault(term, len(term_ids)) for term in chain.from_iterable(term_lists)), np.int64
    )
    rows = np.repeat(np.arange(len(term_lists)), list(map(len, term_lists)))
    corpus_size = max(len(term_lists), _MIN_CORPUS_SIZE)
    is_common = np.array([term in _COMMON_TERMS for term in term_ids])
    padding_counts = (corpus_size - len(term_lists)) * _COMMON_TERM_FREQUENCY * is_common
    weights = 1 + np.log((1 + corpus_size) / (1 + np.bincount(columns) + padding_counts))[columns]
    weights /= np.sqrt(np.bincount(rows, weights**2))[rows]
    return SparseRows.from_entries(rows, columns, weights, len(term_lists))
