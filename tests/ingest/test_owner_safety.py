"""esdupe never damages what the index's owner wrote, and refuses what it cannot do safely."""

import json
import multiprocessing

import pytest

from esdupe import Index
from esdupe.engine import Request, path
from esdupe.errors import InputError, ProfileError, ServerError, UnsafeRewriteError
from esdupe.indices.metadata import resolve_indices
from tests.support.posts import (
    EDITED_TEXT,
    ORIGINAL_TEXT,
    UNRELATED_TEXT,
    fetch_cluster_sizes,
    fetch_sources,
    index_documents,
    refresh_index,
)
from tests.support.proxy import run_before


def fetch_metadata(engine, name):
    [index] = engine.run(resolve_indices(name)).indices
    return index


def edit_metadata(proxy, name, edit):
    """Show the index as a server would that these tests cannot start."""

    def edit_response(request, forward):
        status, body = forward()
        response = json.loads(body)
        for index in response.values() if status == 200 else ():
            edit(index)
        return status, json.dumps(response).encode()

    proxy.inject(edit_response, f"GET /{name}?", times=None)


@pytest.mark.parametrize("guard", ["version", "seq_no"])
def test_reloaded_index_keeps_the_owners_documents(proxy, engine, index_name, guard):
    def reload_index(_):
        engine.send(Request("DELETE", path(index_name)))
        index_documents(engine, index_name, {1: {"text": UNRELATED_TEXT}})

    index_documents(engine, index_name, {1: {"text": ORIGINAL_TEXT}})
    proxy.inject(run_before(reload_index), "_bulk")
    with pytest.raises(ServerError, match="deleted or replaced"):
        Index(proxy.url, index_name).backfill(guard=guard)
    assert fetch_sources(engine, index_name) == {"1": {"text": UNRELATED_TEXT}}


def test_add_does_not_recreate_a_deleted_index_without_its_mapping(proxy, engine, index_name):
    index = Index(proxy.url, index_name)
    index.add({"text": ORIGINAL_TEXT})
    proxy.inject(run_before(lambda _: engine.send(Request("DELETE", path(index_name)))), "_bulk")
    with pytest.raises(ServerError, match="deleted or replaced"):
        index.add({"text": EDITED_TEXT})
    assert engine.run(resolve_indices(f"{index_name}*")).indices == []
    assert not index.add({"text": EDITED_TEXT}).is_repeat
    assert fetch_metadata(engine, index_name).fields["dupe.cluster"]["type"] == "keyword"


def test_writes_continue_when_a_second_index_gets_the_write_alias(engine, index_name):
    """A snapshot that is restored under another name brings the aliases along."""
    index = Index(engine, index_name)
    index.add({"text": ORIGINAL_TEXT})
    engine.send(
        Request(
            "PUT", path(f"{index_name}-restored"), {"aliases": fetch_metadata(engine, index_name).aliases}
        )
    )
    index.add({"text": EDITED_TEXT})
    assert (fetch_cluster_sizes(engine, index_name), fetch_sources(engine, f"{index_name}-restored")) == (
        [2],
        {},
    )


@pytest.mark.vectors
def test_vectors_added_during_a_backfill_survive(proxy, engine, index_name):
    def add_vectors(_):
        mapping = {"properties": {"v": {"type": "dense_vector", "dims": 2, "similarity": "l2_norm"}}}
        engine.send(Request("PUT", path(index_name, "_mapping"), mapping))
        index_documents(engine, index_name, {id: {"text": ORIGINAL_TEXT, "v": [1.0, 2.0]} for id in range(5)})

    index_documents(engine, index_name, {id: {"text": ORIGINAL_TEXT} for id in range(5)})
    proxy.inject(run_before(add_vectors), "_bulk")
    assert Index(proxy.url, index_name).backfill().updated == 5
    assert (
        engine.send(Request("POST", path(index_name, "_count"), {"query": {"exists": {"field": "v"}}}))[
            "count"
        ]
        == 5
    )


def test_semantic_text_gets_partial_updates(proxy, engine, index_name):
    index_documents(engine, index_name, {1: {"text": ORIGINAL_TEXT}})
    edit_metadata(
        proxy,
        index_name,
        lambda index: index["mappings"]["properties"].update(summary={"type": "semantic_text"}),
    )
    assert Index(proxy.url, index_name).backfill().updated == 1
    [bulk_body] = [request.body for request in proxy.requests if "_bulk" in request.target]
    header, update = map(json.loads, bulk_body.splitlines())
    assert (list(header), list(update["doc"])) == (["update"], ["dupe"])


def test_enrich_output_replaces_the_old_dupe_in_a_partial_update(engine, index_name):
    index = Index(engine, index_name)
    texts = [
        ORIGINAL_TEXT,
        f"{ORIGINAL_TEXT} https://example.org/a",
        f"{ORIGINAL_TEXT} https://example.org/a",
    ]
    index.ingest([{"id": str(id), "text": text} for id, text in enumerate(texts)])
    for id in "12":
        engine.send(
            Request("POST", path(index_name, "_update", id), {"doc": index.enrich({"text": UNRELATED_TEXT})})
        )
    index.reconcile()
    refresh_index(engine, index_name)
    assert [(row.text, row.count) for row in index.most_shared().clusters] == [(UNRELATED_TEXT, 2)]
    assert index.most_shared(by="link").clusters == []


@pytest.mark.parametrize(
    "job", [Index.backfill, Index.reconcile, lambda index: index.ingest([{"text": "a"}])]
)
def test_any_job_resets_the_refresh_interval_of_a_killed_load(engine, index_name, job):
    Index(engine, index_name).add({"text": ORIGINAL_TEXT})
    engine.send(Request("PUT", path(index_name, "_settings"), {"refresh_interval": "5001ms"}))
    assert any("refresh_interval" in change for change in Index(engine, index_name).survey().changes)
    job(Index(engine, index_name))
    assert "index.refresh_interval" not in fetch_metadata(engine, index_name).settings


def test_survey_lists_the_changes_that_backfill_makes(engine, index_name):
    index_documents(engine, index_name, {1: {"text": ORIGINAL_TEXT}})
    before = fetch_metadata(engine, index_name)
    changes = [change for change in Index(engine, index_name).survey().changes if index_name in change]
    assert fetch_metadata(engine, index_name) == before
    Index(engine, index_name).backfill()
    after = fetch_metadata(engine, index_name)
    assert ["mapping" in changes[0], "alias" in changes[1], len(changes)] == [True, True, 2]
    assert (after.mappings != before.mappings, len(after.aliases), after.settings) == (
        True,
        1,
        before.settings,
    )
    assert Index(engine, index_name).survey().changes == [
        "store its checkpoints in the hidden index esdupe-state"
    ]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            {"mappings": {"properties": {"dupe": {"properties": {"cluster": {"type": "text"}}}}}},
            "mapped as text",
        ),
        ({"settings": {"mapping.total_fields.limit": 10}}, "total_fields"),
    ],
)
def test_survey_predicts_a_rejected_mapping(engine, index_name, body, message):
    engine.send(Request("PUT", path(index_name), body))
    index_documents(engine, index_name, {1: {"text": ORIGINAL_TEXT}})
    with pytest.raises(ProfileError, match=message):
        Index(engine, index_name).survey()


def test_serverless_takes_writes_and_rejects_jobs(proxy, engine, index_name):
    def hide_shards(index):
        for name in ("index.uuid", "index.number_of_shards", "index.version.created"):
            del index["settings"][name]

    edit_metadata(proxy, index_name, hide_shards)
    index = Index(proxy.url, index_name)
    assert index.ingest([{"text": ORIGINAL_TEXT}, {"text": EDITED_TEXT}]).created == 2
    assert fetch_cluster_sizes(engine, index_name) == [2]
    for job in (
        index.survey,
        index.backfill,
        index.reconcile,
        lambda: index.backfill(into=f"{index_name}-copy"),
    ):
        with pytest.raises(UnsafeRewriteError, match="no sequence numbers"):
            job()
    assert not any("_stats" in request.target for request in proxy.requests)


def test_derived_source_is_rejected_before_any_write(proxy, engine, index_name):
    engine.send(Request("PUT", path(index_name)))
    edit_metadata(
        proxy, index_name, lambda index: index["settings"].update({"index.derived_source.enabled": "true"})
    )
    with pytest.raises(UnsafeRewriteError, match="derived _source"):
        Index(proxy.url, index_name).add({"text": ORIGINAL_TEXT})
    assert fetch_metadata(engine, index_name).mappings == {}


def test_closed_index_behind_an_alias_is_named(engine, index_name):
    for number in "12":
        engine.send(Request("PUT", path(f"{index_name}-{number}"), {"aliases": {index_name: {}}}))
    engine.send(Request("POST", path(f"{index_name}-1", "_close")))
    with pytest.raises(InputError, match=f"{index_name}-1' is closed"):
        Index(engine, index_name).backfill()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_processes_write_through_one_index(url, engine, index_name):
    def add_posts(prefix):
        for number in range(10):
            assert index.add({"text": ORIGINAL_TEXT}, id=f"{prefix}{number}").id == f"{prefix}{number}"

    with Index(url, index_name) as index:
        add_posts("parent")
        children = [
            multiprocessing.get_context("fork").Process(target=add_posts, args=(name,), daemon=True)
            for name in "abc"
        ]
        for child in children:
            child.start()
        for child in children:
            child.join(60)
    assert [child.exitcode for child in children] == [0, 0, 0]
    assert fetch_cluster_sizes(engine, index_name) == [40]
