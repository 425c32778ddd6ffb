import json
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import esdupe
from esdupe import Fields, Index
from esdupe.engine import Request, connect, path
from esdupe.errors import InputError, UnsafeRewriteError
from esdupe.indices import change_feed
from esdupe.indices.metadata import resolve_indices
from tests.support.generator import generate_posts
from tests.support.posts import (
    EDITED_TEXT,
    ORIGINAL_TEXT,
    UNRELATED_TEXT,
    fetch_cluster_sizes,
    fetch_clusters,
    fetch_hits,
    fetch_sources,
    index_documents,
    refresh_index,
)
from tests.support.proxy import drop_response, reject_items, run_before
from tests.support.servers import Server


def create_index(engine, name, **body):
    engine.send(Request("PUT", path(name), body))


def update_document(engine, name, id, **changes):
    engine.send(Request("POST", path(name, "_update", id), {"doc": changes}, {"retry_on_conflict": 5}))


def test_backfill_adds_dupe_and_preserves_all_other_bytes(index, engine):
    create_index(engine, index.name, mappings={"_meta": {"owner": "us"}, "dynamic": False})
    source_template = (
        '{"z": 1.000000000000000000001, "text": "%s", "lone": "\\ud83d", "n": 123456789012345678901234567890}'
    )
    for id, text in enumerate([ORIGINAL_TEXT, EDITED_TEXT]):
        engine.send(Request("PUT", path(index.name, "_doc", str(id)), (source_template % text).encode()))
    assert index.backfill().updated == 2
    stored_source = engine.send(Request("GET", path(index.name, "_source", "0"), raw=True)).decode()
    assert stored_source.startswith((source_template % ORIGINAL_TEXT)[:-1] + ',"dupe":')
    assert fetch_cluster_sizes(engine, index.name) == [2]
    assert engine.run(resolve_indices(index.name)).indices[0].meta["owner"] == "us"
    assert index.backfill().updated == 0
    update_document(engine, index.name, "1", text=UNRELATED_TEXT)
    assert index.backfill().updated == 1


def test_only_documents_with_changed_text_are_rewritten(index, engine):
    index_documents(engine, index.name, {id: {"text": ORIGINAL_TEXT} for id in range(4)})
    index.backfill()
    update_document(engine, index.name, "0", text=UNRELATED_TEXT)
    update_document(engine, index.name, "1", likes=5)
    index_documents(engine, index.name, {2: {"text": EDITED_TEXT}})
    assert Index(engine, index.name).backfill().updated == 2
    assert fetch_cluster_sizes(engine, index.name) == [3, 1]


def test_custom_routing_and_external_versions_are_preserved(index, engine):
    create_index(engine, index.name, settings={"number_of_shards": 4})
    documents = {id: {"text": ORIGINAL_TEXT} for id in range(8)}
    index_documents(engine, index.name, documents, routing="shop", version=1, version_type="external")
    assert index.backfill().updated == 8
    assert [(hit["_routing"], hit["_version"]) for hit in fetch_hits(engine, index.name)] == [("shop", 1)] * 8
    index_documents(engine, index.name, documents, routing="shop", version=2, version_type="external")


@pytest.mark.parametrize(
    ("guard", "settings"), [("version", {}), ("seq_no", {}), ("version", {"gc_deletes": "0s"})]
)
def test_concurrent_edit_or_delete_is_not_overwritten(proxy, engine, index_name, guard, settings):
    create_index(engine, index_name, settings=settings)
    index_documents(engine, index_name, {id: {"text": ORIGINAL_TEXT} for id in range(3)})

    def edit_and_delete(*_):
        update_document(engine, index_name, "0", text=UNRELATED_TEXT)
        engine.send(Request("DELETE", path(index_name, "_doc", "1")))

    proxy.inject(run_before(edit_and_delete), "_bulk")
    assert Index(proxy.url, index_name).backfill(guard=guard).failures == []
    sources = fetch_sources(engine, index_name)
    assert {id: source["text"] for id, source in sources.items()} == {"0": UNRELATED_TEXT, "2": ORIGINAL_TEXT}
    assert sources["0"]["dupe"]["cluster"] == esdupe.cluster([UNRELATED_TEXT])[0]


def test_delete_with_expired_tombstone_is_not_undone(proxy, engine, index_name):
    index_documents(engine, index_name, {0: {"text": ORIGINAL_TEXT}, 1: {"text": ORIGINAL_TEXT}})

    def delete_and_expire_tombstone(*_):
        engine.send(Request("PUT", path(index_name, "_settings"), {"gc_deletes": "0s"}))
        engine.send(Request("DELETE", path(index_name, "_doc", "1")))
        time.sleep(0.5)  # the server's cached clock has a resolution of 200 ms

    proxy.inject(run_before(delete_and_expire_tombstone), "_bulk")
    Index(proxy.url, index_name).backfill()
    assert list(fetch_sources(engine, index_name)) == ["0"]


def test_dropped_responses_and_transient_rejections_are_retried(proxy, engine, index_name):
    index_documents(engine, index_name, {id: {"text": ORIGINAL_TEXT} for id in range(5)})
    proxy.inject(reject_items({"1"}, 429), "_bulk")
    proxy.inject(drop_response, "_bulk")
    Index(proxy.url, index_name).backfill()
    assert fetch_cluster_sizes(engine, index_name) == [5]


@pytest.mark.parametrize("shard_count", [1, 3])
def test_rejected_document_is_reported_and_retried_by_next_run(proxy, engine, index_name, shard_count):
    """One routing value puts all documents in one shard, so the checkpoints of the others lag behind."""
    create_index(engine, index_name, settings={"number_of_shards": shard_count})
    index_documents(engine, index_name, {id: {"text": ORIGINAL_TEXT} for id in range(3)}, routing="shop")
    proxy.inject(reject_items({"1"}, 400), "_bulk")
    [failure] = Index(proxy.url, index_name).backfill().failures
    assert failure.place == f"{index_name}/1"
    assert Index(engine, index_name).backfill().updated == 1
    assert fetch_cluster_sizes(engine, index_name) == [3]


def test_sweep_reads_all_pages_of_all_shards(proxy, engine, index_name, monkeypatch):
    monkeypatch.setattr(change_feed, "BLOCK_SIZE", 2)
    create_index(engine, index_name, settings={"number_of_shards": 3})
    index_documents(engine, index_name, {id: {"text": ORIGINAL_TEXT} for id in range(20)})
    proxy.inject(reject_items(1.0, 400), "_bulk", times=None)
    assert Index(proxy.url, index_name).backfill().failed == 20
    proxy.clear()
    # A refresh makes the retried documents match again, under their new sequence numbers.
    proxy.inject(run_before(lambda _: refresh_index(engine, index_name)), "_search", times=None)
    assert Index(proxy.url, index_name).backfill().updated == 20


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        ({"enabled": False}, "`ingest_files()`"),
        ({"excludes": ["secret"]}, "`backfill(into=...)`"),
        ({"includes": ["text"]}, "`backfill(into=...)`"),
    ],
)
def test_lossy_rewrite_is_refused_before_any_write(index, engine, source, advice):
    create_index(engine, index.name, mappings={"_source": source})
    index_documents(engine, index.name, {1: {"text": ORIGINAL_TEXT, "secret": "x"}})
    mapping = engine.run(resolve_indices(index.name)).indices[0].mappings
    with pytest.raises(UnsafeRewriteError, match=re.escape(advice)):
        index.backfill()
    assert engine.run(resolve_indices(index.name)).indices[0].mappings == mapping


def test_user_field_named_dupe_is_refused(index, engine):
    index_documents(engine, index.name, {1: {"text": ORIGINAL_TEXT, "dupe": True}})
    with pytest.raises(UnsafeRewriteError, match="of its own"):
        index.backfill()


@pytest.mark.parametrize("setting", ["default_pipeline", "final_pipeline"])
def test_pipelines_do_not_run_again(index, engine, setting):
    index_documents(engine, index.name, {1: {"text": ORIGINAL_TEXT, "author": "a"}})
    engine.send(Request("PUT", path(index.name, "_settings"), {setting: "missing-pipeline"}))
    assert index.backfill().updated == 1
    assert fetch_sources(engine, index.name)["1"]["dupe"]["author"] == "a"
    assert index.backfill().updated == 0


@pytest.mark.vectors
def test_vectors_are_preserved(index, engine):
    create_index(
        engine,
        index.name,
        mappings={"properties": {"v": {"type": "dense_vector", "dims": 2, "similarity": "l2_norm"}}},
    )
    index_documents(engine, index.name, {1: {"text": ORIGINAL_TEXT, "v": [1.0, 2.0]}})
    assert index.backfill().updated == 1
    response = engine.send(Request("POST", path(index.name, "_count"), {"query": {"exists": {"field": "v"}}}))
    assert response["count"] == 1


def test_errors_name_the_index_or_field(index, engine):
    with pytest.raises(InputError, match=index.name):
        index.backfill()
    index_documents(engine, index.name, {1: {"text": ORIGINAL_TEXT}})
    with pytest.raises(InputError, match="'tetx'"):
        Index(engine, index.name, fields=Fields(("tetx",))).backfill()


def test_survey_writes_nothing(index, engine):
    index_documents(engine, index.name, {1: {"body": ORIGINAL_TEXT}, 2: {"body": ORIGINAL_TEXT}})
    survey = index.survey()
    assert (survey.documents, survey.unenriched, survey.fields.text) == (2, 2, ("body",))
    assert "dupe" not in json.dumps(engine.run(resolve_indices(index.name)).indices[0].mappings)


def test_slices_partition_documents_and_give_the_same_clusters(engine, index_name, monkeypatch):
    monkeypatch.setattr(change_feed, "BLOCK_SIZE", 100)
    create_index(engine, index_name, settings={"number_of_shards": 2})
    documents = {document["id"]: document for document in generate_posts(900)}
    index_documents(engine, index_name, documents)
    with ThreadPoolExecutor(3) as pool:
        reports = list(
            pool.map(lambda share: Index(engine, index_name).backfill(share=(share, 3)), [1, 2, 3])
        )
    assert all(150 < report.updated < 600 for report in reports)
    expected = set(esdupe.cluster([document["text"] for document in documents.values()]))
    assert abs(len(set(fetch_clusters(engine, index_name).values())) - len(expected)) <= 3


def test_stopped_run_resumes(index, engine):
    index_documents(engine, index.name, {post["id"]: post for post in generate_posts(300)})
    stop = threading.Event()
    first_report = index.backfill(
        rate=100, stop=stop, on_progress=lambda report: report.updated and stop.set()
    )
    second_report = Index(engine, index.name).backfill()
    assert 0 < first_report.updated < 300 == first_report.updated + second_report.updated


def test_follow_enriches_new_and_edited_documents(index, engine):
    def wait_for_clusters(expected):
        deadline = time.monotonic() + 60
        while {
            id: source.get("dupe", {}).get("cluster")
            for id, source in fetch_sources(engine, index.name).items()
        } != expected:
            assert time.monotonic() < deadline
            time.sleep(0.1)

    cluster, other_cluster = esdupe.cluster([ORIGINAL_TEXT, UNRELATED_TEXT])
    index_documents(engine, index.name, {1: {"text": ORIGINAL_TEXT}})
    stop = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(index.backfill, follow=True, stop=stop)
        try:
            wait_for_clusters({"1": cluster})
            index_documents(engine, index.name, {2: {"text": EDITED_TEXT, "created_at": "1999-01-01"}})
            wait_for_clusters({"1": cluster, "2": cluster})
            update_document(engine, index.name, "1", text=UNRELATED_TEXT)
            wait_for_clusters({"1": other_cluster, "2": cluster})
        finally:
            stop.set()
    assert future.result().updated == 3


def test_ambiguous_zone_stops_only_the_first_run(engine, index_name):
    post = {"text": ORIGINAL_TEXT, "created_at": "4 January 2027 09:00 IST"}
    index_documents(engine, index_name, {1: post})
    with pytest.raises(InputError, match="'IST'"):
        Index(engine, index_name).backfill()
    assert Index(engine, index_name, fields=Fields(timezone="Asia/Kolkata")).backfill().updated == 1
    index_documents(engine, index_name, {2: post | {"created_at": "4 January 2027 09:00 CST"}})
    assert Index(engine, index_name).backfill().updated == 1


@pytest.mark.cluster
def test_restored_index_is_read_from_the_start():
    """A restore rewinds the sequence numbers, which leaves the checkpoint ahead of them."""
    with Server(settings={"path.repo": "backups"}) as server, connect(server.url) as engine:
        index_documents(engine, "posts", {"a": {"text": ORIGINAL_TEXT}})
        Index(engine, "posts").backfill()
        params = {"wait_for_completion": True}
        engine.send(Request("PUT", "/_snapshot/backups", {"type": "fs", "settings": {"location": "posts"}}))
        engine.send(Request("PUT", "/_snapshot/backups/one", {"indices": "posts"}, params))
        index_documents(engine, "posts", {id: {"text": ORIGINAL_TEXT} for id in range(50)})
        Index(engine, "posts").backfill()
        engine.send(Request("POST", "/posts/_close"))
        engine.send(Request("POST", "/_snapshot/backups/one/_restore", {}, params))
        update_document(engine, "posts", "a", text=UNRELATED_TEXT)
        assert Index(engine, "posts").backfill().updated == 1
