"""Minimal cases of the faults that the random walk covers."""

import pytest

from esdupe import Index
from esdupe.engine import Request, path
from esdupe.errors import ServerError
from tests.stateful.faulty_client import FIELDS
from tests.stateful.owner import Owner
from tests.support.proxy import run_before


@pytest.fixture
def owner(engine, index_name):
    owner = Owner(engine, index_name, 0, print)
    engine.send(Request("PUT", path(index_name, "_settings"), {"refresh_interval": "-1"}))
    return owner


def test_add_replaces_an_unrefreshed_document_in_an_older_index(engine, owner):
    owner.create_documents()
    owner.roll_over_alias()
    Index(engine, owner.alias, fields=FIELDS).add(owner.generate_source("d1"))
    assert len(owner.fetch_copies(["d1"])) == 1


def test_add_replaces_a_document_in_an_index_newer_than_the_cached_layout(engine, owner, monkeypatch):
    monkeypatch.setattr("esdupe.indices.manager.IndexManager.get_layout.__defaults__", (3600,))
    index = Index(engine, owner.alias, fields=FIELDS)
    index.add(owner.generate_source("first"))
    owner.roll_over_alias()
    owner.create_documents()
    index.add(owner.generate_source("d1"))
    assert len(owner.fetch_copies(["d1"])) == 1


def test_ingest_recognises_unenriched_posts_by_author_and_time(engine, owner):
    owner.create_documents()
    owner.create_documents()
    edits = [document.source | {"text": "an unrelated text"} for document in owner.documents.values()]
    report = Index(engine, owner.alias, fields=FIELDS).ingest(edits)
    assert (report.created, report.updated) == (0, len(edits))


def test_add_succeeds_as_soon_as_a_write_block_is_removed(engine, owner):
    index = Index(engine, owner.alias, fields=FIELDS)
    index.add(owner.generate_source())
    owner.toggle_write_block()
    index.reconcile()  # caches the layout with the block
    owner.remove_write_blocks()
    assert index.add(owner.generate_source()).id == "d2"


def test_backfill_fails_at_once_if_its_index_is_shrunk(owner, proxy):
    owner.create_documents()
    owner.roll_over_alias()
    proxy.inject(run_before(lambda request: owner.shrink_index()), "_stats")
    with pytest.raises(ServerError, match="deleted or replaced"):
        Index(proxy.url, owner.alias, fields=FIELDS).backfill()


def test_add_maps_an_older_index_before_it_replaces_a_document_there(engine, owner):
    owner.create_documents()
    owner.roll_over_alias()
    owner.refresh_indices()
    index = Index(engine, owner.alias, fields=FIELDS)
    index.add(owner.generate_source("d1"))
    index.backfill()
    assert index.most_shared().unenriched == 0
