"""Argument parsing, timing, output and index helpers shared by the benchmarks."""

import argparse
import gzip
import os
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import msgspec

from benchmarks.baselines import OPENSEARCH_VARIABLE, get_client
from esdupe.engine import Request, connect, fetch_server_info, path
from tests.support.generator import generate_posts, write_documents
from tests.support.posts import refresh_index

ESDUPE_COMMAND = [sys.executable, "-m", "esdupe"]
BASELINE_COMMAND = [sys.executable, "-m", "benchmarks.baselines"]

MILLION = 1_000_000
RUN_COUNT = 3


def parse_arguments(description, *, data=True, url=False, **defaults):
    """Parse --data and --url if they are enabled, and one option for each item of `defaults`."""
    parser = argparse.ArgumentParser(description=description)
    if data:
        parser.add_argument("--data", type=Path, required=True)
    if url:
        parser.add_argument("--url", required=True)
    for name, default in defaults.items():
        parser.add_argument("--" + name.replace("_", "-"), type=type(default), default=default)
    return parser.parse_args()


def read_data_set(data_directory, name):
    with gzip.open(data_directory / f"{name}.jsonl.gz") as file:
        return [msgspec.json.decode(line) for line in file]


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*headers):
    print_row(*headers)
    print_row(*["---"] * len(headers))


def print_table(headers, rows):
    print_header(*headers)
    for row in rows:
        print_row(*row)
    print()


def time_call(function, *arguments, **options):
    """Return the duration of the call in seconds, and its result."""
    start_time = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - start_time, result


def measure_best_times(*functions, rounds=5):
    """Return each function's minimum time in seconds. Calls are interleaved, so noise affects all equally."""
    best_times = [float("inf")] * len(functions)
    for _ in range(rounds):
        for position, function in enumerate(functions):
            start_time = time.perf_counter()
            function()
            best_times[position] = min(best_times[position], time.perf_counter() - start_time)
    return best_times


def measure_process(command):
    """Return the seconds and peak megabytes of `command`. Exit with its stderr if it fails."""
    start_time = time.perf_counter()
    with tempfile.TemporaryFile() as stderr:
        process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=stderr)
        _, status, usage = os.wait4(process.pid, 0)
        stderr.seek(0)
        if status:
            raise SystemExit(stderr.read().decode()[-2000:])
    return time.perf_counter() - start_time, usage.ru_maxrss / 1024


@contextmanager
def reserve_temporary_index(url):
    """Yield a unique index name, and delete that index afterwards."""
    name = f"bench-{uuid.uuid4().hex[:8]}"
    try:
        yield name
    finally:
        with connect(url) as engine:
            engine.send(Request("DELETE", path(name), allowed_statuses=(404,)))


@contextmanager
def create_temporary_directory():
    with tempfile.TemporaryDirectory() as directory:
        yield Path(directory)


def prepare_posts(directory, start, count, is_viral=True):
    """Return a file of generated posts. It is written only once, as that takes longer than loading it."""
    file_path = Path(directory, f"{'viral' if is_viral else 'flat'}-{start}-{count}.jsonl")
    if not file_path.exists():
        write_documents(file_path.with_suffix(".part"), generate_posts(count, start=start, is_viral=is_viral))
        file_path.with_suffix(".part").rename(file_path)
    return file_path


@contextmanager
def open_input_directory(name):
    """Yield the directory `name`, which keeps generated posts between runs, or else a temporary one."""
    with create_temporary_directory() as temporary_directory:
        directory = Path(name or temporary_directory)
        directory.mkdir(parents=True, exist_ok=True)
        yield directory


def connect_baseline_client(url):
    """Return the server's own client. The baselines' processes then choose the same one."""
    with connect(url) as engine:
        if engine.run(fetch_server_info()).is_opensearch:
            os.environ[OPENSEARCH_VARIABLE] = "1"
    return get_client(url)


def fetch_server_cpu_seconds(client):
    time.sleep(1.1)  # the server caches its process statistics for a second
    nodes = client.nodes.stats(metric="process")["nodes"].values()
    return sum(node["process"]["cpu"]["total_in_millis"] for node in nodes) / 1000


def format_runs(values, template="{:.2f}"):
    """Format the median, then every value."""
    return f"{template.format(statistics.median(values))} ({', '.join(map(template.format, values))})"


def wait_for_merges(client):
    """Wait until no segment merge is running, so that one measurement does not slow down the next."""
    client.indices.flush()
    while client.indices.stats(metric="merge")["_all"]["total"].get("merges", {}).get("current"):
        time.sleep(0.5)


def scan_sources(url, index_name):
    """Return the `_source` of every document, by id."""
    sources, hit_count = {}, 0
    with connect(url) as engine:
        refresh_index(engine, index_name)
        body = {"size": 5000, "sort": ["_doc"]}
        page = engine.send(Request("POST", path(index_name, "_search"), body, {"scroll": "5m"}))
        while hits := page["hits"]["hits"]:
            sources.update((hit["_id"], hit["_source"]) for hit in hits)
            hit_count += len(hits)
            body = {"scroll_id": page["_scroll_id"], "scroll": "5m"}
            page = engine.send(Request("POST", "/_search/scroll", body))
        engine.send(
            Request("DELETE", "/_search/scroll", {"scroll_id": page["_scroll_id"]}, allowed_statuses=(404,))
        )
    assert hit_count == page["hits"]["total"]["value"], f"the scroll over {index_name} is incomplete"
    assert len(sources) == hit_count, f"{index_name} has duplicate ids"
    return sources
