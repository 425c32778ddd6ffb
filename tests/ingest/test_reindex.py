import re

import pytest

import esdupe
from esdupe import Index, Profile
from esdupe.engine import Request, path
from esdupe.errors import ProfileError
from tests.support.posts import (
    EDITED_TEXT,
    ORIGINAL_TEXT,
    fetch_cluster_sizes,
    fetch_hits,
    index_documents,
)


def test_enriched_documents_without_mapping_need_reindex(index, engine):
    documents = {
        id: next(esdupe.ingest.enrich([{"text": text}]))
        for id, text in enumerate([ORIGINAL_TEXT, EDITED_TEXT])
    }
    index_documents(engine, index.name, documents)
    with pytest.raises(ProfileError, match=re.escape("`backfill(into=...)`")):
        index.backfill()
    assert index.backfill(into=f"{index.name}-new").created == 2
    assert fetch_cluster_sizes(engine, f"{index.name}-new") == [2]


def test_reindex_changes_profile_and_preserves_source(index, engine):
    index.ingest([{"id": "1", "text": ORIGINAL_TEXT}, {"id": "2", "text": EDITED_TEXT}])
    source_hits, destination = fetch_hits(engine, index.name), f"{index.name}-new"
    strict_index = Index(engine, index.name, profile=Profile(0.99))
    assert strict_index.backfill(into=destination).created == 2
    assert (fetch_cluster_sizes(engine, destination), fetch_hits(engine, index.name)) == ([1, 1], source_hits)
    index.ingest([{"id": "3", "text": ORIGINAL_TEXT}])
    assert strict_index.backfill(into=destination).indexed == 1


def test_reindex_keeps_documents_with_equal_ids_in_different_indices(engine, index_name):
    for suffix in "ab":
        body = {"mappings": {"_source": {"excludes": ["secret"]}}}
        engine.send(Request("PUT", path(f"{index_name}-old-{suffix}"), body))
        index_documents(engine, f"{index_name}-old-{suffix}", {1: {"text": ORIGINAL_TEXT}})
    Index(engine, f"{index_name}-old-*").backfill(into=f"{index_name}-new")
    assert fetch_cluster_sizes(engine, f"{index_name}-new") == [2]
