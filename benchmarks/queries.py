"""`most_shared` compared with a terms aggregation, `near` compared with `mlt`, and the recall of `near`.

`--index` is a large enriched index. With `--data`, the recall is measured in a temporary index.
"""

import argparse
import random
import statistics
import uuid
from collections import defaultdict
from pathlib import Path

import esdupe
from benchmarks.common import (
    RUN_COUNT,
    format_runs,
    print_header,
    print_row,
    read_data_set,
    reserve_temporary_index,
    time_call,
)
from esdupe.engine import Request, connect, path, search

TOP_SIZE = 20
WARM_UP_CALLS = 50  # lets the server's JIT compile the code of the short requests
WARM_UP_ROUNDS = 3
WARM_UP_TEXTS = 150
FIELDS = {"cluster": "dupe.cluster", "key": "dupe.key", "link": "dupe.links"}


def fetch_baseline_top(engine, index_name, field):
    """Send one terms aggregation with a sample post and the first time of each bucket."""
    details = {"sample": {"top_hits": {"size": 1}}, "first": {"min": {"field": "dupe.time"}}}
    top = {"terms": {"field": field, "size": TOP_SIZE}, "aggs": details}
    return engine.run(search(index_name, {"size": 0, "aggs": {"top": top}}))["aggregations"]["top"]


def fetch_exact_counts(engine, index_name, field):
    """Return the post counts of the keys that no other key can exceed, in descending order.

    Each shard, and on OpenSearch each slice of one, truncates its list. So the leaders are counted again.
    """

    def aggregate_terms(query, **options):
        aggs = {"top": {"terms": {"field": field, "size": 1000, "shard_size": 50_000, **options}}}
        return engine.run(search(index_name, {"size": 0, "query": query, "aggs": aggs}))["aggregations"][
            "top"
        ]

    query = {"match_all": {}} if field == FIELDS["link"] else {"range": {"dupe.words": {"gte": 1}}}
    estimate = aggregate_terms(query)
    keys = [item["key"] for item in estimate["buckets"]]
    if not keys:
        return {}
    unlisted_bound = estimate["buckets"][-1]["doc_count"] + estimate["doc_count_error_upper_bound"]
    recounted = aggregate_terms({"bool": {"filter": [query, {"terms": {field: keys}}]}}, include=keys)
    return {
        item["key"]: item["doc_count"] for item in recounted["buckets"] if item["doc_count"] >= unlisted_bound
    }


class OrdinalInvalidator:
    """A writer of dummy documents. A refresh drops a shard's global ordinals only if it has had a write."""

    def __init__(self, engine, index_name):
        self._engine, self._index_name, self._ids = engine, index_name, []
        indices = engine.send(Request("GET", path(index_name, "_settings", "index.number_of_shards")))
        shard_count = sum(int(index["settings"]["index"]["number_of_shards"]) for index in indices.values())
        self._batch_size = 8 * shard_count

    def invalidate_ordinals(self):
        lines = []
        for _ in range(self._batch_size):
            self._ids.append(document_id := f"benchmark-{uuid.uuid4().hex}")
            lines += [{"index": {"_id": document_id}}, {"dupe": {"cluster": document_id[-16:]}}]
        self._send_bulk(lines)

    def delete_documents(self):
        self._send_bulk([{"delete": {"_id": document_id}} for document_id in self._ids])

    def _send_bulk(self, lines):
        request = Request("POST", path(self._index_name, "_bulk"), lines, {"refresh": True}, ndjson=True)
        if self._engine.send(request)["errors"]:
            raise SystemExit(f"a bulk request to {self._index_name} failed")


def set_request_cache(engine, index_name, enabled):
    engine.send(Request("PUT", path(index_name, "_settings"), {"index.requests.cache.enable": enabled}))


def print_median_times(label, times, baseline_label, baseline_times, target):
    median, baseline_median = statistics.median(times), statistics.median(baseline_times)
    baseline_cell = f"{baseline_label}: {baseline_median * 1000:.1f} ms"
    print_row(label, f"{median * 1000:.1f} ms", baseline_cell, f"{baseline_median / median:.1f}x", target)


def measure_most_shared(engine, index_name, by, rounds):
    """Return the median time. Without a stored summary, the client builds one during the warm-up."""
    index, invalidator = esdupe.Index(engine, index_name), OrdinalInvalidator(engine, index_name)
    times, baseline_times = [], []
    try:
        for _ in range(WARM_UP_CALLS):
            index.most_shared(TOP_SIZE, by=by)
        for _ in range(WARM_UP_ROUNDS + rounds):
            invalidator.invalidate_ordinals()
            seconds, ranking = time_call(index.most_shared, TOP_SIZE, by=by)
            times.append(seconds)
            invalidator.invalidate_ordinals()
            baseline_times.append(time_call(fetch_baseline_top, engine, index_name, FIELDS[by])[0])
    finally:
        invalidator.delete_documents()
    # The exact counts have every text with a word.
    rows = index.most_shared(TOP_SIZE, by=by, min_words=1).clusters
    exact_counts = fetch_exact_counts(engine, index_name, FIELDS[by])
    is_exact = [row.count for row in rows] == list(exact_counts.values())[: len(rows)] and all(
        exact_counts.get(row.cluster) == row.count for row in rows
    )
    label = f"Top {TOP_SIZE} of {ranking.total:,} posts by {by} ({'exact' if is_exact else 'NOT EXACT'})"
    print_median_times(label, times[-rounds:], "terms aggregation", baseline_times[-rounds:], "5x")
    return statistics.median(times[-rounds:])


def measure_rankings(engine, index_name, rounds):
    set_request_cache(engine, index_name, False)
    try:
        return {by: measure_most_shared(engine, index_name, by, rounds) for by in FIELDS}
    finally:
        set_request_cache(engine, index_name, None)


def measure_growth(engine, small_name, large_name, rounds):
    """Alternate between the indices, so that both meet the same noise."""
    runs = [
        [measure_rankings(engine, name, rounds) for name in (small_name, large_name)]
        for _ in range(RUN_COUNT)
    ]
    for by in FIELDS:
        small_times, large_times = ([run[position][by] * 1000 for run in runs] for position in (0, 1))
        ratios = [large / small for small, large in zip(small_times, large_times, strict=True)]
        cells = (
            f"{statistics.median(large_times):.1f} ms",
            f"small index: {statistics.median(small_times):.1f} ms",
        )
        print_row(f"Large index by {by}", *cells, format_runs(ratios), "at most 1.5x the time")


def measure_similar(index, text_count):
    random_order = {"function_score": {"random_score": {"seed": 1, "field": "_seq_no"}}}
    texts = [hit.text for hit in index.collapsed(random_order, text_count + WARM_UP_TEXTS).hits]
    times = {"near": [], "mlt": []}
    for text in texts:
        for method, method_times in times.items():
            method_times.append(time_call(index.similar, text, method=method)[0])
    near_times, mlt_times = times["near"][-text_count:], times["mlt"][-text_count:]
    print_median_times("Similar posts by near", near_times, "mlt", mlt_times, "2x")


def measure_recall(url, data_directory, query_count):
    """Search for a sample of the posts that have copies, at the default threshold."""
    posts, ids_by_group = read_data_set(data_directory, "edits_posts"), defaultdict(set)
    for post in posts:
        ids_by_group[post["group"]].add(post["id"])
    copied_posts = [post for post in posts if len(ids_by_group[post["group"]]) > 1]
    query_posts = random.Random(1).sample(copied_posts, min(query_count, len(copied_posts)))
    true_positive_count = expected_count = hit_count = 0
    with reserve_temporary_index(url) as index_name:
        index = esdupe.Index(url, index_name, shards=2, fields=esdupe.Fields(text=("text",), id="id"))
        index.ingest({"id": post["id"], "text": post["text"]} for post in posts)
        for post in query_posts:
            expected_ids = ids_by_group[post["group"]] - {post["id"]}
            hit_ids = {hit.id for hit in index.similar(post["text"], size=1000).hits} - {post["id"]}
            true_positive_count += len(hit_ids & expected_ids)
            expected_count += len(expected_ids)
            hit_count += len(hit_ids)
    precision, recall = true_positive_count / hit_count, true_positive_count / expected_count
    label = f"Recall of near in edits_posts, {len(query_posts):,} queries (precision {precision:.2%})"
    print_row(label, f"{recall:.2%}", "", "", "99%")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url")
    parser.add_argument("--index", help="an index to which the benchmark temporarily adds empty posts")
    parser.add_argument(
        "--small-index", help="a tenth of --index with the same leaders, to compare the times"
    )
    parser.add_argument("--data", type=Path)
    parser.add_argument("--rounds", type=int, default=9, help="the number of timed most_shared calls")
    parser.add_argument("--texts", type=int, default=200, help="the number of timed look-ups, or 0")
    parser.add_argument("--queries", type=int, default=3000, help="the number of look-ups for the recall")
    arguments = parser.parse_args()
    if not (arguments.index or arguments.data):
        parser.error("pass --index, --data or both")
    print_header("Measure", "esdupe", "Baseline", "Ratio", "Target")
    if arguments.index:
        engine = connect(arguments.url)
        if arguments.small_index:
            measure_growth(engine, arguments.small_index, arguments.index, arguments.rounds)
        else:
            measure_rankings(engine, arguments.index, arguments.rounds)
        if arguments.texts:
            set_request_cache(engine, arguments.index, False)
            try:
                measure_similar(esdupe.Index(engine, arguments.index), arguments.texts)
            finally:
                set_request_cache(engine, arguments.index, None)
    if arguments.data:
        measure_recall(arguments.url, arguments.data, arguments.queries)


if __name__ == "__main__":
    main()
