import json
import os
import tracemalloc

import pytest

from esdupe.engine import Request, path, scroll
from esdupe.errors import InputError, ServerError
from esdupe.files.writers import output
from esdupe.query import QueryClient
from esdupe.query.export import ExportCancelledError, export
from tests.support.proxy import drop_response, fail_shard, mark_timed_out, respond_with_error, run_before

NEXT_PAGE_REQUEST = "POST /_search/scroll"
IDS = list(range(120))


def read_ids(file):
    return sorted(json.loads(line)["id"] for line in file.read_bytes().splitlines())


@pytest.fixture
def proxied_index(index_factory, proxy, monkeypatch):
    """An index of many pages, behind the proxy."""
    monkeypatch.setattr(scroll, "MAX_PAGE_HITS", 8)
    return QueryClient(proxy.url, index_factory({"id": n, "text": f"post {n}"} for n in IDS).name)


@pytest.fixture
def existing_file(tmp_path):
    """A file that must stay unchanged, in a directory that must gain no other file."""
    file = tmp_path / "posts.jsonl"
    file.write_text("previous content")
    yield file
    assert (file.read_text(), os.listdir(tmp_path)) == ("previous content", [file.name])


def test_export_is_consistent_during_writes(index_factory, engine, source_writer, scroll_counter, tmp_path):
    count, time = 25_001, "2024-05-01T10:00:00Z"
    index = index_factory({"id": n, "text": f"zpráva {n % 50}", "created_at": time} for n in range(count))
    calls = []

    def write_concurrently(read_count, total):
        calls.append((read_count, total))
        engine.send(Request("DELETE", path(index.name, "_doc", str(count - len(calls)))))
        source_writer(str(count // 2 + len(calls)), {"id": -1, "text": "edited", "created_at": time})
        source_writer(f"new-{read_count}", {"id": -2, "text": "new", "created_at": time})

    result = export(index, tmp_path / "a.jsonl", progress=write_concurrently)
    assert read_ids(result.path) == list(range(count))
    assert (result.rows, result.bytes) == (count, result.path.stat().st_size)
    assert len(calls) > 3 and calls == sorted(calls) and calls[-1] == (count, count)
    assert scroll_counter() == 0


def drop_first_hit(request, forward):
    response = json.loads(forward()[1])
    del response["hits"]["hits"][:1]
    return 200, json.dumps(response).encode()


@pytest.mark.parametrize(
    "fault", [drop_response, drop_first_hit, respond_with_error(502), respond_with_error(429)]
)
def test_lost_page_restarts_the_export(proxied_index, proxy, fault, scroll_counter, tmp_path):
    rule = proxy.inject(fault, NEXT_PAGE_REQUEST, skip=2)
    assert read_ids(export(proxied_index, tmp_path / "a.jsonl").path) == IDS
    assert (rule.fire_count, scroll_counter()) == (1, 0)


def test_expired_scroll_restarts_the_export(proxied_index, proxy, engine, tmp_path):
    def expire_scroll(request):
        engine.send(
            Request("DELETE", "/_search/scroll", {"scroll_id": json.loads(request.body)["scroll_id"]})
        )

    rule = proxy.inject(run_before(expire_scroll), NEXT_PAGE_REQUEST, skip=2)
    assert read_ids(export(proxied_index, tmp_path / "a.jsonl").path) == IDS
    assert rule.fire_count


@pytest.mark.parametrize(
    ("fault", "match", "message"),
    [
        (fail_shard, "scroll=", "injected shard failure"),
        (fail_shard, NEXT_PAGE_REQUEST, "injected shard failure"),
        (mark_timed_out, NEXT_PAGE_REQUEST, "timed out"),
        (drop_response, NEXT_PAGE_REQUEST, "snapshot was lost"),
        (drop_first_hit, NEXT_PAGE_REQUEST, r"counted \d+ documents but sent"),
    ],
)
def test_persistent_fault_fails_the_export(
    proxied_index, proxy, fault, match, message, existing_file, scroll_counter
):
    rule = proxy.inject(fault, match, times=None, skip=1)
    with pytest.raises(ServerError, match=message):
        export(proxied_index, existing_file)
    assert rule.fire_count and scroll_counter() == 0


@pytest.mark.parametrize("what", ["posts", "clusters"])
@pytest.mark.parametrize("cancel_at", [1, len(IDS)])
def test_cancellation_stops_the_export(proxied_index, what, cancel_at, existing_file, scroll_counter):
    read_counts = [0]
    with pytest.raises(ExportCancelledError):
        export(
            proxied_index,
            existing_file,
            what=what,
            progress=lambda read_count, _: read_counts.append(read_count),
            cancelled=lambda: read_counts[-1] >= cancel_at,
        )
    assert read_counts[-2] < cancel_at and scroll_counter() == 0


def test_xlsx_row_limit_is_checked_before_reading(proxied_index, proxy, monkeypatch, tmp_path):
    monkeypatch.setattr(output, "MAX_XLSX_ROWS", len(IDS) - 1)
    with pytest.raises(InputError, match="this export has 120"):
        export(proxied_index, tmp_path / "a.xlsx")
    assert not [
        request for request in proxy.requests if NEXT_PAGE_REQUEST in f"{request.method} {request.target}"
    ]


def test_page_size_respects_max_result_window(index_factory, engine, tmp_path):
    index = index_factory([{"id": n, "text": "a post"} for n in IDS], shards=1)
    engine.send(Request("PUT", path(index.name, "_settings"), {"index.max_result_window": 10}))
    assert read_ids(export(index, tmp_path / "a.jsonl").path) == IDS


@pytest.mark.parametrize(("name", "what"), [("a.jsonl", "posts"), ("a.csv", "posts"), ("a.csv", "clusters")])
def test_large_documents_use_small_pages(index_factory, monkeypatch, tmp_path, name, what):
    monkeypatch.setattr(scroll, "MAX_PAGE_BYTES", 2**18)
    index = index_factory([{"id": n, "text": "a post", "page": "x" * 100_000} for n in IDS], shards=1)
    tracemalloc.start()
    try:
        assert export(index, tmp_path / name, what=what).posts == len(IDS)
        assert tracemalloc.get_traced_memory()[1] < 100_000 * len(IDS) / 3
    finally:
        tracemalloc.stop()
