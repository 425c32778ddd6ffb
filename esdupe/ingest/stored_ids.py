"""Resolution of an input's ids against the documents of an index."""

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from itertools import batched
from typing import Any

from esdupe.common.json_codec import decode_json
from esdupe.engine import Hit, api
from esdupe.indices.manager import IndexManager
from esdupe.ingest.executor import MAX_CONCURRENT_BATCHES, OrderedExecutor
from esdupe.ingest.filter_set import FilterSet
from esdupe.ingest.other_indices import MAX_IDS_PER_REQUEST, search_other_indices
from esdupe.records import Batch
from esdupe.records.extractor import Extractor, extract_texts
from esdupe.records.id_collisions import CollisionResolver
from esdupe.records.post_identity import (
    PostIdentity,
    append_digest,
    compute_digest,
    join_contents,
    remove_digest,
)
from esdupe.schema.dupe import Dupe, parse_dupe, remove_dupe

_MAX_POSITION_SHIFT = 5_000
_MAX_DEFERRED_SHARE = 0.2  # if more of a batch's ids exist, reading them first is cheaper than a second write


class JobIdResolver:
    """Applies a `StoredIdResolver` to each input of a job, whose batches `executor` writes.

    Reading an id costs the server a fifth of a write. While few ids exist, a batch is therefore written
    first, and only the rows that this defers are resolved.
    """

    def __init__(
        self, create_resolver: Callable[[bool], StoredIdResolver], executor: OrderedExecutor, is_new: bool
    ) -> None:
        """`create_resolver` takes `is_stream`. `is_new` means that the index does not exist yet."""
        self._create_resolver, self._executor, self._is_index_new = create_resolver, executor, is_new
        self._origin: str | None = None
        self._resolver: StoredIdResolver | None = None
        self._recent_ids: deque[set[str]] = deque(maxlen=MAX_CONCURRENT_BATCHES)

    def resolve_ids(self, batch: Batch, is_stream: bool) -> StoredIdResolver | None:
        """Resolve the ids of the next `batch`, or return the resolver of its deferred rows."""
        # The first input of a new index has nothing to collide with.
        if batch.origin != self._origin and (self._origin or not self._is_index_new):
            self._resolver = self._create_resolver(is_stream)
        self._origin = batch.origin
        ids = list(map(str, batch.ids))
        own_ids = list(map(remove_digest, ids))
        related_ids = {*ids, *own_ids} - {""}
        can_defer = self._resolver and self._resolver.can_defer and ids == own_ids
        if self._resolver and not can_defer:
            if not all(related_ids.isdisjoint(recent_ids) for recent_ids in self._recent_ids):
                self._executor.wait_for_all()
            self._resolver.resolve_ids(batch)
        self._recent_ids.append(related_ids)
        return self._resolver if can_defer else None


class StoredIdResolver:
    """Gives each record of one input the id under which the index holds its post, or else an unused one.

    It is thread-safe. `is_stream` and `notify` are as for `CollisionResolver`.
    """

    def __init__(
        self, manager: IndexManager, filters: FilterSet, is_stream: bool, notify: Callable[[str], None]
    ) -> None:
        self._manager, self._filters = manager, filters
        self._collisions = CollisionResolver(self._fetch_posts, is_stream, notify)
        self._lock = threading.Lock()
        self._batch: Batch
        self._is_first_batch = True
        self._has_positional_ids = False
        self._position_shift = 0
        self._last_position = self._index_in_position = 0
        self._found_count, self._found_share = 0, 0.0

    @property
    def can_defer(self) -> bool:
        """Whether the next batch probably needs no change of ids, if they are all the records' own."""
        return (
            not (self._is_first_batch or self._has_positional_ids) and self._found_share < _MAX_DEFERRED_SHARE
        )

    def resolve_ids(self, batch: Batch) -> None:
        """Change the ids of `batch` in place."""
        with self._lock:
            self._batch, self._found_count = batch, 0
            self._collisions.resolve_ids(batch, self._find_older_ids)
            self._found_share = self._found_count / len(batch)

    def resolve_deferred(self, batch: Batch, rows: list[int]) -> Batch:
        """Return the `rows` of `batch`, with their ids resolved."""
        columns = ("positions", "documents", "encoded", "ids", "texts", "times", "authors")
        selected: dict[str, Any] = {name: [getattr(batch, name)[row] for row in rows] for name in columns}
        deferred = replace(batch, failures=[], **selected)
        self.resolve_collisions(deferred)
        self._found_share = len(rows) / len(batch)
        return deferred

    def resolve_collisions(self, batch: Batch) -> None:
        """Like `resolve_ids`, without a lookup of the ids that version 0.1 generated."""
        with self._lock:
            self._batch = batch
            self._collisions.resolve_ids(batch)

    def _find_older_ids(self, batch: Batch, new_rows: list[int]) -> dict[int, str]:
        """Find the posts that version 0.1 stored under a digest of their JSON, and its position or id."""
        indices_in_position = list(map(self._advance_position, batch.positions))

        def compute_positional_id(row: int, shift: int) -> str:
            position = b"%d.%d" % (batch.positions[row] - shift, indices_in_position[row])
            return compute_digest(position, batch.encoded[row])

        def find_positional_ids(rows: list[int], shift: int) -> dict[int, str]:
            return self._filter_existing({row: compute_positional_id(row, shift) for row in rows})

        own_ids = {row: remove_digest(str(batch.ids[row])) for row in new_rows}
        derived_rows = [row for row in new_rows if own_ids[row] not in ("", batch.ids[row])]
        idless_rows = [row for row in new_rows if not own_ids[row]]
        # That version also missed or discarded some ids. The first batch shows whether it did in this input.
        rows = new_rows if self._is_first_batch or self._has_positional_ids else idless_rows
        found = find_positional_ids(rows, self._position_shift)
        if self._is_first_batch and idless_rows and idless_rows[-1] not in found:
            # A later export has new rows on top, which shift all other positions equally.
            last_row = idless_rows[-1]
            shifts = range(1, min(batch.positions[last_row], _MAX_POSITION_SHIFT))
            if matches := self._filter_existing({s: compute_positional_id(last_row, s) for s in shifts}):
                shifted = find_positional_ids(rows, min(matches))
                if len(shifted) > len(found):
                    found, self._position_shift = shifted, min(matches)
        self._has_positional_ids |= bool(found)
        self._is_first_batch = False
        return found | self._filter_existing(
            {row: append_digest(own_ids[row], batch.encoded[row]) for row in derived_rows}
        )

    def _advance_position(self, position: int) -> int:
        """Return the record's index among those at `position`: the posts of one API page share a position."""
        self._index_in_position = self._index_in_position + 1 if position == self._last_position else 0
        self._last_position = position
        return self._index_in_position

    def _filter_existing(self, ids: dict[int, str]) -> dict[int, str]:
        existing_ids = {hit.id for hit in self._fetch_hits(ids.values())}
        return {key: id for key, id in ids.items() if id in existing_ids}

    def _fetch_posts(self, ids: Collection[str]) -> dict[str, PostIdentity]:
        stored_fields, groups = self._manager.get_stored_fields(), defaultdict(list)
        for hit in self._fetch_hits(ids):
            dupe = parse_dupe(hit.source) or Dupe()
            fields = dupe.fields or (stored_fields if stored_fields.text else self._batch.fields)
            groups[fields].append((hit.id, dupe, remove_dupe(hit.source or b"{}")))
        posts = {}
        for fields, group in groups.items():
            documents = [decode_json(source) | (dupe.unmapped or {}) for _, dupe, source in group]
            contents = join_contents(extract_texts(documents, fields), documents, self._batch.fields)
            # `dupe` is missing or stale after a write by another program.
            extractor = Extractor(fields, strict_zones=False)
            authors, times = extractor.extract_authors(documents), extractor.extract_times(documents)
            for (id, dupe, source), content, author, time in zip(
                group, contents, authors, times, strict=True
            ):
                posts[id] = PostIdentity(content, author, dupe.time or time, hash(source))
        self._found_count += len(posts)
        return posts

    def _fetch_hits(self, ids: Iterable[str]) -> list[Hit]:
        """Read the write index in real time, since its latest documents may not be searchable yet."""
        manager, hits = self._manager, []
        for group in batched(set(ids), MAX_IDS_PER_REQUEST):
            index = manager.prepare_write_index(self._batch.fields)
            hits += search_other_indices(manager, self._filters, index, group, source=True)
            routing = index.aliases.get(manager.write_name, {}).get("index_routing")
            addresses = [Hit(index.name, id, routing) for id in group]
            hits += filter(None, api.fetch_documents(manager.engine, addresses))
        return hits
