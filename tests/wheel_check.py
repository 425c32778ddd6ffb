"""Smoke test of an installed wheel: CLI, library and web UI. CI runs a copy of it outside the checkout."""

import json
import os
import socket
import subprocess
import time
from importlib.resources import files
from pathlib import Path

import httpx
from elasticsearch import Elasticsearch
from elasticsearch.dsl import Q

import esdupe

URL = os.environ["ESDUPE_TEST_URL"]
TEXT = "Město od pondělí uzavře starý most přes řeku, řidiči musí počítat s objížďkou"


def run_cli(*arguments):
    return subprocess.run(["esdupe", *arguments, "--url", URL], check=True, stdout=subprocess.PIPE).stdout


def fetch_url(url, server):
    """GET `url`, retrying for up to a minute while the `server` process starts."""
    for _ in range(600):
        assert server.poll() is None
        try:
            return httpx.get(url, trust_env=False)
        except httpx.TransportError:
            time.sleep(0.1)
    raise TimeoutError(f"no response from {url}")


assert "site-packages" in esdupe.__file__
assert files("esdupe").joinpath("py.typed").is_file()

Path("posts.csv").write_text(f"text;lang\n{TEXT};cs\nRT @ucet: {TEXT};cs\nJiný text;sk\n", encoding="utf-8")
run_cli("index", "posts.csv", "--index", "test-wheel")
assert json.loads(run_cli("top", "--index", "test-wheel", "--json"))["clusters"][0]["count"] == 2
run_cli("dashboards", "--index", "test-wheel", "--output", "dashboards")

posts = esdupe.Index(Elasticsearch(URL), "test-wheel")
assert posts.ingest([{"text": TEXT, "lang": "sk"}]).created == 1
assert posts.most_shared(query=Q("term", lang="cs")).clusters[0].count == 2

with socket.create_server(("127.0.0.1", 0)) as listener:
    port = listener.getsockname()[1]
with subprocess.Popen(
    ["esdupe", "serve", "--index", "test-wheel", "--port", str(port), "--url", URL]
) as server:
    try:
        assert "<script" in fetch_url(f"http://127.0.0.1:{port}/", server).text
        assert fetch_url(f"http://127.0.0.1:{port}/static/main.js", server).status_code == 200
        assert (
            fetch_url(f"http://127.0.0.1:{port}/api/most-shared", server).json()["clusters"][0]["count"] == 3
        )
    finally:
        server.terminate()
Elasticsearch(URL).indices.delete(index="test-wheel")
print("The wheel works.")
