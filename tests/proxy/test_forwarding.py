"""The proxy as an HTTP intermediary: headers, targets, streaming, limits, TLS and shutdown."""

import asyncio
import gzip
import select
import socket
import ssl
import threading
import zlib
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

import pytest
import trustme
from elasticsearch import Elasticsearch
from hypothesis import given
from hypothesis import strategies as st

from esdupe import Index
from esdupe.engine import connect
from esdupe.engine.forwarding import Forwarder
from esdupe.errors import InputError
from esdupe.proxy import serve
from esdupe.proxy.messages import CallerRequest, iter_decoded
from esdupe.proxy.relay import stream_request
from tests.monitoring.processes import wait_until
from tests.proxy.helpers import NDJSON_HEADERS, encode_bulk, run_proxy, send_bulk, send_request
from tests.support.posts import ORIGINAL_TEXT, fetch_cluster_sizes
from tests.support.proxy import run_before

GZIP_HEADERS = NDJSON_HEADERS | {"content-encoding": "gzip"}


@contextmanager
def open_socket(url):
    with socket.create_connection((urlsplit(url).hostname, urlsplit(url).port), timeout=60) as connection:
        yield connection


def test_other_requests_get_the_servers_own_reply(url, index_name):
    send_request(url, "PUT", f"/{index_name}/_doc/a%2F..%20b", {"text": "a"})
    requests = [
        ("HEAD", "/", None, {}),
        ("GET", "/_license", None, {}),
        ("HEAD", f"/{index_name}/_doc/missing", None, {}),
        (
            "GET",
            f"/{index_name}/_doc/a%2F..%20b?pretty",
            None,
            {"x-opaque-id": "7", "accept-encoding": "gzip"},
        ),
        ("GET", f"/{index_name}/_mget", {"ids": ["a/.. b"]}, {"accept": "application/yaml"}),
        ("POST", f"/{index_name}/_mget", [b'{"ids"', b': ["1"]}'], {"content-type": "application/json"}),
        ("PATCH", f"//{index_name}", None, {}),
        ("POST", "/_bulk", b"{}\n", {"content-type": "text/plain"}),
    ]
    with run_proxy(url, f"{index_name}-posts") as proxy_url:
        for request in requests:
            assert send_request(proxy_url, *request) == send_request(url, *request)


def test_requests_carry_only_the_callers_credentials_and_end_to_end_headers(proxy, index_name):
    headers = {
        "connection": "x-hop",
        "x-hop": "1",
        "proxy-authorization": "a",
        "te": "trailers",
        "x-kept": "1",
    }
    with run_proxy(proxy.url, index_name, connection={"api_key": "own:key"}) as proxy_url:
        send_bulk(proxy_url, index_name, {"1": ORIGINAL_TEXT}, headers=headers)
        send_request(
            proxy_url, "GET", "/_cluster/health", headers=headers | {"authorization": "Basic caller"}
        )
    forwarded = [request.headers for request in proxy.requests if "x-kept" in request.headers]
    assert [headers.get("authorization") for headers in forwarded] == [None, None, "Basic caller"]
    assert set().union(*forwarded) == {"x-kept", "content-type", "authorization"}


def test_request_target_cannot_select_a_host(proxy, index_name):
    with socket.create_server(("127.0.0.1", 0)) as other, run_proxy(proxy.url, index_name) as proxy_url:
        address = f"127.0.0.1:{other.getsockname()[1]}"
        for method, target in [("GET", f"http://{address}/"), ("CONNECT", address), ("GET", f"@{address}/")]:
            response = send_request(proxy_url, method, target)
            assert (response.status, b"must be a path" in response.body) == (400, True)
        send_request(proxy_url, "GET", f"//{address}/", headers={"host": address})
        assert any(address in request.target for request in proxy.requests)
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()


def test_request_target_cannot_leave_the_path_prefix():
    forwarder = Forwarder(connect("http://127.0.0.1:9200/search"))
    targets = [b"/a/_doc/b..c?q=/../", b"/../admin", b"/a/%2e%2E/admin", b"/a/..%2fadmin"]
    assert list(map(forwarder.is_valid_target, targets)) == [True, False, False, False]


def test_sniffing_client_stays_on_the_proxy(url, index_name):
    with run_proxy(url, index_name) as proxy_url:
        for target in ("/_nodes/http", "/_nodes/_all/http?pretty"):
            nodes = send_request(proxy_url, "GET", target, headers={"accept-encoding": "gzip"}).decode_json()[
                "nodes"
            ]
            assert {node["http"]["publish_address"] for node in nodes.values()} == {
                urlsplit(proxy_url).netloc
            }


def test_unreachable_node_is_skipped(url, engine, index_name):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with run_proxy([f"http://127.0.0.1:{unused.getsockname()[1]}", url], index_name) as proxy_url:
            assert send_bulk(proxy_url, index_name, {"1": ORIGINAL_TEXT}).status == 200
    assert fetch_cluster_sizes(engine, index_name) == [1]


def test_body_limits_apply_before_and_after_decompression(url, index_name):
    body = encode_bulk(index_name, {"1": "a " * 2**20})
    with run_proxy(url, index_name, max_body_mb=1) as proxy_url:
        for content, headers in [
            (body, NDJSON_HEADERS),
            ([body], NDJSON_HEADERS),
            (gzip.compress(body), GZIP_HEADERS),
        ]:
            response = send_request(proxy_url, "POST", "/_bulk", content, headers)
            assert (response.status, b"limit of 1 MB" in response.body) == (413, True)
        assert send_request(url, "HEAD", f"/{index_name}").status == 404
        # Other requests are streamed, so only the server limits them.
        assert (
            send_request(proxy_url, "PUT", f"/{index_name}-other/_doc/1", {"text": "a " * 2**20}).status
            == 201
        )


@given(
    st.binary(max_size=50),
    st.integers(1, 99),
    st.integers(1, 40),
    st.sampled_from([gzip.compress, zlib.compress]),
)
def test_decoding_accepts_exactly_one_complete_stream(content, repeat_count, chunk_size, compress):
    body = compress(content * repeat_count)
    assert b"".join(iter_decoded(body, chunk_size)) == content * repeat_count
    for invalid in (body[:-1], body + b"x", body + body):
        with pytest.raises(zlib.error):
            list(iter_decoded(invalid, chunk_size))


def test_incomplete_body_is_never_applied(url, index_name):
    body = encode_bulk(index_name, {"1": ORIGINAL_TEXT})
    head = b"POST /_bulk HTTP/1.1\r\nhost: a\r\ncontent-type: application/x-ndjson\r\n"
    head += b"transfer-encoding: chunked\r\n\r\n"
    with run_proxy(url, index_name, client_timeout=0.5) as proxy_url:
        with open_socket(proxy_url) as connection:
            connection.sendall(b"%b%x\r\n%b\r\n" % (head, len(body), body))
        with open_socket(proxy_url) as connection:
            connection.sendall(b"%b%x\r\n%b\r\n" % (head, len(body), body))
            assert connection.recv(12) == b"HTTP/1.1 408"
    assert send_request(url, "HEAD", f"/{index_name}").status == 404


def test_overload_gives_429_until_a_caller_disconnects(proxy, index_name):
    is_released = threading.Event()
    rule = proxy.inject(run_before(lambda _: is_released.wait(60)), "/_cat/health")
    with run_proxy(proxy.url, index_name, max_requests=1) as proxy_url:
        with open_socket(proxy_url) as connection:
            connection.sendall(b"GET /_cat/health HTTP/1.1\r\nhost: a\r\n\r\n")
            wait_until(lambda: rule.fire_count)
            response = send_bulk(proxy_url, index_name, {"1": ORIGINAL_TEXT})
            assert (response.status, response.headers["retry-after"]) == (429, "1")
            assert send_request(proxy_url, "GET", "/_esdupe/healthz").status == 200
        wait_until(lambda: send_request(proxy_url, "GET", "/_cluster/health").status == 200)
        is_released.set()


def test_stopping_waits_for_a_write_in_progress(engine, proxy, index_name):
    stop = threading.Event()
    proxy.inject(run_before(lambda _: (stop.set(), threading.Event().wait(0.3))), "refresh=true")
    with run_proxy(proxy.url, index_name, stop=stop) as proxy_url:
        assert send_bulk(proxy_url, index_name, {"1": ORIGINAL_TEXT}, "?refresh=true").status == 200
    assert fetch_cluster_sizes(engine, index_name) == [1]


def test_proxy_serves_https(url, index_name, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(context)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "proxy.pem")
    with run_proxy(url, index_name, tls_cert=tmp_path / "proxy.pem") as proxy_url:
        assert proxy_url.startswith("https://127.0.0.1:")
        assert send_request(proxy_url, "GET", "/_cluster/health", tls_context=context).status == 200


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_requests": 0}, "`max_requests` must be above 0"),
        ({"tls_key": "key.pem"}, "requires `tls_cert`"),
        ({"tls_cert": "missing.pem"}, "must be PEM files"),
    ],
)
def test_invalid_options_are_named(url, options, message):
    with pytest.raises(InputError, match=message):
        serve(Index(url, "test-unused"), **options)


def test_client_object_is_refused_since_it_would_lend_its_credentials(url):
    with pytest.raises(InputError, match="needs the server's URL"):
        serve(Index(Elasticsearch(url), "test-unused"))


def test_buffered_bodies_share_a_memory_limit(url, index_name):
    head = (
        b"POST /_bulk HTTP/1.1\r\nhost: a\r\ncontent-type: application/json\r\ncontent-length: 1024\r\n\r\n"
    )
    with run_proxy(url, index_name, max_body_mb=1 / 1024) as proxy_url:
        with ExitStack() as stack:
            connections = [stack.enter_context(open_socket(proxy_url)) for _ in range(5)]
            for connection in connections:
                connection.sendall(head + b" " * 1000)
            [refused, *_], _, _ = select.select(connections, [], [], 60)
            assert refused.recv(12) == b"HTTP/1.1 429"
        wait_until(lambda: send_bulk(proxy_url, index_name, {"1": ORIGINAL_TEXT}).status == 200)


def test_other_bodies_are_streamed_in_both_directions():
    async def exchange_chunks():
        incoming, outgoing, connections = asyncio.Queue(), asyncio.Queue(), asyncio.Queue()
        upstream = await asyncio.start_server(lambda *streams: connections.put_nowait(streams), "127.0.0.1")
        forwarder = Forwarder(connect(f"http://127.0.0.1:{upstream.sockets[0].getsockname()[1]}"))
        request = CallerRequest("POST", b"/_search", b"", [], [(b"content-length", b"4")], incoming.get, 60)
        relay = asyncio.create_task(stream_request(forwarder, request, outgoing.put))
        reader, writer = await connections.get()
        for chunk, has_more in [(b"<1", True), (b"<2", False)]:
            await incoming.put({"type": "http.request", "body": chunk, "more_body": has_more})
            await reader.readuntil(chunk)
        writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: 4\r\n\r\n")
        assert (await outgoing.get())["status"] == 200
        for chunk in (b">1", b">2"):
            writer.write(chunk)
            assert (await outgoing.get())["body"] == chunk
        await relay
        await forwarder.close()
        writer.close()
        upstream.close()

    asyncio.run(asyncio.wait_for(exchange_chunks(), 60))
