"""A filtered alias binds writes and copies as it does reads."""

import pytest

from esdupe import Index
from esdupe.engine import Request, path
from tests.support.posts import EDITED_TEXT, ORIGINAL_TEXT, UNRELATED_TEXT, fetch_sources, index_documents


@pytest.fixture
def aliases(engine, index_name):
    """The aliases of tenants a and b, each of which has one unenriched post."""
    aliases = {f"{index_name}-{tenant}": {"filter": {"term": {"tenant": tenant}}} for tenant in "ab"}
    mappings = {"properties": {"tenant": {"type": "keyword"}}}
    engine.send(
        Request(
            "PUT",
            path(index_name),
            {"aliases": aliases, "mappings": mappings, "settings": {"number_of_shards": 2}},
        )
    )
    index_documents(
        engine, index_name, {tenant: {"text": ORIGINAL_TEXT, "tenant": tenant} for tenant in "ab"}
    )
    return list(aliases)


def list_enriched_ids(engine, name):
    return sorted(id for id, source in fetch_sources(engine, name).items() if "dupe" in source)


def test_copy_has_only_the_tenants_posts(engine, index_name, aliases):
    index = Index(engine, aliases[0])
    assert index.survey(into=f"{index_name}-copy").documents == 1
    assert index.backfill(into=f"{index_name}-copy").created == 1
    assert list(fetch_sources(engine, f"{index_name}-copy")) == ["a"]


def test_backfill_enriches_only_the_tenants_posts(engine, index_name, aliases):
    assert Index(engine, aliases[0]).backfill().updated == 1
    assert list_enriched_ids(engine, index_name) == ["a"]
    assert Index(engine, aliases[1]).backfill().updated == 1
    assert list_enriched_ids(engine, index_name) == ["a", "b"]


def test_ingest_cannot_overwrite_or_write_for_another_tenant(engine, index_name, aliases):
    report = Index(engine, aliases[0]).ingest(
        [
            {"id": "a", "text": EDITED_TEXT, "tenant": "a"},
            {"id": "b", "text": UNRELATED_TEXT, "tenant": "a"},
            {"id": "c", "text": UNRELATED_TEXT, "tenant": "b"},
            {"id": "d", "text": UNRELATED_TEXT},
            {"id": "e", "text": UNRELATED_TEXT, "tenant": ["b", "a"]},
        ]
    )
    assert (report.created, report.updated, report.unchanged) == (1, 1, 0)
    assert sorted(failure.record["id"] for failure in report.failures) == ["b", "c", "d"]
    texts = {id: source["text"] for id, source in fetch_sources(engine, index_name).items()}
    assert texts == {"a": EDITED_TEXT, "b": ORIGINAL_TEXT, "e": UNRELATED_TEXT}
