"""The lag of `backfill --follow` while another program inserts, updates and deletes documents."""

import random
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from msgspec.json import encode

import esdupe
from benchmarks.common import (
    ESDUPE_COMMAND,
    parse_arguments,
    print_table,
    reserve_temporary_index,
    scan_sources,
)
from esdupe.engine import BulkAction, Request, connect, path, search, send_bulk
from tests.support.generator import generate_posts
from tests.support.posts import index_documents

TICK_SECONDS = 0.1
PROBES_PER_TICK = 3
MAX_LAG_SECONDS = 60


class Workload:
    """A random sequence of bulk actions, and the sources that the index should hold after them."""

    def __init__(self):
        self.expected_sources = {"first": {"text": "první příspěvek"}}
        self._live_ids = []
        self._posts = generate_posts(10**9)
        self._rng = random.Random(0)

    def generate_action(self):
        """Return the next action and its document id, and apply the action to `expected_sources`."""
        post, sample = next(self._posts), self._rng.random()
        if sample < 0.6 or len(self._live_ids) < 100:
            self._live_ids.append(post["id"])
            self.expected_sources[post["id"]] = post
            return BulkAction(encode({"index": {"_id": post["id"]}}), encode(post)), post["id"]
        # Choose a recent document, which the follower may be writing at the same time.
        position = self._rng.randrange(max(0, len(self._live_ids) - 3000), len(self._live_ids))
        document_id = self._live_ids[position]
        if sample < 0.7:
            del self._live_ids[position], self.expected_sources[document_id]
            return BulkAction(encode({"delete": {"_id": document_id}})), document_id
        source = self.expected_sources[document_id]
        source["text"] = post["text"]
        if sample < 0.8:
            return BulkAction(encode({"index": {"_id": document_id}}), encode(source)), document_id
        header = {"update": {"_id": document_id, "retry_on_conflict": 5}}
        return BulkAction(encode(header), encode({"doc": {"text": post["text"]}})), document_id


def normalize_texts(sources):
    """Return the `dupe.tokens` that each source should get."""
    documents = esdupe.ingest.enrich(
        ({"text": source["text"]} for source in sources), fields=esdupe.Fields(text=("text",))
    )
    return [document["dupe"]["tokens"] for document in documents]


def measure_lags(engine, index_name, probes, stop):
    """Return the seconds from each probed write until a search shows its `dupe.tokens`.

    `probes` maps ids to the expected text and the time of the write. Another thread adds to it.
    """
    lags = []
    while not stop.is_set() or probes:
        pending = dict(probes)
        body = {"query": {"ids": {"values": list(pending)}}, "size": len(pending), "_source": ["dupe.tokens"]}
        for hit in engine.run(search(index_name, body))["hits"]["hits"]:
            expected_text, write_time = pending[hit["_id"]]
            if hit["_source"].get("dupe", {}).get("tokens") == expected_text and probes.pop(hit["_id"], None):
                lags.append(time.monotonic() - write_time)
        is_on_time = all(
            time.monotonic() - write_time < MAX_LAG_SECONDS for _, write_time in pending.values()
        )
        assert is_on_time, f"a write was not enriched within {MAX_LAG_SECONDS} s"
        time.sleep(2 * TICK_SECONDS)
    return lags


def run_workload(engine, index_name, workload, probes, seconds, rate):
    """Send `rate` actions a second, and add some of them to `probes`. Return the rate achieved."""
    start_time, sources = time.monotonic(), workload.expected_sources
    for tick in range(int(seconds / TICK_SECONDS)):
        time.sleep(max(0, start_time + tick * TICK_SECONDS - time.monotonic()))
        actions, ids = zip(
            *(workload.generate_action() for _ in range(int(rate * TICK_SECONDS))), strict=True
        )
        for document_id in ids:
            probes.pop(document_id, None)
        assert not any(result.error for result in send_bulk(engine, actions, index=index_name))
        probe_ids = [document_id for document_id in ids[:PROBES_PER_TICK] if document_id in sources]
        texts = normalize_texts(sources[document_id] for document_id in probe_ids)
        for document_id, text in zip(probe_ids, texts, strict=True):
            probes[document_id] = text, time.monotonic()
    return seconds * rate / (time.monotonic() - start_time)


def main():
    arguments = parse_arguments(__doc__, data=False, url=True, seconds=120, rate=1000)
    url, workload, probes, stop = arguments.url, Workload(), {}, threading.Event()
    expected_sources = workload.expected_sources
    normalize_texts(expected_sources.values())  # loads the kernels before the first probe
    with reserve_temporary_index(url) as index_name, connect(url) as engine, ThreadPoolExecutor(1) as pool:
        engine.send(Request("PUT", path(index_name), {"settings": {"number_of_shards": 3}}))
        index_documents(engine, index_name, expected_sources)
        command = [*ESDUPE_COMMAND, "backfill", "--follow", "--index", index_name, "--url", url]
        follower = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        try:
            while "dupe" not in scan_sources(url, index_name)["first"]:
                assert follower.poll() is None
                time.sleep(TICK_SECONDS)
            future = pool.submit(measure_lags, engine, index_name, probes, stop)
            rate = run_workload(engine, index_name, workload, probes, arguments.seconds, arguments.rate)
            stop.set()
            lags = future.result()
            time.sleep(5)
        finally:
            stop.set()
            follower.send_signal(signal.SIGTERM)
        assert follower.wait() == 0
        sources = scan_sources(url, index_name)
    stored_texts = [source.pop("dupe", {}).get("tokens") for source in sources.values()]
    stale_count = sum(
        stored != expected
        for stored, expected in zip(stored_texts, normalize_texts(sources.values()), strict=True)
    )
    mismatch_count = sum(
        sources.get(document_id) != expected_sources.get(document_id)
        for document_id in sources.keys() | expected_sources.keys()
    )
    percentiles = [f"{lag:.1f} s" for lag in np.percentile(lags, [50, 99, 100])]
    headers = ["Changes a second", "Probes", "Median lag", "99th percentile", "Maximum"]
    headers += ["Stale keys", "Lost writes or deletes"]
    print_table(headers, [[f"{rate:,.0f}", len(lags), *percentiles, stale_count, mismatch_count]])
    raise SystemExit(bool(stale_count or mismatch_count))


if __name__ == "__main__":
    main()
