"""Client certificates, CA fingerprints and cloud ids."""

import base64
import contextlib
import hashlib
import ssl
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import trustme

from esdupe.engine import Request, connect
from esdupe.errors import InputError, UnreachableError
from tests.support.servers import Server

AUTHENTICATE_REQUEST = Request("GET", "/_security/_authenticate")


def compute_fingerprint(pem):
    return hashlib.sha256(ssl.PEM_cert_to_DER_cert(pem)).hexdigest()


def encode_cloud_id(port):
    """Return a cloud id whose deployment "127" and domain "0.0.1" give a loopback address."""
    return "test:" + base64.b64encode(f"0.0.1:{port}$127$kibana".encode()).decode()


@pytest.fixture(scope="module")
def server():
    with Server(heap="512m", password="secret-1", tls=True, client_auth=True) as server:
        yield server


@pytest.fixture
def options(server):
    names = ("username", "password", "client_cert", "client_key")
    fingerprint = compute_fingerprint(Path(server.ca_file).read_text())
    return {name: getattr(server, name) for name in names} | {"ca_fingerprint": fingerprint}


@pytest.mark.cluster
def test_cloud_id_fingerprint_and_client_certificate_connect(server, options, request_sender):
    options["ca_fingerprint"] = bytes.fromhex(options["ca_fingerprint"]).hex(":").upper()
    response = request_sender(
        None, AUTHENTICATE_REQUEST, cloud_id=encode_cloud_id(server.ports[0]), **options
    )
    assert response["username"] == server.username


@pytest.mark.cluster
@pytest.mark.parametrize("source", ["options", "environment"])
def test_cli_takes_hosted_options(server, options, run_cli, source):
    options["cloud_id"] = encode_cloud_id(server.ports[0])
    if source == "options":
        arguments, environment = (
            [f"--{name.replace('_', '-')}={value}" for name, value in options.items()],
            {},
        )
    else:
        arguments, environment = [], {f"ESDUPE_{name.upper()}": value for name, value in options.items()}
    result = run_cli("top", "--index", "test-missing", *arguments, env=environment | {"ESDUPE_URL": ""})
    assert "test-missing" in result.stderr  # only the server knows that it is missing


@pytest.mark.cluster
def test_missing_client_certificate_is_reported(server, options, request_sender):
    options |= {"client_cert": None, "client_key": None}
    with pytest.raises(UnreachableError, match="client certificate"):
        request_sender(server.url, AUTHENTICATE_REQUEST, **options)


@pytest.mark.cluster
def test_wrong_fingerprint_is_rejected(server, options, request_sender):
    with pytest.raises(UnreachableError, match="has the fingerprint"):
        request_sender(server.url, AUTHENTICATE_REQUEST, **options | {"ca_fingerprint": "ab" * 32})


@contextlib.contextmanager
def run_tls_listener(directory, certificates, authority):
    """Yield the URL of a listener that presents `certificates[0]`, followed by `authority` in its chain."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\n{}")

    class Listener(HTTPServer):
        def get_request(self):
            chain_path = directory / "chain.pem"
            chain_path.write_bytes(
                certificates[0].private_key_and_cert_chain_pem.bytes() + authority.cert_pem.bytes()
            )
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(chain_path)
            connection, address = super().get_request()
            return context.wrap_socket(connection, server_side=True), address

    with Listener(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"https://127.0.0.1:{listener.server_port}"
        finally:
            listener.shutdown()


@pytest.mark.parametrize("change", ["issuer", "host"])
def test_fingerprint_is_verified_on_every_connection(plan_runner, tmp_path, change):
    authority = trustme.CA()
    certificates = [authority.issue_cert("127.0.0.1")]

    def change_certificate_between_requests():
        assert (yield Request("GET", "/")) == {}
        issuer, host = (trustme.CA(), "127.0.0.1") if change == "issuer" else (authority, "other.invalid")
        certificates[0] = issuer.issue_cert(host)
        with pytest.raises(UnreachableError, match="not trusted"):
            yield Request("GET", "/")

    fingerprint = compute_fingerprint(authority.cert_pem.bytes().decode())
    with run_tls_listener(tmp_path, certificates, authority) as url:
        plan_runner(url, change_certificate_between_requests(), ca_fingerprint=fingerprint, retry_timeout=0)


def test_fingerprint_requires_https():
    with pytest.raises(InputError, match="requires an https:// URL"):
        connect("http://127.0.0.1:1", ca_fingerprint="ab" * 32)


@pytest.mark.parametrize("cloud_id", ["name", "name:!", "name:YWJj", "ž:ž"])
def test_invalid_cloud_id_is_rejected(cloud_id):
    with pytest.raises(InputError, match="`cloud_id` must have the form"):
        connect(cloud_id=cloud_id)


def test_url_argument_overrides_cloud_id_in_environment(monkeypatch):
    monkeypatch.setenv("ESDUPE_CLOUD_ID", encode_cloud_id(1))
    assert connect().urls == ("https://127.0.0.1:1",)
    assert connect("http://127.0.0.1:2").urls == ("http://127.0.0.1:2",)
