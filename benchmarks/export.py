"""Export of an existing index to JSON Lines, compared with `helpers.scan` and `json.dumps`."""

import argparse
import json
import multiprocessing
import resource
import statistics
import sys
from bisect import bisect_left

import esdupe
from benchmarks.common import create_temporary_directory, print_header, print_row, time_call
from esdupe.engine import connect, fetch_server_info, search
from esdupe.query import Filter

TARGET_SPEEDUP = 2


def prepare_esdupe_export(url, index_name, query, output_path):
    index = esdupe.Index(url, index_name)
    return lambda: index.export(output_path, Filter(query=query))


def prepare_baseline_export(url, index_name, query, output_path):
    if connect(url).run(fetch_server_info()).is_opensearch:
        from opensearchpy import OpenSearch as Client
        from opensearchpy.helpers import scan
    else:
        from elasticsearch import Elasticsearch as Client
        from elasticsearch.helpers import scan
    client = Client(url)

    def run_export():
        with output_path.open("w", encoding="utf-8") as file:
            for hit in scan(client, index=index_name, query={"query": query}):
                file.write(json.dumps(hit["_source"]) + "\n")

    return run_export


def measure_export(prepare_export, url, index_name, query):
    """Return the seconds (excluding imports), peak megabytes and line count. Call it in a new process."""
    with create_temporary_directory() as directory:
        output_path = directory / "posts.jsonl"
        seconds, _ = time_call(prepare_export(url, index_name, query, output_path))
        with output_path.open("rb") as file:
            line_count = sum(1 for _ in file)
    max_rss = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, max_rss / (2**20 if sys.platform == "darwin" else 2**10), line_count


def build_subset_query(engine, index_name, min_count):
    """Return a query for each shard's oldest posts, at least `min_count` in total, and its hit count."""

    def count_posts(query):
        body = {"query": query, "size": 0, "track_total_hits": True}
        return engine.run(search(index_name, body))["hits"]["total"]["value"]

    def build_range_query(max_seq_no):
        return {"range": {"_seq_no": {"lte": max_seq_no}}}

    query = {"match_all": {}}
    if count_posts(query) > min_count:
        max_seq_no = bisect_left(
            range(2**40), min_count, key=lambda seq_no: count_posts(build_range_query(seq_no))
        )
        query = build_range_query(max_seq_no)
    return query, count_posts(query)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", required=True)
    parser.add_argument("--index", required=True)
    parser.add_argument("--posts", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()

    print_header("Posts", "esdupe", "Peak memory", "scan and dumps", "Peak memory", "Ratio", "Target")
    engine = connect(arguments.url)
    # The smaller export warms the server up, and shows whether memory grows with the size.
    for min_count, target in ((arguments.posts // 4, ""), (arguments.posts, f"{TARGET_SPEEDUP}x")):
        query, post_count = build_subset_query(engine, arguments.index, min_count)
        measurements = {prepare_esdupe_export: [], prepare_baseline_export: []}
        for prepare_export in [*measurements] * arguments.rounds:
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                seconds, megabytes, line_count = pool.apply(
                    measure_export, (prepare_export, arguments.url, arguments.index, query)
                )
            if line_count != post_count:
                raise SystemExit(f"{prepare_export.__name__} wrote {line_count} of {post_count} posts")
            measurements[prepare_export].append((seconds, megabytes))
        cells, median_times = [], []
        for samples in measurements.values():
            times, peaks = zip(*samples, strict=True)
            median_times.append(statistics.median(times))
            cells += [f"{median_times[-1]:.1f} s", f"{max(peaks):.0f} MB"]
        esdupe_seconds, baseline_seconds = median_times
        print_row(f"{post_count:,}", *cells, f"{baseline_seconds / esdupe_seconds:.1f}x", target)


if __name__ == "__main__":
    main()
