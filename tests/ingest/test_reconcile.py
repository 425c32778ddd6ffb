from concurrent.futures import ThreadPoolExecutor

import pytest

import esdupe
from esdupe import Index
from esdupe.engine import Request, path
from esdupe.errors import InputError
from esdupe.indices.metadata import resolve_indices
from tests.support.generator import generate_posts, generate_text
from tests.support.posts import (
    EDITED_TEXT,
    ORIGINAL_TEXT,
    compute_bcubed,
    fetch_cluster_sizes,
    fetch_clusters,
    fetch_sources,
)
from tests.support.proxy import run_before


@pytest.fixture
def writers(engine, index_name):
    """Two clients of an index that never refreshes, so that neither finds the other's documents."""
    engine.send(
        Request("PUT", path(index_name), {"settings": {"refresh_interval": "-1", "number_of_shards": 2}})
    )
    clients = Index(engine, index_name), Index(engine, index_name)
    for number, writer in enumerate(clients):
        writer.enrich({"text": generate_text(number)})
    return clients


def test_concurrent_near_duplicates_merge_into_older_cluster(writers, engine, index_name):
    older_cluster = writers[0].add({"text": EDITED_TEXT}).cluster
    assert {
        writers[1].add({"text": text}).cluster
        for text in (ORIGINAL_TEXT, ORIGINAL_TEXT, ORIGINAL_TEXT + " #most")
    } == set(esdupe.cluster([ORIGINAL_TEXT]))
    assert writers[1].reconcile().merged == 3
    assert set(fetch_clusters(engine, index_name).values()) == {older_cluster}
    assert writers[0].reconcile().merged == 0


def test_concurrent_exact_duplicates_get_one_cluster_without_merging(writers):
    assert len({writer.add({"text": ORIGINAL_TEXT}).cluster for writer in writers}) == 1
    assert writers[0].reconcile().merged == 0


def test_merge_keeps_drift_bounded(writers, engine, index_name):
    words = [f"slovo{number}" for number in range(49)]
    for start in range(30):
        writers[start // 3 % 2].add({"id": str(start), "text": " ".join(words[start : start + 20])})
    assert writers[0].reconcile().merged
    sources = fetch_sources(engine, index_name)
    assert sources["0"]["dupe"]["cluster"] != sources["29"]["dupe"]["cluster"]
    assert max(source["dupe"].get("drift", 0) for source in sources.values()) <= 500


def test_concurrent_reconcilers_agree(writers, engine, index_name):
    for number in range(30):
        writers[number % 2].add(
            {"text": f"{ORIGINAL_TEXT} {generate_text(number)} {generate_text(number + 50)}"[100:]}
        )
        writers[1 - number % 2].add(
            {"text": f"{ORIGINAL_TEXT} {generate_text(number)} {generate_text(number + 50)} #x"[100:]}
        )
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: Index(engine, index_name).reconcile(), range(3)))
    assert fetch_cluster_sizes(engine, index_name) == [2] * 30


def test_edit_during_merge_is_preserved(writers, proxy, engine, index_name):
    writers[0].add({"id": "1", "text": ORIGINAL_TEXT})
    writers[1].add({"id": "2", "text": EDITED_TEXT})
    update_request = Request("POST", path(index_name, "_update", "2"), {"doc": {"likes": 7}})
    proxy.inject(run_before(lambda *_: engine.send(update_request)), "_bulk")
    Index(proxy.url, index_name).reconcile()
    assert fetch_cluster_sizes(engine, index_name) == [2]
    assert fetch_sources(engine, index_name)["2"]["likes"] == 7


def test_reconcile_without_new_writes_sends_no_search(proxy, index_name):
    index = Index(proxy.url, index_name)
    index.ingest(list(generate_posts(300)))
    assert sum("_search" in request.target for request in proxy.requests) == 1  # a sole writer searches once
    proxy.requests.clear()
    index.reconcile()
    assert [request for request in proxy.requests if "_search" in request.target] == []


def test_concurrent_writers_reconcile_automatically(engine, index_name):
    documents = list(generate_posts(2000))
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(
                lambda start: Index(engine, index_name, shards=5, batch_size=100).ingest(documents[start::4]),
                range(4),
            )
        )
    true_labels, clusters = [document["group"] for document in documents], fetch_clusters(engine, index_name)
    sequential_error = compute_bcubed(
        true_labels, esdupe.cluster([document["text"] for document in documents])
    )[2]
    assert (
        compute_bcubed(true_labels, [clusters[document["id"]] for document in documents])[2]
        < sequential_error + 0.002
    )
    assert min(engine.run(resolve_indices(index_name)).indices[0].get_checkpoint("reconciled")) > 0


def test_missing_index_is_named_in_error(engine, index_name):
    with pytest.raises(InputError, match=index_name):
        Index(engine, index_name).reconcile()
