"""Kernels that hash cleaned text: keys, SimHash, word features, and the bands for candidate search.

The hashes are stored in users' indices, so a change that alters any of them needs a new format version.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from esdupe.common.jit import compile_inline, compile_kernel, to_int64
from esdupe.text.bands import (
    BAND_COUNT,
    write_number_bands,
    write_prefix_bands,
    write_shingle_bands,
    write_word_bands,
)
from esdupe.text.char_folding import FIELD_END_MARKER, SPACE, TRUNCATION_MARKER
from esdupe.text.common_words import COMMON_WORDS
from esdupe.text.dice import NUMBER_FLAG
from esdupe.text.markup import DIGIT_0, FIRST_CJK, FIRST_SPACELESS, Codes
from esdupe.text.mixing import HASH_MULTIPLIER, HASH_SEED, U64, mix_bits
from esdupe.text.mixing import Hashes as Hashes
from esdupe.text.normalization import CleanedTexts, Offsets

SIMHASH_BITS = 64
SIMHASH_COMMON_WEIGHT, SIMHASH_DEFAULT_WEIGHT = 1, 3

# For the bands, a common word has weight 1, another word of at most MAX_SHORT_WORD_LETTERS weight 2, and the
# rest weight 4, so that texts that share only common words seldom share a band.
MAX_SHORT_WORD_LETTERS = 2
MIN_TRUNCATED_LETTERS = 26  # a shorter text counts as untruncated: it is a prefix of too many posts
LETTERS_PER_IDEOGRAPH = 3

# Scripts without spaces use character n-grams as words. The ranges of code points exclude their end.
_CJK_NGRAM_LENGTH = 2  # Chinese and Japanese
_CJK_END, _CJK_EXTENSIONS_START, _CJK_EXTENSIONS_END = 0xA000, 0x20000, 0x40000
_ABUGIDA_NGRAM_LENGTH = 4  # Thai, Lao, Tibetan, Burmese and Khmer
_BURMESE_END, _KHMER_START, _KHMER_END = 0x10A0, 0x1780, 0x1800

# SimHash counts votes in 64 one-byte counters, held in 8 lanes of 8 bytes that are added at once.
_LANE_COUNT = 8
_LANE_LOW_BITS = U64(0x0101010101010101)
_WORDS_PER_BLOCK = 64  # times SIMHASH_DEFAULT_WEIGHT must fit in one byte

# An entry of the bigram hash set has the text's generation above two code points.
_CODE_POINT_BITS = 21
_BIGRAM_BITS = 2 * _CODE_POINT_BITS
_BIGRAM_MASK = 2**_BIGRAM_BITS - 1
_MAX_GENERATION = 2 ** (64 - _BIGRAM_BITS) - 1
_BIGRAM_SLOT_MULTIPLIER = 2125
_BIGRAM_PROBE_STEP = 97

# The hash sets are sparse for short texts, where collisions cost more than clearing, and else half full.
_MIN_SLOT_COUNT = 256
_MAX_SLOTS_PER_WORD = 16
_SPARE_SLOT_COUNT = 4096
_COMMON_WORD_SLOT_COUNT = 1 << 15
_BUFFER_PADDING = 64


class HashArrays(NamedTuple):
    """The hashes of a batch, with one row per text. A text with no content has only zeros."""

    # Keep this order: `compute_checksum` hashes the fields in it, and `signatures` takes the first four.
    key: Hashes  # of the set of words
    ngram_key: Hashes  # of the set of character bigrams
    simhash: Hashes
    bands: Hashes  # shape (texts, BAND_COUNT); 0 means no band
    features: Codes  # 32-bit hashes of each text's distinct words, in order of first occurrence
    feature_offsets: Offsets  # text `i` has features[feature_offsets[i]:feature_offsets[i + 1]]
    truncation_offsets: Offsets  # the number of features before the truncation; 0 if untruncated
    word_counts: Offsets  # the number of distinct words


def compute_hashes(cleaned: CleanedTexts) -> HashArrays:
    return _compute_weighted_hashes(cleaned, _build_common_word_table())


def _compute_weighted_hashes(cleaned: CleanedTexts, common_words: Codes) -> HashArrays:
    row_count = len(cleaned.starts)
    key, ngram_key, simhash = np.zeros((3, row_count), np.uint64)
    bands, features = np.zeros((row_count, BAND_COUNT), np.uint64), np.empty(len(cleaned.codes), np.uint32)
    feature_offsets, truncation_offsets = np.zeros(row_count + 1, np.int64), np.zeros(row_count, np.int64)
    word_counts = np.zeros(row_count, np.int64)
    buffer_size = int((cleaned.ends - cleaned.starts).max(initial=0)) + _BUFFER_PADDING
    _hash_batch(
        cleaned.codes, cleaned.starts, cleaned.ends, common_words, buffer_size,
        key, ngram_key, simhash, bands, features, feature_offsets, truncation_offsets, word_counts,
    )  # fmt: skip
    features = features[: feature_offsets[-1]]
    return HashArrays(
        key, ngram_key, simhash, bands, features, feature_offsets, truncation_offsets, word_counts
    )


@cache
def _build_common_word_table() -> Codes:
    """Return a hash set of the common words' features. Each is in its own slot or in `slot ^ 1`."""
    table = np.zeros(_COMMON_WORD_SLOT_COUNT, np.uint32)
    words = sorted(set(" ".join(COMMON_WORDS.values()).split()))
    for feature in _compute_weighted_hashes(CleanedTexts.from_strings(words), table).features.tolist():
        slot = feature % _COMMON_WORD_SLOT_COUNT
        table[slot ^ 1 if table[slot] else slot] = feature
    return table


@compile_inline
def _get_ngram_length(code: np.uint64) -> int:
    """Return the characters per word in the script of `code` (>= FIRST_SPACELESS), or 0 if it has spaces."""
    if FIRST_CJK <= code < _CJK_END or _CJK_EXTENSIONS_START <= code < _CJK_EXTENSIONS_END:
        return _CJK_NGRAM_LENGTH
    if code < _BURMESE_END or _KHMER_START <= code < _KHMER_END:
        return _ABUGIDA_NGRAM_LENGTH
    return 0


@compile_inline
def _hash_words(
    codes: Codes, start: int, end: int, words: Hashes, letter_ends: Hashes, initials: Codes
) -> tuple[int, int]:
    """Write each word's hash to `words`, and the number of letters up to its end to `letter_ends`.

    `initials` gets the first code point of each word.
    Return the number of words, and the number before the truncation marker (0 if there is none).
    """
    word_count, letter_count, word, ngram, in_word = U64(0), U64(0), HASH_SEED, U64(0), U64(0)
    words_before_marker = 0
    for index in range(U64(start), U64(end) + U64(1)):
        code = U64(codes[index]) if index < U64(end) else U64(SPACE)
        if code - U64(SPACE) >= U64(FIRST_SPACELESS - SPACE):  # also true for markers, by wrap-around
            ngram_length = _get_ngram_length(code) if code > SPACE else 0
            if ngram_length:
                words[word_count], letter_ends[word_count] = word, letter_count
                word_count += in_word
                bits_per_character = U64(64 // ngram_length)
                ngram = (ngram << bits_per_character) | code
                letter_count += U64(LETTERS_PER_IDEOGRAPH if ngram_length == _CJK_NGRAM_LENGTH else 1)
                words[word_count], letter_ends[word_count] = ngram, letter_count
                initials[word_count] = code
                word_count += U64(1)
                word, in_word = HASH_SEED, U64(0)
                continue
            if code == TRUNCATION_MARKER:
                words_before_marker = to_int64(word_count + in_word)
        # Branch-free word boundaries: the entry is always written, and the count advances at a separator.
        is_letter = U64(code > SPACE)
        letter_mask = U64(0) - is_letter
        words[word_count], letter_ends[word_count] = word, letter_count
        initials[word_count + in_word] = code  # inside a word, the next word overwrites this entry
        word_count += in_word & ~is_letter
        word = (((word ^ code) * HASH_MULTIPLIER) & letter_mask) | (HASH_SEED & ~letter_mask)
        ngram &= ~letter_mask
        letter_count += is_letter
        in_word = is_letter
    return to_int64(word_count), words_before_marker


@compile_inline
def _add_to_set(slots: Hashes, slot_mask: np.uint64, value: np.uint64) -> bool:
    """Add `value` to an open-addressing hash set, and return whether it is new."""
    slot = value >> U64(8) & slot_mask
    while slots[slot] != 0 and slots[slot] != value:
        slot = (slot + U64(1)) & slot_mask
    is_new = slots[slot] == 0
    slots[slot] = value
    return is_new  # type: ignore[no-any-return]


@compile_inline
def _round_up_slot_count(min_slot_count: int) -> int:
    slot_count = _MIN_SLOT_COUNT
    while slot_count < min_slot_count:
        slot_count *= 2
    return slot_count


@compile_inline
def _hash_letters(
    codes: Codes,
    start: int,
    end: int,
    letters: Codes,
    bigrams: Hashes,
    bigram_set: Hashes,
    generation: np.uint64,
) -> tuple[np.uint64, np.uint64]:
    """Hash the text without its spaces: as a sequence (the exact-match band) and as a set of bigrams.

    `letters` and `bigrams` are buffers. `bigram_set` is never cleared: an entry is valid only if it
    carries this text's `generation`.
    """
    letter_count, digit_gap_sum = U64(0), U64(0)
    for index in range(U64(start), U64(end)):
        letters[letter_count] = codes[index]
        letter_count += U64(codes[index] > SPACE) | U64(codes[index] == FIELD_END_MARKER)
    for index in range(U64(start) + U64(2), U64(end)):  # a space between digits matters: 1:23 is not 12:3
        left, right = U64(codes[index - U64(2)]) - U64(DIGIT_0), U64(codes[index]) - U64(DIGIT_0)
        is_digit_gap = (max(left, right) < U64(10)) & (codes[index - U64(1)] == SPACE)
        digit_gap_sum += (left + U64(10) * right + U64(1)) * U64(is_digit_gap)

    sequence_sum, set_sum, slot_mask = digit_gap_sum + U64(letters[0]), U64(0), U64(len(bigram_set) - 1)
    for index in range(U64(1), letter_count):
        bigrams[index] = mix_bits(U64(letters[index - U64(1)]) << U64(_CODE_POINT_BITS) | U64(letters[index]))
        sequence_sum += mix_bits(bigrams[index] + index)
    for index in range(U64(1), letter_count):
        first, second = U64(letters[index - U64(1)]), U64(letters[index])
        entry = generation << U64(_BIGRAM_BITS) | first << U64(_CODE_POINT_BITS) | second
        slot = (first * U64(_BIGRAM_SLOT_MULTIPLIER) + second) & slot_mask
        while (bigram_set[slot] ^ entry) - U64(1) < U64(_BIGRAM_MASK):  # rare: another bigram of this text
            slot = (slot + U64(_BIGRAM_PROBE_STEP)) & slot_mask
        set_sum += bigrams[index] * U64(bigram_set[slot] != entry)
        bigram_set[slot] = entry
    return mix_bits(sequence_sum), mix_bits(set_sum if set_sum else sequence_sum)


@compile_kernel
def _hash_batch(
    codes: Codes,
    starts: Offsets,
    ends: Offsets,
    common_words: Codes,
    buffer_size: int,
    key: Hashes,
    ngram_key: Hashes,
    simhash: Hashes,
    bands: Hashes,
    features: Codes,
    feature_offsets: Offsets,
    truncation_offsets: Offsets,
    word_counts: Offsets,
) -> None:
    """Fill `key` and the arrays after it, which are the fields of `HashArrays`."""
    words, letter_ends = np.zeros(buffer_size, np.uint64), np.zeros(buffer_size, np.uint64)
    distinct_words, log_weights = np.zeros(buffer_size, np.uint64), np.zeros(buffer_size, np.uint64)
    word_log_weights = np.zeros(buffer_size, np.uint64)  # of `words`; `log_weights` is of `distinct_words`
    word_set = np.zeros(
        _round_up_slot_count(min(_MAX_SLOTS_PER_WORD * buffer_size, 2 * buffer_size + _SPARE_SLOT_COUNT)),
        np.uint64,
    )
    bigram_set = np.zeros(_round_up_slot_count(2 * buffer_size + _SPARE_SLOT_COUNT), np.uint64)
    letters = np.zeros(buffer_size, np.uint32)
    lanes, votes = np.zeros(_LANE_COUNT, np.uint64), np.zeros(SIMHASH_BITS, np.int32)
    lane_bytes = lanes.view(np.uint8)
    for row in range(len(starts)):
        feature_start = feature_offsets[row + 1] = feature_offsets[row]
        word_count, words_before_marker = _hash_words(
            codes, starts[row], ends[row], words, letter_ends, letters
        )
        if word_count == 0:
            continue
        # The word before the marker may be incomplete. An index of 0 means that the text is untruncated.
        truncation_index = words_before_marker - 1
        if truncation_index < 1 or letter_ends[truncation_index - 1] < MIN_TRUNCATED_LETTERS:
            truncation_index = 0

        # The distinct words, with their features and weights.
        slot_count = _round_up_slot_count(
            min(_MAX_SLOTS_PER_WORD * word_count, 2 * word_count + _SPARE_SLOT_COUNT)
        )
        distinct_count, feature_count, letter_start = 0, 0, U64(0)
        previous_number = number_sum = U64(0)
        for slot in range(slot_count):
            word_set[slot] = 0
        for index in range(word_count):
            word = words[index] = mix_bits(words[index]) | U64(1)  # 0 marks an empty slot
            feature = word >> U64(32) & U64(NUMBER_FLAG - 1)
            word_length, letter_start = letter_ends[index] - letter_start, letter_ends[index]
            if index == truncation_index:
                truncation_offsets[row] = feature_count
            common_slot = feature & U64(_COMMON_WORD_SLOT_COUNT - 1)
            is_uncommon = U64(common_words[common_slot] != feature) & U64(
                common_words[common_slot ^ U64(1)] != feature
            )
            distinct_words[distinct_count] = word
            # The weight as a power of two: 0 for a common word, 1 for a short one, else 2.
            word_log_weights[index] = log_weights[distinct_count] = is_uncommon + (
                is_uncommon & U64(word_length > MAX_SHORT_WORD_LETTERS)
            )
            is_new = _add_to_set(word_set, U64(slot_count - 1), word)
            distinct_count += is_new
            if U64(letters[index]) - U64(DIGIT_0) < U64(10):
                # A number's feature includes the number before it, so that 2:1 and 1:2 are substitutions.
                number = mix_bits(previous_number * HASH_MULTIPLIER + word) | U64(1)
                feature, previous_number = number >> U64(32) | U64(NUMBER_FLAG), word
                is_new = _add_to_set(word_set, U64(slot_count - 1), number)
                number_sum += number
            else:
                previous_number = U64(0)
            features[feature_start + feature_count] = feature
            feature_count += is_new

        # The key, and the SimHash: each bit is the weighted majority of that bit in the words' hashes.
        key_sum, total_weight, majority_bits = U64(0), 0, U64(0)
        for bit in range(SIMHASH_BITS):
            votes[bit] = 0
        for block_start in range(0, distinct_count, _WORDS_PER_BLOCK):
            for index in range(U64(block_start), U64(min(block_start + _WORDS_PER_BLOCK, distinct_count))):
                bits = mix_bits(distinct_words[index])
                weight = U64(SIMHASH_COMMON_WEIGHT if log_weights[index] == 0 else SIMHASH_DEFAULT_WEIGHT)
                key_sum, total_weight = key_sum + bits, total_weight + to_int64(weight)
                for lane in range(_LANE_COUNT):
                    lanes[lane] += (bits >> U64(lane) & _LANE_LOW_BITS) * weight
            for bit in range(SIMHASH_BITS):
                votes[bit] += lane_bytes[bit]
            for lane in range(_LANE_COUNT):
                lanes[lane] = 0
        for bit in range(SIMHASH_BITS):
            majority_bits |= U64(2 * votes[bit] > total_weight) << U64(bit)
        key[row], simhash[row] = mix_bits(key_sum), majority_bits
        feature_offsets[row + 1], word_counts[row] = feature_start + feature_count, distinct_count

        # The bands. The last two steps overwrite `words`.
        row_bands, complete_count = bands[row], truncation_index if truncation_index else word_count
        column = write_word_bands(distinct_words, log_weights, distinct_count, row_bands, 1)
        column = write_prefix_bands(
            words, letter_ends, complete_count, truncation_index > 0, row_bands, column
        )
        if not truncation_index:
            column = write_number_bands(words, word_count, number_sum, row_bands, column)
        write_shingle_bands(words, word_log_weights, complete_count, row_bands, column)
        generation = U64(row % _MAX_GENERATION + 1)
        bands[row, 0], ngram_key[row] = _hash_letters(
            codes, starts[row], ends[row], letters, words, bigram_set, generation
        )
