"""The Bloom filters of the indices behind a name, which spare the server most look-ups.

Most posts are new, and a look-up that finds nothing costs the server as much as one that succeeds. A filter
answers for the writes up to its coverage, and the server is asked about the tail after it.
"""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from esdupe.clusters.kernels import Hashes
from esdupe.indices.checkpoints import GlobalCheckpoints, fetch_global_checkpoints, is_at_or_after
from esdupe.indices.manager import IndexManager
from esdupe.indices.metadata import IndexMetadata
from esdupe.ingest.candidates import Lookup, LookupScope, get_modalities
from esdupe.ingest.changed_posts import ChangedPosts, hash_members, iter_changed_posts
from esdupe.ingest.filter_loading import FilterLoader
from esdupe.ingest.index_filter import IndexFilter, compute_id_keys, join_bands
from esdupe.schema.dupe import Dupe

MAX_FILTER_BYTES = 256 * 2**20  # in all; beyond this, the filters of the oldest indices are dropped


class FilterSet:
    """Thread-safe, but only one thread may call the methods that change coverage."""

    def __init__(self, manager: IndexManager) -> None:
        self._manager, self._loader = manager, FilterLoader(manager)
        self._lock = threading.RLock()
        self._filters: dict[str, IndexFilter] = {}  # by UUID
        self._known_uuids: set[str] = set()  # of the indices that existed at the last `prepare_filters`

    @property
    def is_active(self) -> bool:
        return bool(self._filters)

    def prepare_filters(self, current: GlobalCheckpoints, max_reads: int) -> None:
        """Load or build filters, and advance them towards `current`, at the cost of `max_reads` documents."""
        indices = self._get_indices_newest_first()
        with self._lock:
            live_uuids = {index.uuid for index in indices}
            self._filters = {uuid: own for uuid, own in self._filters.items() if uuid in live_uuids}
            self._known_uuids = set(current.seq_nos)
        self._manager.refresh_indices(indices)
        for index in indices:
            until = current.get_shards(index)
            if index.uuid not in self._filters:
                free_bytes = MAX_FILTER_BYTES - self._count_bytes()
                if not (loaded := self._loader.load_filter(index, until, max_reads, free_bytes)):
                    continue
                with self._lock:
                    self._filters[index.uuid] = loaded
            max_reads -= self._read_uncovered(index, until, max_reads)

    def set_expected_writers(self, start: GlobalCheckpoints, busy_uuids: set[str]) -> None:
        """Skip the tail of each index that is covered up to `start`, unless others are writing to it."""
        with self._lock:
            for uuid, own in self._filters.items():
                is_covered = uuid in start.seq_nos and own.covers(start.seq_nos[uuid])
                own.expects_other_writers = uuid in busy_uuids or not is_covered

    def extend_coverage(self, start: GlobalCheckpoints, end: GlobalCheckpoints, has_ids: bool) -> None:
        """Record that the bands of every write between them have been added, and with `has_ids` their ids."""
        with self._lock:
            for uuid, until in end.seq_nos.items():
                if own := self._filters.get(uuid):
                    after = start.seq_nos.get(uuid, [-1] * len(until))
                    own.has_ids &= has_ids or after == until
                    own.extend_coverage(after, until)

    def save_filters(self, *, is_final: bool) -> None:
        indices = self._manager.get_enriched_indices()
        for index in indices:
            if own := self._filters.get(index.uuid):
                self._loader.save_filter(index, own, is_final)

    def clear_filters(self) -> None:
        with self._lock:
            self._filters, self._loader = {}, FilterLoader(self._manager)

    def add_bands(self, index_name: str | None, arrays: Sequence[Hashes]) -> None:
        if self.is_active:
            self._add_keys(index_name, join_bands(arrays))

    def add_ids(self, index_name: str, ids: Sequence[str]) -> None:
        if self.is_active:
            self._add_keys(index_name, compute_id_keys(ids))

    def add_dupes(self, index_name: str, dupes: Sequence[Dupe]) -> None:
        if self.is_active:
            groups = hash_members(get_modalities(self._manager.get_layout().require_config()), dupes)
            self.add_bands(index_name, [group.items.bands for group in groups])

    def add_posts(self, index: IndexMetadata, posts: ChangedPosts) -> None:
        self.add_bands(index.name, posts.bands)
        self.add_ids(index.name, posts.ids)

    def plan_lookups(self, scope: LookupScope, bands: Hashes) -> list[Lookup]:
        """Return the look-ups that find what a search for all `bands` in `scope` would."""
        lookups, unfiltered = [], []
        with self._lock:
            for index in scope.indices:
                if not (own := self._filters.get(index.uuid)):
                    unfiltered.append(index)
                    continue
                index_scope, selected = replace(scope, indices=[index]), own.select_bands(bands)
                lookups.append((index_scope, selected))
                if own.expects_other_writers or own.is_frozen:
                    lookups.append((replace(index_scope, after_seq_no=min(own.coverage)), bands ^ selected))
        return [*lookups, (replace(scope, indices=unfiltered), bands)]

    def plan_checks(self, scope: LookupScope, bands: Hashes, start: GlobalCheckpoints) -> list[Lookup]:
        """Return the look-ups for stored items of `scope.write_index` that have not been added yet.

        They find each document that shares a band and is among the items, was written before `start`, or
        has been added since.
        """
        values, counts = np.unique(bands, return_counts=True)
        repeated_bands = bands * np.isin(bands, values[counts > 1])
        lookups, unfiltered = [], []
        with self._lock:
            for index in scope.indices:
                if (own := self._filters.get(index.uuid)) and own.covers(start.get_shards(index)):
                    selected = own.select_bands(bands)
                    if index.name == scope.write_index:
                        selected |= repeated_bands
                    lookups.append((replace(scope, indices=[index]), selected))
                else:
                    unfiltered.append(index)
        return [*lookups, (replace(scope, indices=unfiltered), bands)] if unfiltered else lookups

    def iter_id_lookups(
        self, indices: Sequence[IndexMetadata], ids: Sequence[str]
    ) -> Iterator[tuple[list[IndexMetadata], list[str]]]:
        """Yield indices, in which every write is searchable, and those of `ids` that they may hold."""
        with self._lock:
            filters = {uuid: own for uuid, own in self._filters.items() if own.has_ids}
        filtered = [index for index in indices if index.uuid in filters]
        current = fetch_global_checkpoints(self._manager.engine, filtered)
        keys = compute_id_keys(ids if filtered else ())
        unfiltered = []
        for index in indices:
            own = filters.get(index.uuid)
            if own and current.is_idle and is_at_or_after(own.coverage, current.seq_nos[index.uuid]):
                with self._lock:
                    rows = np.flatnonzero(own.bloom.contains(keys)).tolist()
                if rows:
                    yield [index], [ids[row] for row in rows]
            else:
                unfiltered.append(index)
        if unfiltered:
            self._manager.refresh_indices(unfiltered)
            yield unfiltered, list(ids)

    def _read_uncovered(self, index: IndexMetadata, until: list[int], max_reads: int) -> int:
        """Add the writes after the filter's coverage, and return how many were read."""
        own, read_count = self._filters.get(index.uuid), 0
        if not own or own.is_frozen or max_reads <= 0:
            return 0
        for end in [own.later_range[0], until] if own.later_range else [until]:
            for posts in iter_changed_posts(self._manager, index, list(own.coverage), end):
                self.add_posts(index, posts)
                with self._lock:
                    reached = [posts.last_seq_nos.get(*position) for position in enumerate(own.coverage)]
                    own.extend_coverage(own.coverage, reached)
                read_count += len(posts.ids)
                if read_count >= max_reads:
                    return read_count
        return read_count

    def _add_keys(self, index_name: str | None, keys: Hashes) -> None:
        indices = self._get_indices_newest_first()
        index = next((index for index in indices if index.name == index_name), None)
        with self._lock:
            if index and index.uuid not in self._known_uuids:  # created by a rollover
                self._known_uuids.add(index.uuid)
                self._filters[index.uuid] = IndexFilter([-1] * index.shard_count)
            if not index or not (own := self._filters.get(index.uuid)):
                return
            own.add_keys(keys)
            others = [other.uuid for other in indices if other is not index]
            while others and self._count_bytes() > MAX_FILTER_BYTES:
                self._filters.pop(others.pop(), None)
            # Its last layer is filled first.
            own.is_frozen |= self._count_bytes() > MAX_FILTER_BYTES and own.bloom.remaining_capacity <= 0

    def _count_bytes(self) -> int:
        with self._lock:
            return sum(own.bloom.size_in_bytes for own in self._filters.values())

    def _get_indices_newest_first(self) -> list[IndexMetadata]:
        indices = self._manager.get_enriched_indices()
        return sorted(indices, key=lambda index: -int(index.settings.get("index.creation_date", 0)))
