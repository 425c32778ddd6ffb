"""The number of distinct words of a cleaned text, by which rankings leave out short posts."""

import re
from collections.abc import Sequence
from functools import cache
from math import ceil

import numpy as np
from numpy.typing import NDArray

from esdupe.text.char_folding import SPACE, SYMBOL, TABLE_SIZE, load_folding_table
from esdupe.text.courtesy import MAX_COURTESY_WORDS, THANKS_WORDS, is_courtesy_text
from esdupe.text.hash_kernels import HashArrays, Hashes, compute_hashes
from esdupe.text.markup import DOT, MAX_ASCII, SLASH, Codes
from esdupe.text.normalization import CleanedTexts, Offsets
from esdupe.text.placeholders import PLACEHOLDER_TEXTS

MAX_WORD_COUNT = 100
_COURTESY_WORD_COUNT = 3  # one less than rankings need by default

# The mean length of a word in the scripts without spaces, in characters.
_WORD_LENGTHS = {
    re.compile("[\u2e80-\u303f\u3100-\u9fff\U00020000-\U0003ffff]"): 2,  # ideographs
    re.compile("[\u3040-\u3098\u309b-\u30ff]"): 4,  # kana, without the combining voicing marks
    re.compile("[\u0e00-\u109f\u1780-\u17ff]"): 4,  # Thai, Lao, Tibetan, Burmese and Khmer
}
_SPACELESS_RUN = re.compile("[\u0e00-\u109f\u1780-\u17ff\u2e80-\u9fff\U00020000-\U0003ffff]+")


def count_words(texts: Sequence[str], hashes: HashArrays) -> Offsets:
    """Return the number of distinct words of each cleaned text, at most MAX_WORD_COUNT.

    It is 0 for a placeholder, and for a text that has only links or emoji. A text that only says
    thank you has at most _COURTESY_WORD_COUNT.
    """
    counts = hashes.word_counts.copy()
    for row, text in enumerate(texts):
        if "." in text or "/" in text or text.strip() in PLACEHOLDER_TEXTS:  # only links keep punctuation
            counts[row] = 0
        elif not text.isascii():
            if _is_symbol(text.lstrip()[0]):  # emoji are kept only in a text without words
                counts[row] = 0
            elif _SPACELESS_RUN.search(text):
                counts[row] = _estimate_word_count(text, counts[row])
    for row in np.flatnonzero((counts > _COURTESY_WORD_COUNT) & (counts <= MAX_COURTESY_WORDS)).tolist():
        if is_courtesy_text(texts[row]):
            counts[row] = _COURTESY_WORD_COUNT
    return np.minimum(counts, MAX_WORD_COUNT)


def count_batch_words(cleaned: CleanedTexts, hashes: HashArrays) -> Offsets:
    """Like `count_words`, but convert only the texts to strings that one of its exceptions may apply to."""
    placeholder_keys, thanks_features = _hash_exceptions()
    codes, offsets = cleaned.codes, hashes.feature_offsets
    is_special_code = (codes < SPACE) | (codes > MAX_ASCII) | (codes == DOT) | (codes == SLASH)
    rows = np.flatnonzero(
        _find_flagged_ranges(is_special_code, cleaned.starts, cleaned.ends)
        | _find_flagged_ranges(np.isin(hashes.features, thanks_features), offsets[:-1], offsets[1:])
        | np.isin(hashes.key, placeholder_keys)
    )
    counts = np.minimum(hashes.word_counts, MAX_WORD_COUNT)
    selected_hashes = hashes._replace(word_counts=hashes.word_counts[rows])
    counts[rows] = count_words(cleaned.select_rows(rows).to_strings(), selected_hashes)
    return counts


@cache
def _hash_exceptions() -> tuple[Hashes, Codes]:
    """Return the key of each placeholder, and the feature of each word of thanks."""
    placeholders, thanks = (
        compute_hashes(CleanedTexts.from_strings(list(texts))) for texts in (PLACEHOLDER_TEXTS, THANKS_WORDS)
    )
    return placeholders.key, thanks.features


def _find_flagged_ranges(flags: NDArray[np.bool_], starts: Offsets, ends: Offsets) -> NDArray[np.bool_]:
    """Return `flags[start:end].any()` for each range."""
    offsets = np.flatnonzero(flags)
    return np.searchsorted(offsets, starts) < np.searchsorted(offsets, ends)


def _is_symbol(character: str) -> bool:
    return bool(load_folding_table().table[min(ord(character), TABLE_SIZE - 1)] == SYMBOL)


def _estimate_word_count(text: str, ngram_count: int) -> int:
    """Estimate from the number of characters. `ngram_count`, of distinct n-grams, discounts repetition."""
    spaced_count = len(set(_SPACELESS_RUN.sub(" ", text).split()))
    counts = dict.fromkeys(_WORD_LENGTHS.values(), 0)
    for script, length in _WORD_LENGTHS.items():
        counts[length] += len(script.findall(text))
    distinct_share = min(1, (ngram_count - spaced_count) / max(1, sum(counts.values())))
    return spaced_count + ceil(distinct_share * sum(count / length for length, count in counts.items()))
