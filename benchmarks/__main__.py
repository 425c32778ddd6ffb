"""Run every benchmark, in about three hours. Use a server that holds no valuable data.

On OpenSearch it runs those of writing and ranking.
"""

import argparse
import subprocess
import sys

from benchmarks.common import ESDUPE_COMMAND, open_input_directory, prepare_posts, reserve_temporary_index
from esdupe.engine import connect, fetch_server_info

OPENSEARCH_MODULES = ("ingest", "two_writers", "scale", "queries")
LARGE_INDEX_POSTS = 1_500_000


def list_runs(arguments, input_directory, index_name):
    """Return each benchmark's module and options."""

    def scale(option, value):
        return [f"--{option}", max(1, round(value * arguments.scale))]

    data, image_set, url = ["--data", arguments.data], ["--set", arguments.set], ["--url", arguments.url]
    inputs, large_index = ["--inputs", input_directory], [*url, "--index", index_name]
    million = scale("posts", 10**6)
    return [
        ("accuracy", *data, *url),
        ("candidates", *data, *scale("generated-count", 10**6)),
        ("kernels", *data),
        ("fingerprints", *data),
        ("ingest", *data, *url, *inputs, *scale("held", 10**6), *scale("more", 200_000)),
        ("two_writers", *url, *inputs, *scale("posts", 5 * 10**6)),
        ("scale", *url, *inputs, *scale("posts", 20 * 10**6)),
        ("queries", *data, *large_index, *scale("queries", 3000)),
        ("stories", *data, *large_index),
        ("export", *large_index, *million),
        ("http_api", *large_index, *scale("seconds", 60), *scale("writes", 30_000)),
        *(("paired", task, *url, *million) for task in ("enrich", "similar", "http-enrich")),
        ("interfaces", *url, *scale("most", 10**6)),
        ("proxy", *data, *url, *scale("posts", 200_000)),
        ("coordination", "--toolkit", arguments.toolkit, *million),
        ("watch", *url),
        ("follow", *url, *scale("seconds", 120)),
        ("faults", *url),  # a smaller job would end before its faults
        ("large_files", *url, "--gigabytes", arguments.scale),
        ("images", *data, *image_set),
        ("image_index", *image_set, *url, *scale("stored", 10**6)),
        ("values", *data, *scale("names", 100_000)),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="the directory of labelled data sets")
    parser.add_argument("--set", required=True, help="the directory of labelled images")
    parser.add_argument("--url", required=True)
    parser.add_argument(
        "--toolkit", default="compute_networks", help="coordination-network-toolkit's program"
    )
    parser.add_argument("--inputs", default="", help="a directory that keeps generated posts between runs")
    parser.add_argument("--scale", type=float, default=1, help="a factor for the size of generated input")
    arguments, failed_modules = parser.parse_args(), []
    with connect(arguments.url) as engine:
        is_opensearch = engine.run(fetch_server_info()).is_opensearch
    with (
        reserve_temporary_index(arguments.url) as index_name,
        open_input_directory(arguments.inputs) as directory,
    ):
        input_path = prepare_posts(directory, 0, round(LARGE_INDEX_POSTS * arguments.scale))
        subprocess.run(
            [*ESDUPE_COMMAND, "index", input_path, "--url", arguments.url, "--index", index_name], check=True
        )
        for module, *options in list_runs(arguments, directory, index_name):
            if not is_opensearch or module in OPENSEARCH_MODULES:
                print(f"\n## {module}\n", flush=True)
                if subprocess.run(
                    [sys.executable, "-m", f"benchmarks.{module}", *map(str, options)]
                ).returncode:
                    failed_modules.append(module)
    if failed_modules:
        raise SystemExit(f"failed: {', '.join(failed_modules)}")


main()
