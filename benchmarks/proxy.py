"""`proxy` against `index` and against a plain write with a backfill: rate, latency, accuracy and kills."""

import os
import statistics
import time
from contextlib import contextmanager

from benchmarks.common import (
    ESDUPE_COMMAND,
    create_temporary_directory,
    measure_process,
    parse_arguments,
    print_table,
    read_data_set,
    reserve_temporary_index,
    scan_sources,
    time_call,
)
from benchmarks.ingest import PLAIN_PROPERTIES
from esdupe.engine import connect
from esdupe.indices.checkpoints import fetch_global_checkpoints
from esdupe.indices.metadata import resolve_indices
from esdupe.proxy.follower import is_reconciled
from tests.monitoring.processes import parse_samples
from tests.proxy.helpers import send_request, start_proxy_process
from tests.proxy.workloads import encode_bulk_bodies, send_bulk_body, send_concurrently, write_through_kills
from tests.support.generator import generate_posts, write_documents
from tests.support.posts import compute_bcubed

WRITER_COUNT = 3  # `index` also has three batches in progress
LATENCY_ROUNDS = {1: 200, 100: 40, 5000: 4}  # by batch size
KILL_COUNT = 10


@contextmanager
def create_index(url):
    """Every contestant gets the same mapping."""
    with reserve_temporary_index(url) as name:
        send_request(url, "PUT", f"/{name}", {"mappings": {"dynamic": False, "properties": PLAIN_PROPERTIES}})
        yield name


@contextmanager
def run_proxy(url, name):
    with (
        create_temporary_directory() as directory,
        start_proxy_process(url, name, directory / "log") as process,
    ):
        yield process.wait_for_url("Proxying")


def fetch_metrics(proxy_url):
    return parse_samples(send_request(proxy_url, "GET", "/_esdupe/metrics").body.decode())


def measure_command(*arguments):
    """Return the wall-clock and CPU seconds of an esdupe command."""
    before = os.times()
    seconds, _ = measure_process([*ESDUPE_COMMAND, *arguments])
    after = os.times()
    return (
        seconds,
        after.children_user + after.children_system - before.children_user - before.children_system,
    )


def measure_load(url, target_url, name, posts, batch_size):
    """Return the seconds until `posts` are searchable."""
    bodies = encode_bulk_bodies(name, posts, batch_size)
    seconds, _ = time_call(send_concurrently, [target_url] * WRITER_COUNT, bodies)
    return seconds + time_call(send_request, url, "POST", f"/{name}/_refresh")[0]


def measure_rates(url, count, batch_size):
    """The proxy is already running, so the start-up time of the commands is subtracted."""
    posts = list(generate_posts(count))
    with create_temporary_directory() as directory:
        timings = []
        for part in (posts[:10], posts[:10], posts):  # the first run compiles the kernels
            write_documents(directory / "posts.jsonl", part)
            with create_index(url) as name:
                timings.append(
                    measure_command("index", directory / "posts.jsonl", "--url", url, "--index", name)
                )
    startup, total = timings[1:]
    index_seconds, index_cpu = total[0] - startup[0], total[1] - startup[1]
    with create_index(url) as name:
        plain_seconds = measure_load(url, url, name, posts, batch_size)
        seconds, cpu = measure_command("backfill", "--url", url, "--index", name)
        backfill_seconds, backfill_cpu = plain_seconds + seconds - startup[0], cpu - startup[1]
    with create_index(url) as name, run_proxy(url, name) as proxy_url:
        before = fetch_metrics(proxy_url)
        proxy_seconds = measure_load(url, proxy_url, name, posts, batch_size)
        after = fetch_metrics(proxy_url)
    assert after["esdupe_documents_total", "enriched"] == count
    proxy_cpu = after["process_cpu_seconds_total",] - before["process_cpu_seconds_total",]
    rows = [
        [
            label,
            f"{count / seconds:,.0f}/s",
            f"{1e6 * cpu / count:.0f} µs",
            f"{seconds / proxy_seconds:.2f}x",
            target,
        ]
        for label, seconds, cpu, target in [
            (f"`proxy`, batches of {batch_size:,}", proxy_seconds, proxy_cpu, ""),
            ("`index`", index_seconds, index_cpu, "0.8x"),
            ("A plain write, then `backfill`", backfill_seconds, backfill_cpu, "1.5x"),
        ]
    ]
    print_table(["Writer", "Rate", "esdupe's CPU per post", "The proxy's rate against it", "Target"], rows)


def measure_latency(url):
    rows, start = [], 0
    with create_index(url) as plain_name, create_index(url) as name, run_proxy(url, name) as proxy_url:
        for batch_size, round_count in LATENCY_ROUNDS.items():
            posts, times = list(generate_posts(batch_size * round_count, start=start)), ([], [])
            pairs = zip(
                *(encode_bulk_bodies(index, posts, batch_size, start) for index in (plain_name, name)),
                strict=True,
            )
            for pair in pairs:
                for target_url, body, durations in zip((url, proxy_url), pair, times, strict=True):
                    durations.append(1000 * time_call(send_bulk_body, target_url, body)[0])
            direct, proxied = map(statistics.median, times)
            rows.append(
                [f"{batch_size:,}", f"{direct:.1f} ms", f"{proxied:.1f} ms", f"{proxied - direct:.1f} ms"]
            )
            start += len(posts)
    print_table(["Batch", "Direct (median)", "Through the proxy", "Added"], rows)


def wait_until_settled(url, name):
    """Return the seconds until reconciliation has saved a checkpoint at the last write."""
    started_at = time.monotonic()
    with connect(url) as engine:
        while True:
            layout = engine.run(resolve_indices(name))
            if is_reconciled(layout, fetch_global_checkpoints(engine, layout.indices)):
                return time.monotonic() - started_at
            time.sleep(0.5)


def compute_error(sources):
    documents = sources.values()
    return compute_bcubed(
        [post["group"] for post in documents], [post["dupe"]["cluster"] for post in documents]
    )[2]


def measure_accuracy(url, posts):
    with create_index(url) as name, create_temporary_directory() as directory:
        write_documents(directory / "posts.jsonl", posts)
        measure_command("index", directory / "posts.jsonl", "--url", url, "--index", name)
        index_error = compute_error(scan_sources(url, name))
    with create_index(url) as name, run_proxy(url, name) as first_url, run_proxy(url, name) as second_url:
        send_concurrently([first_url, second_url], encode_bulk_bodies(name, posts, 500))
        seconds, sources = wait_until_settled(url, name), scan_sources(url, name)
    assert len(sources) == len(posts)
    error = compute_error(sources)
    row = [
        f"{index_error:.3%}",
        f"{error:.3%}",
        f"{100 * (error - index_error):+.3f}",
        "0.2",
        f"{seconds:.0f} s",
    ]
    print_table(["Error of `index`", "Of two proxies", "Points more", "Target", "Settled after"], [row])


def measure_kills(url, posts):
    with (
        create_index(url) as name,
        run_proxy(url, name) as proxy_url,
        create_temporary_directory() as directory,
    ):
        bodies = encode_bulk_bodies(name, posts, 100)
        ids, interrupted_count = write_through_kills(url, name, bodies, proxy_url, directory, KILL_COUNT)
        wait_until_settled(url, name)
        sources = scan_sources(url, name)
    lost_count = sum(sources.get(id, {}) | {"dupe": None} != posts[int(id)] | {"dupe": None} for id in ids)
    unenriched_count = sum("dupe" not in source for source in sources.values())
    headers = [
        "Kills",
        "Requests interrupted",
        "Writes acknowledged",
        "Lost (target: 0)",
        "Without `dupe`",
        "Error",
    ]
    print_table(
        headers,
        [
            [
                KILL_COUNT,
                interrupted_count,
                f"{len(ids):,}",
                lost_count,
                unenriched_count,
                f"{compute_error(sources):.3%}",
            ]
        ],
    )


def main():
    arguments = parse_arguments(
        __doc__,
        url=True,
        posts=150_000,
        batch=5000,
        labelled="edits_posts",
        only="rate,latency,accuracy,kills",
    )
    url, labelled_posts = arguments.url, read_data_set(arguments.data, arguments.labelled)
    measurements = {
        "rate": lambda: measure_rates(url, arguments.posts, arguments.batch),
        "latency": lambda: measure_latency(url),
        "accuracy": lambda: measure_accuracy(url, labelled_posts),
        "kills": lambda: measure_kills(url, labelled_posts),
    }
    for name in arguments.only.split(","):
        measurements[name]()


if __name__ == "__main__":
    main()
