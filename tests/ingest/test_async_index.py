"""The write methods of `AsyncIndex`."""

import asyncio
import itertools
import json
import threading

import pytest
from elasticsearch import AsyncElasticsearch

from esdupe import AsyncIndex, Fields, Index, async_worker
from esdupe.errors import InputError, ServerError
from tests.support.posts import (
    EDITED_TEXT,
    ORIGINAL_TEXT,
    UNRELATED_TEXT,
    fetch_cluster_sizes,
    fetch_clusters,
    fetch_sources,
)
from tests.support.proxy import respond_with_error, run_before

TEXTS = [ORIGINAL_TEXT, EDITED_TEXT, UNRELATED_TEXT]


def build_post(number):
    return {"id": str(number), "text": TEXTS[number % 3]}


async def generate_posts(numbers, taken):
    post = {}
    for number in numbers:
        post |= build_post(number)  # one dict for all posts
        taken.append(str(number))
        yield post


async def cancel_task(task):
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


def test_every_kind_of_input_is_stored_as_by_index(url, engine, index_name, tmp_path):
    posts, loops = [build_post(number) for number in range(12)], []
    Index(engine, f"{index_name}-sync").ingest(posts)

    async def record_loop(*_):
        loops.append(asyncio.get_running_loop())

    async def write_posts():
        client = AsyncElasticsearch(url, node_class="httpxasync")
        async with client, AsyncIndex(client, index_name, fields=Fields("text", id="id")) as index:
            await index.ingest(posts[:3])
            await index.ingest(iter(posts[3:6]))
            report = await index.ingest(generate_posts(range(6, 12), []), on_progress=record_loop)
            result = await index.export(tmp_path / "posts.jsonl", progress=record_loop)
            assert (report.created, result.rows, (await index.get_status()).enriched) == (6, 12, 12)
            assert set(loops) == {asyncio.get_running_loop()}

    asyncio.run(write_posts())
    assert fetch_clusters(engine, index_name) == fetch_clusters(engine, f"{index_name}-sync")
    exported = map(json.loads, (tmp_path / "posts.jsonl").read_text().splitlines())
    assert {post["id"]: post for post in exported} == fetch_sources(engine, index_name)


def test_concurrent_calls_and_later_loops_share_the_cache(url, engine, index_name):
    index = AsyncIndex(url, index_name)
    first = asyncio.run(index.add({"text": ORIGINAL_TEXT}, id="first"))

    async def add_posts():
        return await asyncio.gather(*(index.add({"text": EDITED_TEXT}) for _ in range(40)))

    assert {added.cluster for added in asyncio.run(add_posts())} == {first.cluster}
    assert asyncio.run(index.enrich({"text": EDITED_TEXT}))["dupe"]["cluster"] == first.cluster
    assert fetch_cluster_sizes(engine, index_name) == [41]
    with pytest.raises(InputError):
        asyncio.run(index.add("no document"))


def test_cancelled_ingest_writes_all_that_it_read(url, engine, index_name):
    taken = []

    async def ingest_and_cancel():
        index, has_written = AsyncIndex(url, index_name, batch_size=50), asyncio.Event()
        posts = generate_posts(itertools.count(), taken)
        task = asyncio.create_task(index.ingest(posts, on_progress=lambda _: has_written.set()))
        await has_written.wait()
        await cancel_task(task)

    asyncio.run(ingest_and_cancel())
    assert sorted(fetch_sources(engine, index_name)) == sorted(taken)


def test_error_of_the_iterable_follows_the_write_of_earlier_posts(url, engine, index_name):
    async def fail_after_one_post():
        yield build_post(1)
        raise KeyError("cursor")

    with pytest.raises(KeyError, match="cursor"):
        asyncio.run(AsyncIndex(url, index_name).ingest(fail_after_one_post()))
    assert list(fetch_sources(engine, index_name)) == ["1"]


def test_failed_ingest_reports_all_that_it_read(proxy, index_name):
    taken, failures = [], []
    proxy.inject(respond_with_error(403), "_bulk", times=None)
    index = AsyncIndex(proxy.url, index_name, batch_size=50)
    with pytest.raises(ServerError):
        asyncio.run(index.ingest(generate_posts(itertools.count(), taken), on_failure=failures.append))
    assert sorted(failure.record["id"] for failure in failures) == sorted(taken)


def test_cancellation_ends_calls_that_the_server_stalls(monkeypatch, proxy, engine, index_name, tmp_path):
    """The loop must be free, since it is the one that cancels."""
    monkeypatch.setattr(async_worker, "STOP_TIMEOUT_SECONDS", 0.1)
    Index(engine, index_name).ingest([build_post(0)])
    arrivals, release, failures = threading.Semaphore(0), threading.Event(), []
    for target in ("_bulk", "scroll="):
        proxy.inject(run_before(lambda _: (arrivals.release(), release.wait(120))), target, times=None)

    async def cancel_calls():
        index = AsyncIndex(proxy.url, index_name)
        for call in (
            index.add(build_post(1)),
            index.ingest(generate_posts([2], []), on_failure=failures.append),
            index.export(tmp_path / "posts.jsonl"),
        ):
            task = asyncio.create_task(call)
            assert await asyncio.to_thread(arrivals.acquire, timeout=120)
            await cancel_task(task)

    try:
        asyncio.run(cancel_calls())
    finally:
        release.set()
    assert [failure.record["id"] for failure in failures] == ["2"]
    assert list(tmp_path.iterdir()) == []
