import socket
import time

import pytest

from esdupe.errors import InputError
from esdupe.web.security import MAX_BODY_BYTES
from esdupe.web.server import open_listener
from esdupe.web.sessions import SESSION_SECONDS, SessionStore

TOKEN = "a-token-only-for-tests"
AUTH_HEADERS = {"authorization": f"Bearer {TOKEN}"}


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:1234"}, 200),
        ({"host": "[::1]:8000"}, 200),
        ({"host": "localhost:1234", "origin": "http://localhost:1234"}, 200),
        ({"host": "example.org"}, 403),
        ({"host": "127.0.0.1.example.org"}, 403),
        ({"host": "localhost.example.org:8000"}, 403),
        ({"origin": "http://example.org"}, 403),
        ({"origin": "null"}, 403),
        ({"host": "localhost:1234", "origin": "http://localhost:4321"}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
    ],
)
def test_host_and_origin_are_checked(web_server, headers, status):
    assert web_server.client.get("/api/about", headers=headers).status_code == status


def test_page_opens_from_cross_site_link(web_server):
    assert web_server.client.get("/", headers={"sec-fetch-site": "cross-site"}).status_code == 200


@pytest.mark.parametrize("path", ["/", "/docs", "/static/main.js", "/api/about", "/nothing"])
def test_responses_have_security_headers(web_server, path):
    headers = web_server.client.get(path).headers
    assert headers["content-security-policy"].startswith("default-src 'none';")
    assert "unsafe" not in headers["content-security-policy"]
    assert headers["x-content-type-options"] == "nosniff"


@pytest.mark.parametrize("route", ["enrich", "compare"])
@pytest.mark.parametrize("chunked", [False, True])
def test_oversized_body_is_rejected(web_server, route, chunked):
    body = b" " * (MAX_BODY_BYTES + 1)
    response = web_server.client.post(f"/api/{route}", content=iter([body]) if chunked else body)
    assert response.status_code == 413
    assert "MiB" in response.json()["error"]


def test_too_many_documents_are_rejected(web_server):
    assert web_server.client.post("/api/enrich", json=[{}] * 10_001).status_code == 413


def test_token_is_required_except_for_static_files(web_server_factory):
    web_server = web_server_factory(env={"ESDUPE_TOKEN": TOKEN})
    paths = web_server.client.get("/openapi.json", headers=AUTH_HEADERS).json()["paths"]
    routes = [(method, path) for path, methods in paths.items() for method in methods]
    for method, path in [*routes, ("get", "/"), ("get", "/openapi.json"), ("post", "/api/session")]:
        for headers in ({}, {"authorization": f"Bearer {TOKEN}x"}, {"authorization": b"Bearer \xe9"}):
            assert web_server.client.request(method, path, headers=headers).status_code == 401
    assert web_server.client.get("/static/login.js").status_code == 200
    assert (
        web_server.client.get("/api/about", headers=AUTH_HEADERS | {"host": "example.org"}).status_code == 200
    )

    cookie = web_server.client.post("/api/session", headers=AUTH_HEADERS).headers["set-cookie"]
    assert "HttpOnly" in cookie
    assert TOKEN not in cookie + web_server.read_log()
    assert web_server.client.get("/api/about").status_code == 200
    assert (
        web_server.client.post("/api/exports", json={}, headers={"origin": "http://example.org"}).status_code
        == 403
    )

    assert web_server.client.post("/api/session").status_code == 401  # a session cannot renew itself
    other_cookie = web_server.client.post("/api/session", headers=AUTH_HEADERS).headers["set-cookie"]
    assert web_server.client.delete("/api/session").status_code == 204
    for set_cookie, status in [(other_cookie, 401), (cookie, 200)]:
        headers = {"cookie": set_cookie.partition(";")[0]}
        assert web_server.client.get("/api/about", headers=headers).status_code == status


def test_session_expires(monkeypatch):
    sessions = SessionStore()
    session_id, expiry_time = sessions.create_session(), time.time() + SESSION_SECONDS
    assert sessions.is_valid(session_id)
    monkeypatch.setattr(time, "time", lambda: expiry_time)
    assert not sessions.is_valid(session_id)


def test_non_loopback_host_without_token_is_rejected_before_binding(monkeypatch):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("a socket was opened"))
    with pytest.raises(InputError, match="ESDUPE_TOKEN"):
        open_listener("0.0.0.0", 0, None)


def test_startup_error_names_its_cause(run_cli, url, web_server):
    for options, expected_text in [
        (["--index", "test-no-such-index", "--port", 0], "test-no-such-index"),
        (["--index", web_server.index_name, "--port", web_server.port], "--port"),
        (["--index", web_server.index_name, "--port", 0, "--token", "short"], "16"),
    ]:
        result = run_cli("serve", "--url", url, *options)
        assert result.returncode == 1
        assert expected_text in result.stderr
        assert "Traceback" not in result.stderr
