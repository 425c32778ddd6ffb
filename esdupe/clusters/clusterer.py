"""An LSH index that grows as items are assigned to clusters."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from esdupe.clusters import kernels
from esdupe.clusters.kernels import Hashes, Integers, ItemBatch, LshIndex

_MAX_LOAD_FACTOR = 0.6
_SLOTS_PER_ITEM = 24
_MAX_GROWTH_FACTOR = 16  # in one step, since the first items may be unlike the rest


class Assignment(NamedTuple):
    """One element for each item. An item with no content has cluster 0."""

    clusters: Integers
    drifts: Integers
    repeats: Integers  # 0 if the item founded its cluster, else 1


class ClusterCandidate(NamedTuple):
    """A variant through which an item may join a cluster, and the drift that the item would have."""

    cluster: int
    drift: int
    identity: int


class Clusterer:
    """Not thread-safe. Memory grows with the distinct variants, by about 300 bytes for a short post."""

    def __init__(self, rule: kernels.Rule, expected_count: int = 0) -> None:
        """`expected_count` estimates the number of items, so that the arrays grow in fewer steps."""
        self._rule, self._expected_count, self._item_count = rule, expected_count, 0
        self._candidates = np.empty((32 * kernels.BUCKET_SIZE, 3), np.int64)
        self._lsh = LshIndex(
            np.zeros(1024 + _SLOTS_PER_ITEM * min(expected_count, 2**17), np.uint64),
            np.empty((64, kernels.VARIANT_COLUMN_COUNT), np.int64),
            np.empty(1024, np.uint32),
            np.array([0, 1, 0], np.int64),
        )

    @property
    def size_in_bytes(self) -> int:
        return sum(array.nbytes for array in self._lsh)

    def assign_clusters(self, items: ItemBatch) -> Assignment:
        """Assign the items in order, each of them seeing those before it."""
        self._reserve_capacity(items)
        output = np.zeros((len(items.bands), 3), np.int64)
        kernels.assign_clusters(self._lsh, items, self._rule, self._candidates, output)
        return Assignment(*output.T)

    def insert_variants(self, items: ItemBatch, clusters: Integers, drifts: Integers) -> None:
        """Add items that already have their clusters."""
        self._reserve_capacity(items)
        kernels.insert_variants(
            self._lsh, items, np.ascontiguousarray(clusters), np.ascontiguousarray(drifts)
        )

    def get_uncached_bands(self, items: ItemBatch) -> Hashes:
        """Return the items' bands, with 0 for those that need no look-up on the server."""
        output = np.zeros_like(items.bands)
        kernels.get_uncached_bands(self._lsh, items, output)
        return output

    def find_candidates(self, items: ItemBatch, row: int) -> list[ClusterCandidate]:
        count = kernels.score_candidates(self._lsh, items, row, self._rule, self._candidates)
        variants = self._lsh.variants
        return [
            ClusterCandidate(
                variants.item(variant, kernels.CLUSTER), drift, variants.item(variant, kernels.IDENTITY)
            )
            for variant, _, drift in self._candidates[:count].tolist()
            if drift >= 0
        ]

    def _reserve_capacity(self, items: ItemBatch) -> None:
        slots, variants, features, used_counts = self._lsh
        self._item_count += len(items.bands)
        factor = min(max(2, 1.2 * self._expected_count / (self._item_count + 1)), _MAX_GROWTH_FACTOR)
        band_count = int(used_counts[0]) + np.count_nonzero(items.bands)
        if band_count > _MAX_LOAD_FACTOR * len(slots):
            slots = np.zeros(int(factor * band_count / _MAX_LOAD_FACTOR), np.uint64)
            kernels.rehash_slots(self._lsh.slots, slots)
        variants = _grow_array(variants, used_counts[1], len(items.bands), factor)
        features = _grow_array(features, used_counts[2], len(items.features), factor)
        self._lsh = LshIndex(slots, variants, features, used_counts)


def _grow_array(array: NDArray[Any], used_count: int, added_count: int, factor: float) -> NDArray[Any]:
    if used_count + added_count <= len(array):
        return array
    larger = np.empty((int(factor * (used_count + added_count)), *array.shape[1:]), array.dtype)
    larger[:used_count] = array[:used_count]
    return larger
