"""Fetches the stored variants that share an LSH band with a batch."""

import dataclasses
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np

from esdupe.clusters.kernels import BUCKET_SIZE, Hashes
from esdupe.clusters.modality import ClusterMember, ImageModality, Modality, TextModality
from esdupe.engine import Engine, Hit, api, search_hits
from esdupe.indices.metadata import IndexConfig, IndexMetadata, build_read_params
from esdupe.schema.dupe import Dupe, format_cluster_id, parse_dupe
from esdupe.schema.fields import ARRIVAL, CLUSTER, TIME, ModalityFields
from esdupe.schema.terms import encode_band_terms

MAX_TERMS_PER_REQUEST = 65_000
MAX_HITS_PER_REQUEST = 10_000
HITS_PER_BAND = 4  # about twice the mean of a stored band

_SEARCH_PARAMS = {
    "filter_path": "hits.hits._source,hits.hits.sort",
    "ignore_unavailable": True,
    "allow_no_indices": True,
}


@dataclass(frozen=True)
class LookupScope:
    """The documents among which a batch's candidates are searched."""

    indices: Sequence[IndexMetadata]
    window: timedelta | None
    times: Sequence[int | None]  # of the batch's posts; `window` reaches back from the earliest
    write_index: str | None
    after_seq_no: int = -1  # the server skips the segments that hold no later write
    # For reconciliation: the bands of one cluster's members, whose own cluster is not searched.
    bands_by_cluster: Mapping[int, Hashes] = dataclasses.field(default_factory=dict)

    def build_query(self, field: str, bands: Hashes, identity_bands: Hashes) -> dict[str, Any]:
        query = self._build_window_query(field, bands, identity_bands)
        if self.after_seq_no < 0:
            return query
        return {"bool": {"filter": [{"range": {"_seq_no": {"gt": self.after_seq_no}}}, query]}}

    def _match_bands(self, field: str, bands: Hashes) -> dict[str, Any]:
        """`bands` must be sorted."""
        clauses: list[dict[str, Any]] = []
        for cluster, cluster_bands in self.bands_by_cluster.items():
            is_requested = bands.take(np.searchsorted(bands, cluster_bands), mode="clip") == cluster_bands
            if terms := encode_band_terms(cluster_bands[is_requested]):
                in_cluster = {"term": {CLUSTER: format_cluster_id(cluster)}}
                clauses.append({"bool": {"filter": {"terms": {field: terms}}, "must_not": in_cluster}})
        if not clauses:
            return {"terms": {field: encode_band_terms(bands)}}
        other_bands = np.setdiff1d(bands, np.concatenate(list(self.bands_by_cluster.values())))
        return {"bool": {"should": [*clauses, {"terms": {field: encode_band_terms(other_bands)}}]}}

    def _build_window_query(self, field: str, bands: Hashes, identity_bands: Hashes) -> dict[str, Any]:
        shares_band = self._match_bands(field, bands)
        if self.window is None:
            return {"constant_score": {"filter": shares_band}}
        now, window_millis = int(time.time() * 1000), self.window // timedelta(milliseconds=1)
        earliest = min((now if millis is None else millis for millis in self.times), default=now)
        arrived_recently = {"range": {ARRIVAL: {"gte": (now - window_millis) * 1000}}}
        in_window = [
            {"range": {TIME: {"gte": earliest - window_millis, "format": "epoch_millis"}}},
            {"bool": {"must_not": {"exists": {"field": TIME}}, "filter": arrived_recently}},
        ]
        # Within one index, identical texts share a cluster however far apart in time they are.
        identical = [
            {"term": {"_index": self.write_index}},
            {"terms": {field: encode_band_terms(bands[np.isin(bands, identity_bands)])}},
        ]
        alternatives = [
            {"bool": {"filter": [shares_band, {"bool": {"should": in_window}}]}},
            {"bool": {"filter": identical}},
        ]
        return {"constant_score": {"filter": {"bool": {"should": alternatives}}}}


type Lookup = tuple[LookupScope, Hashes]
"""The bands to search for in a scope: a row for each item, with 0 for no band."""


def get_modalities(config: IndexConfig) -> list[Modality]:
    return [TextModality(config.profile.threshold), *([ImageModality()] if config.image_checksum else [])]


def list_source_fields(modalities: Iterable[Modality]) -> list[str]:
    """Return the part of `_source` that holds the members and the time of a post."""
    return sorted({TIME}.union(*(modality.source_fields for modality in modalities)))


def parse_dupes(hits: Iterable[Hit]) -> list[Dupe]:
    """Return the `dupe` of each hit that has one."""
    return [dupe for hit in hits if hit.source and (dupe := parse_dupe(hit.source))]


def fetch_candidates(engine: Engine, modality: Modality, lookups: Iterable[Lookup]) -> list[ClusterMember]:
    """Return every variant that has one of the bands; of a full bucket, those with the lowest drift."""
    members = (member for lookup in lookups for member in _iter_candidates(engine, modality, *lookup))
    return list(dict.fromkeys(members))


def _iter_candidates(
    engine: Engine, modality: Modality, scope: LookupScope, bands: Hashes
) -> Iterator[ClusterMember]:
    distinct_bands = np.unique(bands[bands != 0])
    for names in api.join_index_names(index.name for index in scope.indices):
        for start in range(0, len(distinct_bands), MAX_TERMS_PER_REQUEST):
            requested = distinct_bands[start : start + MAX_TERMS_PER_REQUEST]
            yield from _iter_buckets(engine, names, modality, (scope, bands), requested)


def _iter_buckets(
    engine: Engine, names: str, modality: Modality, lookup: Lookup, requested: Hashes
) -> Iterator[ClusterMember]:
    """Page through the variants of the sorted bands `requested`, and drop a band once its bucket is full."""
    (scope, bands), fields = lookup, modality.fields
    size = min(MAX_HITS_PER_REQUEST, 4 * BUCKET_SIZE + HITS_PER_BAND * len(requested))
    counts, later_hits = np.zeros(len(requested), np.int64), list[dict[str, Any]]()
    while (is_open := counts < BUCKET_SIZE).any():
        query = scope.build_query(fields.bands, requested[is_open], bands[:, 0])
        body = {
            "query": {"bool": {"filter": [query, *later_hits]}},
            "collapse": {"field": fields.variant},
            "sort": [{fields.drift: {"order": "asc", "missing": 0}}, fields.variant],
            "size": size,
            "_source": modality.source_fields,
            "track_total_hits": False,
        }
        hits = engine.run(search_hits(names, body, _SEARCH_PARAMS | build_read_params(scope.indices)))
        members = [member for dupe in parse_dupes(hits) for member in modality.get_members(dupe)]
        yield from members
        if len(hits) < size:
            return
        if members:
            returned = modality.build_items([member.content for member in members]).bands.ravel()
            positions = np.searchsorted(requested, returned[np.isin(returned, requested)])
            counts += np.bincount(positions, minlength=len(requested))
        later_hits, size = [_match_later_hits(fields, *hits[-1].sort)], min(MAX_HITS_PER_REQUEST, 4 * size)


def _match_later_hits(fields: ModalityFields, drift: int, variant: int) -> dict[str, Any]:
    """Stand in for `search_after`, which a collapsed search does not allow. A drift of 0 may be absent."""
    has_later_variant = {"range": {fields.variant: {"gt": variant}}}
    is_tie = {"term": {fields.drift: drift}} if drift else {"match_all": {}}
    alternatives = [
        {"range": {fields.drift: {"gt": drift}}},
        {"bool": {"filter": [is_tie, has_later_variant]}},
    ]
    return {"bool": {"should": alternatives}}
