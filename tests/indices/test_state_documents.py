"""The documents that features keep in the state index."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from esdupe.engine import connect
from esdupe.errors import ServerError
from esdupe.indices import state
from esdupe.indices.state import (
    StateDocument,
    delete_state_document,
    fetch_state_documents,
    list_state_documents,
    store_state_document,
    update_state_document,
)
from tests.support.proxy import drop_response


@pytest.fixture(autouse=True)
def use_own_state_index(monkeypatch, index_name):
    monkeypatch.setattr(state, "STATE_INDEX", index_name)


def increment_count(value):
    return {"count": value.get("count", 0) + 1}


def test_absent_state_index_reads_as_empty_and_is_not_created(engine, index_name):
    blank = StateDocument("note", "posts", "a")
    assert engine.run(fetch_state_documents("note", [("posts", "a")])) == [blank]
    assert engine.run(list_state_documents()) == []
    assert not engine.run(delete_state_document(blank))
    assert engine.run(state.api.get_indices(index_name)) == {}


def test_stale_revision_neither_writes_nor_deletes(engine):
    new = StateDocument("note", "posts", "k" * 2000, {"count": 1})
    first = engine.run(store_state_document(new))
    second = engine.run(store_state_document(replace(first, value={"count": "two"})))
    assert [engine.run(store_state_document(stale)) for stale in (new, first)] == [None, None]
    assert not engine.run(delete_state_document(first))
    assert engine.run(fetch_state_documents("note", [("posts", new.key)])) == [second]
    assert engine.run(delete_state_document(second))
    assert engine.run(list_state_documents()) == []


def test_listing_filters_and_pages(engine, monkeypatch):
    monkeypatch.setattr(state, "_PAGE_SIZE", 2)
    addresses = [("a", "x", ""), ("a", "x", "1"), ("a", "y", ""), ("b", "x", "")]
    stored = [engine.run(store_state_document(StateDocument(*address))) for address in addresses]
    assert engine.run(list_state_documents()) == stored
    assert engine.run(list_state_documents("a")) == stored[:3]
    assert engine.run(list_state_documents(scopes=["y"])) == [stored[2]]


def test_concurrent_updates_all_apply(engine):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(engine.run, [update_state_document("a", "x", "", increment_count) for _ in range(8)]))
    assert engine.run(list_state_documents())[0].value == {"count": 8}


def test_update_applies_once_if_its_response_is_lost(proxy):
    proxy.inject(drop_response, "/_doc/")
    with connect(proxy.url) as engine:
        assert engine.run(update_state_document("a", "x", "", increment_count)).value == {"count": 1}


def test_update_stops_after_endless_conflicts(engine, monkeypatch):
    monkeypatch.setattr(state, "MAX_UPDATE_ATTEMPTS", 2)

    def write_concurrently(value):
        engine.run(update_state_document("a", "x", "", increment_count))
        return value

    with pytest.raises(ServerError, match="each of 2 attempts"):
        engine.run(update_state_document("a", "x", "", write_concurrently))
