"""Near-duplicate clusters and most shared content for Elasticsearch and OpenSearch."""

lazy from esdupe import coordination, ingest, query
lazy from esdupe.async_client import AsyncIndex
lazy from esdupe.client import Index
lazy from esdupe.clusters.in_memory import cluster
lazy from esdupe.clusters.stories import group_stories
lazy from esdupe.config import Fields, Profile
lazy from esdupe.errors import EsdupeError
lazy from esdupe.offline import count_file_values, enrich_files, rank_files
lazy from esdupe.query.report import write_report
lazy from esdupe.query.tables import to_table
lazy from esdupe.records import Failure
lazy from esdupe.text.comparing import compare
lazy from esdupe.text.distances import hamming, hamming_similarity, levenshtein, ncd
lazy from esdupe.text.fingerprints import fingerprint, ngram_fingerprint
lazy from esdupe.text.signatures import signatures, simhash, similarity
lazy from esdupe.values import group_values

__all__ = [
    "AsyncIndex",
    "EsdupeError",
    "Failure",
    "Fields",
    "Index",
    "Profile",
    "cluster",
    "compare",
    "coordination",
    "count_file_values",
    "enrich_files",
    "fingerprint",
    "group_stories",
    "group_values",
    "hamming",
    "hamming_similarity",
    "ingest",
    "levenshtein",
    "ncd",
    "ngram_fingerprint",
    "query",
    "rank_files",
    "signatures",
    "simhash",
    "similarity",
    "to_table",
    "write_report",
]
