import json
import re
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

import esdupe
from esdupe import Fields, Index, Profile
from esdupe.engine import Request, path, search
from esdupe.errors import InputError, ProfileError, ServerError
from esdupe.indices.metadata import resolve_indices
from esdupe.ingest import candidates, index_assigner
from tests.support.generator import generate_posts, generate_text
from tests.support.posts import (
    EDITED_TEXT,
    ORIGINAL_TEXT,
    UNRELATED_TEXT,
    fetch_cluster_sizes,
    fetch_clusters,
    fetch_sources,
    index_documents,
    refresh_index,
)
from tests.support.proxy import combine_faults, drop_response, reject_items, respond_with_error


def build_post(id, text, **fields):
    return {"id": str(id), "text": text, **fields}


def test_duplicates_in_one_batch_share_a_cluster(index, engine):
    report = index.ingest(
        [
            build_post(1, ORIGINAL_TEXT),
            build_post(2, EDITED_TEXT),
            build_post(3, ORIGINAL_TEXT),
            build_post(4, UNRELATED_TEXT),
        ]
    )
    assert (report.created, report.failures) == (4, [])
    body = {"size": 0, "aggs": {"top": {"terms": {"field": "dupe.cluster"}}}}
    buckets = engine.run(search(index.name, body))["aggregations"]["top"]["buckets"]
    assert [bucket["doc_count"] for bucket in buckets] == [3, 1]


def test_writes_without_refresh_share_a_cluster(index, engine):
    engine.send(Request("PUT", path(index.name), {"settings": {"refresh_interval": "-1"}}))
    first, second = index.add({"text": ORIGINAL_TEXT}), index.add({"text": EDITED_TEXT})
    assert (first.is_repeat, second.is_repeat, second.cluster) == (False, True, first.cluster)
    assert first.id != second.id


def test_new_client_extends_stored_clusters(index, engine):
    index.ingest([build_post(1, ORIGINAL_TEXT)])
    Index(engine, index.name).ingest([build_post(2, EDITED_TEXT)], reconcile=False)
    assert fetch_cluster_sizes(engine, index.name) == [2]


def test_indexed_clusters_equal_in_memory_clusters(engine, index_name, monkeypatch):
    monkeypatch.setattr(index_assigner, "CACHE_TTL_SECONDS", 0)  # every batch must query the server
    documents = list(generate_posts(1500))
    Index(engine, index_name, shards=3, batch_size=100).ingest(documents)
    expected = esdupe.cluster([document["text"] for document in documents])
    assert fetch_clusters(engine, index_name) == {
        document["id"]: cluster for document, cluster in zip(documents, expected, strict=True)
    }


def test_high_frequency_band_does_not_hide_other_candidates(index, engine, monkeypatch):
    index.ingest(
        [build_post(number, f"{UNRELATED_TEXT} #x{number}") for number in range(400)]
        + [build_post("p", ORIGINAL_TEXT), build_post("v", EDITED_TEXT)]
    )
    monkeypatch.setattr(candidates, "MAX_HITS_PER_REQUEST", 50)
    later_posts = [
        build_post("t", f"{UNRELATED_TEXT} #x9999"),
        build_post("u", f"{UNRELATED_TEXT} #x399"),
        build_post("w", EDITED_TEXT + " #most"),
    ]
    Index(engine, index.name).ingest(later_posts)
    assert fetch_cluster_sizes(engine, index.name) == [402, 3]


@pytest.mark.parametrize("with_ids", [True, False])
def test_rerun_changes_nothing(index, engine, with_ids):
    documents = [
        {"text": text} | ({"id": row} if with_ids else {})
        for row, text in enumerate([ORIGINAL_TEXT, ORIGINAL_TEXT, UNRELATED_TEXT, ""])
    ]
    index.ingest(documents)
    original_sources = fetch_sources(engine, index.name)
    assert Index(engine, index.name).ingest(documents).unchanged == 4
    assert fetch_sources(engine, index.name) == original_sources
    assert fetch_cluster_sizes(engine, index.name) == [2, 1, 1]


def test_edited_post_changes_cluster_and_keeps_arrival(index, engine):
    index.ingest([build_post(1, ORIGINAL_TEXT), build_post(2, ORIGINAL_TEXT)])
    arrival = fetch_sources(engine, index.name)["1"]["dupe"]["arrival"]
    assert index.ingest([build_post(1, UNRELATED_TEXT)]).updated == 1
    assert fetch_cluster_sizes(engine, index.name) == [1, 1]
    assert fetch_sources(engine, index.name)["1"]["dupe"]["arrival"] == arrival


def test_last_version_in_stream_is_stored(engine, index_name):
    index = Index(engine, index_name, batch_size=100)
    index.ingest(build_post(number % 150, generate_text(number)) for number in range(600))
    assert {id: source["text"] for id, source in fetch_sources(engine, index.name).items()} == {
        str(number % 150): generate_text(number) for number in range(450, 600)
    }


def test_cluster_id_persists_after_founder_is_deleted(index, engine):
    index.ingest([build_post(1, ORIGINAL_TEXT), build_post(2, EDITED_TEXT), build_post(3, EDITED_TEXT)])
    cluster = fetch_clusters(engine, index.name)["1"]
    engine.send(Request("DELETE", path(index.name, "_doc", "1")))
    Index(engine, index.name).ingest([build_post(4, EDITED_TEXT + " #most")])
    assert fetch_clusters(engine, index.name) == dict.fromkeys("234", cluster)
    assert "pondel" not in json.dumps(fetch_sources(engine, index.name))


def test_dropped_response_creates_no_duplicate_document(proxy, engine, index_name):
    proxy.inject(drop_response, "_bulk", times=2)
    index = Index(proxy.url, index_name)
    assert index.ingest([{"text": ORIGINAL_TEXT}, {"text": ORIGINAL_TEXT}]).created == 2
    proxy.inject(drop_response, "_bulk")
    index.add({"text": ORIGINAL_TEXT})
    assert fetch_cluster_sizes(engine, index_name) == [3]


def test_transient_rejection_is_retried_and_permanent_one_reported(proxy, engine, index_name):
    proxy.inject(combine_faults(reject_items({"1"}, 429), reject_items({"3"}, 400)), "_bulk")
    proxy.inject(reject_items({"3"}, 400), "_bulk", times=None)
    report = Index(proxy.url, index_name).ingest([build_post(number, ORIGINAL_TEXT) for number in range(5)])
    [failure] = report.failures
    assert (report.created, failure.place, failure.record["id"]) == (4, "document 4", "3")
    assert sorted(fetch_sources(engine, index_name)) == ["0", "1", "2", "4"]


def test_outage_reports_every_consumed_document(proxy, index_name):
    index, failures = Index(proxy.url, index_name, batch_size=100), []
    posts = (build_post(number, ORIGINAL_TEXT) for number in range(5000))
    index.engine.patience = 0.2
    proxy.inject(respond_with_error(503), "_bulk", times=None)
    with pytest.raises(ServerError):
        index.ingest(posts, on_failure=failures.append)
    assert sorted(int(failure.record["id"]) for failure in failures) == list(range(int(next(posts)["id"])))


def test_oversized_id_fails_only_its_record(index):
    report = index.ingest(
        [build_post("ž" * 300, ORIGINAL_TEXT), build_post(2, ORIGINAL_TEXT), "not an object"]
    )
    assert (report.created, report.failed) == (1, 2)


def test_fields_named_like_metadata_are_stored_unchanged(index, engine):
    document = build_post(1, ORIGINAL_TEXT, version=3, routing="r", parent="p", pipeline="none", big=2**70)
    index.ingest([document])
    assert {
        key: value for key, value in fetch_sources(engine, index.name)["1"].items() if key != "dupe"
    } == document


def test_field_types_are_inferred(index, engine):
    index.ingest(
        [
            build_post(
                1,
                ORIGINAL_TEXT,
                lang="cs",
                likes=1,
                reach="20",
                user={"id": 2**60, "city": "Brno"},
                at="2027-01-04",
            )
        ]
    )
    index.ingest([build_post(2, ORIGINAL_TEXT, lang="sk", likes=1.5, reach="n/a", late=True)])
    [metadata] = engine.run(resolve_indices(index.name)).indices
    field_types = {
        name: field.get("type") for name, field in metadata.fields.items() if not name.startswith("dupe")
    }
    assert field_types == {
        **dict.fromkeys(["id", "lang", "late", "reach.keyword", "user.id", "user.city"], "keyword"),
        **{"text": "text", "likes": "double", "reach": "double", "at": "date", "user": None},
    }


def test_mapping_conflicts_lose_no_values(index, engine):
    first_documents = [
        build_post(1, ORIGINAL_TEXT, plain="x", nested={"a": 1}, count=1, mixed=1),
        build_post(2, ORIGINAL_TEXT, mixed={"a": 1}),
    ]
    conflicts = [{"plain": {"a": 1}}, {"nested": "x"}, {"count": {"a": 1}}, {"_id": {"$oid": "1"}}, {"": 1}]
    conflicts += [{"plain.b": 1}, {"count": True}, {"a..b": 1}, {"long": "x" * 40_000}, {"deep": {"": 1}}]
    documents = first_documents + [
        build_post(number + 3, ORIGINAL_TEXT) | conflict for number, conflict in enumerate(conflicts)
    ]
    assert index.ingest(first_documents).failures == index.ingest(documents).failures == []
    for id, source in fetch_sources(engine, index.name).items():
        dupe = source.pop("dupe")
        assert source | dupe.get("unmapped", {}) == documents[int(id) - 1]
        assert int(id) > 2 or "unmapped" not in dupe
    assert index.ingest(documents).unchanged == len(documents)


def test_high_cardinality_keys_keep_mapping_bounded(index, engine):
    documents = [
        build_post(
            number, ORIGINAL_TEXT, seen={f"user{number}": 1}, **{f"column{number}": number, "lang": "cs"}
        )
        for number in range(1500)
    ]
    assert index.ingest(documents).created == 1500
    [metadata] = engine.run(resolve_indices(index.name)).indices
    assert len(metadata.fields) < 450
    assert "lang" in metadata.fields


def test_different_profile_is_refused_with_reindex_advice(index, engine):
    Index(engine, index.name, profile=Profile(0.95)).ingest(
        [build_post(1, ORIGINAL_TEXT, body=ORIGINAL_TEXT)]
    )
    for options in ({"profile": Profile(0.8)}, {"fields": Fields(("body",))}):
        with pytest.raises(ProfileError, match=re.escape("`backfill(into=...)`")):
            Index(engine, index.name, **options).ingest([build_post(2, ORIGINAL_TEXT, body=ORIGINAL_TEXT)])
    index.ingest([build_post(2, EDITED_TEXT)])
    assert fetch_cluster_sizes(engine, index.name) == [1, 1]


def test_checksum_mismatch_is_refused(index, engine):
    index.ingest([build_post(1, ORIGINAL_TEXT)])
    meta = engine.run(resolve_indices(index.name)).indices[0].meta
    meta["esdupe"]["text_probe"] = "0"
    engine.send(Request("PUT", path(index.name, "_mapping"), {"_meta": meta}))
    with pytest.raises(ProfileError, match="checksum mismatch"):
        index.ingest([build_post(2, ORIGINAL_TEXT)])


def test_unknown_text_field_creates_no_index(engine, index_name):
    with pytest.raises(InputError, match="'tetx'"):
        Index(engine, index_name, fields=Fields(("tetx",))).ingest([build_post(1, ORIGINAL_TEXT)])
    assert engine.run(resolve_indices(index_name)).indices == []


def test_records_with_other_column_names_join_the_same_clusters(index, engine):
    index.ingest([build_post(1, ORIGINAL_TEXT)])
    index.ingest([{"id": "2", "Full Text": EDITED_TEXT}])
    assert index.backfill().updated == 0
    assert fetch_cluster_sizes(engine, index.name) == [2]


def test_generator_is_indexed_before_it_is_exhausted(index, engine):
    def generate_posts_slowly():
        yield build_post(1, ORIGINAL_TEXT)
        for _ in range(600):
            if engine.send(Request("GET", path(index.name, "_doc", "1"), allowed_statuses=(404, 503))):
                yield build_post(2, threading.current_thread().name)
                return
            time.sleep(0.1)

    index.ingest(generate_posts_slowly())
    assert fetch_sources(engine, index.name)["2"]["text"] == threading.current_thread().name


def test_fast_iterable_gets_backpressure(proxy, index_name):
    read_counts, pending_counts = Counter(), []

    def generate_counted_posts():
        for number in range(3000):
            read_counts["posts"] += 1
            yield build_post(number, generate_text(number))

    report = Index(proxy.url, index_name, batch_size=100).ingest(
        generate_counted_posts(),
        on_progress=lambda progress: pending_counts.append(read_counts["posts"] - progress.indexed),
    )
    assert report.created == 3000
    assert max(pending_counts) <= 800


def test_add_is_thread_safe(index, engine):
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda number: index.add({"text": f"{ORIGINAL_TEXT} #x{number}"}), range(40)))
    assert len({result.cluster for result in results}) == 1
    assert sum(not result.is_repeat for result in results) == 1
    assert fetch_cluster_sizes(engine, index.name) == [40]


def test_enrich_assigns_clusters_for_external_writes(index, engine):
    first, second = index.enrich({"text": ORIGINAL_TEXT}), index.enrich({"text": EDITED_TEXT})
    assert first["dupe"]["cluster"] == second["dupe"]["cluster"]
    index_documents(engine, index.name, {1: first, 2: second})
    refresh_index(engine, index.name)
    assert Index(engine, index.name).add({"text": EDITED_TEXT}).cluster == first["dupe"]["cluster"]


def test_window_bounds_candidate_lookup(engine, index_name):
    def ingest_post(id, text, day):
        Index(engine, index_name, window="30d").ingest(
            [build_post(id, text, created_at=f"2026-{day}T00:00:00Z")]
        )

    ingest_post(1, ORIGINAL_TEXT, "01-01")
    ingest_post(2, ORIGINAL_TEXT + " #a", "01-20")
    ingest_post(3, EDITED_TEXT, "06-01")
    clusters = fetch_clusters(engine, index_name)
    assert clusters["1"] == clusters["2"] != clusters["3"]
