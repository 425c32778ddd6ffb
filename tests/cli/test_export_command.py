import os
import subprocess
import sys
import threading

import pytest

from esdupe import Index
from esdupe.engine import Request, path
from tests.support.proxy import run_before

POSTS = [
    {"id": n, "text": "Dážď v Košiciach" if n < 3 else "something else", "source": "web" if n else "app"}
    for n in range(4)
]


@pytest.fixture
def index(engine, index_name):
    index = Index(engine, index_name, shards=3)
    assert not index.ingest(POSTS).failures
    return index


def test_export_applies_filter_columns_and_clusters_options(index, url, run_cli, tmp_path):
    output_file = tmp_path / "a.csv"
    base_arguments = ["export", "--url", url, "--index", index.name, "--output", output_file]

    result = run_cli(*base_arguments, "--search", "dazd", "--columns", "id, text", "--show-query")
    assert (result.returncode, result.stdout) == (0, "")
    assert "_search?scroll=" in result.stderr and f"Wrote 3 posts to {output_file}" in result.stderr
    header, *rows = output_file.read_text("utf-8-sig").splitlines()
    assert (header, sorted(rows)) == ('"id","text"', [f'{n},"Dážď v Košiciach"' for n in range(3)])

    assert run_cli(*base_arguments, "--clusters", "--columns", "count", "--columns", "text").returncode == 0
    assert output_file.read_text("utf-8-sig").splitlines()[1:] == [
        '3,"Dážď v Košiciach"',
        '1,"something else"',
    ]


def test_missing_index_error_is_one_line(url, index_name, run_cli, tmp_path):
    result = run_cli("export", "--url", url, "--index", index_name, "--output", tmp_path / "a.csv")
    assert (result.returncode, result.stderr.count("\n"), os.listdir(tmp_path)) == (1, 1, [])
    assert index_name in result.stderr


def test_sigterm_leaves_no_file_or_open_scroll(index, proxy, engine, tmp_path):
    started = threading.Event()
    arguments = ["--url", proxy.url, "--index", index.name, "--output", tmp_path / "a.csv"]
    proxy.inject(run_before(lambda _: started.wait() and process.terminate()), "scroll=")
    with subprocess.Popen([sys.executable, "-m", "esdupe", "export", *arguments]) as process:
        started.set()
    assert (process.returncode, os.listdir(tmp_path)) == (130, [])
    stats = engine.send(Request("GET", path(index.name, "_stats", "search")))
    assert stats["_all"]["total"]["search"]["scroll_current"] == 0
