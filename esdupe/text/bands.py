"""Kernels for the bands: hashes that similar texts are likely to share (locality-sensitive hashing, LSH).

Each writer appends to one text's row of bands, from `column`, and returns the next free column. It drops
the bands that do not fit. The bands are stored in users' indices, so a change needs a new format version.

Words and shingles are ranked by a hash divided by a weight, so that rare ones tend to rank lowest. If each
of two texts has at most `k` elements that the other lacks, the `m` lowest of their shared elements are
among the `m + k` lowest of both. The guarantees below follow from that.
"""

import numpy as np

from esdupe.common.jit import compile_inline, to_int64
from esdupe.text.dice import MAX_NUMBER_RULE_WORDS
from esdupe.text.mixing import HASH_MULTIPLIER, HASH_SEED, U64, Hashes, mix_bits

BAND_COUNT = 18  # column 0 is the exact-match band

# A word band hashes a set of three words. A short text has every triple of its 5 lowest words, which
# guarantees a shared band after two replaced words. A longer text has every triple of its 4 lowest, which
# guarantees one after one replaced word, and the lowest triple in each of the further orders.
MAX_SHORT_TEXT_WORDS = 12
FURTHER_ORDER_COUNT = 2

# A shingle is three consecutive words. Shingles find copies whose changes are all in one place.
SHINGLE_BAND_COUNT = 4

# A prefix band hashes the shortest run of words that has PREFIX_BAND_LETTERS letters. A truncated text has
# one from each of its first words, so that it matches its original even if words were prepended.
PREFIX_BAND_LETTERS = 32
TRUNCATED_PREFIX_BAND_COUNT = 5
# These tell apart the originals of retweets that were cut at 140 characters, if many share an opening.
LONG_PREFIX_LETTERS = (80, 96)

_ORDER_MULTIPLIERS = np.array(  # one multiply-shift hash function per order
    [0xA0761D6478BD642F * (2 * order + 1) ** 13 % 2**64 for order in range(1 + FURTHER_ORDER_COUNT)],
    np.uint64,
)

# A rank has 28 bits of hash above the element's index. These 52 bits are exact in a float.
_RANK_HASH_SHIFT = U64(64 - 28)
_RANK_INDEX_BITS = U64(24)
_RANK_INDEX_MASK = U64(2**24 - 1)
_RANK_SENTINEL = 2.0**60  # greater than every rank; its index bits are 0


@compile_inline
def _sort_pair(a: float, b: float) -> tuple[float, float]:
    return a if a < b else b, a if a > b else b


@compile_inline
def _get_element(elements: Hashes, rank: float) -> np.uint64:
    return U64(elements[U64(to_int64(rank)) & _RANK_INDEX_MASK])


@compile_inline
def _find_lowest_elements(
    elements: Hashes, log_weights: Hashes, count: int, order: int
) -> tuple[np.uint64, ...]:
    """Return the five elements with the lowest ranks, in order. Only the first `count` are valid.

    The ranks are floats, because their minimum compiles without a branch.
    """
    multiplier = _ORDER_MULTIPLIERS[order]
    first = second = third = fourth = fifth = _RANK_SENTINEL
    for index in range(U64(count)):
        weighted_hash = elements[index] * multiplier >> _RANK_HASH_SHIFT >> log_weights[index]
        rank = float(to_int64(weighted_hash << _RANK_INDEX_BITS | index))
        first, rank = _sort_pair(first, rank)
        second, rank = _sort_pair(second, rank)
        third, rank = _sort_pair(third, rank)
        fourth, rank = _sort_pair(fourth, rank)
        fifth, _ = _sort_pair(fifth, rank)
    return (
        _get_element(elements, first),
        _get_element(elements, second),
        _get_element(elements, third),
        _get_element(elements, fourth),
        _get_element(elements, fifth),
    )


@compile_inline
def _append_band(bands: Hashes, column: int, value: np.uint64) -> int:
    """Append the hash of `value`, unless the row has it or is full."""
    if column == BAND_COUNT:
        return column
    band, is_new = mix_bits(value), True
    for earlier_column in range(U64(1), U64(column)):
        is_new &= bands[earlier_column] != band
    bands[column] = band * U64(is_new)
    return column + is_new


@compile_inline
def write_word_bands(words: Hashes, log_weights: Hashes, word_count: int, bands: Hashes, column: int) -> int:
    """`words` are distinct. A text of at most three has a band of all, and with three, one of each pair."""
    if word_count <= 3:
        word_sum = U64(0)
        for index in range(word_count):
            word_sum += words[index]
        column = _append_band(bands, column, word_sum)
        for index in range(3 if word_count == 3 else 0):
            column = _append_band(bands, column, word_sum - words[index])
        return column
    a, b, c, d, e = _find_lowest_elements(words, log_weights, word_count, 0)
    for word_sum in (a + b + c, a + b + d, a + c + d, b + c + d):
        bands[column], column = mix_bits(word_sum), column + 1
    if word_count > MAX_SHORT_TEXT_WORDS:
        for order in range(1, 1 + FURTHER_ORDER_COUNT):
            a, b, c, _, _ = _find_lowest_elements(words, log_weights, word_count, order)
            column = _append_band(bands, column, a + b + c)
    elif word_count > 4:
        for pair_sum in (a + b, a + c, a + d, b + c, b + d, c + d):
            bands[column], column = mix_bits(pair_sum + e), column + 1
    return column


@compile_inline
def write_shingle_bands(
    words: Hashes, log_weights: Hashes, word_count: int, bands: Hashes, column: int
) -> int:
    """Overwrite `words` and `log_weights`, which are in text order, with those of the shingles."""
    shingle_count = max(word_count - 2, 0)
    for index in range(U64(shingle_count)):
        pair = words[index] * HASH_MULTIPLIER + words[index + U64(1)]
        words[index] = pair * HASH_MULTIPLIER + words[index + U64(2)]
        log_weights[index] += log_weights[index + U64(1)] + log_weights[index + U64(2)]
    shingles = _find_lowest_elements(words, log_weights, shingle_count, 0)
    for index in range(min(shingle_count, SHINGLE_BAND_COUNT)):
        column = _append_band(bands, column, shingles[index])
    return column


@compile_inline
def write_number_bands(
    words: Hashes, word_count: int, number_sum: np.uint64, bands: Hashes, column: int
) -> int:
    """Hash all numbers of a text with its first three words, and with its last three.

    Posts from one template that differ in their numbers are not copies, but fill the other bands' buckets.
    """
    if number_sum == 0 or not 3 < word_count <= MAX_NUMBER_RULE_WORDS:
        return column
    for start in (0, word_count - 3):
        column = _append_band(bands, column, number_sum + words[start] + words[start + 1] + words[start + 2])
    return column


@compile_inline
def _write_run_band(
    words: Hashes, letter_ends: Hashes, start: int, end: int, letter_count: int, bands: Hashes, column: int
) -> int:
    """Hash the shortest run of `words[start:end]`, from `start`, that has `letter_count` letters, if any."""
    min_letter_end = (letter_ends[start - 1] if start else U64(0)) + U64(letter_count)
    if letter_ends[end - 1] < min_letter_end:
        return column
    run_hash = HASH_SEED
    for index in range(U64(start), U64(end)):
        run_hash = (run_hash ^ words[index]) * HASH_MULTIPLIER
        if letter_ends[index] >= min_letter_end:
            break
    return _append_band(bands, column, run_hash)


@compile_inline
def write_prefix_bands(
    words: Hashes, letter_ends: Hashes, word_count: int, is_truncated: bool, bands: Hashes, column: int
) -> int:
    """`words` are in text order, and `letter_ends` has the number of letters up to the end of each."""
    for letter_count in LONG_PREFIX_LETTERS:
        column = _write_run_band(words, letter_ends, 0, word_count, letter_count, bands, column)
    for start in range(min(TRUNCATED_PREFIX_BAND_COUNT if is_truncated else 1, word_count)):
        column = _write_run_band(words, letter_ends, start, word_count, PREFIX_BAND_LETTERS, bands, column)
    return column
