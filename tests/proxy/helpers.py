"""Runs `esdupe.proxy.serve` in a thread, and sends requests byte for byte."""

import http.client
import json
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from typing import NamedTuple
from urllib.parse import urlsplit

from esdupe import Fields, Index
from esdupe.engine import connect
from esdupe.proxy import serve
from tests.monitoring.processes import run_process, wait_until
from tests.support.posts import fetch_sources

TEXT_FIELDS = Fields("text")
NDJSON_HEADERS = {"content-type": "application/x-ndjson"}


class Response(NamedTuple):
    status: int
    headers: dict
    body: bytes

    def decode_json(self):
        return json.loads(self.body)


@contextmanager
def run_proxy(upstream, name, fields=TEXT_FIELDS, connection=None, **options):
    """Yield the proxy's URL. The default `enrich_timeout` is long, so that a slow machine changes nothing."""
    stop, listening = threading.Event(), Future()
    options = {"port": 0, "enrich_timeout": 120, "stop": stop, "on_listening": listening.set_result} | options
    with (
        connect(upstream, **{"retry_timeout": 0} | (connection or {})) as engine,
        ThreadPoolExecutor() as pool,
    ):
        serving = pool.submit(serve, Index(engine, name, fields=fields), **options)
        try:
            wait([listening, serving], return_when="FIRST_COMPLETED")
            yield listening.result() if listening.done() else serving.result()
        finally:
            stop.set()
        serving.result()


@contextmanager
def start_proxy_process(upstream, name, log_path, *arguments):
    """Yield `esdupe proxy` as a `Process` that may not be listening yet."""
    options = [
        "--index",
        name,
        "--url",
        upstream,
        "--port",
        0,
        "--text-field",
        "text",
        "--enrich-timeout",
        120,
    ]
    with run_process([sys.executable, "-m", "esdupe", "proxy", *options, *arguments], log_path) as process:
        yield process


def send_request(url, method, target, body=None, headers=None, tls_context=None):
    """A dict `body` is sent as JSON. Nothing else is normalised, and no content is decoded."""
    if isinstance(body, dict):
        body, headers = json.dumps(body).encode(), {"content-type": "application/json"} | (headers or {})
    netloc = urlsplit(url).netloc
    connection = (
        http.client.HTTPSConnection(netloc, timeout=120, context=tls_context)
        if tls_context
        else http.client.HTTPConnection(netloc, timeout=120)
    )
    with closing(connection):
        connection.request(method, target, body, headers or {})
        response = connection.getresponse()
        return Response(
            response.status, {name.lower(): value for name, value in response.getheaders()}, response.read()
        )


def encode_bulk(name, documents, operation="index"):
    """`documents` maps ids to sources, or to texts."""
    lines = []
    for id, source in documents.items():
        lines += [
            {operation: {"_index": name, "_id": id}},
            {"text": source} if isinstance(source, str) else source,
        ]
    return "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines).encode()


def send_bulk(url, name, documents, query="", headers=None, operation="index"):
    body = encode_bulk(name, documents, operation)
    return send_request(url, "POST", f"/_bulk{query}", body, NDJSON_HEADERS | (headers or {}))


def fetch_source_bytes(url, name, id):
    return send_request(url, "GET", f"/{name}/_source/{id}").body


def count_writes(url, name):
    """Return the number of writes that the index has taken. A backfill would add to the callers' own."""
    indices = send_request(url, "GET", f"/{name}/_stats/docs?level=shards").decode_json()["indices"]
    return sum(
        copies[0]["seq_no"]["max_seq_no"] + 1
        for index in indices.values()
        for copies in index["shards"].values()
    )


def wait_for_clusters(engine, name, expected_count):
    """Wait until every document has `dupe` and there are `expected_count` clusters. Return the sources."""

    def fetch_if_complete():
        sources = fetch_sources(engine, name)
        clusters = {source.get("dupe", {}).get("cluster") for source in sources.values()}
        return None not in clusters and len(clusters) == expected_count and sources

    return wait_until(fetch_if_complete)
