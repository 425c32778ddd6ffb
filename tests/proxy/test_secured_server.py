"""The proxy in front of an Elasticsearch with passwords and TLS, which this module starts."""

import asyncio
import base64
import ssl
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import trustme

from esdupe.engine import Request, connect
from esdupe.engine.forwarding import Forwarder
from esdupe.proxy.relay import fetch_reply
from tests.proxy.helpers import run_proxy, send_bulk, send_request
from tests.support.posts import EDITED_TEXT, ORIGINAL_TEXT, fetch_cluster_sizes
from tests.support.servers import Server

PASSWORD = "a-test-password"
PRIVILEGES = {
    "reader": ("posts*", ["read"]),
    "stranger": ("other", ["all"]),
    "shipper": ("posts*", ["create_doc", "auto_configure"]),
}


def build_headers(username, password=PASSWORD):
    return {"authorization": "Basic " + base64.b64encode(f"{username}:{password}".encode()).decode()}


@pytest.mark.cluster
def test_only_a_caller_whom_the_server_accepts_causes_changes():
    with Server(heap="512m", password=PASSWORD, tls=True) as server:
        connection = {"username": server.username, "password": PASSWORD, "ca_file": server.ca_file}
        admin = connect(server.url, **connection)
        for name, (pattern, privileges) in PRIVILEGES.items():
            role = {"indices": [{"names": [pattern], "privileges": privileges}]}
            admin.send(Request("PUT", f"/_security/role/{name}", role))
            admin.send(Request("PUT", f"/_security/user/{name}", {"password": PASSWORD, "roles": [name]}))
        admin.send(Request("PUT", "/posts-empty"))
        refused_callers = [{}, build_headers("shipper", "wrong"), *map(build_headers, ("reader", "stranger"))]
        with run_proxy(server.url, "posts*", connection=connection) as proxy_url:
            assert send_request(proxy_url, "GET", "/posts-empty/_search").status == 401
            for headers in refused_callers:
                for name in ("posts-empty", "posts-new"):
                    response = send_bulk(proxy_url, name, {"1": ORIGINAL_TEXT}, headers=headers)
                    assert b"security_exception" in response.body
            assert admin.send(Request("GET", "/posts*/_mapping")) == {"posts-empty": {"mappings": {}}}

            posts, headers = {"1": ORIGINAL_TEXT, "2": EDITED_TEXT}, build_headers("shipper")
            assert b'"errors":false' in send_bulk(proxy_url, "posts-new", posts, "", headers, "create").body
            assert fetch_cluster_sizes(admin, "posts-new") == [2]
        assert admin.send(Request("GET", "/posts-new/_doc/2"))["_seq_no"] == 1  # not written again


def test_client_certificate_is_not_lent_to_callers(tmp_path):
    authority, server_context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(server_context)
    authority.configure_trust(server_context)
    server_context.verify_mode = ssl.CERT_OPTIONAL
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("proxy").private_key_and_cert_chain_pem.write_to_path(tmp_path / "client.pem")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response_only(200 if self.connection.getpeercert() else 401)
            self.end_headers()
            self.wfile.write(b"{}")

    async def forward_request(engine):
        return await fetch_reply(Forwarder(engine), "GET", b"/", [], b"")

    with HTTPServer(("127.0.0.1", 0), Handler) as server, ThreadPoolExecutor() as pool:
        server.socket = server_context.wrap_socket(server.socket, server_side=True)
        pool.submit(server.serve_forever, 0.02)
        try:
            options = {"ca_file": tmp_path / "ca.pem", "client_cert": tmp_path / "client.pem"}
            engine = connect(f"https://127.0.0.1:{server.server_port}", **options)
            assert engine.fetch_response(Request("GET", "/")).status == 200
            assert asyncio.run(forward_request(engine)).status == 401
        finally:
            server.shutdown()
