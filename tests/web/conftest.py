"""Fixtures that run `esdupe serve` in a subprocess, on a small index of sample posts."""

import os
import re
import shutil
import subprocess
import sys
import threading
import time
import uuid
from datetime import UTC, datetime, timedelta
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

import esdupe
from esdupe.engine import Request, path
from tests.support.proxy import Proxy

TIMEOUT_SECONDS = 120  # the first run compiles the kernels
OFFLINE_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]

BRIDGE = "Město od pondělí uzavře starý most přes řeku, řidiči musí počítat s objížďkou přes průmyslovou zónu"
PRIZE = "Vyhrajte nový telefon, stačí sdílet tento příspěvek https://example.org/soutez?id=7"
WATER = "Tap water in the north of the city is unsafe to drink, boil it until further notice"
MARKUP = '<script>window.ran = 1</script><img src="/ran" onerror="window.ran = 1"> <b>bold</b> &lt;kept&gt;'


def build_sample_posts():
    """Build 49 posts: clusters of 30 + 3 (BRIDGE), 9 (PRIZE), 4 (WATER) and 2 (MARKUP), and a singleton."""
    start = datetime(2024, 5, 1, 8, tzinfo=UTC)
    rows = [
        *[(BRIDGE, f"ucet_{n}", "news" if n < 5 else "social") for n in range(30)],
        *[(BRIDGE.replace("pondělí", "středy"), f"konto_{n}", "forum") for n in range(3)],
        *[(PRIZE, "robot", "social")] * 9,
        *[(WATER, f"account_{n}", "news") for n in range(4)],
        *[(MARKUP, "<i>author</i>", "<u>a=b</u>")] * 2,
        ("Dnes je hezky", "ucet_0", "forum"),
    ]
    return [
        {
            "id": f"p{number}",
            "text": text,
            "author": author,
            "source": source,
            "likes": 100 if text == WATER else 1,
            "shares": 200 if text == PRIZE else 0,
            "followers": 1000,
            "created_at": (start + timedelta(hours=number)).isoformat(),
        }
        for number, (text, author, source) in enumerate(rows)
    ]


class WebServer:
    """An `esdupe serve` process and an HTTP client for it."""

    def __init__(self, url, index_name, directory, *options, env=None):
        self.index_name, self.directory, self.port = index_name, directory, 0
        self._command = [sys.executable, "-m", "esdupe", "serve", "--url", url, "--index", index_name]
        self._command += ["--export-dir", str(directory), *map(str, options)]
        self._env = os.environ | {"ESDUPE_TOKEN": ""} | (env or {})
        self.start()

    def start(self):
        """Start the process. A restart reuses the port."""
        self._log_path = self.directory / f"{uuid.uuid4().hex}.log"
        with self._log_path.open("w") as log_file:
            command = [*self._command, "--port", str(self.port)]
            self._process = subprocess.Popen(command, stderr=log_file, env=self._env)
        wait_until(lambda: "Serving" in self.read_log() or self._process.poll() is not None)
        match = re.search(r" at (http://\S+:(\d+))", self.read_log())
        assert match, self.read_log()
        self.url, self.port = match[1], int(match[2])
        self.client = httpx.Client(base_url=self.url, timeout=300, trust_env=False)

    def kill(self):
        self.client.close()
        self._process.kill()
        self._process.wait()

    def terminate(self):
        self._process.terminate()
        self._process.wait(60)

    def read_peak_memory_bytes(self):
        with open(f"/proc/{self._process.pid}/status") as status_file:
            return int(re.search(r"VmHWM:\s+(\d+)", status_file.read())[1]) * 1024

    def read_log(self):
        return self._log_path.read_text()

    def get_json(self, route, **parameters):
        return self.client.get(f"/api/{route}", params=parameters).raise_for_status().json()

    def post_json(self, route, body):
        return self.client.post(f"/api/{route}", json=body).raise_for_status().json()

    def run_export(self, body):
        """Start an export and return its job once it is done or has failed."""
        route = f"exports/{self.post_json('exports', body)['id']}"
        wait_until(lambda: self.get_json(route)["state"] in ("done", "failed"))
        return self.get_json(route)


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"the condition is still false after {TIMEOUT_SECONDS} s"
        time.sleep(0.02)


@pytest.fixture(name="wait_until", scope="session")
def wait_until_fixture():
    return wait_until


@pytest.fixture(scope="session")
def texts():
    return {"bridge": BRIDGE, "prize": PRIZE, "water": WATER}


@pytest.fixture(scope="session")
def sample_index(engine):
    """A shared index of the sample posts. Tests must not write to it."""
    index = esdupe.Index(engine, f"test-web-{uuid.uuid4().hex[:12]}")
    assert index.ingest(build_sample_posts()).created == 49
    yield index
    engine.send(Request("DELETE", path(index.name)))


@pytest.fixture(scope="session")
def web_server(url, sample_index, tmp_path_factory):
    """A shared server for `sample_index`."""
    server = WebServer(url, sample_index.name, tmp_path_factory.mktemp("web-server"))
    yield server
    server.kill()
    assert "Traceback" not in server.read_log()


@pytest.fixture
def web_server_factory(url, sample_index, tmp_path):
    """A function that starts a server for one test."""
    servers = []

    def start_server(*options, url=url, index_name=sample_index.name, env=None):
        servers.append(WebServer(url, index_name, tmp_path, *options, env=env))
        return servers[-1]

    yield start_server
    for server in servers:
        server.kill()


@pytest.fixture
def writable_index(engine, index_name):
    index = esdupe.Index(engine, index_name)
    index.ingest(build_sample_posts())
    return index


@pytest.fixture
def image_index(engine, index_name, tmp_path):
    """An index name and its image root. Two posts share their second image; two share a deleted image."""
    from tests.support.drawing import draw_scene

    root = tmp_path / "images"
    root.mkdir()
    for seed, name in enumerate(["unique0", "unique1", "deleted"]):
        draw_scene(seed).save(root / f"{name}.png")
    draw_scene(9, (900, 300)).save(root / "wide.png")
    posts = [{"text": f"Pohled {n}", "image": [f"unique{n}.png", "wide.png"]} for n in range(2)]
    posts += [{"text": "Tenhle obrázek zmizel", "image": "deleted.png"}] * 2
    index = esdupe.Index(engine, index_name, fields=esdupe.Fields(image="image"), image_root=root)
    assert index.ingest({"id": f"p{n}"} | post for n, post in enumerate(posts)).failed == 0
    (root / "deleted.png").unlink()
    return index_name, root


class QuietFileHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(scope="session")
def image_host(tmp_path_factory):
    """An HTTP server on loopback at `host`, which serves the files in its `directory`."""
    directory = tmp_path_factory.mktemp("image-host")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietFileHandler, directory=directory)) as server:
        server.directory, server.host = directory, f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="session")
def shared_scratch_server(url, engine, image_host, tmp_path_factory):
    index = esdupe.Index(engine, f"test-web-{uuid.uuid4().hex[:12]}")
    index.ingest([{"text": "A server starts only on an enriched index"}])
    with Proxy(url) as proxy:
        directory, options = tmp_path_factory.mktemp("scratch-server"), ["--image-host", image_host.host]
        server = WebServer(proxy.url, index.name, directory, *options, env={"no_proxy": "*"})
        server.proxy = proxy
        yield server
        server.kill()
    engine.send(Request("DELETE", path(index.name)))
    assert "Traceback" not in server.read_log()


@pytest.fixture
def scratch_server(shared_scratch_server, engine, image_host, monkeypatch):
    """A shared server, behind the fault-injecting `proxy`, with a new `index` that holds the sample posts."""
    server = shared_scratch_server
    monkeypatch.setenv("no_proxy", "*")
    engine.send(Request("DELETE", path(server.index_name)))
    create_index = partial(esdupe.Index, engine, server.index_name, image_hosts=[image_host.host])
    posts = [post | {"image": None} for post in build_sample_posts()]
    create_index(fields=esdupe.Fields(image="image")).ingest(posts)
    server.index = create_index()
    yield server
    server.proxy.clear()
    for row in server.get_json("corrections"):  # they are in the state index, and outlive the posts
        server.post_json("corrections/label", {"id": row["cluster"], "by": row["by"], "label": ""})
        for action in ["unmute"] * row["muted"] + ["unmerge"] * bool(row["members"]):
            server.post_json(f"corrections/{action}", {"ids": [row["cluster"]], "by": row["by"]})
    for job in server.get_json("exports"):
        server.client.delete(f"/api/exports/{job['id']}")


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=TIMEOUT_SECONDS * 1000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE_FLAGS)
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """A page that fails the test on a script error, a CSP violation or a request to another host."""
    context = browser.new_context(viewport={"width": 1400, "height": 800}, locale="en-GB", timezone_id="UTC")
    context.set_default_timeout(TIMEOUT_SECONDS * 1000)
    errors = []
    context.on("weberror", lambda event: errors.append(event.error))
    context.on("console", lambda entry: re.search("Policy|Trusted", entry.text) and errors.append(entry.text))
    context.on(
        "request",
        lambda request: urlsplit(request.url).hostname != "127.0.0.1" and errors.append(request.url),
    )
    yield context.new_page()
    context.close()
    assert errors == []
