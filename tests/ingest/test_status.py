"""The counts and the lag that `get_status` reports."""

import msgspec
import pytest

from esdupe import Index, Profile
from esdupe.engine import Request, path
from esdupe.errors import InputError
from esdupe.indices.state import StateDocument, store_state_document
from esdupe.ingest import JobStatus
from esdupe.ingest.jobs import status as status_module
from esdupe.schema.fields import FORMAT_VERSION
from esdupe.watch.state import KIND, WatchState
from tests.migration import format1
from tests.support.posts import ORIGINAL_TEXT, UNRELATED_TEXT, index_documents, refresh_index


def get_counts(status):
    return status.documents, status.enriched, status.stale, status.checked


def test_counts_and_lag_follow_the_writes(monkeypatch, engine, index_name):
    monkeypatch.setattr(status_module, "_FIRST_PAGE_SIZE", 2)
    index, alias = Index(engine, index_name), f"{index_name}-tenant"
    with pytest.raises(InputError, match="no index matches"):
        index.get_status()
    body = {
        "settings": {"number_of_shards": 2},
        "mappings": {"properties": {"tenant": {"type": "long"}}},
        "aliases": {alias: {"filter": {"term": {"tenant": 0}}}},
    }
    engine.send(Request("PUT", path(index_name), body))
    index_documents(engine, index_name, {id: {"text": ORIGINAL_TEXT, "tenant": id % 2} for id in range(10)})
    refresh_index(engine, index_name)
    status = index.get_status()
    assert (get_counts(status), status.format, status.jobs) == ((10, 0, None, 0), None, [])

    index.backfill()
    status = index.get_status()
    assert (get_counts(status), status.format, status.profile) == ((10, 10, 0, 10), FORMAT_VERSION, Profile())
    assert status.jobs == [JobStatus("backfill", 0, 0), JobStatus("reconcile", 0, 0)]

    engine.send(Request("POST", path(index_name, "_update", "1"), {"doc": {"text": UNRELATED_TEXT}}))
    engine.send(Request("POST", path(index_name, "_update", "2"), {"doc": {"likes": 1}}))
    index_documents(engine, index_name, {10: {"text": ORIGINAL_TEXT, "tenant": 1}})
    refresh_index(engine, index_name)
    assert get_counts(index.get_status()) == (11, 10, 1, 10)
    assert get_counts(index.get_status(sample_size=4)) == (11, 10, 1, 4)
    assert [job.lag for job in index.get_status().jobs] == [3, 3]
    status = Index(engine, alias).get_status()
    assert (get_counts(status), status.jobs[0].lag) == ((5, 5, 0, 5), 1)


def test_sliced_backfill_is_as_far_as_its_slowest_slice(engine, index_name):
    index_documents(engine, index_name, {id: {"text": ORIGINAL_TEXT} for id in range(3)})
    index = Index(engine, index_name)
    index.backfill(share=(1, 2))
    assert index.get_status().jobs[0] == JobStatus("backfill", 3, 0)
    index.backfill()
    assert index.get_status().jobs[0] == JobStatus("backfill", 0, 0)


def test_format_1_has_a_status(engine, index_name):
    format1.restore_index(engine, index_name)
    status, count = Index(engine, index_name).get_status(), len(format1.LINES)
    assert (get_counts(status), status.format) == ((count, count, None, 0), 1)
    assert status.jobs == [JobStatus("reconcile", 0, 0)]


def test_watch_has_a_lag(engine, index_name):
    index = Index(engine, index_name)
    index.ingest([{"text": ORIGINAL_TEXT}] * 3)
    value = msgspec.to_builtins(WatchState(checkpoints={index.layout().indices[0].uuid: [0]}))
    engine.run(store_state_document(StateDocument(KIND, index_name, "key", value)))
    assert index.get_status().jobs[-1] == JobStatus("watch", 2, 0)


def test_new_index_of_a_rollover_has_no_mapping_yet(engine, index_name):
    Index(engine, f"{index_name}-1").ingest([{"text": ORIGINAL_TEXT}])
    engine.send(Request("PUT", path(f"{index_name}-2"), {"settings": {"number_of_shards": 2}}))
    index = Index(engine, f"{index_name}-*")
    assert get_counts(index.get_status()) == (1, 1, 0, 1)
    assert index.remove_enrichment().updated == 1
