"""Time `esdupe coordination` against coordination-network-toolkit, from one CSV file to GraphML.

Install the toolkit in any environment, and pass the path of its `compute_networks` as --toolkit.
"""

import csv
import os
import random
import signal
import subprocess
import time
from datetime import datetime

import networkx

from benchmarks.common import (
    ESDUPE_COMMAND,
    create_temporary_directory,
    measure_process,
    parse_arguments,
    print_table,
)
from tests.support.generator import START_TIMESTAMP, generate_posts, generate_text

TARGET_SPEEDUPS = {"co_tweet": 2, "co_similar_tweet": 10}
TIMEOUT_FACTOR = 12  # the toolkit is stopped at this multiple of esdupe's time
RING_SIZE = 8
POSTS_PER_RING = 10_000
TEXTS_PER_RING = 10


def generate_rows(post_count):
    """Yield rows in the toolkit's format: generated posts, and rings of accounts that post together."""
    rng = random.Random(0)
    for post in generate_posts(post_count):
        author, text = f"account_{rng.randrange(post_count // 20 + 1)}", post["text"]
        timestamp = int(datetime.fromisoformat(post["created_at"]).timestamp())
        yield (
            post["id"],
            author,
            author,
            post["group"] if text.startswith("RT @") else "",
            "",
            text,
            timestamp,
            "",
        )
    for number in range(post_count // POSTS_PER_RING * TEXTS_PER_RING):
        text, start = generate_text(number, seed=1), START_TIMESTAMP + rng.randrange(post_count)
        for member in range(RING_SIZE):
            author = f"ring_{number // TEXTS_PER_RING}_{member}"
            yield f"ring-{number}-{member}", author, author, "", "", text, start + rng.randrange(30), ""


def write_rows(path, post_count):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(
            ["message_id", "user_id", "username", "repost_id", "reply_id", "message", "timestamp", "urls"]
        )
        writer.writerows(generate_rows(post_count))


def time_toolkit(command, timeout):
    """Return the seconds that `command` takes, or None if it is stopped after `timeout` seconds."""
    start_time = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, start_new_session=True)
    try:
        if process.wait(timeout):
            raise SystemExit(f"{command[0]} failed")
    except subprocess.TimeoutExpired:
        return None
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)  # with its worker processes
            process.wait()
    return time.perf_counter() - start_time


def count_ring_accounts(path):
    return sum(account.startswith("ring_") for account in networkx.read_graphml(path))


def main():
    arguments = parse_arguments(__doc__, data=False, posts=1_000_000, toolkit="compute_networks")
    with create_temporary_directory() as directory:
        posts_path, database_path, output_path = (
            directory / name for name in ("posts.csv", "toolkit.db", "network.graphml")
        )
        command = [
            *ESDUPE_COMMAND,
            "coordination",
            posts_path,
            "--author-field",
            "user_id",
            "--output",
            output_path,
        ]
        write_rows(posts_path, POSTS_PER_RING)
        measure_process(command)  # compiles the kernels
        write_rows(posts_path, arguments.posts)
        own_seconds, megabytes = measure_process(command)
        rows = [
            (f"esdupe ({megabytes:.0f} MB)", f"{own_seconds:.1f}", count_ring_accounts(output_path), "", "")
        ]
        # Both of the toolkit's networks need this step, so it runs once and counts towards each.
        toolkit = [arguments.toolkit, database_path]
        load_seconds = time_toolkit([*toolkit, "preprocess", posts_path], None)
        options = ["--time_window", 60, "--min_edge_weight", 2, "--n_cpus", os.process_cpu_count()]
        timeout = TIMEOUT_FACTOR * own_seconds - load_seconds
        for network, target in TARGET_SPEEDUPS.items():
            seconds = time_toolkit(
                [*toolkit, "compute", network, *options, "--output_file", output_path], timeout
            )
            total_seconds, bound = load_seconds + (seconds or timeout), "" if seconds else "over "
            found_count = count_ring_accounts(output_path) if seconds else "stopped"
            speedup = f"{bound}{total_seconds / own_seconds:.1f}x"
            rows.append(
                (f"toolkit {network}", f"{bound}{total_seconds:.1f}", found_count, speedup, f"{target}x")
            )
    ring_account_count = arguments.posts // POSTS_PER_RING * RING_SIZE
    print(f"{arguments.posts:,} posts, and {ring_account_count:,} accounts in rings\n")
    print_table(["Program", "Seconds", "Ring accounts found", "esdupe's speedup", "Target"], rows)


if __name__ == "__main__":
    main()
