"""The server under stalled clients, an unresponsive search server and large requests."""

import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

POST_HEADERS = b"POST /api/enrich HTTP/1.1\r\nHost: localhost\r\nContent-Length: 15000000\r\n\r\n"


def test_unfinished_requests_time_out_while_others_are_served(web_server_factory):
    server = web_server_factory("--client-timeout", 2)
    prefixes = [b"", b"GET / HTTP/1.1\r\nHost: local", POST_HEADERS + b"[{"] * 100
    with ExitStack() as stack:
        connections = []
        for prefix in [*prefixes, POST_HEADERS + b"[{"]:
            connections.append(stack.enter_context(socket.create_connection(("127.0.0.1", server.port), 30)))
            connections[-1].sendall(prefix)
        connections.pop().close()
        assert server.get_json("most-shared")["total"] == 49
        responses = [stack.enter_context(connection.makefile("rb")).read() for connection in connections]
    assert [response[:12] for response in responses] == [b"", b"", b"HTTP/1.1 408"] * 100
    assert "Traceback" not in server.read_log()


def test_unresponsive_search_server_gives_503_and_page_is_served(web_server_factory, proxy):
    server = web_server_factory("--response-timeout", 2, url=proxy.url)
    is_released = threading.Event()

    def delay_response(_, forward):
        is_released.wait(60)
        return forward()

    proxy.inject(delay_response, "_search", times=None)
    start_time = time.monotonic()
    with ThreadPoolExecutor(60) as executor:
        statuses = set(executor.map(lambda _: server.client.get("/api/most-shared").status_code, range(60)))
    assert server.client.get("/").status_code == 200
    assert server.get_json("exports") == []
    elapsed_seconds = time.monotonic() - start_time
    is_released.set()
    assert statuses == {503}
    assert elapsed_seconds < 10


@pytest.mark.parametrize("route", ["enrich", "similar"])
def test_body_with_too_many_values_is_rejected(web_server, route):
    body = b'{"text": "\\\\", "a": [' + b"{}," * 5_000_000 + b"{}]}"
    response = web_server.client.post(f"/api/{route}", content=body)
    assert response.status_code == 413
    assert "JSON values" in response.json()["error"]


def test_oversized_document_is_rejected(web_server):
    response = web_server.client.post("/api/enrich", json=[{"text": "word " * 500_000}])
    assert response.status_code == 413
    assert "2 MiB" in response.json()["error"]


def test_punctuation_in_strings_is_not_counted_as_values(web_server):
    assert web_server.post_json("compare", {"a": '\\",[{' * 5_000, "b": ""})["levenshtein"] == 25_000


def test_concurrent_large_requests_use_under_one_gigabyte(web_server_factory):
    server = web_server_factory()
    body = json.dumps([{"text": f"post {n}", "padding": ["x" * 12] * 92} for n in range(10_000)]).encode()
    with ThreadPoolExecutor(12) as executor:
        statuses = set(
            executor.map(lambda _: server.client.post("/api/enrich", content=body).status_code, range(12))
        )
    assert 200 in statuses
    assert statuses <= {200, 429, 503}
    assert server.read_peak_memory_bytes() < 10**9


def test_unread_response_is_disconnected(web_server_factory):
    server = web_server_factory("--client-timeout", 0.5)
    body = json.dumps([{"text": "post", "padding": "x" * 1_500_000}] * 10).encode()
    with socket.create_connection(("127.0.0.1", server.port), 30) as connection:
        connection.sendall(POST_HEADERS.replace(b"15000000", b"%d" % len(body)) + body)
        assert connection.recv(12) == b"HTTP/1.1 200"
        time.sleep(2)
        with connection.makefile("rb") as response:
            assert len(response.read()) < len(body)
    assert "Traceback" not in server.read_log()
