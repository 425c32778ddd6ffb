"""Positions in the change feed: where the shards are now, and how far each job has read."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from esdupe.engine import Engine, api
from esdupe.indices.metadata import IndexMetadata
lazy from esdupe.indices.manager import IndexManager

SAVE_INTERVAL_SECONDS = 5


@dataclass(frozen=True)
class GlobalCheckpoints:
    """For each index's UUID and each shard, the sequence number up to which every write is complete."""

    seq_nos: dict[str, list[int]]
    is_idle: bool = True  # no write was in progress

    def get_shards(self, index: IndexMetadata) -> list[int]:
        """Return the checkpoints of `index`, which are all -1 if it is newer than these."""
        return self.seq_nos.get(index.uuid) or [-1] * index.shard_count

    def count_writes_since(self, earlier: GlobalCheckpoints) -> int:
        return sum(
            sum(shards) - sum(earlier.seq_nos.get(uuid, [-1] * len(shards)))
            for uuid, shards in self.seq_nos.items()
        )

    def is_at_or_after(self, other: GlobalCheckpoints) -> bool:
        """Return whether no shard of an index that both have is behind its position in `other`."""
        uuids = self.seq_nos.keys() & other.seq_nos.keys()
        return all(is_at_or_after(self.seq_nos[uuid], other.seq_nos[uuid]) for uuid in uuids)


def is_at_or_after(seq_nos: Sequence[int], others: Sequence[int]) -> bool:
    """Return whether no shard is behind its sequence number in `others`."""
    return all(own >= other for own, other in zip(seq_nos, others, strict=True))


def fetch_global_checkpoints(engine: Engine, indices: Sequence[IndexMetadata]) -> GlobalCheckpoints:
    """After a refresh that follows this call, searches see every write up to the result."""
    positions = api.fetch_shard_positions(engine, {index.name: index.shard_count for index in indices})
    return GlobalCheckpoints(
        {index.uuid: [shard.global_checkpoint for shard in positions[index.name]] for index in indices},
        all(shard.global_checkpoint == shard.max_seq_no for shards in positions.values() for shard in shards),
    )


class JobCheckpoint:
    """The last sequence number that a job has processed in each shard of `index`, stored in `holder`."""

    def __init__(self, job: str, index: IndexMetadata, holder: IndexMetadata) -> None:
        self.job, self.index, self.holder = job, index, holder
        self.seq_nos = list(holder.get_checkpoint(job, index.shard_count))
        self.retry_ids = holder.state.retry_ids.get(job, [])  # replaced, never mutated
        self.saved_state = list(self.seq_nos), self.retry_ids

    def advance_shards(self, seq_nos: Iterable[tuple[int, int]]) -> None:
        for shard, seq_no in seq_nos:
            self.seq_nos[shard] = max(self.seq_nos[shard], seq_no)

    def merge_stored(self, holder: IndexMetadata) -> None:
        """Skip what other workers of the same job have processed."""
        self.advance_shards(enumerate(holder.get_checkpoint(self.job, self.index.shard_count)))


class CheckpointStore:
    """The checkpoints of one run."""

    def __init__(self, manager: IndexManager) -> None:
        self._manager = manager
        self._checkpoints: dict[str, JobCheckpoint] = {}
        self._saved_at = time.monotonic()

    def get_checkpoint(
        self, job: str, index: IndexMetadata, holder: IndexMetadata | None = None
    ) -> JobCheckpoint:
        if index.uuid not in self._checkpoints:
            self._checkpoints[index.uuid] = JobCheckpoint(job, index, holder or index)
        checkpoint = self._checkpoints[index.uuid]
        checkpoint.index = index  # its settings may have changed
        return checkpoint

    def save_if_due(self) -> None:
        if time.monotonic() - self._saved_at > SAVE_INTERVAL_SECONDS:
            self.save_all()

    def save_all(self) -> None:
        for checkpoint in self._checkpoints.values():
            seq_nos, retry_ids = checkpoint.seq_nos, checkpoint.retry_ids
            if (seq_nos, retry_ids) != checkpoint.saved_state:
                merged = self._manager.store_checkpoint(checkpoint.holder, checkpoint.job, seq_nos, retry_ids)
                checkpoint.advance_shards(enumerate(merged))
                checkpoint.saved_state = merged, retry_ids
        self._saved_at = time.monotonic()
