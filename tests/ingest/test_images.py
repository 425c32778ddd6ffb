import base64

import pytest
from PIL import Image

from esdupe import Fields, Index
from esdupe.engine import Request, path
from tests.support.drawing import draw_scene, encode_image
from tests.support.posts import ORIGINAL_TEXT, fetch_sources, index_documents


@pytest.fixture
def image_directory(tmp_path):
    for name, image in {
        "a.jpg": draw_scene(1),
        "small.jpg": draw_scene(1).resize((300, 225)),
        "b.jpg": draw_scene(2),
        "red.jpg": Image.new("RGB", (64, 64), "red"),
    }.items():
        (tmp_path / name).write_bytes(encode_image(image))
    (tmp_path / "truncated.jpg").write_bytes(encode_image(draw_scene(3))[:2000])
    return tmp_path


def open_image_index(engine, name, image_directory):
    return Index(engine, name, fields=Fields(image="image"), image_root=image_directory)


def fetch_image_clusters(engine, name):
    return {id: source["dupe"].get("image_cluster") for id, source in fetch_sources(engine, name).items()}


def test_images_cluster_across_runs(engine, index_name, image_directory):
    open_image_index(engine, index_name, image_directory).ingest(
        [{"id": "1", "text": ORIGINAL_TEXT, "image": "a.jpg"}, {"id": "2", "image": "red.jpg"}]
    )
    base64_image = base64.b64encode((image_directory / "small.jpg").read_bytes()).decode()
    later_documents = [
        {"id": "3", "image": base64_image},
        {"id": "4", "image": ["b.jpg", "red.jpg", "small.jpg"]},
        {"id": "5", "text": ORIGINAL_TEXT},
    ]
    assert (
        Index(engine, index_name, image_root=image_directory)
        .ingest(later_documents, reconcile=False)
        .failures
        == []
    )
    clusters = fetch_image_clusters(engine, index_name)
    assert clusters["1"] == clusters["3"] == clusters["4"][2]
    assert len({clusters["1"], clusters["2"], *clusters["4"]}) == 4
    assert clusters["5"] is None


def test_post_is_stored_without_its_unreadable_image(engine, index_name, image_directory):
    documents = [
        {"id": name, "text": ORIGINAL_TEXT, "image": name}
        for name in ("truncated.jpg", "missing.jpg", "../outside.jpg")
    ]
    report = open_image_index(engine, index_name, image_directory).ingest(documents)
    assert (report.created, report.failed) == (3, 3)
    assert all(
        "key" in source["dupe"] and "image_hash" not in source["dupe"]
        for source in fetch_sources(engine, index_name).values()
    )


def test_images_are_added_to_enriched_index_and_loaded_once(engine, index_name, image_directory):
    index_documents(
        engine,
        index_name,
        {1: {"text": ORIGINAL_TEXT, "image": "a.jpg"}, 2: {"text": "jiný", "image": "small.jpg"}},
    )
    Index(engine, index_name).backfill()
    assert open_image_index(engine, index_name, image_directory).backfill().updated == 2
    (image_directory / "a.jpg").unlink()
    engine.send(Request("POST", path(index_name, "_update", "1"), {"doc": {"text": "upraveno"}}))
    report = Index(engine, index_name, image_root=image_directory).backfill()
    assert (report.updated, report.failures) == (1, [])
    first, second = fetch_image_clusters(engine, index_name).values()
    assert first == second is not None


def test_reconcile_merges_image_clusters_of_concurrent_writers(engine, index_name, image_directory):
    engine.send(Request("PUT", path(index_name), {"settings": {"refresh_interval": "-1"}}))
    writers = [open_image_index(engine, index_name, image_directory) for _ in range(2)]
    for writer in writers:
        writer.enrich({"image": "red.jpg"})
    writers[0].add({"id": "1", "image": "a.jpg"})
    writers[1].add({"id": "2", "image": ["b.jpg", "small.jpg"]})
    assert writers[0].reconcile().merged == 1
    clusters = fetch_image_clusters(engine, index_name)
    assert clusters["2"][0] != clusters["1"] == clusters["2"][1]
