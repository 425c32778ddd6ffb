"""A collapsed search as the source of a results page."""

import random

import pytest
from elasticsearch.dsl import Search

from esdupe import Index
from esdupe.errors import InputError
from esdupe.query import collapse
from tests.support.posts import (
    ORIGINAL_TEXT,
    UNRELATED_TEXT,
    fetch_sources,
    index_documents,
    refresh_index,
)


def test_pages_equal_a_collapse_of_all_hits(monkeypatch, engine, index_name):
    generator, index = random.Random(1), Index(engine, index_name, shards=2)
    texts = [generator.randbytes(20).hex(" ", 4) for _ in range(25)]
    chosen = generator.choices(texts, weights=[40] + [1] * 24, k=120)
    index.ingest([{"id": str(n), "text": text, "rank": n * 37 % 127} for n, text in enumerate(chosen)])
    index_documents(
        engine, index_name, {f"new{n}": {"text": texts[0], "rank": n * 40.5 + 0.25} for n in range(3)}
    )
    groups = {}
    for id, source in sorted(fetch_sources(engine, index_name).items(), key=lambda item: item[1]["rank"]):
        groups.setdefault(source.get("dupe", {}).get("cluster", id), []).append(id)
    expected = [(ids[0], len(ids)) for ids in groups.values()]

    def collect_pages(search):
        hits, offset = [], 0
        while offset is not None:
            page = index.collapsed(search, 4, offset=offset)
            hits, offset = hits + [(hit.id, hit.copies) for hit in page.hits], page.next_offset
            assert page.hits and page.total == 123
        return hits, page.note

    search = Search().sort("rank")
    assert collect_pages(search) == (expected, None)
    tied_hits, _ = collect_pages({"match_all": {}})
    assert tied_hits == [(hit.id, hit.copies) for hit in index.collapsed({"match_all": {}}, 100).hits]
    assert [(hit.id, hit.copies) for hit in index.collapsed(search[3:5]).hits] == expected[3:5]
    assert len(index.collapsed({"size": 2}).hits) == 20
    assert index.collapsed(search, offset=500).hits == []
    monkeypatch.setattr(collapse, "MAX_RESULT_WINDOW", 10)
    assert collect_pages(search) == (expected[:10], "only the first 10 hits can be listed")


def test_highlights_are_escaped_and_aggregations_ignore_the_post_filter(engine, index_name):
    index = Index(engine, index_name)
    posts = [(f"<script>a</script> {ORIGINAL_TEXT}", "news")] * 2 + [(f"most {UNRELATED_TEXT}", "forum")]
    index.ingest([{"text": text, "source": source} for text, source in [*posts, (UNRELATED_TEXT, "news")]])
    refresh_index(engine, index_name)
    search = Search().query("match", text="most").post_filter("term", source="news")
    search = search.highlight("text", "source", number_of_fragments=0)
    search.aggs.bucket("sources", "terms", field="source")
    page = index.collapsed(search)
    [hit] = page.hits
    assert (hit.copies, page.total, hit.score > 0, list(hit.highlights)) == (2, 2, True, ["text"])
    assert hit.highlights["text"][0].startswith("&lt;script&gt;")
    assert "starý <em>most</em>" in hit.highlights["text"][0]
    buckets = page.aggregations["sources"]["buckets"]
    assert [(bucket["key"], bucket["doc_count"]) for bucket in buckets] == [("news", 2), ("forum", 1)]
    for body in ({"from": -1}, {"from": "2"}, {"from": 0, "size": None}, {"from": 0, "suggest": {}}):
        with pytest.raises(InputError, match=r"`offset`|`size`|remove suggest"):
            index.collapsed(body)
    with pytest.raises(InputError, match="query is invalid"):
        index.collapsed({"aggs": {"a": {"unknown": {}}}})
