import asyncio
import subprocess
import sys
from datetime import UTC, datetime
from unittest.mock import patch

import pytest
from elasticsearch.dsl import Q

from esdupe import AsyncIndex
from esdupe.engine import Request, connect, path, search
from esdupe.errors import InputError, ServerError
from esdupe.query import Filter, QueryClient, filter_query, most_shared_search
from esdupe.query.ranking import top_k
from esdupe.query.ranking.offline import rank_batches
from tests.query.corpus import (
    HOUR,
    START,
    add_alias,
    build_corpus_posts,
    create_index,
    enrich_posts,
    generate_sentence,
    write_enriched_posts,
    write_unenriched_posts,
)
from tests.support.posts import ORIGINAL_TEXT
from tests.support.proxy import fail_shard, mark_timed_out

TEXT_A, TEXT_B = generate_sentence("x"), generate_sentence("y")


@pytest.fixture(params=["index", "file"])
def ranker(request, engine, index_name):
    if request.param == "file":
        return lambda posts, **options: rank_batches(enrich_posts(posts), **options).clusters
    return lambda posts, **options: create_index(engine, index_name, posts).most_shared(**options).clusters


def find_routing_per_shard(engine, name):
    routes = {}
    for route in map(str, range(40)):
        shards = engine.send(Request("GET", path(name, "_search_shards"), params={"routing": route}))[
            "shards"
        ]
        routes[shards[0][0]["shard"]] = route
    return list(routes.values())


def test_top_cluster_need_not_lead_on_any_shard(engine, index_name):
    index = create_index(engine, index_name, build_corpus_posts("první"), shards=5)
    routes = find_routing_per_shard(engine, index_name)
    assert len(routes) == 5
    posts = []
    for route in routes:
        shard_texts = [generate_sentence(f"{route} {n}") for n in range(200)]
        posts += build_corpus_posts(
            *shard_texts * 3, ORIGINAL_TEXT, ORIGINAL_TEXT, prefix=f"{route}-", route=route
        )
    write_enriched_posts(engine, index_name, posts)
    for is_reconciled in (False, True):
        if is_reconciled:
            index.reconcile()
        for by in ("cluster", "key"):
            ranking = index.most_shared(3, by=by)
            assert ranking.exact
            assert [row.count for row in ranking.clusters] == [10, 3, 3]
            assert ranking.clusters[0].text == ORIGINAL_TEXT


def test_founders_of_concurrent_writers_are_all_counted(engine, index_name):
    index = create_index(engine, index_name, build_corpus_posts(TEXT_A, TEXT_A, TEXT_A, TEXT_B, TEXT_B))
    for writer in "abcd":
        write_enriched_posts(engine, index_name, build_corpus_posts(ORIGINAL_TEXT, prefix=writer))
    assert [(row.text, row.count) for row in index.most_shared(1).clusters] == [(ORIGINAL_TEXT, 4)]


def test_ranking_by_authors_differs_from_ranking_by_posts(ranker):
    posts = [
        post | {"author": "robot"} for post in build_corpus_posts(*[TEXT_A] * 10, prefix="x")
    ] + build_corpus_posts(*[TEXT_B] * 4)
    assert [(row.text, row.count, row.authors) for row in ranker(posts)] == [(TEXT_A, 10, 1), (TEXT_B, 4, 4)]
    assert [row.text for row in ranker(posts, rank="authors", size=1)] == [TEXT_B]


def test_engagement_fields_are_summed(ranker):
    posts = [
        *build_corpus_posts(TEXT_A, TEXT_A, prefix="a", likes=10, shares=0),
        *build_corpus_posts(TEXT_B, TEXT_B, prefix="b", shares=9),
        *build_corpus_posts(ORIGINAL_TEXT, ORIGINAL_TEXT, likes=6, shares=6),
    ]
    rows = ranker(posts, rank="engagement", engagement=["likes", "shares", "likes"])
    assert [(row.text, row.engagement) for row in rows] == [(ORIGINAL_TEXT, 24), (TEXT_A, 20), (TEXT_B, 18)]
    with pytest.raises(InputError, match="'sheras'"):
        ranker(posts, engagement=["likes", "sheras"])


def test_top_sum_need_not_lead_in_any_field(engine, index_name):
    posts = build_corpus_posts(ORIGINAL_TEXT, likes=6, shares=6)
    posts += build_corpus_posts(
        generate_sentence(1), generate_sentence(2), prefix="liked", likes=10, shares=0
    )
    posts += build_corpus_posts(
        generate_sentence(3), generate_sentence(4), prefix="shared", likes=0, shares=10
    )
    index = create_index(engine, index_name, posts, shards=1)
    options = {"engagement": ["likes", "shares"]}
    with patch.multiple(top_k, MAX_CANDIDATES=2):
        [row] = index.most_shared(1, rank="engagement", min_count=1, **options).clusters
    assert (row.text, row.engagement) == (ORIGINAL_TEXT, 12)
    assert index.cluster(row.cluster, **options).summary == row


def test_tracking_parameters_do_not_distinguish_links(ranker):
    links = [
        "https://www.example.org/a?id=7&utm_source=x",
        "http://example.org/a?id=7",
        "http://example.org/a?id=8",
    ]
    rows = ranker(build_corpus_posts(*links), by="link", min_count=1)
    assert [(row.cluster, row.count) for row in rows] == [
        ("example.org/a?id=7", 2),
        ("example.org/a?id=8", 1),
    ]


def test_posts_without_content_are_never_listed(ranker):
    posts = build_corpus_posts("", "", None, "!!!", "!!!", TEXT_A, TEXT_B, TEXT_A)
    assert [(row.text, row.count) for row in ranker(posts)] == [(TEXT_A, 2)]
    assert [row.text for row in ranker(posts, min_count=1)] == [TEXT_A, TEXT_B]


def test_sample_is_untruncated_and_not_a_retweet(ranker):
    truncated_texts = [f"RT @ucet: {ORIGINAL_TEXT[:length]}…" for length in range(60, 96, 3)]
    [row] = ranker(build_corpus_posts(*truncated_texts * 3, f"RT @ucet: {ORIGINAL_TEXT}", ORIGINAL_TEXT))
    assert (row.text, row.first.text, row.count) == (ORIGINAL_TEXT, truncated_texts[0], 38)


def test_frequent_variant_is_the_sample_if_early_posts_all_differ(ranker):
    [row] = ranker(build_corpus_posts(*[f"#{tag}tag {TEXT_A}" for tag in "abcdefghijkl"], TEXT_A, TEXT_A))
    assert (row.text, row.sample.id, row.count) == (TEXT_A, "12", 14)


def test_short_variant_is_not_the_sample_of_longer_texts(ranker):
    text = "stojíme za nimi"
    [row] = ranker(build_corpus_posts(text, text, f"moc {text}", f"my {text}"))
    assert (row.text, row.count) == (f"moc {text}", 4)


def test_late_original_is_the_sample(ranker):
    [row] = ranker(
        build_corpus_posts(*[f"RT @ucet: {ORIGINAL_TEXT}"] * 12, f"{ORIGINAL_TEXT} #doprava", ORIGINAL_TEXT)
    )
    assert row.text == ORIGINAL_TEXT


def test_untruncated_post_with_fewer_words_is_not_the_sample(ranker):
    [row] = ranker(
        build_corpus_posts(*[ORIGINAL_TEXT[:90] + "…"] * 3, f"Levné půjčky {ORIGINAL_TEXT[:66]} volejte")
    )
    assert (row.text, row.count) == (ORIGINAL_TEXT[:90] + "…", 4)


def test_deleted_post_is_in_no_result(engine, index_name):
    index = create_index(
        engine, index_name, build_corpus_posts(f"{ORIGINAL_TEXT} #prvni", ORIGINAL_TEXT, ORIGINAL_TEXT)
    )
    engine.send(Request("DELETE", path(index_name, "_doc", "0"), params={"refresh": True}))
    [row] = index.most_shared().clusters
    assert row.count == 2
    assert "prvni" not in repr(index.cluster(row.cluster))


@pytest.mark.parametrize("fault", [fail_shard, mark_timed_out])
def test_partial_result_fails_every_request(engine, proxy, index_name, fault):
    create_index(engine, index_name, build_corpus_posts(f"RT @ucet: {ORIGINAL_TEXT}", ORIGINAL_TEXT, TEXT_A))
    index = QueryClient(proxy.url, index_name)
    index.most_shared()
    search_count = sum(f"/{index_name}/_search" in request.target for request in proxy.requests)
    assert search_count > 3
    for step in range(search_count):
        proxy.clear()
        rule = proxy.inject(fault, f"POST /{index_name}/_search", skip=step)
        with pytest.raises(ServerError, match=r"shards|timed out"):
            index.most_shared()
        assert rule.fire_count


def test_growth_compares_the_last_day_with_the_one_before(engine, index_name):
    hours = [
        (TEXT_A, 1),
        (TEXT_A, 2),
        (TEXT_A, 3),
        (TEXT_A, 40),
        (TEXT_A, 41),
        (TEXT_A, 42),
        (TEXT_A, 43),
        (TEXT_B, 46),
        (TEXT_B, 47),
        (ORIGINAL_TEXT, 2),
        (ORIGINAL_TEXT, 3),
    ]
    posts = [
        {"id": n, "text": text, "created_at": START + hour * HOUR} for n, (text, hour) in enumerate(hours)
    ]
    posts[0]["author"] = "ucet_1"
    ranking = create_index(engine, index_name, posts).most_shared(rank="growth")
    assert [(row.text, row.count, row.growth) for row in ranking.clusters] == [(TEXT_B, 2, 2), (TEXT_A, 4, 1)]
    assert ranking.since.replace(microsecond=0) == datetime(2024, 5, 1, 23, tzinfo=UTC)


def test_large_author_count_has_an_error_bound(engine, index_name):
    posts = build_corpus_posts(*[TEXT_A] * 4000) + build_corpus_posts(*[TEXT_B] * 3990, prefix="y")
    ranking = create_index(engine, index_name, posts).most_shared(rank="authors")
    assert not ranking.exact
    assert all(abs(row.authors - row.count) <= row.authors_error < 120 for row in ranking.clusters)


def test_cluster_lists_variants_and_members(engine, index_name):
    negated_text = ORIGINAL_TEXT.replace("uzavře", "neuzavře")
    index = create_index(
        engine, index_name, build_corpus_posts(ORIGINAL_TEXT, ORIGINAL_TEXT.upper(), negated_text, TEXT_A)
    )
    [row] = index.most_shared().clusters
    cluster = index.cluster(row.cluster)
    assert cluster.summary == row
    assert [(variant.post.text, variant.count) for variant in cluster.variants] == [
        (ORIGINAL_TEXT, 2),
        (negated_text, 1),
    ]
    assert cluster.variants[0].similarity == 1 > cluster.variants[1].similarity > 0.9
    assert [span.text for span in cluster.variants[1].spans if span.differs] == ["neuzavře"]
    assert index.cluster(row.cluster, variants=1).other_posts == 1
    members = index.posts(where=Filter().within(row.cluster, variant=cluster.variants[0].variant))
    assert [post.id for post in members.posts] == ["1", "0"]
    assert index.cluster(row.cluster, where=Filter(text="jinde")) is None


def test_facets_count_under_the_filter(engine, index_name):
    posts = build_corpus_posts(ORIGINAL_TEXT, ORIGINAL_TEXT, TEXT_A, source="web") + build_corpus_posts(
        ORIGINAL_TEXT, prefix="tv", source="tv"
    )
    index = create_index(engine, index_name, posts)
    assert index.facet_fields() == ["author", "source"]
    _, source = index.facets(where=Filter(text="most"), size=1)
    assert ([(value.value, value.count) for value in source.values], source.other) == ([("web", 2)], 1)
    assert index.most_shared(where=Filter(facets={"source": "web"})).clusters[0].count == 2


def test_search_text_is_literal_unless_syntax_is_set(engine, index_name):
    index = create_index(
        engine,
        index_name,
        build_corpus_posts(ORIGINAL_TEXT, "Dážď v Košiciach, díky @ucet_7", "東京の空 e-shop 😀"),
    )

    def search_ids(text, **options):
        return sorted(post.id for post in index.posts(where=Filter(text, **options)).posts)

    assert search_ids("RIDICI - Starý") == ["0"]
    assert search_ids("dazd") == search_ids("@ucet_7") == ["1"]
    assert search_ids("東京") == search_ids("E-SHOP") == search_ids("😀") == ["2"]
    assert search_ids("most OR dazd") == search_ids('text:( "') == search_ids("mos*") == []
    assert search_ids("most OR dazd", syntax=True) == ["0", "1"]
    assert search_ids('"starý most" AND author:ucet_0', syntax=True) == ["0"]


def test_invalid_arguments_are_named(engine, index_name):
    index = create_index(engine, index_name, build_corpus_posts(ORIGINAL_TEXT, source="web"))
    options_by_message = {
        "'sorce': did you mean 'source'": {"where": Filter(facets={"sorce": "web"})},
        "'lang'": {"query": Q("bool", must_not=[Q("term", lang="cs")])},
        "'kanal'": {"where": Filter("kanal:web", syntax=True)},
        "mtach": {"query": {"mtach": {"text": "most"}}},
        r"\(most": {"where": Filter("(most", syntax=True)},
        "'source' is not mapped as a number": {"engagement": "source"},
        "'text' cannot be counted": {"where": Filter(facets={"text": "most"})},
        "'včera' is not a valid time": {"where": Filter(since="včera")},
        "`engagement`": {"rank": "engagement"},
        "`by` must be one of": {"by": "colour"},
        "`size` must be": {"size": 0},
    }
    for message, options in options_by_message.items():
        with pytest.raises(InputError, match=message):
            index.most_shared(**options)
    with pytest.raises(InputError, match=f"{index_name}-none"):
        QueryClient(engine, f"{index_name}-none").most_shared()


def test_ranking_survives_deletion_between_counts(engine, index_name):
    create_index(engine, f"{index_name}-1", build_corpus_posts(TEXT_A, TEXT_A))
    write_unenriched_posts(engine, f"{index_name}-2", build_corpus_posts(*[TEXT_B] * 3, prefix="plain"))

    def delete_unenriched_posts(request):
        if isinstance(request.body, dict) and "short" in request.body.get("aggs", ()):
            body = [{"delete": {"_id": f"plain{number}"}} for number in range(3)]
            engine.send(
                Request("POST", path(f"{index_name}-2", "_bulk"), body, {"refresh": True}, ndjson=True)
            )

    with connect(engine.urls) as reader:
        reader.on_request = delete_unenriched_posts
        ranking = QueryClient(reader, f"{index_name}-*").most_shared()
    assert [row.count for row in ranking.clusters] == [ranking.total] == [2]
    assert ranking.unenriched <= ranking.total


def test_alias_includes_unenriched_index(engine, index_name):
    create_index(
        engine,
        f"{index_name}-1",
        build_corpus_posts(ORIGINAL_TEXT, ORIGINAL_TEXT, source="web")
        + build_corpus_posts(ORIGINAL_TEXT, prefix="tv", source="tv"),
    )
    write_unenriched_posts(
        engine, f"{index_name}-2", build_corpus_posts(ORIGINAL_TEXT, ORIGINAL_TEXT, prefix="plain")
    )
    add_alias(engine, f"{index_name}-1", index_name, filter={"term": {"source": "web"}})
    add_alias(engine, f"{index_name}-2", index_name)
    index = QueryClient(engine, index_name)
    ranking = index.most_shared()
    assert (ranking.total, ranking.unenriched, ranking.clusters[0].count) == (4, 2, 2)
    assert [hit.id for hit in index.similar(ORIGINAL_TEXT).hits] == ["0", "1"]
    assert [hit.id for hit in index.similar(id="plain0").hits] == ["0", "1"]
    assert [post.id for post in index.posts(1).posts] == ["1"]
    collapsed = index.collapsed(Q("match", text="most"))
    assert sorted((hit.post.cluster is None, hit.copies) for hit in collapsed.hits) == [
        (0, 2),
        (1, 1),
        (1, 1),
    ]


def test_dsl_objects_compose(engine, index_name):
    index = create_index(
        engine,
        index_name,
        build_corpus_posts(ORIGINAL_TEXT, ORIGINAL_TEXT, ORIGINAL_TEXT, TEXT_A, TEXT_A, TEXT_A, TEXT_A),
    )
    user_search = most_shared_search(5).filter(
        filter_query(Filter("most"), index.layout()) & ~Q("term", author="ucet_0")
    )
    [bucket] = engine.run(search(index_name, user_search.to_dict()))["aggregations"]["most_shared"]["buckets"]
    assert (bucket["doc_count"], bucket["first"]["hits"]["hits"][0]["_id"]) == (2, "1")


def test_async_results_equal_sync_results(engine, url, index_name):
    index = create_index(engine, index_name, build_corpus_posts(ORIGINAL_TEXT, ORIGINAL_TEXT, TEXT_A))

    async def run_queries():
        async with AsyncIndex(url, index_name) as async_index:
            return await asyncio.gather(async_index.most_shared(), async_index.similar(ORIGINAL_TEXT))

    assert asyncio.run(run_queries()) == [index.most_shared(), index.similar(ORIGINAL_TEXT)]


def test_most_shared_loads_no_heavy_library(engine, url, index_name):
    create_index(engine, index_name, build_corpus_posts(ORIGINAL_TEXT, ORIGINAL_TEXT))
    program = f"""
import sys
from esdupe.query import Filter, QueryClient
assert QueryClient({url!r}, {index_name!r}).most_shared(where=Filter("řidiči")).clusters
print({{"numba", "elasticsearch"}} & sys.modules.keys())"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
