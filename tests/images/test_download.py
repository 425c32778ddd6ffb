import logging
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from esdupe.errors import InputError
from esdupe.images import download
from esdupe.images.hashing import picture_hash
from esdupe.images.loader import ImageLoader
from tests.support.drawing import draw_scene, encode_image

JPEG = encode_image(draw_scene(1))


class ImageRequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers.get("Authorization")))
        action, _, argument = self.path[1:].partition("?")
        response_head = {
            "image": "200 OK\r\n\r\n",
            "redirect": f"302 Found\r\nLocation: {argument}\r\n\r\n",
            "loop": "302 Found\r\nLocation: /loop\r\n\r\n",
            "oversized": "200 OK\r\nContent-Length: 99999999999\r\n\r\n",
            "endless": "200 OK\r\n\r\n",
            "slow-body": "200 OK\r\n\r\n",
            "slow-headers": "200 OK\r\nX-Slow: ",
        }.get(action, "404 Not Found\r\n\r\n")
        try:
            self.wfile.write(f"HTTP/1.0 {response_head}".encode() + (JPEG if action == "image" else b""))
            while action == "endless":
                self.wfile.write(bytes(1 << 20))
            while action.startswith("slow") and not self.server.stop_event.wait(0.02):
                self.wfile.write(b"x")
        except ConnectionError:
            pass


@pytest.fixture
def server_factory(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    servers = []

    def start_server():
        server = ThreadingHTTPServer(("127.0.0.1", 0), ImageRequestHandler)
        server.requests, server.stop_event = [], threading.Event()
        server.host = f"127.0.0.1:{server.server_port}"
        server.url = f"http://{server.host}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        servers.append(server)
        return server

    yield start_server
    for server in servers:
        server.stop_event.set()
        server.shutdown()
        server.server_close()


def test_repeated_url_is_downloaded_once(server_factory, tmp_path):
    (tmp_path / "a.jpg").write_bytes(JPEG)
    server = server_factory()
    results = ImageLoader(tmp_path, ["127.0.0.1"]).hash_images([f"{server.url}/image", "a.jpg"] * 20)
    assert results == [picture_hash(JPEG)] * 40
    assert len(server.requests) == 1


def test_hosts_outside_allowlist_are_never_contacted(server_factory):
    allowed, forbidden = server_factory(), server_factory()
    for hosts, url in [
        ([], f"{forbidden.url}/image"),
        ([allowed.host], f"{forbidden.url}/image"),
        ([allowed.host], f"http://{allowed.host}@{forbidden.host}/image"),
        ([allowed.host], f"{allowed.url}/redirect?{forbidden.url}/image"),
    ]:
        with pytest.raises(InputError, match="is not allowed"):
            ImageLoader(None, hosts).load_image(url)
    assert forbidden.requests == []


def test_credentials_do_not_leak_to_redirects_logs_or_errors(server_factory, caplog):
    first, second = server_factory(), server_factory()
    caplog.set_level(logging.INFO)
    loader = ImageLoader(None, [first.host, second.host])
    assert loader.load_image(f"http://me:hunter2@{first.host}/redirect?{second.url}/image") == JPEG
    assert first.requests[0][1].startswith("Basic ")
    assert second.requests == [("/image", None)]
    errors = loader.hash_images(
        [f"http://me:hunter2@{first.host}/missing", "http://me:hunter2@[/", "me:hunter2@x/a.jpg"]
    )
    assert "hunter2" not in repr(errors) + caplog.text


@pytest.mark.parametrize(
    ("path", "message"),
    [("missing", "404"), ("loop", "redirects"), ("oversized", "bytes"), ("endless", "bytes")],
)
def test_invalid_responses_are_rejected(server_factory, path, message):
    server = server_factory()
    with pytest.raises(InputError, match=message):
        ImageLoader(None, [server.host]).load_image(f"{server.url}/{path}")


@pytest.mark.parametrize("path", ["slow-body", "slow-headers"])
def test_slow_response_times_out(server_factory, monkeypatch, path):
    monkeypatch.setattr(download, "TIMEOUT_SECONDS", 0.3)
    server = server_factory()
    with pytest.raises(InputError, match="timed out"):
        ImageLoader(None, [server.host]).load_image(f"{server.url}/{path}")


def test_allowlist_matches_complete_dns_labels():
    allowlist = download.HostAllowlist(["*.cdn.test", "Pics.test:443"])
    for url in ("http://a.b.cdn.test:81/", "https://PICS.test/"):
        allowlist.check_url(httpx.URL(url))
    for url in (
        "http://evilcdn.test/",
        "http://a.cdn.test.evil.test/",
        "http://pics.test/",
        "https://a.pics.test/",
    ):
        with pytest.raises(InputError):
            allowlist.check_url(httpx.URL(url))


@pytest.mark.parametrize("entry", ["", "*", "https://pics.test", "pics.test/path", "pics.test:x"])
def test_malformed_allowlist_entry_is_rejected_on_construction(entry):
    with pytest.raises(InputError, match="`image_hosts` takes"):
        ImageLoader(None, [entry])


@pytest.mark.parametrize("entry", ["https://me:hunter2@pics.test", "pics.test/?token=hunter2"])
def test_allowlist_error_does_not_quote_credentials(entry):
    with pytest.raises(InputError, match=r"not a URL$"):
        ImageLoader(None, [entry])
