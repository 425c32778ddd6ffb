"""Makes corrections follow the posts that reconciliation moves to another cluster.

A corrected cluster is stored with its anchors: indexed hashes of its most frequent texts or images, which a
move does not change. The first anchor that still has posts locates the cluster. Queries resolve this, so a
writer needs no access to the corrections, and an interrupted reconciliation loses none.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import batched

from esdupe.engine import Plan
from esdupe.query.arguments import get_group_field
from esdupe.query.clauses import EARLIEST_FIRST, Json, match_all_of, match_any_of, match_none_of, match_terms
from esdupe.query.context import SearchContext
from esdupe.query.curation.entries import Entries
from esdupe.query.hits import convert_to_list, get_dupe_value, get_hits
from esdupe.query.results import By
from esdupe.schema.fields import CLUSTER, IMAGE_BANDS, IMAGE_CLUSTER, IMAGE_HASH, KEY
lazy from esdupe.clusters.modality import ImageModality
lazy from esdupe.schema.terms import encode_band_terms

MAX_ANCHORS = 8  # for each cluster
MAX_CLUSTERS_PER_QUERY = 40  # with all their anchors, they stay below the server's 1,024 clauses
MAX_CLUSTERS_PER_CHECK = 200

_ANCHOR_FIELDS = {"cluster": KEY, "image": IMAGE_BANDS}
_SOURCE_FIELDS = {"cluster": [CLUSTER], "image": [IMAGE_CLUSTER, IMAGE_HASH]}


def fetch_anchors(context: SearchContext, by: By, keys: Sequence[str]) -> Plan[dict[str, list[str]]]:
    """Return the anchors of each of `keys` that has a post. Only text and image clusters have any."""
    aggs: Json = {}
    if by == "cluster":
        # The `map` hint avoids global ordinals, whose cost grows with the whole index.
        aggs["keys"] = {"terms": {"field": KEY, "size": MAX_ANCHORS, "execution_hint": "map"}}
    elif by == "image":
        options = {"size": 4 * MAX_ANCHORS, "sort": EARLIEST_FIRST, "_source": _SOURCE_FIELDS[by]}
        aggs["posts"] = {"top_hits": options}
    anchors: dict[str, list[str]] = {}
    for batch in batched(keys, MAX_CLUSTERS_PER_QUERY):
        queries = [{"term": {get_group_field(by): key}} for key in batch]
        for key, bucket in zip(batch, (yield from _aggregate_queries(context, queries, aggs)), strict=True):
            if bucket["doc_count"]:
                anchors[key] = _extract_anchors(bucket, by, key)
    return anchors


def follow_moved_clusters(context: SearchContext, by: By, entries: Entries) -> Plan[dict[str, str]]:
    """Update `entries`, and return the new id of each cluster that no longer exists."""
    displaced_clusters = yield from _find_displaced_clusters(context, by, entries.anchors)
    moves: dict[str, str] = {}
    for batch in batched(displaced_clusters, MAX_CLUSTERS_PER_QUERY):
        moves |= yield from _find_moves(context, by, {key: entries.anchors[key] for key in batch})
    remaining_anchors = yield from fetch_anchors(context, by, list(moves))
    for cluster, destination in moves.items():
        if cluster in remaining_anchors:
            entries.copy_key(cluster, destination)
            entries.anchors[cluster] = remaining_anchors[cluster]
        else:
            entries.rename_key(cluster, destination)
    return {cluster: moves[cluster] for cluster in moves.keys() - remaining_anchors.keys()}


def _find_displaced_clusters(
    context: SearchContext, by: By, anchors: Mapping[str, list[str]]
) -> Plan[list[str]]:
    """Return the clusters with an anchor in another cluster. Normally there are none, so this is fast."""
    clusters: list[str] = []
    for batch in batched(anchors, MAX_CLUSTERS_PER_CHECK):
        queries = [_match_displaced_posts(by, cluster, anchors[cluster]) for cluster in batch]
        buckets = yield from _aggregate_queries(context, queries, {})
        clusters += (cluster for cluster, bucket in zip(batch, buckets, strict=True) if bucket["doc_count"])
    return clusters


def _find_moves(context: SearchContext, by: By, anchors: Mapping[str, list[str]]) -> Plan[dict[str, str]]:
    pairs = [(cluster, anchor) for cluster in anchors for anchor in anchors[cluster]]
    queries = [match_terms(_ANCHOR_FIELDS[by], [anchor]) for _, anchor in pairs]
    totals = yield from _aggregate_queries(context, queries, {})
    queries = [_match_displaced_posts(by, cluster, [anchor]) for cluster, anchor in pairs]
    aggs = {"posts": {"top_hits": {"size": 1, "sort": EARLIEST_FIRST, "_source": _SOURCE_FIELDS[by]}}}
    displaced = yield from _aggregate_queries(context, queries, aggs)
    locations: dict[str, str] = {}
    for (cluster, anchor), total, bucket in zip(pairs, totals, displaced, strict=True):
        if total["doc_count"] > bucket["doc_count"]:
            locations.setdefault(cluster, cluster)
        elif bucket["doc_count"]:
            [hit] = get_hits(bucket["posts"])
            location = get_dupe_value(hit, CLUSTER) if by == "cluster" else _map_images(hit).get(anchor)
            locations.setdefault(cluster, location or cluster)
    return {cluster: location for cluster, location in locations.items() if location != cluster}


def _match_displaced_posts(by: By, cluster: str, anchors: list[str]) -> Json:
    in_cluster = {"term": {get_group_field(by): cluster}}
    return match_all_of(match_terms(_ANCHOR_FIELDS[by], anchors), match_none_of(in_cluster))


def _aggregate_queries(context: SearchContext, queries: list[Json], aggs: Json) -> Plan[list[Json]]:
    """Return a bucket for each query."""
    agg = {"filters": {"filters": queries}, "aggs": aggs}
    results = yield from context.with_queries(match_any_of(queries)).aggregate({"queries": agg})
    return list(results["queries"]["buckets"])


def _extract_anchors(bucket: Json, by: By, key: str) -> list[str]:
    if by != "image":
        return [term["key"] for term in bucket["keys"]["buckets"]] if by == "cluster" else []
    images = (image for hit in get_hits(bucket["posts"]) for image in _map_images(hit).items())
    counts = Counter(anchor for anchor, cluster in images if cluster == key)
    return [anchor for anchor, _ in counts.most_common(MAX_ANCHORS)]


def _map_images(hit: Json) -> dict[str, str]:
    """Return the cluster of each hashed image of a post, by its exact-match band."""
    hashes, clusters = (convert_to_list(get_dupe_value(hit, field)) for field in (IMAGE_HASH, IMAGE_CLUSTER))
    return {
        encode_band_terms(ImageModality().build_items([image_hash]).bands[:, 0])[0]: cluster
        for image_hash, cluster in zip(hashes, clusters, strict=False)
        if image_hash
    }
