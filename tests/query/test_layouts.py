"""Queries and exports through aliases, over mixed indices, and with unusual mappings and settings."""

import json
from unittest.mock import patch

import pytest

from esdupe.engine import Request, fetch_server_info, path
from esdupe.errors import InputError
from esdupe.query import Filter, QueryClient
from esdupe.query.export import export
from esdupe.query.ranking import top_k
from tests.query.corpus import (
    add_alias,
    build_corpus_posts,
    create_index,
    generate_sentence,
    write_enriched_posts,
    write_unenriched_posts,
)
from tests.support.posts import EDITED_TEXT, ORIGINAL_TEXT, UNRELATED_TEXT

LINKED_TEXT = f"{ORIGINAL_TEXT} https://example.org/most"


def get_mappings(engine, name):
    return engine.send(Request("GET", path(name, "_mapping")))[name]["mappings"]


def put_index(engine, name, mappings=None, **settings):
    body = {"mappings": mappings or {}, "settings": {"number_of_replicas": 0, **settings}}
    engine.send(Request("PUT", path(name), body))


def list_ids(index, **facets):
    return sorted(post.id for post in index.posts(where=Filter(facets=facets)).posts)


def export_rows(index, directory, **options):
    output_path = export(index, directory / "rows.jsonl", **options).path
    return [json.loads(line) for line in output_path.read_text().splitlines()]


def test_empty_facet_condition_matches_nothing(engine, index_name):
    index = create_index(engine, index_name, build_corpus_posts(ORIGINAL_TEXT, client="a"), shards=1)
    for value in ([], (), set(), frozenset(), {}.keys(), None, [None], ""):
        assert list_ids(index, client=value) == []
    assert list_ids(index, client=frozenset("a")) == list_ids(index, client=[None, "a"]) == ["0"]


@pytest.mark.parametrize("has_unenriched_index", [False, True])
def test_filtered_alias_applies_to_every_read(engine, proxy, index_name, tmp_path, has_unenriched_index):
    own_posts = build_corpus_posts(ORIGINAL_TEXT, ORIGINAL_TEXT, EDITED_TEXT, prefix="a", client="a")
    other_posts = build_corpus_posts(ORIGINAL_TEXT, UNRELATED_TEXT, prefix="b", client="b")
    writer = create_index(engine, f"{index_name}-1", own_posts + other_posts, shards=2)
    if has_unenriched_index:
        put_index(engine, f"{index_name}-0")
    client_field = writer.layout().indices[0].fields["client"]
    filter_field = "client" if client_field["type"] == "keyword" else "client.keyword"
    add_alias(engine, f"{index_name}-*", index_name, filter={"term": {filter_field: "a"}})
    with QueryClient(proxy.url, index_name) as index:
        [row] = index.most_shared(min_count=1).clusters
        assert row.count == index.cluster(row.cluster).summary.count == 3
        assert list_ids(index) == ["a0", "a1", "a2"]
        assert index.post("b0") is None
        assert [value.value for value in index.facets(["client"])[0].values] == ["a"]
        assert [hit.copies for hit in index.collapsed({"match_all": {}}).hits] == [3]
        for method in ("near", "simhash", "mlt", "fuzzy"):
            hits = index.similar(ORIGINAL_TEXT, method=method, distinct=True, size=2).hits
            assert (hits[0].id, hits[0].copies) == ("a0", 2)
            assert [hit.id for hit in hits[1:]] in ([], ["a2"])
        assert [hit.id for hit in index.similar(ORIGINAL_TEXT, distinct=True, size=2).hits] == ["a0", "a2"]
        assert [hit.id for hit in index.similar(id="a0").hits] == ["a1", "a2"]
        with pytest.raises(InputError, match="no post with the id 'b0'"):
            index.similar(id="b0")
        assert [row["client"] for row in export_rows(index, tmp_path)] == ["a"] * 3
        assert [row["count"] for row in export_rows(index, tmp_path, what="clusters")] == [3]
        mark = index.mark()
        writer.ingest(build_corpus_posts(ORIGINAL_TEXT, prefix="c", client="b"))
        assert index.new_since(mark) == 0
    # Concrete names would overflow the request line, and need privileges of their own.
    assert not [request.target for request in proxy.requests if f"{index_name}-" in request.target]


def test_closed_index_behind_alias_is_named(engine, index_name, tmp_path):
    create_index(engine, f"{index_name}-1", build_corpus_posts(ORIGINAL_TEXT), shards=1)
    put_index(engine, f"{index_name}-2")
    add_alias(engine, f"{index_name}-*", index_name)
    engine.send(Request("POST", path(f"{index_name}-2", "_close")))
    index = QueryClient(engine, index_name)
    for run_query in (index.most_shared, lambda: export_rows(index, tmp_path)):
        with pytest.raises(InputError, match=f"index '{index_name}-2' is closed"):
            run_query()


def test_facet_condition_matches_nested_field(engine, index_name):
    create_index(engine, f"{index_name}-source", build_corpus_posts(ORIGINAL_TEXT), shards=1)
    mappings = get_mappings(engine, f"{index_name}-source")
    for object_type in ("nested", "object"):
        name = f"{index_name}-posts-{object_type}"
        properties = {"name": {"type": "keyword"}, "score": {"type": "long"}}
        mappings["properties"]["tags"] = {"type": object_type, "properties": properties}
        put_index(engine, name, mappings)
        posts = build_corpus_posts(ORIGINAL_TEXT, EDITED_TEXT, prefix=object_type)
        posts[0]["tags"] = [{"name": "x", "score": 1}, {"name": "y", "score": 2}]
        write_enriched_posts(engine, name, posts)
    mixed_index = QueryClient(engine, f"{index_name}-posts-*")
    assert list_ids(mixed_index, **{"tags.name": "y"}) == ["nested0", "object0"]
    index = QueryClient(engine, f"{index_name}-posts-nested")
    assert list_ids(index, **{"tags.name": "y"}) == ["nested0"]
    for run_query in (
        lambda: index.facets(["tags.name"]),
        lambda: index.most_shared(engagement="tags.score"),
        lambda: index.posts(query={"term": {"tags.name": "x"}}),
    ):
        with pytest.raises(InputError, match="inside the nested object 'tags'"):
            run_query()


def test_collapsed_search_ends_if_cluster_is_only_in_source(engine, index_name):
    create_index(engine, f"{index_name}-1", build_corpus_posts(UNRELATED_TEXT), shards=1)
    put_index(engine, f"{index_name}-2", {"dynamic": False})
    posts = [{"id": f"u{n}", "text": "x", "dupe": {"cluster": "0" * 16}} for n in range(10)]
    write_unenriched_posts(engine, f"{index_name}-2", posts)
    matches = QueryClient(engine, f"{index_name}-*").collapsed({"match_all": {}}, 3)
    assert (matches.total, [hit.copies for hit in matches.hits]) == (11, [1, 1, 1])


def test_engagement_ranking_is_exact_with_search_slices(engine, index_name):
    """The top cluster is outside the candidates of each segment, which is a slice on OpenSearch 3."""
    create_index(engine, f"{index_name}-source", build_corpus_posts("x", likes=1), shards=1)
    settings = {"number_of_shards": 1}
    server_info = engine.run(fetch_server_info())
    if server_info.is_opensearch and server_info.version >= (3,):
        settings |= {"search.concurrent_segment_search.mode": "all", "search.concurrent.max_slice_count": 4}
    put_index(engine, index_name, get_mappings(engine, f"{index_name}-source"), **settings)
    for segment in range(4):
        texts = [generate_sentence(f"{segment} {n}") for n in range(12)]
        posts = build_corpus_posts(*texts, ORIGINAL_TEXT, prefix=f"{segment}-", likes=100)
        posts[0]["likes"], posts[-1]["likes"] = 300, 90
        write_enriched_posts(engine, index_name, posts)
    with patch.object(top_k, "MIN_CANDIDATES", 10):
        ranking = QueryClient(engine, index_name).most_shared(
            1, rank="engagement", engagement="likes", min_count=1
        )
    assert [row.engagement for row in ranking.clusters] == [360]


@pytest.mark.vectors
def test_synthetic_source_gives_same_results(engine, index_name, tmp_path):
    create_index(engine, f"{index_name}-source", build_corpus_posts("x"), shards=1)
    mappings = get_mappings(engine, f"{index_name}-source")
    results = []
    for mode in ("stored", "synthetic"):
        name = f"{index_name}-{mode}"
        put_index(engine, name, mappings, **{"mapping.source.mode": mode})
        write_enriched_posts(engine, name, build_corpus_posts(LINKED_TEXT, LINKED_TEXT, EDITED_TEXT))
        index = QueryClient(engine, name)
        [row] = index.most_shared().clusters
        posts = [row.first, row.sample, *index.posts().posts]
        posts += [hit.post for hit in index.similar(id="0", rerank="levenshtein").hits]
        posts += [variant.post for variant in index.cluster(row.cluster).variants]
        results.append(
            (
                [(post.id, post.text, post.time, post.links) for post in posts],
                export_rows(index, tmp_path, what="clusters"),
                export(index, tmp_path / "posts.parquet").rows,
            )
        )
    assert isinstance(export_rows(index, tmp_path)[0]["dupe"]["time"], str)
    assert results[0] == results[1]


def remove_index_settings(request, forward):
    status, body = forward()
    indices = {name: index | {"settings": {}} for name, index in json.loads(body).items()}
    return status, json.dumps(indices).encode()


@pytest.mark.vectors
def test_serverless_queries_need_no_settings_or_sequence_numbers(engine, proxy, index_name, tmp_path):
    create_index(engine, index_name, build_corpus_posts(UNRELATED_TEXT, likes=1))
    posts = build_corpus_posts(*[ORIGINAL_TEXT] * 5, EDITED_TEXT, prefix="p", created_at=10**12, likes=2)
    write_enriched_posts(engine, index_name, posts)
    proxy.inject(remove_index_settings, f"GET /{index_name}?", times=None)
    root = {"tagline": "You Know, for Search", "version": {"number": "8.11.0", "build_flavor": "serverless"}}
    proxy.inject(
        lambda *_: (200, json.dumps(root).encode()), lambda request: request.target == "/", times=None
    )
    with QueryClient(proxy.url, index_name) as index:
        assert [row.count for row in index.most_shared().clusters] == [6]
        assert index.most_shared(rank="engagement", engagement="likes").clusters[0].engagement == 12
        pages = [index.posts(2)]
        while pages[-1].cursor:
            pages.append(index.posts(2, cursor=pages[-1].cursor))
        ids = sorted(post.id for page in pages for post in page.posts)
        assert ids == ["0", *(post["id"] for post in posts)]
        assert index.similar(id="p0").total == 5
        assert index.new_since(index.mark()) == 0
        assert len(export_rows(index, tmp_path)) == 7
    for request in proxy.requests:
        assert b"_seq_no" not in request.body
        assert not any(api in request.target for api in ("_stats", "_nodes", "_cluster"))


def test_export_of_many_shards_stays_below_scroll_context_limit(engine, index_name, tmp_path):
    create_index(engine, f"{index_name}-0", build_corpus_posts(*[ORIGINAL_TEXT] * 9), shards=4)
    put_index(engine, f"{index_name}-1", number_of_shards=124)
    assert len(export_rows(QueryClient(engine, f"{index_name}-*"), tmp_path)) == 9


@pytest.mark.vectors
def test_export_includes_vectors(engine, index_name, tmp_path):
    create_index(engine, f"{index_name}-source", build_corpus_posts("x"), shards=1)
    mappings = get_mappings(engine, f"{index_name}-source")
    mappings["properties"]["embedding"] = {"type": "dense_vector", "dims": 2, "similarity": "l2_norm"}
    put_index(engine, index_name, mappings)
    write_enriched_posts(engine, index_name, build_corpus_posts(ORIGINAL_TEXT, embedding=[0.5, 2.0]))
    [row] = export_rows(QueryClient(engine, index_name), tmp_path)
    assert row["embedding"] == [0.5, 2.0]
