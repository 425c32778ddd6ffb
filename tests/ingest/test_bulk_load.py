import pytest

from esdupe import Index
from esdupe.engine import Request, path
from esdupe.indices.metadata import resolve_indices
from esdupe.ingest.jobs import bulk_load
from tests.support.generator import generate_posts, generate_text
from tests.support.posts import EDITED_TEXT, ORIGINAL_TEXT, fetch_clusters, fetch_sources
from tests.support.proxy import run_before


@pytest.fixture
def low_burst_thresholds(monkeypatch):
    monkeypatch.setattr(bulk_load, "MIN_BURST_SIZE", 200)
    monkeypatch.setattr(bulk_load, "MIN_FILTERED_BATCH_SIZE", 1)
    monkeypatch.setattr(bulk_load, "MIN_BURST_RATE", 0)


def open_index(client, name, **options):
    return Index(client, name, batch_size=100, **options)


def fetch_refresh_interval(engine, name):
    return engine.run(resolve_indices(name)).indices[0].settings.get("index.refresh_interval")


@pytest.mark.parametrize("initial_interval", [None, "2s", "5001ms"])
def test_bulk_load_raises_default_refresh_interval_and_resets_it(
    proxy, engine, index_name, low_burst_thresholds, initial_interval
):
    index, observed_intervals = open_index(proxy.url, index_name), set()
    index.add({"text": ORIGINAL_TEXT})
    engine.send(Request("PUT", path(index_name, "_settings"), {"refresh_interval": initial_interval}))
    proxy.inject(
        run_before(lambda _: observed_intervals.add(fetch_refresh_interval(engine, index_name))),
        "_bulk",
        times=None,
    )
    index.ingest(list(generate_posts(600)))
    assert ("5001ms" in observed_intervals, fetch_refresh_interval(engine, index_name)) == (
        (False, "2s") if initial_interval == "2s" else (True, None)
    )


def test_first_load_matches_documents_of_concurrent_writer(proxy, engine, index_name, low_burst_thresholds):
    proxy.inject(
        run_before(lambda _: open_index(engine, index_name).add({"id": "other", "text": ORIGINAL_TEXT})),
        "_bulk",
    )
    documents = list(generate_posts(600))
    open_index(proxy.url, index_name).ingest(
        [*documents[:250], {"id": "a", "text": EDITED_TEXT}, *documents[250:]]
    )
    clusters = fetch_clusters(engine, index_name)
    assert clusters["a"] == clusters["other"]


def test_new_ids_are_written_without_being_read(proxy, engine, index_name):
    open_index(engine, index_name).ingest(list(generate_posts(100)))
    assert open_index(proxy.url, index_name).ingest(list(generate_posts(900, seed=1))).created == 900
    assert sum(request.target.startswith("/_mget") for request in proxy.requests) <= 3  # for the first batch


def test_collision_after_first_batch_keeps_both_posts_and_an_edit_replaces(engine, index_name):
    stored = [{"id": id, "text": f"{ORIGINAL_TEXT} {id}", "author": "first"} for id in ("1", "2", "3")]
    open_index(engine, index_name).ingest(stored)
    other_post = {"id": "1", "text": generate_text(1, seed=5), "author": "second"}
    edit = stored[1] | {"text": EDITED_TEXT}
    report = open_index(engine, index_name).ingest([*generate_posts(250), other_post, edit, stored[2]])
    assert (report.created, report.updated, report.unchanged, report.failed) == (251, 1, 1, 0)
    texts = {id: source["text"] for id, source in fetch_sources(engine, index_name).items() if "-" not in id}
    assert (texts.pop("1"), texts.pop("2"), texts.pop("3")) == (
        stored[0]["text"],
        EDITED_TEXT,
        stored[2]["text"],
    )
    assert list(texts.values()) == [other_post["text"]]
