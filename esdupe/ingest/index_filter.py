"""A Bloom filter of the bands and ids of one concrete index, with the writes that it is known to cover."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from esdupe.clusters.kernels import Hashes
from esdupe.common.bloom_filter import BloomFilter
from esdupe.indices.checkpoints import is_at_or_after

_ID_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@dataclass
class IndexFilter:
    """Not thread-safe."""

    coverage: list[int]  # for each shard, the sequence number up to which `bloom` holds every write
    bloom: BloomFilter = field(default_factory=BloomFilter)
    has_ids: bool = True  # `coverage` applies to ids as well as to bands
    # Later writes that `bloom` holds too, while those between them and `coverage` are still to be read.
    later_range: tuple[list[int], list[int]] | None = None
    is_frozen: bool = False  # it takes no more keys, for lack of memory
    expects_other_writers: bool = True

    def add_keys(self, keys: Hashes) -> None:
        if not self.is_frozen:
            self.bloom.add(keys)

    def select_bands(self, bands: Hashes) -> Hashes:
        """Return `bands`, with 0 for those that no covered write has."""
        selected, is_set = np.zeros_like(bands), bands != 0
        values = bands[is_set]
        selected[is_set] = values * self.bloom.contains(values)
        return selected

    def covers(self, seq_nos: Sequence[int]) -> bool:
        """Return whether it holds every write up to `seq_nos`, and every key that was added since."""
        return not self.is_frozen and is_at_or_after(self.coverage, seq_nos)

    def extend_coverage(self, after: list[int], until: list[int]) -> None:
        """Record that the keys of every write between `after` and `until` have been added."""
        if self.is_frozen:
            return
        if is_at_or_after(self.coverage, after):
            self.coverage = _take_later(self.coverage, until)
        elif self.later_range and is_at_or_after(self.later_range[1], after):
            self.later_range = self.later_range[0], _take_later(self.later_range[1], until)
        else:
            self.later_range = after, until
        if self.later_range and is_at_or_after(self.coverage, self.later_range[0]):
            self.coverage, self.later_range = _take_later(self.coverage, self.later_range[1]), None


def compute_id_keys(ids: Sequence[str]) -> Hashes:
    """32 bits are enough: a collision costs one needless look-up."""
    checksums = np.fromiter(map(zlib.crc32, map(str.encode, ids)), np.uint64, len(ids))
    keys = checksums * _ID_MULTIPLIER
    return np.asarray(keys ^ keys >> np.uint64(32), np.uint64)


def join_bands(arrays: Sequence[Hashes]) -> Hashes:
    return np.concatenate([np.empty(0, np.uint64), *(bands[bands != 0] for bands in arrays)])


def _take_later(seq_nos: list[int], others: list[int]) -> list[int]:
    return list(map(max, seq_nos, others, strict=True))
