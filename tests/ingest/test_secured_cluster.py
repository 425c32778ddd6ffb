"""The roles of docs/how-to/access.md, on a secured Elasticsearch with a trial licence."""

import json
import re
from pathlib import Path
from unittest.mock import patch

import pytest

from esdupe import Index
from esdupe.engine import Request, connect, path
from esdupe.errors import ServerError, UnsafeRewriteError
from esdupe.indices.filter_snapshots import fetch_manifest
from esdupe.indices.summaries import builder
from esdupe.indices.summaries.store import fetch_summaries, refresh_summaries
from esdupe.ingest import filter_loading
from tests.support.generator import generate_posts
from tests.support.posts import (
    EDITED_TEXT,
    ORIGINAL_TEXT,
    UNRELATED_TEXT,
    fetch_cluster_sizes,
    fetch_sources,
    index_documents,
)
from tests.support.servers import Server

pytestmark = pytest.mark.cluster

PASSWORD = "a-test-password"
ACCESS_PAGE = (Path(__file__).parents[2] / "docs/how-to/access.md").read_text()
READER_ROLE, WRITER_ROLE = map(json.loads, re.findall(r"```text\n(.*?)```", ACCESS_PAGE, re.DOTALL))


@pytest.fixture(scope="module")
def server():
    with Server(password=PASSWORD, trial_license=True) as server:
        yield server


@pytest.fixture(scope="module")
def admin(server):
    with connect(server.url, username=server.username, password=PASSWORD) as engine:
        yield engine


@pytest.fixture(scope="module")
def connect_as(server, admin):
    def connect_as(name, role):
        admin.send(Request("PUT", path("_security", "role", name), role))
        admin.send(Request("PUT", path("_security", "user", name), {"password": PASSWORD, "roles": [name]}))
        return connect(server.url, username=name, password=PASSWORD)

    return connect_as


def test_writer_role_suffices(admin, connect_as, caplog):
    writer = connect_as("writer", WRITER_ROLE)
    index = Index(writer, "posts_new")
    assert index.ingest([{"text": ORIGINAL_TEXT, "likes": 1}]).created == 1
    index.add({"text": EDITED_TEXT})
    index_documents(admin, "posts_new", {"plain": {"text": ORIGINAL_TEXT}})
    assert (index.survey().unenriched, index.backfill().updated, index.reconcile().failed) == (1, 1, 0)
    assert index.backfill(into="posts_copy").created == 3
    assert fetch_cluster_sizes(admin, "posts_copy") == [3]
    assert index.layout().config.manages_mapping
    assert Index(writer, "posts_copy").remove_enrichment().updated == 3
    assert [record.message for record in caplog.records if record.name.startswith("esdupe")] == []


@pytest.mark.parametrize("role", [READER_ROLE, {"indices": READER_ROLE["indices"][:1]}])
def test_reader_of_an_alias_survives_a_rollover(admin, connect_as, tmp_path, role):
    for index in admin.send(Request("GET", path("posts-*", "_alias"))):
        admin.send(Request("DELETE", path(index)))
    admin.send(Request("PUT", path("posts-000001"), {"aliases": {"posts": {"is_write_index": True}}}))
    Index(connect_as("writer", WRITER_ROLE), "posts").ingest([{"text": ORIGINAL_TEXT}, {"text": EDITED_TEXT}])
    admin.send(Request("POST", path("posts", "_rollover")))
    reader = Index(connect_as("reader", role), "posts")
    [row] = reader.most_shared().clusters
    assert (row.count, reader.cluster(row.cluster).summary.count, reader.similar(ORIGINAL_TEXT).total) == (
        2,
        2,
        2,
    )
    assert (reader.posts().total, reader.export(tmp_path / "posts.jsonl").rows) == (2, 2)
    status = reader.get_status()
    assert (status.enriched, status.stale, bool(status.jobs)) == (2, 0, role is READER_ROLE)


def test_field_level_security_is_rejected_before_any_write(admin, connect_as):
    documents = {str(id): {"text": ORIGINAL_TEXT, "email": "a@example.org"} for id in range(10)}
    index_documents(admin, "posts_private", documents)
    posts, state = WRITER_ROLE["indices"]
    role = {"indices": [posts | {"field_security": {"grant": ["*"], "except": ["email*"]}}, state]}
    index = Index(connect_as("restricted", role), "posts_private")
    for operation in (index.survey, index.backfill):
        with pytest.raises(UnsafeRewriteError, match="field- or document-level security"):
            operation()
    assert fetch_sources(admin, "posts_private") == documents


def test_job_without_the_state_index_is_rejected_before_any_write(admin, connect_as):
    index_documents(admin, "posts_stateless", {1: {"text": ORIGINAL_TEXT}})
    index = Index(connect_as("stateless", {"indices": WRITER_ROLE["indices"][:1]}), "posts_stateless")
    for operation in (index.survey, index.backfill, lambda: index.ingest([{"text": EDITED_TEXT}])):
        with pytest.raises(ServerError, match="esdupe-state"):
            operation()
    assert fetch_sources(admin, "posts_stateless") == {"1": {"text": ORIGINAL_TEXT}}
    assert not index.add({"text": EDITED_TEXT}).is_repeat


def test_summary_is_stored_only_by_an_unrestricted_writer(admin, connect_as):
    texts = [ORIGINAL_TEXT] * 4 + [UNRELATED_TEXT] * 2
    index = Index(admin, "posts_summary")
    index.ingest({"text": text, "client": "ab"[number // 4]} for number, text in enumerate(texts))
    indices, (posts, state) = index.layout().indices, WRITER_ROLE["indices"]
    tenant_role = {"indices": [posts | {"query": {"match": {"client": "b"}}}, state]}
    reader_role = {"indices": [READER_ROLE["indices"][0] | {"names": ["posts*"]}, READER_ROLE["indices"][1]]}
    tenant, reader = connect_as("tenant", tenant_role), connect_as("summary_reader", reader_role)
    with patch.object(builder, "MAX_TAIL_POSTS", 1):
        for writer, part_count in ((tenant, 0), (reader, 0), (connect_as("writer", WRITER_ROLE), 1)):
            writer.run(refresh_summaries(indices))
            assert len(reader.run(fetch_summaries(indices, "dupe.cluster"))[0].parts) == part_count
        for engine, counts in ((reader, [4, 2]), (tenant, [2])):
            assert [row.count for row in Index(engine, "posts_summary").most_shared().clusters] == counts


def test_corrections_follow_access_to_the_state_index(connect_as):
    Index(connect_as("writer", WRITER_ROLE), "posts_muted").ingest([{"text": ORIGINAL_TEXT}] * 2)
    posts = READER_ROLE["indices"][0] | {"names": ["posts_muted"]}
    state_grants = {"analyst": WRITER_ROLE["indices"][1:2], "reader": READER_ROLE["indices"][1:2], "old": []}
    analyst, reader, old_reader = (
        Index(connect_as(name, {"indices": [posts, *grants]}), "posts_muted")
        for name, grants in state_grants.items()
    )
    [correction] = analyst.mute_rows(analyst.most_shared().clusters[0].cluster)
    with pytest.raises(ServerError, match="esdupe-state"):
        reader.unmute_rows(correction.cluster)
    rankings = reader.most_shared(), old_reader.most_shared()
    assert [(len(ranking.clusters), ranking.corrections_unreadable) for ranking in rankings] == [
        (0, False),
        (1, True),
    ]


def test_filter_snapshot_is_stored_only_by_an_unrestricted_writer(admin, connect_as, monkeypatch):
    monkeypatch.setattr(filter_loading, "MIN_WRITES_TO_SAVE", 1)
    index, (posts, side_state) = Index(admin, "posts_filter"), WRITER_ROLE["indices"]
    index.add({"text": ORIGINAL_TEXT, "client": "a"})
    roles = {
        "tenant": [posts | {"query": {"match": {"client": "b"}}}, side_state],
        "no_filter_access": [posts, side_state | {"names": ["esdupe-state"]}],
        "writer": [posts, side_state],
    }
    for seed, (name, grants) in enumerate(roles.items()):
        documents = [post | {"client": "b"} for post in generate_posts(500, seed)]
        assert Index(connect_as(name, {"indices": grants}), index.name).ingest(documents).created == 500
        assert bool(fetch_manifest(admin, index.layout().indices[0].uuid)) == (name == "writer")
