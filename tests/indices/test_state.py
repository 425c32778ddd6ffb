"""The profile and the checkpoints survive whatever the owner does to the mapping."""

import pytest

from esdupe import Index, Profile
from esdupe.engine import Request, path
from esdupe.errors import ProfileError
from esdupe.indices.metadata import resolve_indices
from esdupe.indices.state import STATE_INDEX
from tests.support.posts import (
    EDITED_TEXT,
    ORIGINAL_TEXT,
    fetch_cluster_sizes,
    index_documents,
    refresh_index,
)


def replace_meta(engine, name, meta):
    engine.send(Request("PUT", path(name, "_mapping"), {"_meta": meta}))


def fetch_metadata(engine, name):
    [index] = engine.run(resolve_indices(name)).indices
    return index


def delete_state(engine, name):
    engine.send(Request("DELETE", path(STATE_INDEX, "_doc", fetch_metadata(engine, name).uuid)))


def test_profile_survives_the_owners_meta(engine, index_name):
    Index(engine, index_name, profile=Profile(0.99)).ingest([{"text": ORIGINAL_TEXT}] * 2)
    replace_meta(engine, index_name, {"owner": "us"})
    assert Index(engine, index_name).most_shared().clusters[0].count == 2
    Index(engine, index_name).ingest([{"text": EDITED_TEXT}])
    assert fetch_cluster_sizes(engine, index_name) == [2, 1]
    meta = fetch_metadata(engine, index_name).meta
    assert (meta["owner"], meta["esdupe"]["text"]["threshold"]) == ("us", 0.99)


def test_writing_is_rejected_if_profile_and_backup_are_gone(engine, index_name):
    Index(engine, index_name, profile=Profile(0.99)).ingest([{"text": ORIGINAL_TEXT}])
    delete_state(engine, index_name)
    replace_meta(engine, index_name, {})
    for write in (lambda index: index.add({"text": EDITED_TEXT}), Index.backfill, Index.survey):
        with pytest.raises(ProfileError, match="profile is gone"):
            write(Index(engine, index_name))
    Index(engine, index_name, profile={"threshold": 0.99}).add({"text": EDITED_TEXT})
    assert fetch_cluster_sizes(engine, index_name) == [1, 1]


def test_checkpoints_never_write_the_mapping(proxy, engine, index_name):
    index_documents(engine, index_name, {1: {"text": ORIGINAL_TEXT}})
    Index(engine, index_name).backfill()
    index_documents(engine, index_name, {2: {"text": EDITED_TEXT}})
    assert Index(proxy.url, index_name).backfill().updated == 1
    assert [request.target for request in proxy.requests if "_mapping" in request.target] == []
    assert Index(engine, index_name).backfill().indexed == 0


def test_backfill_resumes_from_a_checkpoint_in_meta(engine, index_name):
    """Version 0.1.0 stored its checkpoints there."""
    index_documents(engine, index_name, {id: {"text": ORIGINAL_TEXT} for id in range(5)})
    Index(engine, index_name).backfill()
    index = fetch_metadata(engine, index_name)
    replace_meta(
        engine,
        index_name,
        index.meta | {"esdupe_progress": {"uuid": index.uuid, "done": index.state.checkpoints}},
    )
    delete_state(engine, index_name)
    index_documents(engine, index_name, {5: {"text": EDITED_TEXT}})
    report = Index(engine, index_name).backfill()
    assert (report.updated, report.unchanged) == (1, 0)


def test_wildcards_match_neither_state_index_nor_write_alias(engine, index_name):
    Index(engine, index_name).ingest([{"text": ORIGINAL_TEXT}])
    refresh_index(engine, STATE_INDEX)
    assert engine.send(Request("GET", path(STATE_INDEX, "_count")))["count"] > 0
    for pattern in ("esdupe*", f"{index_name}.*"):
        assert engine.send(Request("GET", path(pattern, "_count")))["count"] == 0
