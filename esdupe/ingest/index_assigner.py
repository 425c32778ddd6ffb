"""Assigns clusters from an index, plus a cache of the writes that its searches cannot see yet."""

import math
import threading
import time
from collections import deque
from copy import deepcopy
from datetime import timedelta
from typing import NamedTuple

from esdupe.clusters.clusterer import Assignment, Clusterer
from esdupe.clusters.kernels import ItemBatch
from esdupe.clusters.modality import Modality
from esdupe.indices.manager import IndexManager
from esdupe.ingest.assigner import Assigner, PendingBatch
from esdupe.ingest.candidates import LookupScope, fetch_candidates
from esdupe.ingest.filter_set import FilterSet

CACHE_TTL_SECONDS = 40
MAX_CACHE_BYTES = 128 * 2**20
DETACHED_BATCH_TTL_SECONDS = 60  # the time that a caller has to write what `enrich` returned
MAX_DETACHED_BYTES = 50 * 2**20  # beyond this the oldest are dropped, and left to reconciliation

_BATCH_OVERHEAD_BYTES = 2000


class _DetachedBatch(NamedTuple):
    """What the cache needs of a batch that its caller writes. It holds no documents."""

    items: dict[Modality, ItemBatch]
    assignments: dict[Modality, Assignment]
    expires_at: float
    size_in_bytes: int


class IndexAssigner(Assigner):
    """Treats memory as a cache of an index. Thread-safe: look-ups run concurrently, assignments serially."""

    def __init__(self, manager: IndexManager, window: timedelta | None) -> None:
        super().__init__()
        self._manager, self._window = manager, window
        self._lock = threading.RLock()
        self._unwritten: dict[PendingBatch, None] = {}  # an ordered set
        self._detached: deque[_DetachedBatch] = deque()
        self._detached_bytes = 0
        self._cache_generation, self._cache_expires_at = 0, -math.inf
        self._cached_uuids: set[str] = set()
        self._is_cache_cold = True
        self._last_arrival = 0
        self.filters = FilterSet(manager)  # empty outside a session
        self.session_lock = threading.Lock()  # held by the session that manages `filters`

    @property
    def has_unwritten_batches(self) -> bool:
        return bool(self._unwritten)

    def fetch_candidates(self, pending: PendingBatch) -> None:
        with self._lock:
            if self._is_cache_stale():
                self.refresh_and_reset_cache()
            if self._is_cache_cold:  # the other threads wait, or each would fetch the same viral clusters
                self._is_cache_cold = False
                self._load_candidates(pending)
                return
        self._load_candidates(pending)

    def assign_clusters(self, pending: PendingBatch) -> None:
        with self._lock:
            if pending.cache_generation != self._cache_generation:  # its candidates went with the old cache
                self._load_candidates(pending)
            super().assign_clusters(pending)
            bands = [items.bands for items in pending.hashed.items.values()]
            self.filters.add_bands(pending.hashed.task.index_name, bands)
            self._unwritten[pending] = None
            pending.first_arrival = max(time.time_ns() // 1000, self._last_arrival + 1)
            self._last_arrival = pending.first_arrival + len(pending.hashed.task.batch)

    def release_batch(self, pending: PendingBatch, is_stored: bool) -> None:
        with self._lock:
            self._unwritten.pop(pending, None)
            if not is_stored:
                self._cache_expires_at = -math.inf

    def expire_batch_later(self, pending: PendingBatch) -> None:
        # A copy, as the features are a view of a buffer that is sized for the worst case.
        items = {modality: deepcopy(arrays) for modality, arrays in pending.hashed.items.items()}
        size = _BATCH_OVERHEAD_BYTES + sum(array.nbytes for arrays in items.values() for array in arrays)
        now = time.monotonic()
        with self._lock:
            self._unwritten.pop(pending, None)
            self._detached.append(
                _DetachedBatch(items, pending.assignments, now + DETACHED_BATCH_TTL_SECONDS, size)
            )
            self._detached_bytes += size
            while len(self._detached) > 1 and (
                self._detached_bytes > MAX_DETACHED_BYTES or self._detached[0].expires_at < now
            ):
                self._detached_bytes -= self._detached.popleft().size_in_bytes

    def refresh_and_reset_cache(self) -> None:
        """Make all completed writes searchable, and keep only the unwritten batches in the cache."""
        with self._lock:
            now, indices = time.monotonic(), self._manager.get_enriched_indices()
            self._manager.refresh_indices(indices)
            uuids = {index.uuid for index in indices}
            if uuids.isdisjoint(self._cached_uuids):  # the index has been replaced
                self._unwritten, self._detached, self._detached_bytes = {}, deque(), 0
            batches = [(batch.items, batch.assignments) for batch in self._detached if batch.expires_at > now]
            batches += [(pending.hashed.items, pending.assignments) for pending in self._unwritten]
            self._clusterers, self._is_cache_cold = {}, True
            for items, assignments in batches:
                for modality, (clusters, drifts, _) in assignments.items():
                    self._get_clusterer(modality).insert_variants(items[modality], clusters, drifts)
            self._cache_generation += 1
            self._cache_expires_at, self._cached_uuids = time.monotonic() + CACHE_TTL_SECONDS, uuids

    def confirm_cache(self) -> None:
        """Keep the cache for longer, since this process has made every write since it was last reset."""
        with self._lock:
            if self._detached or self._cache_expires_at == -math.inf:  # it may hold what was never stored
                self.refresh_and_reset_cache()
            self._cache_expires_at = time.monotonic() + CACHE_TTL_SECONDS

    def _is_cache_stale(self) -> bool:
        return (
            time.monotonic() >= self._cache_expires_at
            or sum(clusterer.size_in_bytes for clusterer in self._clusterers.values()) > MAX_CACHE_BYTES
            or {index.uuid for index in self._manager.get_enriched_indices()} != self._cached_uuids
        )

    def _load_candidates(self, pending: PendingBatch) -> None:
        task = pending.hashed.task
        scope = LookupScope(
            self._manager.get_enriched_indices(), self._window, task.batch.times, task.index_name
        )
        pending.cache_generation = self._cache_generation
        for modality, items in pending.hashed.items.items():
            # Most Bloom filter hits are exact duplicates. Query the identity band (column 0) first, and
            # then the LSH bands of the remaining documents.
            for column_count in (1, None) if self.filters.is_active else (None,):
                with self._lock:
                    bands = self._get_clusterer(modality).get_uncached_bands(items)[:, :column_count]
                lookups = self.filters.plan_lookups(scope, bands)
                if members := fetch_candidates(self._manager.engine, modality, lookups):
                    arrays = modality.build_variant_arrays(members)
                    with self._lock:
                        self._get_clusterer(modality).insert_variants(*arrays)

    def _get_clusterer(self, modality: Modality) -> Clusterer:
        if modality not in self._clusterers:
            self._clusterers[modality] = modality.create_clusterer()
        return self._clusterers[modality]
