"""One engine in several processes and event loops."""

import asyncio
import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import pytest
from elasticsearch import AsyncElasticsearch, Elasticsearch
from opensearchpy import OpenSearch

from esdupe.engine import Request, connect, connect_async, path

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork.*:DeprecationWarning")


def create_async_client(url):
    return AsyncElasticsearch(url, node_class="httpxasync")


def check_echoes(index, prefix, request_count=25):
    """A plan that fails if it receives the response to another request."""
    for number in range(request_count):
        document_id = f"{prefix}-{number}"
        response = yield Request("POST", path(index, "_mget"), {"ids": [document_id]})
        assert response["docs"][0]["_id"] == document_id


def check_across_forks(run_plan, index):
    """Run requests before a fork, then in three children and the parent at once, and after the children."""
    run_plan(check_echoes(index, "before", 1))
    context = multiprocessing.get_context("fork")
    children = [
        context.Process(target=run_plan, args=(check_echoes(index, number),), daemon=True)
        for number in range(3)
    ]
    for child in children:
        child.start()
    run_plan(check_echoes(index, "parent"))
    for child in children:
        child.join(30)
    assert [child.exitcode for child in children] == [0, 0, 0]
    run_plan(check_echoes(index, "after", 1))


@pytest.mark.parametrize("create_target", [str, Elasticsearch, OpenSearch])
def test_forked_processes_receive_their_own_responses(url, posts_index, create_target):
    with connect(create_target(url), retry_timeout=0, request_timeout=10) as engine:
        check_across_forks(engine.run, posts_index)


@pytest.mark.parametrize("create_target", [str, create_async_client])
def test_async_engine_works_in_successive_loops_and_forks(url, posts_index, create_target):
    engine = connect_async(create_target(url), retry_timeout=0, request_timeout=10)
    check_across_forks(lambda plan: asyncio.run(engine.run(plan)), posts_index)


@pytest.mark.parametrize("create_target", [str, create_async_client])
def test_async_engine_works_in_concurrent_loops(url, posts_index, create_target):
    engine = connect_async(create_target(url), retry_timeout=0, request_timeout=10)

    def run_loop(number):
        asyncio.run(engine.run(check_echoes(posts_index, number, 10)))

    with ThreadPoolExecutor(4) as pool:
        assert len(list(pool.map(run_loop, range(8)))) == 8


@pytest.mark.parametrize("create_target", [str, create_async_client])
def test_async_engine_keeps_path_prefix(proxy, create_target):
    proxy.inject(lambda *_: (200, b"{}"))
    asyncio.run(connect_async(create_target(f"{proxy.url}/es/one")).send(Request("GET", "/_count")))
    assert [request.target for request in proxy.requests] == ["/es/one/_count"]
