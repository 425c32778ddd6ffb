"""Real clients write through the proxy, and so do requests shaped like those of other shippers."""

import gzip
import json
import signal
import subprocess
import uuid
import zlib
from urllib.parse import urlsplit

import pytest
from elasticsearch import Elasticsearch, helpers
from opensearchpy import OpenSearch
from opensearchpy import helpers as opensearch_helpers

from tests.monitoring.processes import run_process, wait_until
from tests.proxy.helpers import count_writes, send_request, start_proxy_process
from tests.support.posts import EDITED_TEXT, ORIGINAL_TEXT, UNRELATED_TEXT, fetch_cluster_sizes, write_jsonl

POSTS = [{"text": text} for text in (ORIGINAL_TEXT, EDITED_TEXT, UNRELATED_TEXT)]

# The transport is the client without its product check, which needs the `GET /` that the test server lacks.
RUBY_SCRIPT = """
require "elasticsearch"
require "json"
url, index = ARGV
client_class = Class.new(Elasticsearch::Transport::Client) { include Elasticsearch::API }
client = client_class.new(url: url)
client.transport.reload_connections!
first, *others = JSON.parse(STDIN.read)
raise "not created" unless client.index(index: index, id: 1, body: first)["result"] == "created"
raise "rejected" if client.bulk(body: others.map { |post| {index: {_index: index, data: post}} })["errors"]
"""
RSYSLOG_CONFIG = """
global(workDirectory="{directory}")
module(load="imfile")
module(load="omelasticsearch")
template(name="post" type="string" string="%msg%")
input(type="imfile" file="{directory}/posts.jsonl" tag="posts")
if $inputname == "imfile" then action(
    type="omelasticsearch" server="{host}" serverport="{port}" searchIndex="{index}" searchType=""
    template="post" bulkmode="on"
)
"""


@pytest.fixture(scope="module")
def running_proxy(url, tmp_path_factory):
    pattern, log_path = f"test-{uuid.uuid4().hex[:12]}-*", tmp_path_factory.mktemp("proxy") / "proxy.log"
    with start_proxy_process(url, pattern, log_path, "--log-format", "json") as process:
        yield process.wait_for_url("Proxying"), pattern
        process.popen.send_signal(signal.SIGTERM)
        assert process.popen.wait(60) == 0
        assert all(map(json.loads, process.read_log().splitlines())) and "most" not in process.read_log()


@pytest.fixture
def proxy_url(running_proxy):
    return running_proxy[0]


@pytest.fixture
def name(url, engine, running_proxy):
    """A new index, which at the end must hold `POSTS`, enriched in their only write."""
    name = running_proxy[1].replace("*", uuid.uuid4().hex[:6])
    yield name
    try:
        assert (fetch_cluster_sizes(engine, name), count_writes(url, name)) == ([2, 1], 3)
    finally:
        send_request(url, "DELETE", f"/{name}")


def test_python_client_writes_with_gzip(server_kind, proxy_url, name):
    if server_kind == "es9":
        client, bulk = Elasticsearch(proxy_url, http_compress=True, request_timeout=120), helpers.bulk
    else:  # the other servers refuse the media types of Elastic's client 9
        client, bulk = OpenSearch(proxy_url, http_compress=True, timeout=120), opensearch_helpers.bulk
    with client:
        assert client.create(index=name, id="1", body=POSTS[0])["result"] == "created"
        assert bulk(client, POSTS[1:], index=name, refresh=True) == (2, [])
        assert client.count(index=name)["count"] == 3


def test_ruby_client_writes_and_reloads_its_connections(proxy_url, name):
    subprocess.run(["ruby", "-e", RUBY_SCRIPT, proxy_url, name], input=json.dumps(POSTS).encode(), check=True)


def test_rsyslog_writes(url, proxy_url, name, tmp_path):
    address, config_path = urlsplit(proxy_url), tmp_path / "rsyslog.conf"
    write_jsonl(tmp_path / "posts.jsonl", POSTS)
    config_path.write_text(
        RSYSLOG_CONFIG.format(directory=tmp_path, host=address.hostname, port=address.port, index=name)
    )
    command = ["/usr/sbin/rsyslogd", "-n", "-f", config_path, "-i", tmp_path / "rsyslog.pid"]
    with run_process(command, tmp_path / "rsyslog.log"):
        wait_until(lambda: send_request(url, "GET", f"/{name}/_count").decode_json().get("count") == 3)


def encode_actions(action, documents):
    return "".join(f"{json.dumps(action)}\n{json.dumps(document)}\n" for document in documents).encode()


def test_logstash_requests_are_replayed(url, proxy_url, name):
    for method, target in [("HEAD", "/"), ("GET", "/"), ("GET", "/_license")]:
        assert send_request(proxy_url, method, target) == send_request(url, method, target)
    body = encode_actions(
        {"index": {"_id": None, "_index": name, "routing": None}}, [*POSTS, {"text": {"a": 1}}]
    )
    headers = {
        "content-type": "application/json",
        "content-encoding": "gzip",
        "accept-encoding": "gzip,deflate",
    }
    target = "/_bulk?filter_path=errors,items.*.error,items.*.status"
    response = send_request(proxy_url, "POST", target, gzip.compress(body), headers)
    reply = json.loads(gzip.decompress(response.body))
    assert reply["errors"] and reply["items"][:3] == [{"index": {"status": 201}}] * 3
    assert reply["items"][3]["index"].keys() == {"status", "error"}


def test_vector_requests_are_replayed(proxy_url, name):
    assert send_request(proxy_url, "GET", "/_cluster/health").status == 200
    headers = {
        "content-type": "application/x-ndjson",
        "content-encoding": "deflate",
        "accept-encoding": "identity",
    }
    for documents, marker in [(POSTS, b'"errors":false'), ([{"text": {"a": 1}}], b'"errors":true')]:
        body = zlib.compress(encode_actions({"create": {"_index": name}}, documents))
        assert marker in send_request(proxy_url, "POST", "/_bulk?timeout=60s", body, headers).body
