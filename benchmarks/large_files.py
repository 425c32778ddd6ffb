"""Memory of `index` on large JSON Lines and CSV files, and rejection of a 2 GB line with a 1 GB limit."""

import csv
import gzip
import resource
import subprocess
from functools import partial
from itertools import islice

from benchmarks.common import (
    ESDUPE_COMMAND,
    create_temporary_directory,
    measure_process,
    parse_arguments,
    print_table,
    reserve_temporary_index,
    time_call,
)
from tests.support.generator import generate_posts, write_documents

GIGABYTE = 2**30


def generate_long_posts(total_bytes):
    """Yield posts of about a kilobyte each, until their sizes add up to `total_bytes`."""
    posts = generate_posts(10**9)
    while total_bytes > 0:
        batch = list(islice(posts, 6))
        long_post = batch[0] | {"text": " ".join(post["text"] for post in batch)}
        total_bytes -= len(long_post["text"].encode()) + 60
        yield long_post


def write_csv(path, documents):
    with open(path, "w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(next(generate_posts(1))))
        writer.writeheader()
        writer.writerows(documents)


def measure_rejection(input_path, url, index_name):
    """Return the seconds that `index` takes to reject `input_path` under the memory limit."""

    def limit_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (GIGABYTE, GIGABYTE))

    command = [*ESDUPE_COMMAND, "index", input_path, "--url", url, "--index", index_name]
    seconds, result = time_call(
        subprocess.run,
        command,
        capture_output=True,
        text=True,
        preexec_fn=limit_memory,
        cwd=input_path.parent,
    )
    assert result.returncode == 1 and "Traceback" not in result.stderr and " MB" in result.stderr, (
        result.stderr
    )
    return seconds


def main():
    arguments, rows = parse_arguments(__doc__, data=False, url=True, gigabytes=1.0), []
    with create_temporary_directory() as directory:
        for name, write_file in (("posts.jsonl", write_documents), ("posts.csv", write_csv)):
            input_path = directory / name
            for fraction in (0.25, 1):
                write_file(input_path, generate_long_posts(fraction * arguments.gigabytes * GIGABYTE))
                with reserve_temporary_index(arguments.url) as index_name:
                    seconds, peak_megabytes = measure_process(
                        [*ESDUPE_COMMAND, "index", input_path, "--url", arguments.url, "--index", index_name]
                    )
                gigabytes = input_path.stat().st_size / GIGABYTE
                rows.append([f"{name}, {gigabytes:.2f} GB", f"{seconds:.0f} s, peak {peak_megabytes:.0f} MB"])
            input_path.unlink()
        for name, open_file in (("line.jsonl", open), ("line.jsonl.gz", partial(gzip.open, compresslevel=1))):
            with open_file(directory / name, "wb") as file:
                file.writelines([b'{"text": "', *[b"slovo a " * 2**17] * 2048, b'"}\n'])
            with reserve_temporary_index(arguments.url) as index_name:
                seconds = measure_rejection(directory / name, arguments.url, index_name)
            rows.append([f"{name}, one line of 2 GB", f"rejected in {seconds:.1f} s"])
    print_table(["File", "Result"], rows)


if __name__ == "__main__":
    main()
