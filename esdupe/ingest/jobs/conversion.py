"""Computes the format 2 `dupe` of format 1 documents.

They are clustered anew in their order of arrival, among the converted documents alone, as a fresh load would
cluster them. A cluster that this founds takes the format 1 id of a member, unless another cluster has it.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from esdupe.clusters.clusterer import Assignment
from esdupe.clusters.kernels import Hashes
from esdupe.clusters.modality import TextModality, compute_digest
from esdupe.engine import api
from esdupe.indices.manager import IndexManager
from esdupe.indices.metadata import build_read_params
from esdupe.ingest.candidates import LookupScope, fetch_candidates
from esdupe.ingest.context import IngestContext
from esdupe.ingest.enricher import EnrichmentTask, HashedBatch, hash_batch
from esdupe.ingest.jobs.stored_documents import StoredBatch
from esdupe.ingest.serializer import EnrichedBatch
from esdupe.schema.dupe import Dupe, format_cluster_id, parse_cluster_id
from esdupe.schema.fields import CLUSTER, TOKENS

_IS_CONVERTED = {"exists": {"field": TOKENS}}
_IMAGE_MEMBERS = [name for name in Dupe.__struct_fields__ if name.startswith("image_")]


class _ConvertedScope(LookupScope):
    def build_query(self, field: str, bands: Hashes, identity_bands: Hashes) -> dict[str, Any]:
        return {"bool": {"filter": [super().build_query(field, bands, identity_bands), _IS_CONVERTED]}}


def convert_batches(context: IngestContext, batches: Sequence[StoredBatch]) -> list[list[Dupe]]:
    """Return the new `dupe` of each row of each batch. The hits must be sorted by arrival on the server."""
    rows = [
        (hit.sort[0], dupe or Dupe())
        for stored in batches
        for hit, dupe in zip(stored.hits, stored.dupes, strict=True)
    ]
    hashed_batches = [_hash_texts(context, stored) for stored in batches if stored.hits]
    texts = [text for hashed in hashed_batches for text in hashed.signatures.cleaned.to_strings()]
    order = sorted(range(len(rows)), key=lambda row: rows[row][0])
    columns = np.zeros((len(Assignment._fields), len(rows)), np.int64)
    if rows:
        columns[:, order] = _assign_clusters(
            context, [texts[row] for row in order], [rows[row][1] for row in order]
        )
    dupes: list[Dupe] = []
    for hashed in hashed_batches:
        own_columns = columns[:, len(dupes) : len(dupes) + len(hashed.task.batch)]
        dupes += EnrichedBatch(hashed, {hashed.text_modality: Assignment(*own_columns)}, 0).to_dupes()
    merged = map(_keep_unchanged_members, dupes, (previous for _, previous in rows), strict=True)
    return [[next(merged) for _ in stored.hits] for stored in batches]


def _hash_texts(context: IngestContext, stored: StoredBatch) -> HashedBatch:
    stored.batch.fields = dataclasses.replace(stored.batch.fields, image=None)  # so that none is loaded
    return hash_batch(EnrichmentTask(stored.batch, context.image_access), context.manager.get_profile())


def _keep_unchanged_members(dupe: Dupe, previous: Dupe) -> Dupe:
    """Both formats store images in the same way, and give a document without content its own cluster."""
    names = ["arrival", "fields", "unmapped", *_IMAGE_MEMBERS]
    if previous.cluster and not (dupe.key or previous.key):
        names.append("cluster")
    return replace(dupe, **{name: getattr(previous, name) for name in names})


def _assign_clusters(context: IngestContext, texts: list[str], previous_dupes: list[Dupe]) -> Assignment:
    manager = context.manager
    modality = TextModality(manager.get_profile().threshold)
    items, clusterer = modality.build_items(texts), modality.create_clusterer()
    times = [dupe.time for dupe in previous_dupes]
    scope = _ConvertedScope(manager.get_enriched_indices(), context.window, times, None)
    members = fetch_candidates(manager.engine, modality, [(scope, items.bands)])
    # The clusterer sees a stored cluster under a small label, since its id may equal a new founder's.
    stored_ids = dict(enumerate(sorted({member.cluster for member in members}), 1))
    labels_by_id = {cluster: label for label, cluster in stored_ids.items()}
    if members:
        labelled = [member._replace(cluster=labels_by_id[member.cluster]) for member in members]
        clusterer.insert_variants(*modality.build_variant_arrays(labelled))
    assignment = clusterer.assign_clusters(items)
    labels = assignment.clusters.tolist()
    new_members = [
        (label, bool(is_repeat), parse_cluster_id(dupe.cluster) if dupe.cluster else label)
        for label, is_repeat, dupe in zip(labels, assignment.repeats, previous_dupes, strict=True)
        if label and label not in stored_ids
    ]
    ids = {0: 0} | stored_ids | _choose_cluster_ids(manager, new_members)
    return assignment._replace(clusters=np.array([ids[label] for label in labels], np.int64))


def _choose_cluster_ids(manager: IndexManager, members: list[tuple[int, bool, int]]) -> dict[int, int]:
    """Return the id of each new cluster, by its founder's identity band.

    Each of `members` has that band, whether it is a repeat, and its format 1 cluster.
    """
    choices = [(label, cluster) for label, _, cluster in sorted(members, key=lambda member: member[1])]
    choices += [(label, label) for label, is_repeat, _ in members if not is_repeat]
    used_ids, ids = _fetch_used_ids(manager, {cluster for _, cluster in choices}), {}
    for label, cluster in choices:
        if label not in ids and cluster not in used_ids:
            ids[label] = cluster
            used_ids.add(cluster)
    return {label: ids.get(label) or compute_digest(b"split %d" % label) for label, _ in choices}


def _fetch_used_ids(manager: IndexManager, clusters: set[int]) -> set[int]:
    """Return those of `clusters` that have a converted document."""
    indices, cluster_ids = manager.get_enriched_indices(), list(map(format_cluster_id, clusters))
    terms = {"field": CLUSTER, "size": len(cluster_ids) + 1, "execution_hint": "map"}
    body = {
        "size": 0,
        "query": {"bool": {"filter": [{"terms": {CLUSTER: cluster_ids}}, _IS_CONVERTED]}},
        "aggs": {"clusters": {"terms": terms}},
    }
    names = [index.name for index in indices]
    return {
        parse_cluster_id(bucket["key"])
        for response in api.search_indices(manager.engine, names, body, build_read_params(indices))
        for bucket in response["aggregations"]["clusters"]["buckets"]
    }
