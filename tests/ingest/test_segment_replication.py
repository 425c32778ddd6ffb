"""Under OpenSearch's segment replication, a replica does not see a write when the refresh returns."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from esdupe import Index
from esdupe.engine import Request, connect, path
from tests.support.distributions import get_server_kind
from tests.support.generator import generate_posts
from tests.support.posts import index_documents, refresh_index
from tests.support.proxy import Proxy
from tests.support.servers import Server

pytestmark = [pytest.mark.cluster, pytest.mark.segment_replication]


def count_enriched(engine):
    refresh_index(engine, "posts")
    query = {"query": {"exists": {"field": "dupe.arrival"}}}
    return engine.send(Request("POST", path("posts", "_count"), query, {"preference": "_primary"}))["count"]


def test_follow_misses_no_document():
    with (
        Server(get_server_kind(), nodes=2) as server,
        connect(server.url) as engine,
        Proxy(server.url) as proxy,
    ):
        settings = {"replication.type": "SEGMENT", "number_of_shards": 2, "number_of_replicas": 1}
        engine.send(Request("PUT", path("posts"), {"settings": settings}, {"wait_for_active_shards": "all"}))
        posts, stop = list(generate_posts(1700)), threading.Event()
        index_documents(engine, "posts", {post["id"]: post for post in posts[:100]})
        with ThreadPoolExecutor(1) as pool:
            job = pool.submit(Index(proxy.url, "posts").backfill, follow=True, stop=stop)
            try:
                for start in range(100, len(posts), 50):
                    index_documents(engine, "posts", {post["id"]: post for post in posts[start : start + 50]})
                    time.sleep(0.1)
                deadline = time.monotonic() + 60
                while count_enriched(engine) < len(posts) and time.monotonic() < deadline and not job.done():
                    time.sleep(0.2)
            finally:
                stop.set()
        assert (job.result().failed, count_enriched(engine)) == (0, len(posts))
        feed_requests = [request for request in proxy.requests if b'"sort":["_seq_no"]' in request.body]
        assert feed_requests
        assert all("_primary" in request.target for request in feed_requests)
