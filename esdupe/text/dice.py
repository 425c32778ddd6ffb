"""The similarity of two texts: the Dice coefficient of their word features."""

import numpy as np
from numpy.typing import NDArray

from esdupe.common.jit import compile_inline, compile_kernel, to_int64
from esdupe.text.markup import Codes

ORDER_BREAK_PENALTY = 0.25  # in words, for each break in the order of the shared words
# A shorter prefix resembles the openings of many posts, so each difference from it counts twice.
MIN_RELIABLE_PREFIX_WORDS = 8
NUMBER_FLAG = 1 << 31  # set in the feature of a word that starts with a digit, and in no other

# Two short texts that state different facts get this share of their score, which is below the default
# threshold. The lengths are means of the two numbers of distinct words.
DIFFERENT_FACTS_FACTOR = 0.7
MAX_NUMBER_RULE_WORDS = 50
MAX_FOOTER_RULE_WORDS = 60
MIN_OWN_OPENING_WORDS = 3
_FOOTER_START_WORDS = 3  # a footer starts at the first run of this many shared words
_MIN_SLOT_COUNT = 32

Indices = NDArray[np.int32]


@compile_inline
def has_number(features: Codes, start: int, end: int) -> bool:
    bits = 0
    for index in range(np.uint64(start), np.uint64(end)):
        bits |= to_int64(features[index])
    return bits >= NUMBER_FLAG


@compile_inline
def _has_unshared_number(a: Codes, a_start: int, a_end: int, b: Codes, b_start: int, b_end: int) -> bool:
    for a_index in range(np.uint64(a_start), np.uint64(a_end)):
        if a[a_index] >= NUMBER_FLAG:
            is_shared = False
            for b_index in range(np.uint64(b_start), np.uint64(b_end)):
                is_shared |= b[b_index] == a[a_index]
            if not is_shared:
                return True
    return False


@compile_inline
def has_substituted_number(a: Codes, a_start: int, a_end: int, b: Codes, b_start: int, b_end: int) -> bool:
    """Return whether two ranges of features are short, and each has a number that the other lacks."""
    return (
        a_end - a_start + b_end - b_start <= 2 * MAX_NUMBER_RULE_WORDS
        and _has_unshared_number(a, a_start, a_end, b, b_start, b_end)
        and _has_unshared_number(b, b_start, b_end, a, a_start, a_end)
    )


@compile_inline
def _shares_only_footer(a_length: int, b_length: int, a_indices: Indices, ranks: Indices) -> bool:
    """Return whether both texts open with mostly unshared words, and then continue alike."""
    run_length, b_own_count = 0, 0
    for index in range(b_length):
        a_index = a_indices[index]
        if not 0 <= a_index < a_length:
            run_length, b_own_count = 0, b_own_count + 1
            continue
        run_length = run_length + 1 if run_length and a_index == a_indices[index - 1] + 1 else 1
        if run_length == _FOOTER_START_WORDS:
            a_opening, b_opening = a_index + 1 - run_length, index + 1 - run_length
            a_own_count = a_index + 1 - ranks[a_index]
            return (
                min(a_own_count, b_own_count) >= MIN_OWN_OPENING_WORDS
                and 2 * (a_own_count + b_own_count) > a_opening + b_opening
            )
    return False


@compile_inline
def compute_word_mask(features: Codes, start: int, end: int) -> int:
    """Return 64 bits, of which each of `features[start:end]` sets one."""
    mask = 0
    for index in range(np.uint64(start), np.uint64(end)):
        mask |= 1 << (to_int64(features[index]) & 63)
    return mask


@compile_inline
def _count_bits(mask: int) -> int:
    count = 0
    while mask:  # compiles to one instruction
        mask, count = mask & (mask - 1), count + 1
    return count


@compile_inline
def compute_similarity_bound(
    a_mask: int, a_length: int, a_truncation: int, b_mask: int, b_length: int, b_truncation: int
) -> float:
    """Return an upper bound on `compute_text_similarity`: a bit of only one mask is an unshared word."""
    shared_count = min(a_length - _count_bits(a_mask & ~b_mask), b_length - _count_bits(b_mask & ~a_mask))
    if a_truncation == b_truncation == 0:
        return 2 * shared_count / (a_length + b_length)
    return shared_count / min(a_truncation or a_length, b_truncation or b_length)


@compile_kernel
def compute_text_similarity(a: Codes, a_truncation: int, b: Codes, b_truncation: int) -> float:
    """Return 2 * (shared words - ORDER_BREAK_PENALTY * order breaks) / (words of `a` + words of `b`).

    `a` and `b` are features, and `a_truncation` and `b_truncation` truncation offsets, as in `HashArrays`.
    A truncated text is also compared with the best-matching prefix of the other; the higher score counts.
    Short texts with a substituted number, or that share only a footer, get DIFFERENT_FACTS_FACTOR of it.
    """
    if a_truncation == 0 or 0 < b_truncation < a_truncation:  # `a` becomes the text that is truncated first
        a, a_truncation, b, b_truncation = b, b_truncation, a, a_truncation
    slot_count = _MIN_SLOT_COUNT
    while slot_count < 2 * len(a):
        slot_count *= 2
    buffer = np.zeros(slot_count + len(a) + len(b), np.int32)
    slots = buffer[:slot_count]  # a hash table from feature to 1 + its index in `a`
    ranks = buffer[slot_count : slot_count + len(a)]  # for each word of `a`, the shared words up to it
    a_indices = buffer[slot_count + len(a) :]  # for each word of `b`, its index in `a`, or -1
    for index in range(len(a)):
        slot = a[index] & (slot_count - 1)
        while slots[slot]:
            slot = (slot + 1) & (slot_count - 1)
        slots[slot] = index + 1

    prefix_length, best_score, shared_count = 0, 0.0, 0
    for index in range(len(b)):
        slot = b[index] & (slot_count - 1)
        while slots[slot] and a[slots[slot] - 1] != b[index]:
            slot = (slot + 1) & (slot_count - 1)
        a_indices[index] = slots[slot] - 1
        if 0 <= a_indices[index] < a_truncation:
            shared_count += 1
            if shared_count / (a_truncation + index + 1) > best_score:
                prefix_length, best_score = index + 1, shared_count / (a_truncation + index + 1)
    if prefix_length:  # at least as many words as `a` has, so that a changed last word lowers the score
        prefix_length = min(max(prefix_length, a_truncation), len(b))

    best_score = 0.0
    for a_length, b_length in ((len(a), len(b)), (a_truncation, prefix_length)):
        if a_length == 0 or b_length == 0:
            continue
        for index in range(a_length):
            ranks[index] = 0
        for index in range(b_length):
            if 0 <= a_indices[index] < a_length:
                ranks[a_indices[index]] = 1
        shared_count = 0
        for index in range(a_length):
            shared_count += ranks[index]
            ranks[index] = shared_count
        break_count, previous_rank = 0, -1
        for index in range(b_length):
            if 0 <= a_indices[index] < a_length:
                break_count += previous_rank >= 0 and ranks[a_indices[index]] != previous_rank + 1
                previous_rank = ranks[a_indices[index]]
        total_length = a_length + b_length
        score = 2 * (shared_count - ORDER_BREAK_PENALTY * break_count) / total_length
        if a_length == a_truncation < MIN_RELIABLE_PREFIX_WORDS:
            score = 2 * score - 1
        if has_substituted_number(a, 0, a_length, b, 0, b_length) or (
            total_length <= 2 * MAX_FOOTER_RULE_WORDS
            and _shares_only_footer(a_length, b_length, a_indices, ranks)
        ):
            score *= DIFFERENT_FACTS_FACTOR
        best_score = max(best_score, score)
    return best_score
