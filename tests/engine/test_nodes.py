import ssl
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import trustme
from elasticsearch import Elasticsearch
from opensearchpy import OpenSearch, RequestsHttpConnection

from esdupe.engine import BulkAction, Request, connect, search_hits, send_bulk
from esdupe.errors import UnreachableError
from tests.support.servers import Server

ROOT_REQUEST = Request("GET", "/")


@pytest.fixture(scope="module")
def certificate_authority():
    return trustme.CA()


@pytest.fixture(scope="module")
def ca_file(certificate_authority):
    with certificate_authority.cert_pem.tempfile() as file_path:
        yield file_path


@pytest.fixture(scope="module")
def tls_url(certificate_authority):
    """The URL of a TLS listener whose certificate is for another host."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    certificate_authority.issue_cert("other.invalid").configure_cert(context)
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"https://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_unknown_ca_is_reported(request_sender, tls_url):
    with pytest.raises(UnreachableError, match=r"not trusted \(unable to get local issuer certificate\)"):
        request_sender(tls_url, ROOT_REQUEST)


def test_host_mismatch_is_reported(request_sender, tls_url, ca_file):
    with pytest.raises(UnreachableError, match=r"not trusted \(IP address mismatch"):
        request_sender(tls_url, ROOT_REQUEST, ca_file=ca_file)


@pytest.mark.parametrize(
    "create_client",
    [
        Elasticsearch,
        lambda url, **options: Elasticsearch(url, ssl_assert_hostname="expected.invalid", **options),
        lambda url, **options: Elasticsearch(url, node_class="requests", **options),
        OpenSearch,
        lambda url, **options: OpenSearch(url, connection_class=RequestsHttpConnection, **options),
    ],
    ids=["elasticsearch", "assert-hostname", "elasticsearch-requests", "opensearch", "opensearch-requests"],
)
def test_certificate_error_of_client_is_reported(tls_url, ca_file, create_client):
    with pytest.raises(UnreachableError, match="not trusted"):
        connect(create_client(tls_url, ca_certs=ca_file)).send(ROOT_REQUEST)


def test_https_to_plain_http_server_suggests_http(request_sender, url):
    with pytest.raises(UnreachableError, match="does not use TLS; try http://"):
        request_sender(url.replace("http:", "https:"), ROOT_REQUEST)


@pytest.mark.cluster
def test_requests_fail_over_when_current_node_is_killed():
    actions = [BulkAction(b'{"index":{"_id":"%d"}}' % number, b"{}") for number in range(100)]
    with Server(nodes=3, heap="512m") as cluster, connect(cluster.urls) as engine:
        engine.send(Request("PUT", "/posts", {"settings": {"number_of_shards": 3, "number_of_replicas": 1}}))
        engine.send(Request("GET", "/_cluster/health", params={"wait_for_status": "green"}))
        results = send_bulk(engine, actions[:50], index="posts")
        cluster.kill(0)
        results += send_bulk(engine, actions[50:], index="posts")
        assert [result.error for result in results] == [""] * 100
        engine.send(Request("POST", "/posts/_refresh"))
        assert len(engine.run(search_hits("posts", {"size": 200}))) == 100
