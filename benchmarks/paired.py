"""Three tasks of `benchmarks.interfaces` against their targets: the median ratio of three paired runs.

python -m benchmarks.paired {enrich,similar,http-enrich} [--url URL] [--posts COUNT] [--index NAME]
"""

import argparse
import contextlib
import os
import statistics

from elasticsearch import Elasticsearch

import esdupe
from benchmarks import baselines
from benchmarks.common import (
    create_temporary_directory,
    measure_best_times,
    print_table,
    reserve_temporary_index,
    time_call,
    wait_for_merges,
)
from benchmarks.http_api import ApiClient, run_web_server
from benchmarks.interfaces import SEED, enrich_over_http, read_documents
from tests.support.generator import generate_posts, write_documents

RUN_COUNT = 3
QUERY_ROUNDS = 100
WARM_UP_DOCUMENT = {"text": "A post that loads the kernels before the timing starts"}


def run_baseline(*arguments):
    with open(os.devnull, "w") as devnull, contextlib.redirect_stdout(devnull):
        baselines.run_job(*arguments)


def measure_enrich(input_path, _url, _index_name):
    all(esdupe.ingest.enrich([WARM_UP_DOCUMENT]))
    seconds, _ = time_call(lambda: all(esdupe.ingest.enrich(read_documents(input_path))))
    return seconds, time_call(run_baseline, "enrich", input_path)[0]


def measure_similar(input_path, url, index_name):
    """The first post is the most copied one. The request cache holds no search that returns hits."""
    index, text = esdupe.Index(url, index_name), next(read_documents(input_path))["text"]
    return measure_best_times(
        lambda: index.similar(text),
        lambda: run_baseline("similar", url, index_name, text),
        rounds=QUERY_ROUNDS,
    )


def measure_http_enrich(input_path, url, index_name):
    """Each side starts with an empty cache of candidates."""
    with run_web_server(url, index_name) as api_url:
        api = ApiClient(api_url)
        api.send_request("enrich", WARM_UP_DOCUMENT)
        seconds, _ = time_call(enrich_over_http, api, input_path)
    index = esdupe.Index(url, index_name)
    index.enrich(WARM_UP_DOCUMENT)
    return seconds, time_call(index.enrich_many, read_documents(input_path))[0]


# For each task: its function, the baseline's name, the minimum speed ratio, and the default number of posts.
TASKS = {
    "enrich": (measure_enrich, "rensa and orjson", 2, 1_000_000),
    "similar": (measure_similar, "more_like_this", 1, 1_000_000),
    "http-enrich": (measure_http_enrich, "Index.enrich_many", 1 / 1.5, 150_000),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("--url", help="required, except for enrich")
    parser.add_argument("--posts", type=int)
    parser.add_argument("--index", help=f"an index of generated posts with the seed {SEED}, to load none")
    arguments = parser.parse_args()
    measure_pair, baseline_name, target, default_count = TASKS[arguments.task]
    url, index_name, post_count = arguments.url, arguments.index, arguments.posts or default_count
    needs_index = arguments.task != "enrich"
    if needs_index and not url:
        parser.error(f"{arguments.task} requires --url")

    with contextlib.ExitStack() as stack:
        input_path = stack.enter_context(create_temporary_directory()) / "posts.jsonl"
        write_documents(input_path, generate_posts(post_count, SEED))
        if needs_index and not index_name:
            index_name = stack.enter_context(reserve_temporary_index(url))
            esdupe.Index(url, index_name).ingest(read_documents(input_path))
            wait_for_merges(Elasticsearch(url, request_timeout=120))
        pairs = [measure_pair(input_path, url, index_name) for _ in range(RUN_COUNT)]
        if arguments.task == "similar":  # with --index, the file only supplies the query
            post_count = Elasticsearch(url).count(index=index_name)["count"]

    ratios = [baseline_seconds / seconds for seconds, baseline_seconds in pairs]
    print_table(
        ["Task", "Posts", "esdupe", baseline_name, "Speed ratios", "Median", "Target"],
        [
            [
                arguments.task,
                f"{post_count:,}",
                *(f"{statistics.median(times):.3g} s" for times in zip(*pairs, strict=True)),
                ", ".join(f"{ratio:.2f}" for ratio in ratios),
                f"{statistics.median(ratios):.2f}x",
                f"≥ {target:.2f}x",
            ]
        ],
    )


if __name__ == "__main__":
    main()
