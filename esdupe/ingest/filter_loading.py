"""Decides when an index's Bloom filter is worth loading, building and saving."""

from esdupe.engine import api
from esdupe.errors import ServerError, UnsafeRewriteError
from esdupe.indices import filter_snapshots
from esdupe.indices.checkpoints import fetch_global_checkpoints, is_at_or_after
from esdupe.indices.filter_snapshots import Manifest
from esdupe.indices.manager import IndexManager
from esdupe.indices.metadata import IndexMetadata
from esdupe.ingest.changed_posts import iter_changed_posts
from esdupe.ingest.index_filter import IndexFilter, join_bands
from esdupe.schema.fields import CLUSTER

BYTES_PER_POST = 17
SNAPSHOT_BYTES_PER_READ = 5_000  # take as long to load as one document of the change feed
MIN_READS_TO_BUILD_GRADUALLY = 100_000  # only a large load repays a filter that it cannot build at once
MIN_WRITES_TO_SAVE = 50_000  # fewer are read about as fast as a snapshot is stored
MIN_WRITES_TO_SAVE_EARLY = 2_000_000  # while the load continues
VERIFIED_WRITE_COUNT = 200  # the last writes of each shard, which a snapshot must contain


class FilterLoader:
    def __init__(self, manager: IndexManager) -> None:
        self._manager, self._engine = manager, manager.engine
        self._saved_write_counts: dict[str, int] = {}

    def load_filter(
        self, index: IndexMetadata, current: list[int], max_reads: int, max_bytes: int
    ) -> IndexFilter | None:
        """Return the snapshot or an empty filter, or None if it would cost more than the limits allow.

        `index` must have been refreshed since its checkpoints `current`.
        """
        write_count = _count_writes(current)
        if not write_count:
            return IndexFilter(current)
        manifest = filter_snapshots.fetch_manifest(self._engine, index.uuid)
        if manifest and manifest.checksum == self._get_checksum():
            if manifest.size_in_bytes > min(max_bytes, max_reads * SNAPSHOT_BYTES_PER_READ + 2**20):
                return None
            if loaded := self._load_snapshot(index, manifest):
                self._saved_write_counts[index.uuid] = _count_writes(loaded.coverage)
                return loaded
        if not self._has_enriched_documents(index):
            return IndexFilter(current, has_ids=False)
        is_affordable = max_reads >= min(write_count, MIN_READS_TO_BUILD_GRADUALLY)
        if is_affordable and write_count * BYTES_PER_POST <= max_bytes:
            return IndexFilter([-1] * index.shard_count)
        return None

    def save_filter(self, index: IndexMetadata, own: IndexFilter, is_final: bool) -> None:
        """Keys that other threads add meanwhile do no harm, since coverage does not change."""
        write_count = _count_writes(own.coverage)
        min_count = MIN_WRITES_TO_SAVE if is_final else MIN_WRITES_TO_SAVE_EARLY
        if write_count - self._saved_write_counts.get(index.uuid, 0) < min_count:
            return
        self._saved_write_counts[index.uuid] = write_count
        manifest = Manifest(self._manager.name, index.uuid, self._get_checksum(), own.coverage, own.has_ids)
        stored = filter_snapshots.fetch_manifest(self._engine, index.uuid)
        is_comparable = stored and stored.checksum == manifest.checksum
        if stored and is_comparable and write_count - _count_writes(stored.coverage) < min_count:
            return  # another writer has saved it
        if self._can_read_all_documents(index):
            uuids = [other.uuid for other in self._manager.get_layout().indices]
            filter_snapshots.store_snapshot(self._engine, manifest, own.bloom, uuids)

    def _load_snapshot(self, index: IndexMetadata, manifest: Manifest) -> IndexFilter | None:
        """An index whose disk was rolled back reuses its sequence numbers for other posts."""
        bloom = filter_snapshots.fetch_bloom_filter(self._engine, manifest)
        if not bloom:
            return None
        # The snapshot may be newer than the caller's checkpoints.
        current = fetch_global_checkpoints(self._engine, [index]).get_shards(index)
        self._manager.refresh_indices([index])
        start = [max(-1, seq_no - VERIFIED_WRITE_COUNT) for seq_no in manifest.coverage]
        if (
            len(current) == len(manifest.coverage)
            and is_at_or_after(current, manifest.coverage)
            and all(
                bloom.contains(join_bands(posts.bands)).all()
                for posts in iter_changed_posts(self._manager, index, start, manifest.coverage)
            )
        ):
            return IndexFilter(manifest.coverage, bloom, manifest.has_ids)
        filter_snapshots.delete_snapshots(self._engine, [index.uuid])
        return None

    def _can_read_all_documents(self, index: IndexMetadata) -> bool:
        """A filter that was built under document-level security would hide posts from other writers."""
        try:
            self._manager.validate_rewrite_access(index)
        except UnsafeRewriteError:
            return False
        except ServerError as error:
            if error.error_type != "cluster_block_exception":  # security is checked before blocks
                raise
        return True

    def _get_checksum(self) -> str:
        config = self._manager.get_layout().require_config()
        return f"{config.format} {config.text_checksum} {config.image_checksum}"

    def _has_enriched_documents(self, index: IndexMetadata) -> bool:
        body = {"query": {"exists": {"field": CLUSTER}}, "size": 1, "_source": False}
        return bool(api.search_index_hits(self._engine, [index.name], body))


def _count_writes(seq_nos: list[int]) -> int:
    return sum(seq_nos) + len(seq_nos)
