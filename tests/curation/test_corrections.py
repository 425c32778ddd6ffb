import asyncio
from unittest.mock import patch

import pytest

from esdupe import AsyncIndex, Fields, Index
from esdupe.engine import Request, path
from esdupe.errors import InputError, ServerError
from esdupe.query import Filter
from esdupe.query.curation import edits
from tests.query.corpus import add_alias, build_corpus_posts, create_index, generate_sentence
from tests.support.drawing import draw_scene
from tests.support.posts import EDITED_TEXT, ORIGINAL_TEXT, refresh_index
from tests.support.proxy import drop_response, respond_with_error, run_before

TEXTS = [generate_sentence(seed) for seed in range(3)]
POSTS = [
    *build_corpus_posts(*[TEXTS[0]] * 4, *[f"{TEXTS[1]} https://example.org/a"] * 3, prefix="a", tenant="a"),
    *build_corpus_posts(*[TEXTS[2]] * 2, prefix="b", tenant="b"),
]


@pytest.fixture
def index(engine, index_name):
    return create_index(engine, index_name, POSTS, shards=2)


@pytest.fixture
def ids(index):
    return [row.cluster for row in index.most_shared().clusters]


def list_counts(index, **options):
    return [row.count for row in index.most_shared(**options).clusters]


def delete_posts(index, *post_ids):
    for post_id in post_ids:
        index.engine.send(Request("DELETE", path(index.name, "_doc", post_id), params={"refresh": True}))


def create_isolated_writers(engine, name, warm_up, **options):
    engine.send(Request("PUT", path(name), {"settings": {"refresh_interval": "-1"}}))
    writers = [Index(engine, name, **options) for _ in range(2)]
    for writer in writers:
        writer.enrich(warm_up)
    return writers


def test_merged_row_agrees_in_ranking_details_posts_and_list(index, ids):
    index.label_row(ids[1], "  Žďár\n<b> ")
    [correction] = index.merge_rows([ids[2], ids[1]])
    row = index.most_shared().clusters[0]
    assert (row.cluster, row.count, row.label, row.members) == (ids[2], 5, "Žďár <b>", [ids[2], ids[1]])
    assert (correction.count, correction.text, index.list_corrections()) == (5, row.text, [correction])
    assert row.text == TEXTS[2]
    assert index.cluster(ids[1]).summary.count == 5
    assert index.posts(where=Filter().within(index.fetch_row_members(ids[1]))).total == 5
    assert [correction.count for correction in index.unmerge_rows(ids[2])] == [2, 3]


def test_muted_link_is_named_by_url_and_leaves_texts_ranked(index):
    [correction] = index.mute_rows("https://example.org/a?utm_source=x", by="link")
    assert (correction.cluster, correction.muted) == ("example.org/a", True)
    assert (list_counts(index, by="link"), list_counts(index)) == ([], [4, 3, 2])
    assert index.cluster("example.org/a", by="link").muted


def test_corrections_belong_to_queried_name(engine, index, ids):
    for alias, tenant in (("first", "a"), ("second", "a"), ("third", "b")):
        add_alias(engine, index.name, f"{index.name}-{alias}", filter={"term": {"tenant": tenant}})
    first, second, third = (Index(engine, f"{index.name}-{alias}") for alias in ("first", "second", "third"))
    first.mute_rows(ids[0])
    assert (list_counts(first), list_counts(second), list_counts(index)) == ([3], [4, 3], [4, 3, 2])
    assert second.list_corrections() == index.list_corrections() == []
    with pytest.raises(InputError, match="no post in"):
        third.mute_rows(ids[0])


def test_recreated_index_has_no_corrections(engine, index, ids):
    index.mute_rows(ids[0])
    engine.send(Request("DELETE", path(index.name)))
    index = create_index(engine, index.name, POSTS)
    assert list_counts(index) == [4, 3, 2]
    index.mute_rows(ids[1])
    assert list_counts(index) == [4, 2]


def test_alias_keeps_corrections_when_its_indices_are_replaced(engine, index_name):
    engine.send(Request("PUT", path(f"{index_name}-1"), {"aliases": {index_name: {"is_write_index": True}}}))
    index = create_index(engine, index_name, POSTS)
    index.mute_rows(index.most_shared().clusters[0].cluster)
    engine.send(Request("POST", path(index_name, "_rollover")))
    create_index(engine, index_name, [post | {"id": f"new-{post['id']}"} for post in POSTS])
    engine.send(Request("DELETE", path(f"{index_name}-1")))
    assert list_counts(index) == [3, 2]


def test_corrections_survive_deleted_posts(index, ids):
    index.merge_rows([ids[2], ids[0]])
    delete_posts(index, "b0", "b1", "a0")
    assert {row.cluster: row.count for row in index.most_shared().clusters} == {ids[2]: 3, ids[1]: 3}
    index.unmerge_rows(ids[2])
    assert index.list_corrections() == []


def test_label_follows_reconcile_after_its_most_frequent_text_is_deleted(engine, index_name):
    writers = create_isolated_writers(engine, index_name, {"text": TEXTS[0]})
    new_id = writers[0].add({"id": "0", "text": EDITED_TEXT}).cluster
    for number, text in enumerate([ORIGINAL_TEXT, ORIGINAL_TEXT, f"{ORIGINAL_TEXT} #most"], 1):
        old_id = writers[1].add({"id": str(number), "text": text}).cluster
    refresh_index(engine, index_name)
    index = writers[0]
    index.label_row(old_id, "Most")
    delete_posts(index, "1", "2")
    assert index.reconcile().merged == 1
    assert [(row.cluster, row.label) for row in index.most_shared().clusters] == [(new_id, "Most")]
    assert [correction.cluster for correction in index.mute_rows(old_id)] == [new_id]


def test_muted_image_follows_reconcile(engine, index_name, tmp_path):
    for seed, name in enumerate(["warm-up", "original", "other"]):
        draw_scene(seed).save(tmp_path / f"{name}.png")
    draw_scene(1).reduce(2).save(tmp_path / "copy.jpg", quality=60)
    options = {"fields": Fields(image="image"), "image_root": tmp_path}
    writers = create_isolated_writers(engine, index_name, {"image": "warm-up.png"}, **options)
    writers[0].add({"id": "1", "image": "original.png"})
    writers[1].add({"id": "2", "image": ["other.png", "copy.jpg"]})
    refresh_index(engine, index_name)
    index = writers[0]
    other_id, old_id = index.post("2").image_clusters
    index.mute_rows(old_id, by="image")
    assert index.reconcile().merged == 1
    assert [row.cluster for row in index.most_shared(by="image", min_count=1).clusters] == [other_id]


def test_concurrent_edit_and_lost_response_lose_nothing(proxy, index, ids):
    proxy.inject(run_before(lambda _: index.mute_rows(ids[0])), "PUT /esdupe-state/_doc")
    with Index(proxy.url, index.name) as other:
        other.label_row(ids[1], "second")
        proxy.inject(drop_response, "PUT /esdupe-state/_doc")
        other.mute_rows(ids[2])
    assert [(row.cluster, row.muted, row.label) for row in index.list_corrections()] == [
        (ids[0], True, None),
        (ids[1], False, "second"),
        (ids[2], True, None),
    ]


def test_unreadable_corrections_are_never_silent(proxy, index, ids):
    index.mute_rows(ids[0])
    proxy.inject(respond_with_error(403), "/esdupe-state/", times=None)
    with Index(proxy.url, index.name) as reader:
        ranking = reader.most_shared()
        assert (len(ranking.clusters), ranking.corrections_unreadable) == (3, True)
        for operation in (reader.list_corrections, lambda: reader.unmute_rows(ids[0])):
            with pytest.raises(ServerError):
                operation()


def test_invalid_corrections_are_rejected_unstored(index, ids):
    operations = {
        "no post in": lambda: index.mute_rows([ids[0], "0" * 16]),
        "between 1 and 1,000 ids": lambda: index.mute_rows([]),
        "`by` must be": lambda: index.mute_rows(ids[0], by="story"),
        "at most 200": lambda: index.label_row(ids[0], "a" * 201),
        "control characters": lambda: index.label_row(ids[0], "\x1b[2J"),
        "two different ids": lambda: index.merge_rows([ids[0], ids[0]]),
        "can have 1 members": lambda: index.merge_rows(ids[:2]),
    }
    with patch.multiple(edits, MAX_ROW_MEMBERS=1):
        for message, operation in operations.items():
            with pytest.raises(InputError, match=message):
                operation()
    assert index.list_corrections() == []
    index.mute_rows(ids[:2])
    with patch.multiple(edits, MAX_CORRECTED_KEYS=2), pytest.raises(InputError, match="remove some first"):
        index.label_row(ids[2], "third")


def test_async_index_corrects(url, index, ids):
    async def mute_and_list():
        async with AsyncIndex(url, index.name) as async_index:
            await async_index.mute_rows(ids[0])
            return await async_index.list_corrections()

    assert [(row.cluster, row.muted, row.count) for row in asyncio.run(mute_and_list())] == [
        (ids[0], True, 4)
    ]
