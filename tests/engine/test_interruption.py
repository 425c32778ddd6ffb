import contextlib
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from elasticsearch import Elasticsearch
from opensearchpy import OpenSearch

from esdupe.engine import Request, connect
from esdupe.errors import UnreachableError
from tests.support.proxy import respond_with_error

HEALTH_REQUEST = Request("GET", "/_cluster/health")


@pytest.mark.parametrize("create_target", [str, Elasticsearch, OpenSearch])
def test_abort_ends_current_and_later_requests(silent_url, create_target):
    engine = connect(create_target(silent_url))
    threading.Timer(0.1, engine.abort).start()
    start_time = time.monotonic()
    for _ in range(2):
        with pytest.raises(UnreachableError, match="aborted"):
            engine.send(HEALTH_REQUEST)
    assert time.monotonic() - start_time < 5


def test_abort_ends_retries(proxy, proxied_engine):
    proxy.inject(respond_with_error(429), times=None)
    threading.Timer(0.3, proxied_engine.abort).start()
    with pytest.raises(UnreachableError, match="aborted"):
        proxied_engine.send(HEALTH_REQUEST)
    with pytest.raises(UnreachableError, match="aborted"):
        list(proxied_engine.iter_attempts())


@pytest.fixture
def trickling_url():
    """The URL of a server that sends an endless response, one byte at a time."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            with contextlib.suppress(OSError):
                self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 1000000\r\n\r\n")
                while not stopped.wait(0.02):
                    self.wfile.write(b" ")

    stopped = threading.Event()
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        stopped.set()
        server.shutdown()


@pytest.mark.parametrize("url_fixture", ["silent_url", "trickling_url"])
def test_timeouts_bound_total_time_on_all_nodes(request, request_sender, url_fixture):
    urls = [request.getfixturevalue(url_fixture)] * 8
    start_time = time.monotonic()
    with pytest.raises(UnreachableError, match="timed out"):
        request_sender(urls, HEALTH_REQUEST, request_timeout=0.5, retry_timeout=0.2)
    assert 0.5 <= time.monotonic() - start_time < 2.5


def test_retry_gets_only_remaining_time(silent_url):
    start_time = time.monotonic()
    with pytest.raises(UnreachableError, match="timed out"):
        connect(silent_url, request_timeout=1.5, retry_timeout=0.2).send(HEALTH_REQUEST)
    assert time.monotonic() - start_time < 2.9
