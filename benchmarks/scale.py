"""One `index --window 30d` process over rolled-over indices: its cost and the top 20's as they grow.

The posts come through a pipe, which pauses after each step while the top 20 is timed.
"""

import os
import shutil
import statistics
import subprocess
import time
import uuid
from datetime import timedelta
from typing import NamedTuple

from matplotlib.figure import Figure

import esdupe
from benchmarks.common import (
    ESDUPE_COMMAND,
    connect_baseline_client,
    fetch_server_cpu_seconds,
    open_input_directory,
    parse_arguments,
    prepare_posts,
    print_header,
    print_row,
    time_call,
)
from benchmarks.ingest import PLAIN_PROPERTIES
from esdupe.query import Filter

INDEX_COUNT = 4
RANKING_CALL_COUNT = 7
INDEX_BODY = {
    "settings": {"refresh_interval": "5s", "auto_expand_replicas": "0-1"},
    "mappings": {"properties": PLAIN_PROPERTIES},
}


class Step(NamedTuple):
    post_count: int
    rate: float
    server_microseconds: float
    top_milliseconds: float
    last_day_milliseconds: float


def wait_for_posts(client, alias, worker, post_count):
    """Return when `post_count` posts are written, which a merge of clusters would only delay."""
    stats = client.indices.stats
    while stats(index=alias, metric="indexing")["_all"]["primaries"]["indexing"]["index_total"] < post_count:
        if worker.poll() is not None:
            raise SystemExit(f"the worker ended with status {worker.returncode}")
        time.sleep(0.1)


def time_ranking(index, client, where=None):
    """Return the median milliseconds, without the request cache."""
    times = []
    for _ in range(RANKING_CALL_COUNT):
        client.indices.clear_cache(index=index.name, request=True)
        times.append(time_call(index.most_shared, where=where)[0])
    return 1000 * statistics.median(times)


def iter_steps(url, alias, worker, input_paths, step_size):
    client, index = connect_baseline_client(url), esdupe.Index(url, alias)
    for number, input_path in enumerate(input_paths):
        if number and number % (len(input_paths) // INDEX_COUNT) == 0:
            client.indices.rollover(alias=alias, body=INDEX_BODY)
        cpu_seconds, started_at = fetch_server_cpu_seconds(client), time.perf_counter()
        with open(input_path, "rb") as file:
            shutil.copyfileobj(file, worker.stdin)
        worker.stdin.flush()
        wait_for_posts(client, alias, worker, post_count := (number + 1) * step_size)
        rate = step_size / (time.perf_counter() - started_at)
        cpu_seconds = fetch_server_cpu_seconds(client) - cpu_seconds
        client.indices.refresh(index=alias)
        last_day = Filter(since=index.posts(1).posts[0].time - timedelta(days=1))
        times = time_ranking(index, client), time_ranking(index, client, last_day)
        yield Step(post_count, rate, cpu_seconds / step_size * 1e6, *times)


def plot_steps(steps, output_path):
    figure = Figure(figsize=(9, 3), layout="constrained")
    millions = [step.post_count / 1e6 for step in steps]
    writing, ranking = figure.subplots(1, 2)
    writing.plot(millions, [1e6 / step.rate for step in steps], label="Elapsed")
    writing.plot(millions, [step.server_microseconds for step in steps], label="Server CPU")
    writing.set(title="Writing a post", ylabel="µs")
    ranking.plot(millions, [step.top_milliseconds for step in steps], label="All posts")
    ranking.plot(millions, [step.last_day_milliseconds for step in steps], label="Last day")
    ranking.set(title="Exact top 20", ylabel="ms")
    for axes in (writing, ranking):
        axes.set(xlabel="Million posts", xlim=0, ylim=0)
        axes.legend(frameon=False)
    figure.savefig(output_path, dpi=110)


def main():
    arguments = parse_arguments(__doc__, data=False, url=True, posts=20_000_000, steps=20, inputs="", plot="")
    url, step_size, alias = arguments.url, arguments.posts // arguments.steps, f"bench-{uuid.uuid4().hex[:8]}"
    client, steps = connect_baseline_client(url), []
    with open_input_directory(arguments.inputs) as directory:
        input_paths = [
            prepare_posts(directory, step * step_size, step_size) for step in range(arguments.steps)
        ]
        aliases = {alias: {"is_write_index": True}}
        client.indices.create(index=f"{alias}-000001", body=INDEX_BODY | {"aliases": aliases})
        command = [*ESDUPE_COMMAND, "index", "-", "--url", url, "--index", alias, "--window", "30d"]
        worker = subprocess.Popen(command, stdin=subprocess.PIPE)
        try:
            print_header("Posts", "Posts a second", "Server CPU", "Top 20", "Top 20 of the last day")
            for step in iter_steps(url, alias, worker, input_paths, step_size):
                steps.append(step)
                times = (
                    f"{value:,.0f} {unit}" for value, unit in zip(step[2:], ("µs", "ms", "ms"), strict=True)
                )
                print_row(f"{step.post_count:,}", f"{step.rate:,.0f}", *times)
        finally:
            worker.stdin.close()
            _, status, usage = os.wait4(worker.pid, 0)
            stats = client.indices.stats(index=alias)
            for name in stats["indices"]:
                client.indices.delete(index=name)
    totals = stats["_all"]["primaries"]
    if status or totals["docs"]["count"] != steps[-1].post_count:
        raise SystemExit(
            f"the worker ended with status {status}, and {totals['docs']['count']} posts are stored"
        )
    print(f"\nThe worker's peak memory: {usage.ru_maxrss / 1024:.0f} MB (target: 1,024 MB)")
    cpu_seconds = usage.ru_utime + usage.ru_stime
    print(f"The worker's CPU for a post: {cpu_seconds / steps[-1].post_count * 1e6:.0f} µs")
    print(f"Disk for a post: {totals['store']['size_in_bytes'] / steps[-1].post_count:.0f} B")
    if arguments.plot:
        plot_steps(steps, arguments.plot)


if __name__ == "__main__":
    main()
