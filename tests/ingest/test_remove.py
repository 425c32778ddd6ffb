"""After a removal, the cluster holds what its owner wrote, or the result says what is left."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from esdupe import Index
from esdupe.common.bloom_filter import BloomFilter
from esdupe.engine import BulkAction, Request, path, search_hits, send_bulk
from esdupe.errors import InputError, ProfileError, ServerError, UnsafeRewriteError
from esdupe.indices import filter_snapshots, manager, state
from esdupe.indices.metadata import resolve_indices
from esdupe.ingest import enrich
from esdupe.ingest.jobs import remove
from esdupe.schema.dupe import Dupe, append_dupe
from esdupe.schema.originals import restore_original
from tests.migration import format1
from tests.support.posts import EDITED_TEXT, ORIGINAL_TEXT, fetch_sources, index_documents, refresh_index
from tests.support.proxy import drop_response, run_before

POSTS = {"1": {"text": ORIGINAL_TEXT}, "2": {"text": EDITED_TEXT}, "3": {"text": ORIGINAL_TEXT}}


@pytest.fixture(autouse=True)
def skip_writer_timeout(monkeypatch):
    monkeypatch.setattr(remove, "WRITER_TIMEOUT_SECONDS", 0)


def put_json(engine, *segments, body):
    engine.send(Request("PUT", path(*segments), body))


def fetch_raw_documents(engine, name):
    refresh_index(engine, name)
    hits = engine.run(search_hits(name, {"size": 1000, "version": True}))
    return {hit.id: (bytes(hit.source), hit.version, hit.routing) for hit in hits}


def fetch_templates(engine, prefix):
    responses = [
        engine.send(Request("GET", path(template_api, f"{prefix}*"), allowed_statuses=(404,))) or {}
        for template_api in ("_index_template", "_component_template", "_template")
    ]
    return (
        {
            entry["name"]: {
                key: value for key, value in entry["index_template"].items() if "_date" not in key
            }
            for entry in responses[0].get("index_templates", ())
        },
        [entry["name"] for entry in responses[1].get("component_templates", ())],
        responses[2],
    )


def create_enriched_index(engine, name):
    index_documents(engine, name, POSTS)
    Index(engine, name).backfill()


def test_documents_metadata_and_state_return_to_the_owners(proxy, engine, index_name):
    body = {"settings": {"number_of_shards": 2}, "mappings": {"_meta": {"owner": "us"}}}
    put_json(engine, index_name, body=body | {"aliases": {f"{index_name}-alias": {}}})
    sources = [
        b'{ "text" : "%b", "price": 1.10, "big": 0.12345678901234567890 }' % ORIGINAL_TEXT.encode(),
        rb'{"text":"\u017elu\u0165 \ud83d","inner":{"dupe":{"cluster":"0123456789abcdef"}}}',
        b"{}",
    ]
    header = b'{"index":{"_id":"%d","routing":"r%d","version":7,"version_type":"external"}}'
    send_bulk(engine, [BulkAction(header % (n, n), line) for n, line in enumerate(sources)], index=index_name)
    originals = fetch_raw_documents(engine, index_name)
    assert len(originals) == Index(engine, index_name).backfill().updated == 3
    [enriched] = engine.run(resolve_indices(index_name)).indices
    scopes = [enriched.uuid, index_name, f"{index_name}-alias", f"{index_name}*", f"other-{index_name}"]
    for scope in scopes:
        engine.run(state.store_state_document(state.StateDocument("note", scope)))
    manifest = filter_snapshots.Manifest(index_name, enriched.uuid, "", [], has_ids=False)
    filter_snapshots.store_snapshot(engine, manifest, BloomFilter(), [enriched.uuid])
    assert filter_snapshots.fetch_manifest(engine, enriched.uuid)

    enriched_documents = fetch_raw_documents(engine, index_name)
    preview = Index(proxy.url, index_name).remove_enrichment(dry_run=True)
    assert fetch_raw_documents(engine, index_name) == enriched_documents
    assert {request.method for request in proxy.requests} <= {"GET", "POST"}
    proxy.inject(drop_response, "_bulk")
    removal = Index(proxy.url, index_name).remove_enrichment()

    assert fetch_raw_documents(engine, index_name) == originals
    assert (preview.enriched, preview.complete, removal.complete) == (3, False, True)
    assert (preview.changes, preview.remaining) == (removal.changes, removal.remaining)
    assert "cannot unmap a field" in removal.remaining[0]
    [index] = engine.run(resolve_indices(index_name)).indices
    assert (index.meta, list(index.aliases)) == ({"owner": "us"}, [f"{index_name}-alias"])
    assert index.state == state.IndexState()
    assert filter_snapshots.fetch_manifest(engine, enriched.uuid) is None
    [other] = engine.run(state.list_state_documents("note", scopes))
    assert other.scope == scopes[-1]
    engine.run(state.delete_state_document(other))
    assert Index(engine, index_name).remove_enrichment().changes == []
    assert Index(engine, index_name, profile={"threshold": 0.99}).backfill().updated == 3


def test_format_1_is_removed_without_a_migration(engine, index_name):
    ids = list(format1.LINES_BY_ID)[:50]
    format1.restore_index(engine, index_name, ids)
    removal = Index(engine, index_name).remove_enrichment()
    expected = {id: json.loads(format1.LINES_BY_ID[id]) for id in ids}
    assert [source.pop("dupe") for source in expected.values()]
    assert (removal.updated, fetch_sources(engine, index_name)) == (50, expected)
    assert format1.fetch_metadata(engine, index_name).meta == {}


def test_concurrent_edit_and_deletion_win(proxy, engine, index_name):
    create_enriched_index(engine, index_name)

    def write_as_owner(_):
        engine.send(Request("POST", path(index_name, "_update", "1"), {"doc": {"likes": 5}}))
        engine.send(Request("DELETE", path(index_name, "_doc", "2")))

    proxy.inject(run_before(write_as_owner), "_bulk")
    Index(proxy.url, index_name).remove_enrichment()
    assert fetch_sources(engine, index_name) == {"1": POSTS["1"] | {"likes": 5}, "3": POSTS["3"]}


def test_stopped_removal_blocks_writers_and_resumes(engine, index_name):
    create_enriched_index(engine, index_name)
    index, stop = Index(engine, index_name), threading.Event()
    first = index.remove_enrichment(rate=1, stop=stop, on_progress=lambda _: stop.set())
    assert (first.complete, index.get_status().unfinished) == (False, "remove")
    with pytest.raises(ProfileError, match="being removed"):
        index.add({"text": EDITED_TEXT})
    assert 0 < first.updated == 3 - index.remove_enrichment().updated < 3
    assert fetch_sources(engine, index_name) == POSTS


def test_following_backfill_ends_and_enriches_nothing_again(monkeypatch, engine, index_name):
    monkeypatch.setattr(remove, "WRITER_TIMEOUT_SECONDS", manager.LAYOUT_TTL_SECONDS)
    index_documents(engine, index_name, POSTS)
    stop, has_passed = threading.Event(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        try:
            follower = pool.submit(
                Index(engine, index_name).backfill, follow=True, stop=stop, on_pass=lambda _: has_passed.set()
            )
            assert has_passed.wait(120)
            Index(engine, index_name).remove_enrichment()
            assert "being removed" in str(follower.exception(60))
        finally:
            stop.set()
    assert fetch_sources(engine, index_name) == POSTS


def test_writer_that_ignores_the_mark_is_reported(monkeypatch, proxy, engine, index_name):
    monkeypatch.setattr(remove, "MAX_PASSES", 3)
    create_enriched_index(engine, index_name)
    sources = fetch_sources(engine, index_name)
    proxy.inject(run_before(lambda _: index_documents(engine, index_name, sources)), "_stats", times=None)
    with pytest.raises(ServerError, match="stop the program"):
        Index(proxy.url, index_name).remove_enrichment()


def test_dupe_that_is_only_in_source_goes_and_the_owners_stays(engine, index_name):
    put_json(engine, index_name, body={"mappings": {"dynamic": False}})
    [document] = enrich([POSTS["1"]])
    index_documents(engine, index_name, {"1": document, "2": {"dupe": True}})
    assert Index(engine, index_name).remove_enrichment().updated == 1
    assert fetch_sources(engine, index_name) == {"1": POSTS["1"], "2": {"dupe": True}}


def test_unmapped_fields_return_or_are_kept_and_reported(engine, index_name):
    posts = [
        {"id": "1", "text": ORIGINAL_TEXT, "user": "eva"},
        {"id": "2", "text": EDITED_TEXT, "user": {"a": 1}},
    ]
    index, copy_name = Index(engine, index_name), f"{index_name}-copy"
    for post in posts:
        index.add(post)
    mappings = {"dynamic": False, "properties": {"dupe": index.layout().indices[0].fields["dupe"]}}
    put_json(engine, copy_name, body={"mappings": mappings})
    index_documents(engine, copy_name, fetch_sources(engine, index_name))
    Index(engine, copy_name).remove_enrichment()
    assert fetch_sources(engine, copy_name) == {post["id"]: post for post in posts}

    [failure] = index.remove_enrichment().failures
    assert (failure.place, failure.record) == (f"{index_name}/2", posts[1])
    assert fetch_sources(engine, index_name)["2"]["dupe"].keys() == {"cluster", "unmapped"}
    index.backfill()
    assert index.post("2").document == posts[1]


def test_final_pipeline_does_not_run_again(engine, index_name):
    create_enriched_index(engine, index_name)
    put_json(engine, index_name, "_settings", body={"index.final_pipeline": f"{index_name}-absent"})
    removal = Index(engine, index_name).remove_enrichment()
    assert fetch_sources(engine, index_name) == {id: post | {"dupe": None} for id, post in POSTS.items()}
    assert "as null" in removal.remaining[-1]


@pytest.mark.parametrize("kind", ["none", "own", "shared", "legacy"])
def test_templates_return_to_the_owners(engine, index_name, kind):
    patterns = [f"{index_name}-a-*" if kind == "own" else f"{index_name}-*"]
    settings = {"settings": {"number_of_replicas": 0}}
    if kind == "legacy":
        put_json(engine, "_template", index_name, body={"index_patterns": patterns} | settings)
    elif kind != "none":
        put_json(
            engine, "_index_template", index_name, body={"index_patterns": patterns, "template": settings}
        )
    expected = fetch_templates(engine, index_name)
    Index(engine, f"{index_name}-a").install_template(f"{index_name}-a-*")
    installed = fetch_templates(engine, index_name)
    for number in (1, 2):
        index_documents(engine, f"{index_name}-a-{number}", POSTS)
    assert "also matches" in Index(engine, f"{index_name}-a-1").remove_enrichment().remaining[0]
    assert fetch_templates(engine, index_name) == installed != expected
    Index(engine, f"{index_name}-a-*").remove_enrichment()
    assert fetch_templates(engine, index_name) == expected


def test_edited_copy_of_a_template_keeps_its_settings(engine, index_name):
    index = Index(engine, f"{index_name}-*")
    name = index.install_template(index.name)
    edited = fetch_templates(engine, index_name)[0][name] | {"version": 5}
    put_json(engine, "_index_template", name, body=edited)
    assert name in index.remove_enrichment().remaining[0]
    assert fetch_templates(engine, index_name) == ({name: edited | {"composed_of": []}}, [], {})


@pytest.mark.data_streams
def test_data_stream_and_its_template_are_restored(engine, index_name):
    put_json(
        engine, "_index_template", index_name, body={"index_patterns": [f"{index_name}*"], "data_stream": {}}
    )
    expected, post = fetch_templates(engine, index_name), {"id": "1", "text": ORIGINAL_TEXT, "@timestamp": 1}
    Index(engine, index_name).ingest([post])
    removal = Index(engine, index_name).remove_enrichment()
    assert fetch_sources(engine, index_name) == {"1": post}
    templates, components, _ = fetch_templates(engine, index_name)
    assert (templates.pop(index_name), components) == (expected[0][index_name], [])
    assert all(name in " ".join(removal.remaining) for name in templates)


def test_unsafe_removals_are_refused_before_any_write(engine, index_name):
    with pytest.raises(InputError, match="no index matches"):
        Index(engine, index_name).remove_enrichment()
    mappings = {"_source": {"excludes": ["secret"]}, "properties": {"text": {"type": "text"}}}
    aliases = {f"{index_name}-tenant": {"filter": {"match": {"text": "most"}}}}
    put_json(engine, index_name, body={"mappings": mappings, "aliases": aliases})
    Index(engine, index_name).ingest(list(POSTS.values()))
    with pytest.raises(InputError, match="only a part"):
        Index(engine, f"{index_name}-tenant").remove_enrichment()
    with pytest.raises(UnsafeRewriteError, match=r"omits fields.*from their origin"):
        Index(engine, index_name).remove_enrichment()
    put_json(engine, index_name, "_settings", body={"index.blocks.write": True})
    with pytest.raises(UnsafeRewriteError, match="write block"):
        Index(engine, index_name).remove_enrichment()
    assert Index(engine, index_name).get_status().unfinished is None


JSON_OBJECTS = st.dictionaries(
    st.text(max_size=3) | st.just("unmapped"),
    st.recursive(
        st.none() | st.integers(-9, 9) | st.text(max_size=3),
        lambda values: st.dictionaries(st.sampled_from(["dupe", "a"]), values),
        max_leaves=4,
    ),
    max_size=3,
)


@given(JSON_OBJECTS, JSON_OBJECTS)
def test_restoring_merges_unmapped_fields_below_the_documents_own(document, unmapped):
    source = append_dupe(json.dumps(document).encode(), Dupe("0" * 16, unmapped=unmapped))
    assert json.loads(restore_original(source)) == unmapped | document
