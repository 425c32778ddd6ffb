"""Assigns clusters from memory alone."""

from dataclasses import dataclass, field

from esdupe.clusters.clusterer import Assignment, Clusterer
from esdupe.clusters.modality import Modality
from esdupe.ingest.enricher import HashedBatch


@dataclass(eq=False)
class PendingBatch:
    """The state of a batch between its look-up and its write."""

    hashed: HashedBatch
    cache_generation: int = -1  # of the cache that its look-up relied on
    assignments: dict[Modality, Assignment] = field(default_factory=dict)
    first_arrival: int | None = None


class Assigner:
    """Keeps every variant in memory, so it has no candidates to fetch. Not thread-safe."""

    def __init__(self, input_bytes: int = 0) -> None:
        """`input_bytes` is the size of the whole input, if known, from which memory is reserved."""
        self._clusterers: dict[Modality, Clusterer] = {}
        self._input_bytes = input_bytes

    def fetch_candidates(self, pending: PendingBatch) -> None:
        pass

    def assign_clusters(self, pending: PendingBatch) -> None:
        for modality, items in pending.hashed.items.items():
            if modality not in self._clusterers:
                batch_bytes = sum(map(len, pending.hashed.task.batch.encoded)) + 1
                expected_count = len(items.bands) * self._input_bytes // batch_bytes
                self._clusterers[modality] = modality.create_clusterer(expected_count)
            pending.assignments[modality] = self._clusterers[modality].assign_clusters(items)

    def release_batch(self, pending: PendingBatch, is_stored: bool) -> None:
        pass

    def expire_batch_later(self, pending: PendingBatch) -> None:
        pass
