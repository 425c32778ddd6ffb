"""Every document ends up enriched or reported, whatever happened to the index or to an earlier attempt."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from esdupe import Fields, Index
from esdupe.engine import Request, path
from esdupe.errors import ServerError, UnsafeRewriteError
from esdupe.indices.metadata import resolve_indices
from esdupe.ingest.jobs import backfill, retries
from tests.support.drawing import draw_scene
from tests.support.generator import generate_posts
from tests.support.posts import EDITED_TEXT, ORIGINAL_TEXT, UNRELATED_TEXT, fetch_sources, index_documents
from tests.support.proxy import reject_items, respond_with_error


def put_settings(engine, name, settings):
    engine.send(Request("PUT", path(name, "_settings"), settings))


def count_enriched(engine, name):
    return sum("dupe" in source for source in fetch_sources(engine, name).values())


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@contextmanager
def follow_in_background(index, failures):
    stop = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(index.backfill, follow=True, stop=stop, on_failure=failures.append)
        try:
            yield
        finally:
            stop.set()
    future.result()


@pytest.fixture
def short_delays(monkeypatch):
    monkeypatch.setattr(retries, "FIRST_RETRY_DELAY_SECONDS", 0.1)
    monkeypatch.setattr(backfill, "OUTAGE_DELAY_SECONDS", 0.1)


@pytest.mark.parametrize("is_copy", [True, False])
def test_shrunk_index_is_read_completely(engine, index_name, is_copy):
    engine.send(
        Request("PUT", path(index_name), {"settings": {"number_of_shards": 4, "number_of_replicas": 0}})
    )
    index_documents(engine, index_name, {post["id"]: post for post in generate_posts(1000)})
    put_settings(engine, index_name, {"blocks.write": True})
    shrunk, copy = f"{index_name}-shrunk", f"{index_name}-copy"
    settings = {"index.number_of_shards": 1, "index.blocks.write": None}
    engine.send(Request("POST", path(index_name, "_shrink", shrunk), {"settings": settings}))
    report = Index(engine, shrunk).backfill(into=copy if is_copy else None)
    assert report.indexed == count_enriched(engine, copy if is_copy else shrunk) == 1000


def test_copy_fails_if_its_count_is_short(proxy, engine, index_name):
    def drop_first_hit(request, forward):
        status, body = forward()
        response = json.loads(body)
        del response["hits"]["hits"][0]
        return status, json.dumps(response).encode()

    index_documents(engine, index_name, {id: {"text": ORIGINAL_TEXT} for id in range(5)})
    proxy.inject(drop_first_hit, lambda request: b"seq_no_primary_term" in request.body)
    with pytest.raises(ServerError, match="has 4 of the 5 documents"):
        Index(proxy.url, index_name).backfill(into=f"{index_name}-copy")


def test_copy_takes_a_document_that_was_deleted_and_created_again(engine, index_name):
    engine.send(Request("PUT", path(index_name), {"settings": {"gc_deletes": "0s"}}))
    copy = f"{index_name}-copy"
    for text in (EDITED_TEXT, ORIGINAL_TEXT):
        index_documents(engine, index_name, {1: {"text": text}, 2: {"text": text}})
    Index(engine, index_name).backfill(into=copy)

    def recreate(id):
        engine.send(Request("DELETE", path(index_name, "_doc", id)))
        time.sleep(0.5)  # the server's clock moves in steps of 200 ms
        index_documents(engine, index_name, {id: {"text": UNRELATED_TEXT}})

    recreate("1")
    assert Index(engine, index_name).backfill(into=copy).updated == 1
    assert fetch_sources(engine, copy)["1"]["text"] == UNRELATED_TEXT

    index_documents(engine, copy, {2: {"text": "written by the owner"}})
    recreate("2")
    [failure] = Index(engine, index_name).backfill(into=copy).failures
    assert "newer write" in failure.reason
    assert fetch_sources(engine, copy)["2"] == {"text": "written by the owner"}


def test_write_block_is_reported_once_before_any_write(engine, index_name):
    index_documents(engine, index_name, {id: {"text": ORIGINAL_TEXT} for id in range(3)})
    put_settings(engine, index_name, {"blocks.write": True})
    for operation in (Index.survey, Index.backfill, lambda index: index.add({"text": ORIGINAL_TEXT})):
        with pytest.raises(UnsafeRewriteError, match="write block"):
            operation(Index(engine, index_name))
    assert engine.run(resolve_indices(index_name)).config is None
    put_settings(engine, index_name, {"blocks.write": None})
    assert Index(engine, index_name).backfill().updated == 3


def test_enriched_index_may_be_blocked(engine, index_name):
    Index(engine, f"{index_name}-1").ingest([{"text": ORIGINAL_TEXT}])
    put_settings(engine, f"{index_name}-1", {"blocks.write": True})
    index_documents(engine, f"{index_name}-2", {1: {"text": EDITED_TEXT}})
    assert Index(engine, f"{index_name}-*").backfill().updated == 1
    assert Index(engine, f"{index_name}-*").most_shared().clusters[0].count == 2


@pytest.mark.parametrize("guard_settings", [{}, {"gc_deletes": "0s"}])
def test_follow_retries_after_a_block_of_one_request(proxy, engine, index_name, short_delays, guard_settings):
    def block_during_request(request, forward):
        put_settings(engine, index_name, {"blocks.write": True})
        try:
            return forward()
        finally:
            put_settings(engine, index_name, {"blocks.write": None})

    engine.send(Request("PUT", path(index_name), {"settings": guard_settings}))
    index_documents(engine, index_name, {id: {"text": ORIGINAL_TEXT} for id in range(50)})
    proxy.inject(block_during_request, "_bulk")
    failures = []
    with follow_in_background(Index(proxy.url, index_name), failures):
        wait_until(lambda: count_enriched(engine, index_name) == 50)
    assert failures == []


def test_follow_passes_a_failing_document_and_returns_to_it(proxy, engine, index_name, short_delays):
    index_documents(engine, index_name, {1: {"text": ORIGINAL_TEXT}})
    rule, failures = proxy.inject(reject_items({"1"}, 500), "_bulk", times=None), []
    with follow_in_background(Index(proxy.url, index_name), failures):
        wait_until(lambda: rule.fire_count >= 2)
        index_documents(engine, index_name, {2: {"text": EDITED_TEXT}})
        wait_until(lambda: count_enriched(engine, index_name) == 1)
        proxy.clear()
        wait_until(lambda: count_enriched(engine, index_name) == 2)
    assert [failure.place for failure in failures] == [f"{index_name}/1"]


def test_later_run_retries_a_rejected_edit(proxy, engine, index_name):
    Index(engine, index_name).ingest([{"id": "1", "text": ORIGINAL_TEXT}])
    engine.send(Request("POST", path(index_name, "_update", "1"), {"doc": {"text": UNRELATED_TEXT}}))
    proxy.inject(reject_items({"1"}, 400), "_bulk")
    assert Index(proxy.url, index_name).backfill().failed == 1
    assert Index(engine, index_name).backfill().updated == 1
    assert Index(engine, index_name).backfill().indexed == 0


def test_later_run_retries_a_failed_image(engine, index_name, tmp_path):
    index_documents(engine, index_name, {1: {"text": ORIGINAL_TEXT, "image": "a.jpg"}})
    settings = {"fields": Fields(image="image"), "image_root": tmp_path}
    assert Index(engine, index_name, **settings).backfill().failed == 1
    draw_scene(1).save(tmp_path / "a.jpg")
    assert Index(engine, index_name, **settings).backfill().failed == 0
    assert "image_cluster" in fetch_sources(engine, index_name)["1"]["dupe"]


def test_missing_shard_is_retried(proxy, engine, index_name):
    def report_missing_shard(request, forward):
        item = {
            "index": {
                "status": 404,
                "error": {"type": "shard_not_found_exception", "reason": "no such shard"},
            }
        }
        return 200, json.dumps({"errors": True, "items": [item]}).encode()

    index_documents(engine, index_name, {1: {"text": ORIGINAL_TEXT}})
    proxy.inject(report_missing_shard, "_bulk")
    report = Index(proxy.url, index_name).backfill()
    assert (report.updated, report.failed) == (1, 0)


def test_document_with_a_lone_surrogate_and_no_text_is_enriched(engine, index_name):
    engine.send(Request("PUT", path(index_name, "_doc", "1"), rb'{"text":"","name":"x\ud83d"}'))
    assert Index(engine, index_name).backfill().updated == 1


@pytest.mark.parametrize("match", ["_bulk", "_mapping", "_search"])
def test_failed_ingest_reports_every_document_that_it_took(proxy, index_name, match):
    documents, failures = ({"id": str(id), "text": ORIGINAL_TEXT} for id in range(1000)), []
    proxy.inject(respond_with_error(500), match, times=None)
    with pytest.raises(ServerError):
        Index(proxy.url, index_name, batch_size=100).ingest(documents, on_failure=failures.append)
    taken_count = int(next(documents, {"id": 1000})["id"])
    assert sorted(int(failure.record["id"]) for failure in failures) == list(range(taken_count))
