"""Each feature through the library, the CLI and HTTP, compared with its baseline. Needs Elasticsearch.

The CLI is compared with the baseline as a process; the library and HTTP with the baseline as a function call.
"""

import contextlib
import itertools
import os
import time

import msgspec
from elasticsearch import Elasticsearch

import esdupe
from benchmarks import baselines
from benchmarks.common import (
    BASELINE_COMMAND,
    ESDUPE_COMMAND,
    create_temporary_directory,
    measure_process,
    parse_arguments,
    print_table,
    wait_for_merges,
)
from benchmarks.http_api import ApiClient, run_web_server
from benchmarks.ingest import ENRICHED_PROPERTIES
from tests.support.generator import generate_articles, generate_posts, transliterate_to_greek, write_documents

SEED = 11  # unique among the benchmarks
MAX_ROUNDS = 5
TIME_BUDGET_SECONDS = 3
MAX_REQUEST_BYTES = 2**20


def build_inputs(max_count):
    """Return a generator function and a maximum document count for each kind of text."""
    return {
        "Short posts": (lambda count: generate_posts(count, SEED), max_count),
        "Articles": (lambda count: generate_articles(count, SEED), max_count // 100),
        "Greek posts": (lambda count: transliterate_to_greek(generate_posts(count, SEED)), max_count // 10),
    }


def measure_best_time(function):
    """Return the minimum seconds of up to MAX_ROUNDS calls. Start none after TIME_BUDGET_SECONDS."""
    times = []
    while len(times) < MAX_ROUNDS and sum(times) < TIME_BUDGET_SECONDS:
        start_time = time.perf_counter()
        function()
        times.append(time.perf_counter() - start_time)
    return min(times)


def format_time(seconds, baseline_seconds=None):
    if not seconds:
        return ""
    text = f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1000:.{int(seconds < 0.01)}f} ms"
    return f"{text} ({baseline_seconds / seconds:.2g}x)" if baseline_seconds else text


def read_documents(input_path):
    with input_path.open("rb") as file:
        yield from map(msgspec.json.decode, file)


def enrich_over_http(api, input_path):
    with input_path.open("rb") as file:
        while lines := file.readlines(MAX_REQUEST_BYTES):
            api.send_request("enrich", b"[%b]" % b",".join(lines))


def export_over_http(api):
    job = api.send_request("exports", {"what": "posts", "format": "jsonl"})
    while job["state"] in ("queued", "running"):
        time.sleep(0.005 + job["posts"] * 1e-7)
        job = api.send_request(f"exports/{job['id']}")
    api.download_file(f"exports/{job['id']}/file")


class InterfaceBenchmark:
    """The measurements on one input file, and the indices that they create."""

    def __init__(self, url, input_path):
        self.url, self.input_path = url, input_path
        self.client = Elasticsearch(url, request_timeout=120)
        self._unused_names = (
            f"bench-{input_path.parent.name.lower()}-{number}" for number in itertools.count()
        )
        self._index_names = []

    def reserve_index_name(self):
        self._index_names.append(name := next(self._unused_names))
        return name

    def create_baseline_index(self):
        name = self.reserve_index_name()
        self.client.indices.create(index=name, mappings={"properties": ENRICHED_PROPERTIES})
        return name

    def close(self):
        for name in self._index_names:
            self.client.indices.delete(index=name, ignore_unavailable=True)

    def measure_feature(self, feature, library, cli, http=None, baseline=None):
        """Return a table row. `library` and `http` do the work; `cli` and `baseline` return arguments."""

        def measure_seconds(function):
            wait_for_merges(self.client)
            return measure_best_time(function)

        process_seconds = baseline and measure_seconds(
            lambda: measure_process([*BASELINE_COMMAND, *baseline()])
        )
        call_seconds = process_seconds  # start-up time is negligible in a long run
        if baseline and process_seconds < 10 * TIME_BUDGET_SECONDS:
            with open(os.devnull, "w") as devnull, contextlib.redirect_stdout(devnull):
                call_seconds = measure_seconds(lambda: baselines.run_job(*map(str, baseline())))
        return [
            feature,
            format_time(measure_seconds(library), call_seconds),
            format_time(measure_seconds(lambda: measure_process([*ESDUPE_COMMAND, *cli()])), process_seconds),
            format_time(http and measure_seconds(http), call_seconds),
        ]

    def measure_features(self):
        url, input_path, output_path = self.url, self.input_path, self.input_path.with_name("output.jsonl")
        yield self.measure_feature(
            "Index",
            lambda: esdupe.Index(url, self.reserve_index_name()).ingest(read_documents(input_path)),
            lambda: ["index", input_path, "--url", url, "--index", self.reserve_index_name()],
            baseline=lambda: ["index", input_path, url, self.create_baseline_index()],
        )
        index_name, text = self._index_names[-1], next(read_documents(input_path))["text"]
        index, index_options = esdupe.Index(url, index_name), ["--url", url, "--index", index_name]
        self.client.indices.put_settings(index=index_name, settings={"index.requests.cache.enable": False})
        yield self.measure_feature(
            "Enrich",
            lambda: all(esdupe.ingest.enrich(read_documents(input_path))),
            lambda: ["enrich", input_path],
            baseline=lambda: ["enrich", input_path],
        )
        with run_web_server(url, index_name) as api_url:
            api = ApiClient(api_url)
            yield self.measure_feature(
                "Top 20",
                index.most_shared,
                lambda: ["top", *index_options],
                lambda: api.send_request("most-shared"),
                lambda: ["top", url, index_name],
            )
            yield self.measure_feature(
                "Similar",
                lambda: index.similar(text),
                lambda: ["similar", text, *index_options],
                lambda: api.send_request("similar", {"text": text}),
                lambda: ["similar", url, index_name, text],
            )
            yield self.measure_feature(
                "Export",
                lambda: index.export(output_path),
                lambda: ["export", "--output", output_path, *index_options],
                lambda: export_over_http(api),
                lambda: ["export", url, index_name, output_path],
            )
            yield self.measure_feature(
                "Facets", index.facets, lambda: ["facets", *index_options], lambda: api.send_request("facets")
            )
            edited_text = text.replace(" ", " nebo ", 1)
            yield self.measure_feature(
                "Compare",
                lambda: esdupe.compare(text, edited_text),
                lambda: ["compare", text, edited_text],
                lambda: api.send_request("compare", {"a": text, "b": edited_text}),
            )
            seconds = measure_best_time(lambda: enrich_over_http(api, input_path))
            yield ["Enrich against the index", "", "", format_time(seconds)]


def main():
    arguments = parse_arguments(__doc__, data=False, url=True, most=1_000_000, only="")
    for label, (generate_documents, max_count) in build_inputs(arguments.most).items():
        if arguments.only not in label:
            continue
        for count in sorted({1, 1000, max_count}):
            with create_temporary_directory() as directory:
                write_documents(input_path := directory / "posts.jsonl", generate_documents(count))
                with contextlib.closing(InterfaceBenchmark(arguments.url, input_path)) as benchmark:
                    rows = list(benchmark.measure_features())
                print_table([f"{label}: {count:,}", "Library", "Command", "HTTP"], rows)


if __name__ == "__main__":
    main()
