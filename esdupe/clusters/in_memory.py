"""`esdupe.cluster`: cluster ids for a list of texts, with no server."""

from collections.abc import Iterable
from dataclasses import replace

from esdupe.clusters.modality import TextModality, build_text_items, compute_digest
from esdupe.common.arrow_input import ArrowData, read_text_column
from esdupe.config import DEFAULT_PROFILE, Profile
from esdupe.schema.terms import encode_hex_strings
from esdupe.text.signatures import map_signature_chunks, to_text_list
lazy from esdupe.records.field_detection import detect_fields


def cluster(
    texts: Iterable[str | None] | ArrowData,
    profile: Profile = DEFAULT_PROFILE,
    *,
    threshold: float | None = None,
) -> list[str]:
    """Group near-duplicate texts in memory.

    Args:
        texts: The texts, in order of arrival, or a DataFrame, whose text column is detected. A text with no
            content gets a cluster of its own.
        profile: How texts are cleaned and compared.
        threshold: Overrides `profile.threshold`.

    Returns:
        The cluster id of each text, as `dupe.cluster` would hold it.

    Raises:
        InputError: `texts` is a single string or holds a non-string, or `threshold` is out of range.
    """
    texts = to_text_list(read_text_column(texts, lambda counts: detect_fields(counts).text))
    profile = profile if threshold is None else replace(profile, threshold=threshold)
    clusterer = TextModality(profile.threshold).create_clusterer(len(texts))
    cluster_ids: list[str] = []
    for items in map_signature_chunks(texts, profile, lambda _, hashes: build_text_items(hashes)):
        clusters = clusterer.assign_clusters(items).clusters
        for row in (clusters == 0).nonzero()[0].tolist():
            clusters[row] = compute_digest(b"%d" % (len(cluster_ids) + row))
        cluster_ids += encode_hex_strings(clusters)
    return cluster_ids
