"""Exactly-once indexing under SIGKILL, network faults, a server restart and the loss of a node.

Starts its own servers for the last two. Exits with an error at the first lost or duplicated document.
"""

import random
import subprocess
import time
from collections import Counter

import esdupe
from benchmarks.common import (
    ESDUPE_COMMAND,
    create_temporary_directory,
    parse_arguments,
    print_table,
    reserve_temporary_index,
    scan_sources,
)
from esdupe.engine import Request, connect, path
from tests.support.generator import generate_posts, write_documents
from tests.support.posts import compute_bcubed, index_documents
from tests.support.proxy import Proxy, drop_response, reject_items, respond_with_error
from tests.support.servers import Server

JOBS = ("index", "backfill")


def verify_index(url, index_name, documents):
    """Assert that the index holds exactly `documents`, enriched. Return the cells of a result row."""
    sources = sorted(scan_sources(url, index_name).values(), key=lambda source: source["number"])
    dupes = [source.pop("dupe", {}) for source in sources]
    assert all(dupe.get("key") for dupe in dupes), "a document is not enriched"
    assert sources == documents, "the stored documents differ from the input"
    cluster_counts = Counter(tokens for tokens, _ in {(dupe["tokens"], dupe["cluster"]) for dupe in dupes})
    assert max(cluster_counts.values()) == 1, "identical texts are in different clusters"
    groups = [document["group"] for document in documents]
    *_, error = compute_bcubed(groups, [dupe["cluster"] for dupe in dupes])
    *_, fault_free_error = compute_bcubed(
        groups, esdupe.cluster([document["text"] for document in documents])
    )
    return [f"{len(sources):,}", f"{error:.2%}", f"{fault_free_error:.2%}"]


def fetch_write_count(engine, index_name):
    stats = engine.send(Request("GET", path(index_name, "_stats", "indexing"), allowed_statuses=(404,))) or {}
    return stats.get("_all", {}).get("primaries", {}).get("indexing", {}).get("index_total", 0)


def start_job(job, url, index_name, input_path):
    inputs = [input_path] if job == "index" else []
    command = [*ESDUPE_COMMAND, job, *inputs, "--index", index_name, "--url", url]
    return subprocess.Popen(command, stderr=subprocess.PIPE, cwd=input_path.parent)


def wait_for_writes(engine, index_name, process):
    initial_count = fetch_write_count(engine, index_name)
    while fetch_write_count(engine, index_name) == initial_count and process.poll() is None:
        time.sleep(0.02)


def wait_for_success(process):
    _, stderr = process.communicate(timeout=900)
    assert process.returncode == 0, stderr.decode()[-2000:]


def prepare_index(engine, index_name, job, documents, replica_count=0):
    settings = {"number_of_shards": 3, "number_of_replicas": replica_count}
    engine.send(Request("PUT", path(index_name), {"settings": settings}, {"wait_for_active_shards": "all"}))
    if job == "backfill":
        index_documents(engine, index_name, dict(enumerate(documents)))


def run_with_kills(url, job, input_path, documents):
    rng = random.Random(0)
    with reserve_temporary_index(url) as index_name, connect(url) as engine:
        prepare_index(engine, index_name, job, documents)
        for _ in range(10):
            process = start_job(job, url, index_name, input_path)
            wait_for_writes(engine, index_name, process)
            time.sleep(rng.uniform(0, 0.15))
            assert process.poll() is None, f"{job} exited before the kill: increase --posts"
            process.kill()
            process.communicate()
        wait_for_success(start_job(job, url, index_name, input_path))
        return verify_index(url, index_name, documents)


def run_with_network_faults(url, job, input_path, documents):
    with reserve_temporary_index(url) as index_name, connect(url) as engine, Proxy(url) as proxy:
        prepare_index(engine, index_name, job, documents)
        for fault, match, probability in (
            (respond_with_error(429), "", 0.1),
            (respond_with_error(503), "", 0.1),
            (drop_response, "", 0.1),
            (respond_with_error(413), "_bulk", 0.2),
            (reject_items(0.05), "_bulk", 0.2),
        ):
            proxy.inject(fault, match, times=None, skip=2, probability=probability)
        wait_for_success(start_job(job, proxy.url, index_name, input_path))
        return verify_index(url, index_name, documents)


def run_with_outage(server, job, input_path, documents):
    node_count, urls = len(server.urls), ",".join(server.urls)
    with reserve_temporary_index(urls) as index_name, connect(urls) as engine:
        prepare_index(engine, index_name, job, documents, replica_count=min(node_count - 1, 1))
        process = start_job(job, urls, index_name, input_path)
        wait_for_writes(engine, index_name, process)
        server.kill(0)
        assert process.poll() is None, f"{job} exited before the outage: increase --posts"
        if node_count == 1:
            server.restart(0)
        wait_for_success(process)
        cells = verify_index(urls, index_name, documents)
        if node_count > 1:
            server.restart(0)
        return cells


def main():
    arguments, rows = parse_arguments(__doc__, data=False, url=True, posts=200_000, server="es9"), []
    documents = [{"number": number} | post for number, post in enumerate(generate_posts(arguments.posts))]
    for document in documents:
        del document["id"]  # the harder case: ids are derived from content and position
    subset = documents[: len(documents) // 3]
    with create_temporary_directory() as directory:
        write_documents(full_path := directory / "all.jsonl", documents)
        write_documents(subset_path := directory / "subset.jsonl", subset)
        for job in JOBS:
            rows.append([job, "10 kills", *run_with_kills(arguments.url, job, full_path, documents)])
            cells = run_with_network_faults(arguments.url, job, subset_path, subset)
            rows.append([job, "429, 413, 503, dropped responses", *cells])
        for node_count, fault in ((1, "server killed and restarted"), (3, "one node of three killed")):
            with Server(arguments.server, nodes=node_count) as server:
                rows += [[job, fault, *run_with_outage(server, job, subset_path, subset)] for job in JOBS]
    print_table(["Job", "Fault", "Documents, each once", "Error", "Error with no fault"], rows)


if __name__ == "__main__":
    main()
