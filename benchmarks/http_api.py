"""`esdupe serve` on an existing index: errors under load, and the overhead of HTTP for `most_shared`.

The posts that the benchmark writes are deleted afterwards.
"""

import argparse
import re
import statistics
import subprocess
import threading
import time
from collections import Counter, defaultdict, deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import msgspec
import urllib3

import esdupe
from benchmarks.common import ESDUPE_COMMAND, create_temporary_directory, print_table, time_call
from esdupe.engine import BulkAction, connect, send_bulk
from tests.support.generator import generate_posts
from tests.support.posts import refresh_index

MAX_TIME_RATIO = 1.2
JSON_HEADERS = {"content-type": "application/json"}
SEED = 7007  # unique among the benchmarks, so that the new posts have their own ids and clusters


@contextmanager
def run_web_server(url, index_name):
    """Run `esdupe serve` on a free port, and yield its URL."""
    with create_temporary_directory() as directory:
        options = ["--url", url, "--index", index_name, "--port", "0", "--export-dir", directory]
        command, log_path = [*ESDUPE_COMMAND, "serve", *options], directory / "log"
        with log_path.open("w") as log, subprocess.Popen(command, stderr=log) as process:
            try:
                while not (match := re.search(r" at (http\S+)\n", log_path.read_text())):
                    if process.poll() is not None:
                        raise SystemExit(log_path.read_text())
                    time.sleep(0.1)
                yield match[1]
            finally:
                process.terminate()


class ApiClient:
    """A client of the HTTP API that records the latencies of each route, in seconds."""

    def __init__(self, api_url):
        self._pool = urllib3.connection_from_url(api_url, retries=False, timeout=120)
        self.latencies = defaultdict(list)

    def send_request(self, route, body=None, **parameters):
        start_time = time.perf_counter()
        if body:
            encoded_body = body if isinstance(body, bytes) else msgspec.json.encode(body)
            response = self._pool.request("POST", f"/api/{route}", body=encoded_body, headers=JSON_HEADERS)
        else:
            response = self._pool.request("GET", f"/api/{route}", fields=parameters)
        if response.status >= 300:
            raise RuntimeError(f"{route}: {response.status} {response.data[:200].decode()}")
        result = msgspec.json.decode(response.data)
        self.latencies[route].append(time.perf_counter() - start_time)
        return result

    def download_file(self, route):
        response = self._pool.request("GET", f"/api/{route}", preload_content=False)
        if response.status != 200:
            raise RuntimeError(f"{route}: {response.status}")
        deque(response.stream(2**20), maxlen=0)

    def simulate_visit(self, row_number):
        """Send the requests of the web UI for a user who opens a cluster, without think time."""
        mark = self.send_request("mark")["mark"]
        rows = self.send_request("most-shared")["clusters"]
        self.send_request("facets")
        row = rows[row_number % len(rows)]
        self.send_request("cluster", id=row["cluster"])
        self.send_request("posts", cluster=row["cluster"])
        self.send_request("similar", {"text": row["text"]})
        self.send_request("new-posts", mark=mark)


def write_posts(index, count, seconds, start, stop):
    """Write `count` posts over `seconds`, one batch a second. Return the indexed and failed counts."""
    batch_size, indexed_count, failed_count = max(count // seconds, 1), 0, 0
    for offset in range(0, count, batch_size):
        deadline = time.monotonic() + 1
        report = index.ingest(
            generate_posts(min(batch_size, count - offset), seed=SEED, start=start + offset)
        )
        indexed_count += report.indexed
        failed_count += report.failed
        if stop.wait(max(deadline - time.monotonic(), 0)):
            break
    return indexed_count, failed_count


def delete_posts(url, index_name, count, start):
    posts = generate_posts(count, seed=SEED, start=start)
    actions = (BulkAction(msgspec.json.encode({"delete": {"_id": post["id"]}})) for post in posts)
    with connect(url) as engine:
        send_bulk(engine, actions, index=index_name)
        refresh_index(engine, index_name)


def run_load_test(index, api_url, post_count, arguments):
    stop, errors = threading.Event(), []
    clients = [ApiClient(api_url) for _ in range(arguments.clients)]

    def run_client(client_number):
        while not stop.is_set():
            try:
                clients[client_number].simulate_visit(client_number)
            except (RuntimeError, urllib3.exceptions.HTTPError) as error:
                errors.append(str(error))

    with ThreadPoolExecutor(len(clients) + 1) as pool:
        writer = pool.submit(write_posts, index, arguments.writes, arguments.seconds, post_count, stop)
        readers = pool.map(run_client, range(len(clients)))
        try:
            time.sleep(arguments.seconds)
        finally:
            stop.set()
        list(readers)
    indexed_count, failed_count = writer.result()

    latencies_by_route = {
        route: [seconds for client in clients for seconds in client.latencies[route]]
        for route in list(clients[0].latencies)
    }
    summary = {
        "Posts": f"{post_count:,}",
        "Clients": len(clients),
        "Seconds": arguments.seconds,
        "Posts written": f"{indexed_count:,}",
        "Responses": sum(map(len, latencies_by_route.values())),
        "Errors": len(errors) + failed_count,
        "Target": 0,
    }
    print_table(summary.keys(), [summary.values()])
    print_table(
        ["Route under load", "Responses", "Median", "Maximum"],
        [
            [route, len(latencies), f"{statistics.median(latencies):.2f} s", f"{max(latencies):.2f} s"]
            for route, latencies in latencies_by_route.items()
        ],
    )
    for message, count in Counter(errors).most_common(5):
        print(f"{count} times: {message}")


def measure_http_overhead(index, api_url, start, rounds):
    """Interleave both interfaces. The overhead is largest on an idle index, where the request cache hits."""
    client, rows, posts = ApiClient(api_url), [], generate_posts(2 * rounds, seed=SEED, start=start)
    interfaces = {"library": index.most_shared, "http": lambda: client.send_request("most-shared")}
    if msgspec.json.decode(msgspec.json.encode(interfaces["library"]())) != interfaces["http"]():
        raise SystemExit("HTTP and the library return different rankings")
    for label, prepare_index in [
        ("after a write", lambda: index.ingest([next(posts)])),
        ("idle", lambda: None),
    ]:
        times = defaultdict(list)
        for name, fetch_ranking in [*interfaces.items()] * rounds:
            prepare_index()
            times[name].append(time_call(fetch_ranking)[0])
        library_ms, http_ms = (1000 * statistics.median(times[name]) for name in interfaces)
        ratio = f"{http_ms / library_ms:.2f}x"
        rows.append([label, f"{library_ms:.1f} ms", f"{http_ms:.1f} ms", ratio, f"≤ {MAX_TIME_RATIO}x"])
    print_table(["Most shared, one client", "Library", "HTTP", "Ratio", "Target"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", required=True)
    parser.add_argument(
        "--index", required=True, help="a concrete index of posts from tests.support.generator"
    )
    parser.add_argument("--clients", type=int, default=20)
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--writes", type=int, default=30_000)
    parser.add_argument("--rounds", type=int, default=30)
    arguments = parser.parse_args()

    index = esdupe.Index(arguments.url, arguments.index)
    post_count = index.posts(1).total
    with run_web_server(arguments.url, arguments.index) as api_url:
        ApiClient(api_url).simulate_visit(0)  # waits for the server's warm-up
        try:
            measure_http_overhead(index, api_url, post_count + arguments.writes, arguments.rounds)
            run_load_test(index, api_url, post_count, arguments)
        finally:
            delete_posts(arguments.url, arguments.index, arguments.writes + 2 * arguments.rounds, post_count)


if __name__ == "__main__":
    main()
