"""`reconcile`: joins the clusters that concurrent writers split because they could not see each other.

A variant moves to the oldest cluster that the assignment rule lets it join, so the drift limit holds and
every move goes one way. A moved document is a new write, so it is checked again until nothing moves.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import batched, chain, islice
from typing import Any

import numpy as np

from esdupe.clusters.kernels import Hashes
from esdupe.clusters.modality import ClusterMember, Modality, TextModality
from esdupe.engine import api
from esdupe.indices.change_feed import BLOCK_SIZE, ChangePage, scan_by_seq_no
from esdupe.indices.checkpoints import (
    CheckpointStore,
    GlobalCheckpoints,
    JobCheckpoint,
    fetch_global_checkpoints,
)
from esdupe.indices.metadata import IndexMetadata, build_read_params
from esdupe.indices.validation import is_rewritable
from esdupe.ingest.candidates import (
    Lookup,
    LookupScope,
    fetch_candidates,
    get_modalities,
    list_source_fields,
    parse_dupes,
)
from esdupe.ingest.context import IngestContext
from esdupe.ingest.jobs.runner import JobOptions, JobRunner
from esdupe.ingest.report import Report, ReportCollector
from esdupe.ingest.updater import (
    DocumentUpdate,
    build_update_search_body,
    collect_permanent_failures,
    update_documents,
)
from esdupe.schema.dupe import Dupe, append_dupe, format_cluster_id, parse_cluster_id, parse_dupe, remove_dupe
from esdupe.schema.fields import ARRIVAL, RECONCILE_JOB
from esdupe.schema.terms import encode_band_terms

MAX_ROUNDS = 12
MAX_EXCLUDED_CLUSTERS = 100  # each takes up to three clauses
MAX_CLUSTERS_PER_QUERY = 200  # each takes two clauses

type Moves = dict[tuple[str, int], ClusterMember]
"""The new assignment of each content and current cluster."""


class Reconciler:
    """Of `options`, it follows only the stop event and the guard: it reads every slice, at full speed."""

    def __init__(
        self, context: IngestContext, collector: ReportCollector, options: JobOptions | None = None
    ) -> None:
        self._manager, self._engine, self._window = context.manager, context.manager.engine, context.window
        self._collector = collector
        self._options = JobOptions(options.stop, options.guard) if options else JobOptions()
        self._runner = JobRunner(self._engine, self._options, CheckpointStore(self._manager))
        self.update_count = 0

    def run(
        self,
        *,
        exclusive_range: tuple[GlobalCheckpoints, GlobalCheckpoints] | None = None,
        max_rounds: int = MAX_ROUNDS,
        deadline: float = math.inf,
    ) -> bool:
        """Check the writes since the last run. Return False if stopped or past `deadline` (monotonic).

        The latest writes, in `exclusive_range`, are skipped: the caller made them all, or has checked them.
        An index that cannot be rewritten is skipped, and its checkpoint stays behind.
        """
        for _ in range(max_rounds):
            update_count = self.update_count
            if exclusive_range:
                indices = list(filter(is_rewritable, self._manager.get_enriched_indices()))
                until, end = exclusive_range
            else:
                indices = list(filter(is_rewritable, self._manager.reload_layout().enriched_indices))
                until = end = fetch_global_checkpoints(self._engine, indices)
            if any(self._get_checkpoint(index).seq_nos != end.seq_nos.get(index.uuid) for index in indices):
                self._manager.refresh_indices(indices)
            if not all(
                self._check_index(index, until.seq_nos.get(index.uuid, []), deadline) for index in indices
            ):
                return False
            for index in indices:
                self._get_checkpoint(index).advance_shards(enumerate(end.seq_nos.get(index.uuid, ())))
            if self.update_count == update_count:
                break
            exclusive_range = None
        self._runner.checkpoints.save_if_due()
        return True

    @property
    def is_stopped(self) -> bool:
        return self._options.stop.is_set()

    def get_checkpoints(self, indices: Sequence[IndexMetadata]) -> GlobalCheckpoints:
        """Return how far `indices` are reconciled, by this process or another."""
        return GlobalCheckpoints({index.uuid: list(self._get_checkpoint(index).seq_nos) for index in indices})

    def save_checkpoints(self) -> None:
        self._runner.checkpoints.save_all()

    def _get_checkpoint(self, index: IndexMetadata) -> JobCheckpoint:
        checkpoint = self._runner.checkpoints.get_checkpoint(RECONCILE_JOB, index)
        checkpoint.merge_stored(index)
        return checkpoint

    def _check_index(self, index: IndexMetadata, until: list[int], deadline: float) -> bool:
        modalities = get_modalities(self._manager.get_layout().require_config())
        check_page = partial(self._check_page, index, modalities)
        return self._runner.process_changes(
            None,
            self._get_checkpoint(index),
            until,
            {"_source": list_source_fields(modalities)},
            check_page,
            deadline,
        )

    def _check_page(self, index: IndexMetadata, modalities: list[Modality], page: ChangePage) -> tuple[()]:
        dupes = parse_dupes(page.hits)
        scope = LookupScope(
            self._manager.get_enriched_indices(), self._window, [dupe.time for dupe in dupes], index.name
        )
        for modality in modalities:
            self.merge_clusters(
                scope, modality, [member for dupe in dupes for member in modality.get_members(dupe)]
            )
        return ()

    def merge_clusters(
        self,
        scope: LookupScope,
        modality: Modality,
        members: list[ClusterMember],
        lookups: list[Lookup] | None = None,
    ) -> None:
        """Check `members`. `lookups` may list the only bands of theirs that other documents can have."""
        queue = dict.fromkeys(members)  # an ordered set
        seen, expanded_clusters = set(queue), set[int]()
        while queue:
            size = len(queue) if lookups else BLOCK_SIZE
            block, queue = list(islice(queue, size)), dict.fromkeys(islice(queue, size, None))
            moves, younger_members = self._plan_moves(scope, modality, block, lookups)
            lookups = None
            self._apply_moves(modality, moves)
            # The rest of a cluster that lost a variant may have to follow it.
            source_clusters = {cluster for _, cluster in moves} - expanded_clusters
            expanded_clusters |= source_clusters
            for member in (*younger_members, *self._iter_members(modality, source_clusters)):
                if member not in seen:
                    seen.add(member)
                    queue[member] = None

    def _plan_moves(
        self,
        scope: LookupScope,
        modality: Modality,
        members: list[ClusterMember],
        lookups: list[Lookup] | None,
    ) -> tuple[Moves, list[ClusterMember]]:
        """Return the moves of `members` to older clusters, and their matches in younger clusters."""
        items = modality.build_items([member.content for member in members])
        lookups = lookups or [(scope, items.bands)]
        if isinstance(modality, TextModality):  # a post with several images is in several clusters
            bands_by_cluster = _group_exclusive_bands(members, items.bands)
            lookups = [(replace(own, bands_by_cluster=bands_by_cluster), bands) for own, bands in lookups]
        neighbours = fetch_candidates(self._engine, modality, lookups)
        if not neighbours:
            return {}, []
        clusterer, arrays = modality.create_clusterer(), modality.build_variant_arrays(neighbours)
        clusterer.insert_variants(*arrays)
        matches = {}
        for row, member in enumerate(members):
            candidates = clusterer.find_candidates(items, row)
            if foreign := [candidate for candidate in candidates if candidate.cluster != member.cluster]:
                matches[member] = foreign
        clusters = {member.cluster for member in matches}
        clusters |= {candidate.cluster for foreign in matches.values() for candidate in foreign}
        age_keys = self._fetch_age_keys(modality, clusters)
        identities = arrays[0].bands[:, 0].astype("int64").tolist()
        by_identity = {
            (identity, member.cluster): member
            for identity, member in zip(identities, neighbours, strict=True)
        }
        moves, younger_members = {}, []
        for member, foreign in matches.items():
            oldest = min(foreign, key=lambda candidate: (age_keys[candidate.cluster], candidate.drift))
            if age_keys[oldest.cluster] < age_keys[member.cluster]:
                moves[member.content, member.cluster] = ClusterMember(
                    member.content, oldest.cluster, oldest.drift
                )
            younger_members += [
                by_identity[candidate.identity, candidate.cluster]
                for candidate in foreign
                if age_keys[candidate.cluster] > age_keys[member.cluster]
            ]
        return moves, younger_members

    def _fetch_age_keys(self, modality: Modality, clusters: set[int]) -> dict[int, tuple[float, int]]:
        """Return the keys that decide which cluster survives: the earliest arrival, then the lower id."""
        if not clusters:
            return {}
        first_arrivals = dict.fromkeys(clusters, math.inf)
        field, cluster_ids = modality.fields.cluster, list(map(format_cluster_id, clusters))
        # The `map` hint avoids global ordinals, whose cost grows with the whole index.
        terms = {"field": field, "include": cluster_ids, "size": len(cluster_ids), "execution_hint": "map"}
        first_arrival = {"first": {"min": {"field": ARRIVAL, "missing": 0}}}
        body = {
            "size": 0,
            "track_total_hits": False,
            "query": {"terms": {field: cluster_ids}},
            "aggs": {"clusters": {"terms": terms, "aggs": first_arrival}},
        }
        indices = self._manager.get_enriched_indices()
        responses = api.search_indices(
            self._engine, [index.name for index in indices], body, build_read_params(indices)
        )
        for bucket in chain(*(response["aggregations"]["clusters"]["buckets"] for response in responses)):
            cluster = parse_cluster_id(bucket["key"])
            first_arrivals[cluster] = min(first_arrivals[cluster], bucket["first"]["value"])
        return {cluster: (arrival, cluster) for cluster, arrival in first_arrivals.items()}

    def _iter_members(self, modality: Modality, clusters: set[int]) -> Iterator[ClusterMember]:
        query = {"terms": {modality.fields.cluster: list(map(format_cluster_id, clusters))}}
        indices = self._manager.get_enriched_indices() if clusters else []
        for page in scan_by_seq_no(
            self._engine, indices, {"query": query, "_source": modality.source_fields}, BLOCK_SIZE
        ):
            for dupe in parse_dupes(page.hits):
                yield from (member for member in modality.get_members(dupe) if member.cluster in clusters)

    def _apply_moves(self, modality: Modality, moves: Moves) -> None:
        def build_clause(cluster: int, contents: list[str]) -> dict[str, Any]:
            identity_terms = encode_band_terms(modality.build_items(contents).bands[:, 0])
            in_cluster = {"term": {modality.fields.cluster: format_cluster_id(cluster)}}
            return {"bool": {"filter": [in_cluster, {"terms": {modality.fields.bands: identity_terms}}]}}

        def move_members(dupe: Dupe) -> Dupe:
            members = modality.get_members(dupe)
            moved = [moves.get((member.content, member.cluster), member) for member in members]
            return dupe if moved == members else modality.replace_members(dupe, moved)

        contents_by_cluster = defaultdict(list)
        for content, cluster in moves:
            contents_by_cluster[cluster].append(content)
        for group in batched(contents_by_cluster.items(), MAX_CLUSTERS_PER_QUERY):
            query = {"bool": {"should": [build_clause(*entry) for entry in group]}}
            moved_count = self._update_matching(self._manager.get_enriched_indices(), query, move_members)
            self._collector.add_report(Report(merged=moved_count))

    def _update_matching(
        self, indices: Sequence[IndexMetadata], query: dict[str, Any], transform: Callable[[Dupe], Dupe]
    ) -> int:
        """Rewrite the matches that `transform` changes, and return their number.

        A document that another writer changes meanwhile is skipped, and checked in a later round.
        """
        indices = list(map(self._manager.prepare_index, filter(is_rewritable, indices)))
        indices_by_name, updated_count = {index.name: index for index in indices}, 0
        for page in scan_by_seq_no(
            self._engine, indices, build_update_search_body(indices) | {"query": query}
        ):
            updates_by_index = defaultdict(list)
            for hit in page.hits:
                if (dupe := parse_dupe(hit.source)) and (new_dupe := transform(dupe)) != dupe:
                    updates_by_index[hit.index].append(
                        DocumentUpdate(hit, append_dupe(remove_dupe(hit.source), new_dupe))
                    )
            for name, updates in updates_by_index.items():
                self.update_count += len(updates)
                results = update_documents(
                    self._manager, indices_by_name[name], updates, self._options.guard, page.read_at
                )
                updated_count += sum(not result.error for result in results)
                self._collector.add_failures(
                    collect_permanent_failures([update.hit for update in updates], results)
                )
        return updated_count


def _group_exclusive_bands(members: list[ClusterMember], bands: Hashes) -> dict[int, Hashes]:
    """Return, for the most frequent clusters, the bands that no member of another cluster has.

    Searching for these outside their cluster avoids fetching the thousands of variants of a viral post.
    """
    clusters = np.array([member.cluster for member in members], np.int64)
    order = np.argsort(bands, axis=None)
    values, owners = bands.ravel()[order], clusters[order // bands.shape[1]]
    shared_bands = values[1:][(values[1:] == values[:-1]) & (owners[1:] != owners[:-1])]
    is_exclusive = ~np.isin(values, shared_bands)
    return {
        cluster: values[is_exclusive & (owners == cluster)]
        for cluster, count in Counter(clusters.tolist()).most_common(MAX_EXCLUDED_CLUSTERS)
        if count > 1
    }
