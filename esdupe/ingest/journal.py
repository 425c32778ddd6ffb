"""The writes that a job has made in one interval, so that it need not read them again."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from itertools import repeat

import numpy as np

from esdupe.clusters.kernels import Integers
from esdupe.engine import Hit

MAX_WRITES = 1_000_000  # about 70 MB; a write that is not kept is checked like another writer's


class WriteJournal:
    """Writes may be added from several threads. A bulk response gives a sequence number, but no shard."""

    def __init__(self) -> None:
        self.write_count = 0
        self._lock = threading.Lock()
        self._seq_nos: dict[str, list[Integers]] = defaultdict(list)  # by index name
        self._hashes: set[int] = set()

    def add_writes(self, index_name: str, ids: Sequence[str], seq_nos: Sequence[int]) -> None:
        with self._lock:
            self.write_count += len(ids)
            if self.write_count <= MAX_WRITES:
                self._seq_nos[index_name].append(np.array(seq_nos, np.int64))
                self._hashes.update(map(hash, zip(repeat(index_name), ids, seq_nos, strict=False)))

    def contains(self, hit: Hit) -> bool:
        """`hit` must be sorted by sequence number."""
        return hash((hit.index, hit.id, hit.sort[0])) in self._hashes

    def find_other_seq_nos(self, index_name: str, after: list[int], until: list[int]) -> list[int] | None:
        """Return each sequence number in the range that a shard gave to another write, or None for all."""
        arrays, first = self._seq_nos[index_name], min(after) + 1
        span = max(until) + 1 - first
        if not 0 < span < 4 * sum(map(len, arrays)):
            return None
        write_counts = np.zeros(span, np.int64)
        for shard_after, shard_until in zip(after, until, strict=True):
            write_counts[shard_after + 1 - first : shard_until + 1 - first] += 1
        own_counts = np.bincount(np.concatenate(arrays) - first, minlength=span)[:span]
        return list((np.flatnonzero(write_counts > own_counts) + first).tolist())
