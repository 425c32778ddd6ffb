import math

import msgspec
import pytest

from esdupe import Index
from esdupe.engine import Request, path
from esdupe.indices import filter_snapshots
from esdupe.indices.filter_snapshots import FILTER_INDEX
from esdupe.indices.metadata import resolve_indices
from esdupe.ingest import filter_loading
from esdupe.ingest.jobs import bulk_load
from tests.support.generator import generate_posts
from tests.support.posts import EDITED_TEXT, ORIGINAL_TEXT, fetch_clusters
from tests.support.proxy import drop_response, respond_with_error, run_before


@pytest.fixture(autouse=True)
def _low_thresholds(monkeypatch):
    monkeypatch.setattr(filter_loading, "MIN_WRITES_TO_SAVE", 500)
    monkeypatch.setattr(filter_loading, "VERIFIED_WRITE_COUNT", 20)
    monkeypatch.setattr(bulk_load, "MIN_BURST_SIZE", 2000)
    monkeypatch.setattr(bulk_load, "MIN_FILTERED_BATCH_SIZE", 1)


def load_posts(client, name, *documents, seed, count=300):
    report = Index(client, name, batch_size=100).ingest([*documents, *generate_posts(count, seed=seed)])
    assert report.failed == 0


@pytest.fixture
def manifest(engine, index_name):
    """The snapshot of an index whose post "first" is too far back for a small load to read."""
    load_posts(engine, index_name, {"id": "first", "text": ORIGINAL_TEXT}, seed=0, count=600)
    return fetch_manifest(engine, index_name)


def fetch_manifest(engine, name):
    return filter_snapshots.fetch_manifest(engine, engine.run(resolve_indices(name)).indices[0].uuid)


def assert_copy_joins(client, engine, name, original_id):
    load_posts(client, name, {"id": "copy", "text": EDITED_TEXT}, seed=9)
    clusters = fetch_clusters(engine, name)
    assert clusters["copy"] == clusters[original_id]


def measure_band_query_bytes(proxy, run_load):
    bodies = []
    proxy.clear()
    proxy.inject(run_before(lambda request: bodies.append(request.body)), "_search", times=None)
    run_load()
    return sum(len(body) for body in bodies if b"dupe.bands" in body)


def test_snapshot_spares_a_new_writer_most_band_queries(proxy, engine, index_name, manifest):
    with_snapshot = measure_band_query_bytes(
        proxy, lambda: assert_copy_joins(proxy.url, engine, index_name, "first")
    )
    assert filter_snapshots.delete_snapshots(engine, [manifest.uuid]) == 2
    assert (
        with_snapshot < measure_band_query_bytes(proxy, lambda: load_posts(proxy.url, index_name, seed=2)) / 5
    )


@pytest.mark.parametrize("later_post_count", [0, 450])
def test_load_matches_posts_newer_than_snapshot(engine, index_name, later_post_count):
    load_posts(engine, index_name, seed=0, count=600)
    Index(engine, index_name).ingest(
        [*generate_posts(later_post_count, seed=1), {"id": "newer", "text": ORIGINAL_TEXT}], reconcile=False
    )
    assert_copy_joins(engine, engine, index_name, "newer")


def test_snapshot_of_other_posts_is_discarded(engine, index_name, manifest):
    """Simulate a disk rollback: the same index UUID and sequence numbers, with other documents."""
    load_posts(engine, index_name + "-other", seed=1, count=600)
    bloom = filter_snapshots.fetch_bloom_filter(engine, fetch_manifest(engine, index_name + "-other"))
    filter_snapshots.store_snapshot(engine, manifest, bloom, [manifest.uuid])
    assert_copy_joins(engine, engine, index_name, "first")


@pytest.mark.parametrize("fault", ["missing chunk", "zeroed chunk", "invalid manifest", "later coverage"])
def test_damaged_snapshot_changes_no_result(engine, index_name, manifest, fault):
    chunk_path, manifest_path = (
        path(FILTER_INDEX, "_doc", id) for id in (manifest.layers[0][0], manifest.uuid)
    )
    engine.send(
        {
            "missing chunk": Request("DELETE", chunk_path),
            "zeroed chunk": Request(
                "PUT", chunk_path, {"name": "", "uuid": manifest.uuid, "words": bytes(2**19)}
            ),
            "invalid manifest": Request("PUT", manifest_path, {"layers": 1}),
            "later coverage": Request(
                "PUT", manifest_path, msgspec.structs.replace(manifest, coverage=[9999])
            ),
        }[fault]
    )
    assert_copy_joins(engine, engine, index_name, "first")


@pytest.mark.parametrize("fault", [respond_with_error(429), respond_with_error(503), drop_response])
@pytest.mark.parametrize("skip", [0, 1, 2], ids=["chunk", "manifest", "deletion"])
def test_failed_snapshot_write_does_not_fail_the_load(proxy, engine, index_name, manifest, fault, skip):
    proxy.inject(fault, f"{FILTER_INDEX}/_bulk", skip=skip)
    load_posts(proxy.url, index_name, seed=1, count=600)
    assert_copy_joins(engine, engine, index_name, "first")


def test_snapshot_of_replaced_index_is_deleted(engine, index_name, manifest):
    engine.send(Request("DELETE", path(index_name)))
    load_posts(engine, index_name, seed=1, count=600)
    assert filter_snapshots.delete_snapshots(engine, [manifest.uuid], dry_run=True) == 0
    assert fetch_manifest(engine, index_name).coverage == [599]


def test_slow_large_load_loads_snapshot_after_first_interval(
    proxy, engine, index_name, manifest, monkeypatch
):
    def measure_load(seed):
        posts = list(generate_posts(1500, seed=seed))
        return measure_band_query_bytes(
            proxy, lambda: Index(proxy.url, index_name, batch_size=100).ingest(posts)
        )

    monkeypatch.setattr(bulk_load, "MIN_BURST_RATE", math.inf)
    monkeypatch.setattr(bulk_load, "MIN_FILTERED_BATCH_SIZE", 101)
    monkeypatch.setattr(bulk_load, "MIN_BURST_SIZE", 10**6)
    unfiltered_bytes = measure_load(seed=1)
    monkeypatch.setattr(bulk_load, "MIN_BURST_SIZE", 100)
    assert measure_load(seed=2) < unfiltered_bytes / 2
