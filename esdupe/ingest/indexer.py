"""Writes enriched documents: it creates new ids, and replaces an existing one only if its content differs."""

from collections import defaultdict
from collections.abc import Sequence
from enum import Enum, auto

import msgspec
from msgspec.json import encode
from msgspec.structs import replace

from esdupe.engine import BulkAction, BulkItemResult, Hit, api, search_hits
from esdupe.indices.alias_filters import find_filter_violation, is_filtered
from esdupe.indices.dynamic_mapping import DynamicMapper, find_mapping_conflicts
from esdupe.indices.manager import IndexManager
from esdupe.indices.metadata import IndexMetadata, build_read_params
from esdupe.indices.validation import is_write_blocked
from esdupe.indices.write_alias import build_write_address
from esdupe.ingest.bulk_writes import send_to_index
from esdupe.ingest.filter_set import FilterSet
from esdupe.ingest.other_indices import search_other_indices
from esdupe.ingest.report import Report
from esdupe.ingest.updater import build_seq_no_header
from esdupe.records import Batch, Failure
from esdupe.schema.dupe import Dupe, append_dupe, parse_dupe, remove_dupe

_MAX_CONFLICT_ROUNDS = 20  # for a document that other writers keep changing


class IdState(Enum):
    """What is known about the ids of a batch."""

    NEW = auto()  # generated, so no index has them
    RESOLVED = auto()  # a stored document with one of them is the same post
    UNRESOLVED = auto()  # the rows whose id exists are not written, but listed in `deferred_rows`


class BatchIndexer:
    """Writes one batch to `index`."""

    def __init__(
        self,
        manager: IndexManager,
        mapper: DynamicMapper,
        filters: FilterSet,
        index: IndexMetadata,
        batch: Batch,
        id_state: IdState,
    ) -> None:
        self._manager, self._engine, self._mapper = manager, manager.engine, mapper
        self._filters, self._index, self._batch, self._id_state = filters, index, batch, id_state
        self.deferred_rows: list[int] = []
        self.writes: list[tuple[str, BulkItemResult]] = []  # each id that was sent, with the result
        self._manages_mapping = bool(index.config and index.config.manages_mapping)
        self._routing = index.aliases.get(manager.write_name, {}).get("index_routing")
        self._documents: list[bytes] = []
        self._report = Report()

    def write_documents(self, documents: list[bytes]) -> Report:
        self._documents = documents
        if self._manages_mapping:
            self._mapper.map_new_fields(self._index.name, self._batch)
        rows = self._select_rows_inside_alias()
        last_rows = {str(self._batch.ids[row]): row for row in rows}
        self._report.unchanged = len(rows) - len(last_rows)  # superseded by a later record
        existing = {} if self._id_state is IdState.NEW else self._find_in_other_indices(last_rows)
        new_rows = [row for row in last_rows.values() if row not in existing]
        # Not the user's alias: a rollover could route documents to an index that has no `dupe` mapping yet.
        address = build_write_address(self._index)
        target = {
            "index": self._index.data_stream or address["_index"],
            "params": {"require_alias": address["require_alias"]},
        }
        for _ in range(_MAX_CONFLICT_ROUNDS):
            actions = {row: self._build_create_action(row) for row in new_rows}
            actions |= self._build_replacements(existing)
            results = send_to_index(self._manager, self._index, list(actions.values()), **target)
            self.writes += zip((str(self._batch.ids[row]) for row in actions), results, strict=True)
            new_rows, existing = self._record_results(dict(zip(actions, results, strict=True)), existing)
            if not new_rows and not existing:
                break
        for row in [*new_rows, *existing]:
            self._add_failure(
                row,
                f"version conflict in {_MAX_CONFLICT_ROUNDS} attempts: another writer keeps changing this id",
            )
        return self._report

    def get_dupe(self, row: int) -> Dupe:
        """Return the row's `dupe` as it was last sent."""
        dupe = parse_dupe(self._documents[row])
        assert dupe
        return dupe

    def _select_rows_inside_alias(self) -> Sequence[int]:
        """Report the documents that the filter of the write alias excludes, and return the other rows."""
        alias = self._manager.write_name
        if "filter" not in self._index.aliases.get(alias, ()):
            return range(len(self._batch))
        rows, index = [], self._manager.get_index(self._index.name)
        for row, document in enumerate(self._batch.documents):
            if field := find_filter_violation(index, alias, document):
                self._add_failure(
                    row, f"its field {field!r} does not match the filter of the alias {alias!r}"
                )
            else:
                rows.append(row)
        return rows

    def _find_ids_outside_alias(self, hits: list[Hit]) -> set[str]:
        """Return the ids of those `hits` that the filter of the alias hides, such as another tenant's."""
        layout = self._manager.get_layout()
        names = {hit.index for hit in hits}
        filtered = [index for index in layout.indices if index.name in names and is_filtered(layout, index)]
        if not filtered:
            return set()
        self._manager.refresh_indices(filtered)
        body = {"query": {"ids": {"values": [hit.id for hit in hits]}}, "size": 10_000, "_source": False}
        visible = {
            (hit.index, hit.id)
            for hit in self._engine.run(search_hits(layout.name, body, build_read_params(filtered)))
        }
        return {hit.id for hit in hits if (hit.index, hit.id) not in visible}

    def _build_create_action(self, row: int) -> BulkAction:
        routing = b',"routing":%b' % encode(self._routing) if self._routing else b""
        return BulkAction(
            b'{"create":{"_id":%b%b}}' % (encode(self._batch.ids[row]), routing), self._documents[row]
        )

    def _find_in_other_indices(self, rows: dict[str, int]) -> dict[int, Hit]:
        hits = search_other_indices(self._manager, self._filters, self._index, list(rows), source=False)
        return {rows[hit.id]: hit for hit in hits}

    def _build_replacements(self, existing: dict[int, Hit]) -> dict[int, BulkAction]:
        """Compare each row with its stored document, and count those that need no write."""
        actions, dupes_by_index = {}, defaultdict(list)
        current = api.fetch_documents(self._engine, list(existing.values())) if existing else []
        hidden_ids = self._find_ids_outside_alias(list(filter(None, current)))
        for row, stored in zip(existing, current, strict=True):
            if stored is None:
                actions[row] = self._build_create_action(row)
                continue
            dupe, previous = self.get_dupe(row), parse_dupe(stored.source)
            if previous and (previous.arrival, previous.text) == (dupe.arrival, dupe.text):
                self._report.created += 1  # by an attempt whose response was lost
            elif self._id_state is IdState.UNRESOLVED:
                self.deferred_rows.append(row)
            elif stored.id in hidden_ids:
                self._add_failure(
                    row, f"its id belongs to a document outside the alias {self._manager.name!r}"
                )
            elif previous and self._is_unchanged(row, dupe, stored, previous):
                self._report.unchanged += 1
            elif not self._ensure_dupe_mapping(stored.index):
                self._add_failure(row, f"its id is in index {stored.index!r}, which has a write block")
            else:
                if previous:  # an edit is not a new arrival
                    dupe = replace(dupe, arrival=previous.arrival or dupe.arrival)
                header = build_seq_no_header(stored, self._manager.get_index(stored.index))
                document = append_dupe(self._get_source(row, dupe), dupe)
                actions[row] = BulkAction(encode({"index": header}), document)
                dupes_by_index[stored.index].append(dupe)
        dupes_by_index.pop(self._index.name, None)  # the assigner has added these
        for name, dupes in dupes_by_index.items():
            self._filters.add_dupes(name, dupes)
        return actions

    def _ensure_dupe_mapping(self, name: str) -> bool:
        """Return False if a block prevents it. Without it, the server would map `dupe` wrongly for good."""
        index = self._manager.get_index(name)
        if self._index.config and not is_write_blocked(index):
            self._manager.install_mapping([index], self._index.config)
            return True
        return index.config is not None

    def _get_source(self, row: int, dupe: Dupe) -> bytes:
        return remove_dupe(self._documents[row]) if dupe.unmapped else self._batch.encoded[row]

    def _is_unchanged(self, row: int, dupe: Dupe, stored: Hit, previous: Dupe) -> bool:
        def get_content(dupe: Dupe) -> tuple[object, ...]:
            return dupe.text, dupe.time, dupe.author, dupe.image_hash, dupe.unmapped

        has_same_source = remove_dupe(stored.source) == self._get_source(row, dupe)
        return bool(previous.arrival) and has_same_source and get_content(previous) == get_content(dupe)

    def _record_results(
        self, results: dict[int, BulkItemResult], existing: dict[int, Hit]
    ) -> tuple[list[int], dict[int, Hit]]:
        """Return the rows to create again, and the rows whose id exists."""
        new_rows, conflicts = [], {}
        for row, result in results.items():
            if result.status == 201:
                self._report.created += 1
            elif not result.error:
                self._report.updated += 1
            elif result.status == 409:
                is_known = row in existing and existing[row].index == result.index
                conflicts[row] = (
                    existing[row] if is_known else Hit(result.index, str(self._batch.ids[row]), self._routing)
                )
            elif result.status == 400 and self._move_conflicts_to_unmapped(row):
                if row in existing:
                    conflicts[row] = existing[row]
                else:
                    new_rows.append(row)
            else:
                self._add_failure(row, f"the server rejected it: {result.error}")
        return new_rows, conflicts

    def _move_conflicts_to_unmapped(self, row: int) -> bool:
        """Move the values that the mapping rejects to `dupe.unmapped`. Return whether there were any."""
        dupe, source = self.get_dupe(row), self._batch.encoded[row]
        if not self._manages_mapping or dupe.unmapped:
            return False
        keys = find_mapping_conflicts(self._manager.get_index(self._index.name), msgspec.json.decode(source))
        if keys:
            members = msgspec.json.decode(source, type=dict[str, msgspec.Raw])
            dupe.unmapped = {key: msgspec.json.decode(members.pop(key)) for key in keys}
            self._documents[row] = append_dupe(encode(members), dupe)
        return bool(keys)

    def _add_failure(self, row: int, reason: str) -> None:
        self._report.failures.append(
            Failure(self._batch.get_location(row), reason, self._batch.documents[row])
        )
