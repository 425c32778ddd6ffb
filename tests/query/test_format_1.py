"""Queries of format 1. format_1.jsonl holds the mapping and then the documents that esdupe 0.1.0 wrote."""

import csv
import json
from pathlib import Path

import pytest

from esdupe import Index
from esdupe.engine import Request, path
from esdupe.query import Filter
from esdupe.schema.dupe import load_dupe_mapping
from tests.query.corpus import build_corpus_posts, create_index, write_enriched_posts, write_unenriched_posts

MAPPING, *DOCUMENTS = map(json.loads, Path(__file__).with_name("format_1.jsonl").read_bytes().splitlines())
BRIDGE_TEXT, RAIN_TEXT = DOCUMENTS[0]["text"], "Večer má v celém kraji silně pršet"
FORMAT_1_ROWS = [(BRIDGE_TEXT, 4), ("Díky moc", 3), ("[deleted]", 2)]
NEW_POSTS = build_corpus_posts(*[RAIN_TEXT] * 5, *["Ano"] * 6, *["[removed]"] * 7)


@pytest.fixture
def index(engine, index_name):
    engine.send(Request("PUT", path(index_name), {"mappings": MAPPING}))
    write_unenriched_posts(engine, index_name, DOCUMENTS)
    return Index(engine, index_name)


def summarize_rows(ranking):
    return [(row.text, row.count) for row in ranking.clusters]


def test_format_1_is_ranked_without_word_minimum(index):
    ranking = index.most_shared()
    assert summarize_rows(ranking) == FORMAT_1_ROWS
    assert (ranking.total, ranking.unmigrated, ranking.too_short) == (10, 9, 1)
    assert summarize_rows(index.most_shared(min_authors=2)) == FORMAT_1_ROWS[:1]
    assert summarize_rows(index.most_shared(where=Filter("mesto"))) == FORMAT_1_ROWS[:1]
    assert [row.cluster for row in index.most_shared(by="link").clusters] == ["example.org/most"]


def test_format_1_supports_details_paging_and_export(index, tmp_path):
    [row] = index.most_shared(1).clusters
    assert [variant.count for variant in index.cluster(row.cluster).variants] == [4]
    where = Filter().within(row.cluster)
    first_page = index.posts(3, where=where)
    posts = first_page.posts + index.posts(3, where=where, cursor=first_page.cursor).posts
    assert [post.id for post in posts] == ["old3", "old2", "old1", "old0"]
    assert index.export(tmp_path / "posts.jsonl").rows == 10
    index.export(tmp_path / "clusters.csv", what="clusters")
    rows = list(csv.DictReader((tmp_path / "clusters.csv").read_text("utf-8-sig").splitlines()))
    assert [(row["text"], int(row["count"])) for row in rows[:3]] == FORMAT_1_ROWS


@pytest.mark.parametrize("is_migrating", [False, True])
def test_word_minimum_applies_to_format_2_posts_of_mixed_layout(index, engine, index_name, is_migrating):
    if is_migrating:
        meta = {"esdupe": MAPPING["_meta"]["esdupe"] | {"format": 2, "migrating": True}}
        engine.send(Request("PUT", path(index_name, "_mapping"), load_dupe_mapping() | {"_meta": meta}))
        write_enriched_posts(engine, index_name, NEW_POSTS)
    else:
        create_index(engine, f"{index_name}-2", NEW_POSTS)
    mixed_index = Index(engine, f"{index_name}*")
    ranking = mixed_index.most_shared()
    assert summarize_rows(ranking) == [(RAIN_TEXT, 5), *FORMAT_1_ROWS]
    assert (ranking.total, ranking.unmigrated, ranking.too_short) == (28, 9, 14)
    for syntax in (False, True):
        totals = [mixed_index.posts(where=Filter(word, syntax=syntax)).total for word in ("mesto", "prset")]
        assert totals == [4, 5]
    assert mixed_index.posts(where=Filter("-mesto -prset", syntax=True)).total == 19
