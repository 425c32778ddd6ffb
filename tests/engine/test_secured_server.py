"""Passwords, API keys, TLS and a restart, against a secured Elasticsearch that this module starts."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from elasticsearch import Elasticsearch

from esdupe.engine import BulkAction, Request, connect, fetch_server_info, search_hits, send_bulk
from esdupe.errors import ServerError, UnreachableError
from tests.support.servers import Server

pytestmark = pytest.mark.cluster
AUTHENTICATE_REQUEST = Request("GET", "/_security/_authenticate")


@pytest.fixture(scope="module")
def server():
    with Server(heap="512m", password="p@ss,word/1", tls=True) as server:
        yield server


@pytest.fixture(scope="module")
def security_options(server):
    return {"username": server.username, "password": server.password, "ca_file": server.ca_file}


def test_password_comes_from_environment(server, security_options, request_sender, monkeypatch):
    for name, value in security_options.items():
        monkeypatch.setenv(f"ESDUPE_{name.upper()}", value)
    assert request_sender(server.url, AUTHENTICATE_REQUEST)["username"] == server.username


def test_wrong_password_error_omits_credentials(server, security_options, request_sender):
    with pytest.raises(ServerError, match="authentication failed") as raised:
        request_sender(server.url, AUTHENTICATE_REQUEST, **security_options | {"password": "wrong-secret"})
    assert "secret" not in str(raised.value)
    assert server.username not in str(raised.value)


def test_unknown_ca_is_rejected(server, security_options, request_sender):
    with pytest.raises(UnreachableError, match=r"not trusted.*ESDUPE_CA_FILE"):
        request_sender(server.url, AUTHENTICATE_REQUEST, **security_options | {"ca_file": None})


def test_certificate_for_another_host_is_rejected(server, security_options, request_sender):
    with pytest.raises(UnreachableError, match="not trusted"):
        request_sender(server.url.replace("127.0.0.1", "localhost"), AUTHENTICATE_REQUEST, **security_options)


def test_http_to_tls_server_suggests_https(server, request_sender):
    with pytest.raises(UnreachableError, match="https://"):
        request_sender(server.url.replace("https:", "http:"), AUTHENTICATE_REQUEST)


def test_api_key_works_without_cluster_privileges(server, security_options):
    role = {"indices": [{"names": ["keyed"], "privileges": ["all"]}]}
    body = {"name": "test", "role_descriptors": {"writer": role}}
    key = connect(server.url, **security_options).send(Request("POST", "/_security/api_key", body))
    for api_key in (key["encoded"], f"{key['id']}:{key['api_key']}"):
        engine = connect(server.url, api_key=api_key, ca_file=server.ca_file)
        assert engine.run(fetch_server_info()) == (False, ())
        assert send_bulk(engine, [BulkAction(b'{"index":{}}', b"{}")], index="keyed")[0].result == "created"


def test_client_supplies_password_and_ca(server):
    client = Elasticsearch(server.url, basic_auth=(server.username, server.password), ca_certs=server.ca_file)
    assert connect(client).send(AUTHENTICATE_REQUEST)["username"] == server.username


def test_write_is_retried_across_restart(server, security_options):
    engine = connect(server.url, **security_options)
    first, second = (BulkAction(b'{"create":{"_id":"%d"}}' % number, b"{}") for number in (1, 2))
    send_bulk(engine, [first], index="restarted")
    server.kill()
    with ThreadPoolExecutor() as pool:
        future = pool.submit(send_bulk, engine, [second], index="restarted", params={"refresh": True})
        server.start()
        assert future.result()[0].result == "created"
    assert {hit.id for hit in engine.run(search_hits("restarted", {}))} == {"1", "2"}
