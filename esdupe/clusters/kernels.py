"""The LSH index and the cluster assignment rule, for texts and images alike.

Shared bands propose candidates. An item joins the cluster of the most similar candidate that reaches the
threshold and keeps its drift within the limit. Otherwise it founds a cluster, whose id is its identity band.
Drift is the sum of (1 - similarity) along the chain of matches that leads back to the founder.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload
from numpy.typing import NDArray

from esdupe.common.jit import compile_inline, compile_kernel, prefetch, to_int64
from esdupe.text.dice import (
    compute_similarity_bound,
    compute_text_similarity,
    compute_word_mask,
    has_number,
    has_substituted_number,
)

U64 = np.uint64
Hashes = NDArray[np.uint64]
Integers = NDArray[np.int64]

SCALE = 1000  # similarity and drift are in thousandths
BUCKET_SIZE = 16  # the variants kept for one band, so that posts from one template cost linear time
MAX_DRIFT_STEPS = 2  # the drift limit, in matches that just reach the threshold
MIN_CONTINUATION_SIMILARITY = 700  # below this, two texts with one prefix continue differently

# The columns of `LshIndex.variants`. LOOKED_UP is 1 if the variant's own candidates have been fetched.
IDENTITY, CLUSTER, DRIFT, TRUNCATION, START, END, LOOKED_UP, WORD_MASK = range(8)
VARIANT_COLUMN_COUNT = 8


class ItemBatch(NamedTuple):
    """Texts or images in the form that the kernels take."""

    bands: Hashes  # one row for each item, 0 for no band; column 0 is the identity band, 0 for no content
    features: NDArray[np.uint32]
    feature_offsets: Integers  # item `i` has features[feature_offsets[i]:feature_offsets[i + 1]]
    truncation_offsets: Integers  # the number of features before a truncation, or 0


class LshIndex(NamedTuple):
    """The distinct variants, and an open-addressing hash table from band to variant."""

    slots: Hashes  # the band's upper 32 bits, then the variant's row; row 0 is unused
    variants: Integers
    features: NDArray[np.uint32]
    used_counts: Integers  # of slots, variants and features


class TextRule(NamedTuple):
    threshold: int
    has_word_features: bool = True


class ImageRule(NamedTuple):
    threshold: int
    has_word_features: bool = False


Rule = TextRule | ImageRule


def _compute_similarity(rule: Rule, a: Any, a_truncation: int, b: Any, b_truncation: int) -> float:
    raise TypeError("only kernels can call this function")


@overload(_compute_similarity)
def _select_similarity(rule, a, a_truncation, b, b_truncation):  # type: ignore[no-untyped-def]
    """Dispatch at compile time, so that a job without images never compiles their comparison."""
    if rule.instance_class is TextRule:
        return lambda rule, a, a_truncation, b, b_truncation: compute_text_similarity(
            a, a_truncation, b, b_truncation
        )
    from esdupe.images.matching import picture_similarity  # numba cannot resolve a lazy import

    return lambda rule, a, a_truncation, b, b_truncation: picture_similarity(a, b)


@compile_inline
def _get_first_slot(slots: Hashes, band: np.uint64) -> np.uint64:
    return ((band >> U64(32)) * U64(len(slots))) >> U64(32)


@compile_inline
def _get_next_slot(slots: Hashes, slot: np.uint64) -> np.uint64:
    return slot + U64(1) if slot + U64(1) < U64(len(slots)) else U64(0)


@compile_kernel
def rehash_slots(old_slots: Hashes, new_slots: Hashes) -> None:
    for entry in old_slots:
        if entry:
            slot = _get_first_slot(new_slots, entry)
            while new_slots[slot]:
                slot = _get_next_slot(new_slots, slot)
            new_slots[slot] = entry


@compile_inline
def _scan_bucket(slots: Hashes, band: np.uint64) -> tuple[int, np.uint64]:
    """Return the number of variants that have `band`, and the free slot after them."""
    slot, variant_count = _get_first_slot(slots, band), 0
    while slots[slot]:
        variant_count += (slots[slot] ^ band) >> U64(32) == 0
        slot = _get_next_slot(slots, slot)
    return variant_count, slot


@compile_inline
def _find_variant(
    slots: Hashes, variants: Integers, identity: np.uint64, truncation: int, cluster: int
) -> int:
    """Return the variant that equals the item, in `cluster` unless that is 0. Return 0 if there is none."""
    slot = _get_first_slot(slots, identity)
    while slots[slot]:
        if (slots[slot] ^ identity) >> U64(32) == 0:
            variant = to_int64(slots[slot] & U64(0xFFFFFFFF))
            is_equal = (
                variants[variant, IDENTITY] == to_int64(identity)
                and variants[variant, TRUNCATION] == truncation
            )
            if is_equal and cluster in (0, variants[variant, CLUSTER]):
                return variant
        slot = _get_next_slot(slots, slot)
    return 0


@compile_kernel
def _insert_variant(
    lsh: LshIndex, items: ItemBatch, row: int, cluster: int, drift: int, looked_up: int
) -> None:
    slots, variants, features, used_counts = lsh
    variant, start = used_counts[1], used_counts[2]
    length = items.feature_offsets[row + 1] - items.feature_offsets[row]
    for offset in range(length):
        features[start + offset] = items.features[items.feature_offsets[row] + offset]
    variants[variant, IDENTITY] = items.bands[row, 0]
    variants[variant, TRUNCATION] = items.truncation_offsets[row]
    variants[variant, CLUSTER], variants[variant, DRIFT] = cluster, drift
    variants[variant, START], variants[variant, END] = start, start + length
    variants[variant, LOOKED_UP] = looked_up
    variants[variant, WORD_MASK] = compute_word_mask(features, start, start + length)
    used_counts[1], used_counts[2] = variant + 1, start + length
    for column in range(items.bands.shape[1]):
        band = items.bands[row, column]
        if band:
            variant_count, slot = _scan_bucket(slots, band)
            if variant_count < BUCKET_SIZE or column == 0:
                slots[slot] = band >> U64(32) << U64(32) | U64(variant)
                used_counts[0] += 1


@compile_inline
def _reject_clusters_with_other_numbers(
    lsh: LshIndex, items: ItemBatch, row: int, candidates: Integers, count: int
) -> None:
    """Texts with different numbers all match a variant that has none, and must not join through it."""
    variants, start, truncation = lsh.variants, items.feature_offsets[row], items.truncation_offsets[row]
    end = start + truncation if truncation else items.feature_offsets[row + 1]
    for index in range(count):
        if candidates[index, 2] < 0 or candidates[index, 1] == SCALE:
            continue
        if not has_number(items.features, start, end):
            return
        for other in range(count):
            variant = candidates[other, 0]
            if (
                candidates[other, 2] < 0
                and variants[variant, CLUSTER] == variants[candidates[index, 0], CLUSTER]
            ):
                other_start, other_truncation = variants[variant, START], variants[variant, TRUNCATION]
                other_end = other_start + other_truncation if other_truncation else variants[variant, END]
                if has_substituted_number(items.features, start, end, lsh.features, other_start, other_end):
                    candidates[index, 2] = -1
                    break


@compile_kernel
def score_candidates(lsh: LshIndex, items: ItemBatch, row: int, rule: Rule, candidates: Integers) -> int:
    """Fill `candidates` with rows of variant, similarity and the item's drift, and return their number.

    The drift is -1 if the item may not join through that variant. The similarity may be given as 0 if it
    is too low to matter.
    """
    slots, variants, features, _ = lsh
    count = 0
    for column in range(items.bands.shape[1]):
        band = items.bands[row, column]
        slot = _get_first_slot(slots, band)
        while band and slots[slot]:
            if (slots[slot] ^ band) >> U64(32) == 0 and count < len(candidates):
                variant = to_int64(slots[slot] & U64(0xFFFFFFFF))
                duplicate_count = 0
                for previous in range(count):
                    duplicate_count += candidates[previous, 0] == variant
                candidates[count, 0] = variant
                count += duplicate_count == 0
                prefetch(variants, variant * VARIANT_COLUMN_COUNT)
            slot = _get_next_slot(slots, slot)

    length = items.feature_offsets[row + 1] - items.feature_offsets[row]
    word_mask = compute_word_mask(items.features, items.feature_offsets[row], items.feature_offsets[row + 1])
    min_similarity = (min(MIN_CONTINUATION_SIMILARITY, rule.threshold) - 1) / SCALE
    for index in range(count):
        variant = candidates[index, 0]
        is_identical = variants[variant, IDENTITY] == to_int64(items.bands[row, 0])
        bound = compute_similarity_bound(
            word_mask, length, items.truncation_offsets[row],
            variants[variant, WORD_MASK], variants[variant, END] - variants[variant, START],
            variants[variant, TRUNCATION],
        )  # fmt: skip
        if rule.has_word_features and bound < min_similarity and not is_identical:
            candidates[index, 1], candidates[index, 2] = 0, -1
            continue
        item_features = items.features[items.feature_offsets[row] : items.feature_offsets[row + 1]]
        variant_features = features[variants[variant, START] : variants[variant, END]]
        if is_identical:
            similarity = 1.0
        else:
            similarity = _compute_similarity(
                rule,
                item_features,
                items.truncation_offsets[row],
                variant_features,
                variants[variant, TRUNCATION],
            )
        candidates[index, 1] = int(similarity * SCALE + 0.5)
        drift = variants[variant, DRIFT] + SCALE - candidates[index, 1]
        candidates[index, 2] = (
            drift
            if candidates[index, 1] >= rule.threshold and drift <= MAX_DRIFT_STEPS * (SCALE - rule.threshold)
            else -1
        )

    # A truncated text matches every text with its prefix. Reject the match if its cluster has a longer
    # variant that continues differently from the item.
    for index in range(count):
        truncated = candidates[index, 0]
        if candidates[index, 2] >= 0 and (
            0 < variants[truncated, TRUNCATION] < (items.truncation_offsets[row] or length)
        ):
            for other in range(count):
                longer = candidates[other, 0]
                if (
                    variants[longer, CLUSTER] == variants[truncated, CLUSTER]
                    and variants[longer, END] - variants[longer, START] > variants[truncated, TRUNCATION]
                    and candidates[other, 1] < min(MIN_CONTINUATION_SIMILARITY, rule.threshold)
                    and variants[truncated, IDENTITY] != to_int64(items.bands[row, 0])
                ):
                    candidates[index, 2] = -1
    if rule.has_word_features:
        _reject_clusters_with_other_numbers(lsh, items, row, candidates, count)
    return count


@compile_kernel
def assign_clusters(
    lsh: LshIndex, items: ItemBatch, rule: Rule, candidates: Integers, output: Integers
) -> None:
    """Fill each item's row of `output` with its cluster, its drift and whether the cluster existed."""
    slots, variants = lsh.slots, lsh.variants
    for row in range(len(items.bands)):
        for column in range(items.bands.shape[1] if row + 2 < len(items.bands) else 0):
            prefetch(slots, _get_first_slot(slots, items.bands[row + 2, column]))
        identity = items.bands[row, 0]
        if identity == 0:
            continue
        variant = _find_variant(slots, variants, identity, items.truncation_offsets[row], 0)
        if variant:
            output[row, 0], output[row, 1], output[row, 2] = (
                variants[variant, CLUSTER],
                variants[variant, DRIFT],
                1,
            )
            continue
        count = score_candidates(lsh, items, row, rule, candidates)
        cluster, best_score = to_int64(identity), -1
        for index in range(count):
            # Similarity decides, then the lower drift, then the lower cluster id.
            score = candidates[index, 1] * 4 * SCALE - candidates[index, 2]
            candidate_cluster = variants[candidates[index, 0], CLUSTER]
            if candidates[index, 2] >= 0 and (
                score > best_score or (score == best_score and candidate_cluster < cluster)
            ):
                cluster, best_score = candidate_cluster, score
        drift = 2 * SCALE if best_score >= 0 else 0
        for index in range(count):
            if candidates[index, 2] >= 0 and variants[candidates[index, 0], CLUSTER] == cluster:
                drift = min(drift, candidates[index, 2])
        output[row, 0], output[row, 1], output[row, 2] = cluster, drift, best_score >= 0
        _insert_variant(lsh, items, row, cluster, drift, to_int64(1))


@compile_kernel
def insert_variants(lsh: LshIndex, items: ItemBatch, clusters: Integers, drifts: Integers) -> None:
    for row in range(len(items.bands)):
        identity, truncation = items.bands[row, 0], items.truncation_offsets[row]
        if identity and not _find_variant(lsh.slots, lsh.variants, identity, truncation, clusters[row]):
            _insert_variant(lsh, items, row, clusters[row], drifts[row], to_int64(0))


@compile_inline
def _is_band_cached(slots: Hashes, variants: Integers, band: np.uint64) -> bool:
    """Return whether the band's bucket is full, or was looked up for an earlier item."""
    slot, weight = _get_first_slot(slots, band), 0
    while slots[slot]:
        if (slots[slot] ^ band) >> U64(32) == 0:
            weight += 1 + BUCKET_SIZE * variants[to_int64(slots[slot] & U64(0xFFFFFFFF)), LOOKED_UP]
        slot = _get_next_slot(slots, slot)
    return weight >= BUCKET_SIZE


@compile_kernel
def get_uncached_bands(lsh: LshIndex, items: ItemBatch, output: Hashes) -> None:
    """Write to `output` the bands that need a server query. Cached bands and full buckets stay 0."""
    slots, variants = lsh.slots, lsh.variants
    for row in range(len(items.bands)):
        if not _find_variant(slots, variants, items.bands[row, 0], items.truncation_offsets[row], 0):
            for column in range(items.bands.shape[1]):
                band = items.bands[row, column]
                if band and (column == 0 or not _is_band_cached(slots, variants, band)):
                    output[row, column] = band
