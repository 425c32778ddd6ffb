"""Every ranking strategy, and the SimHash search, compared with brute force on two sharded indices."""

import uuid
from collections import defaultdict
from unittest.mock import patch

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from esdupe.engine import Request, path
from esdupe.indices.summaries import bounds, builder
from esdupe.query import Filter, QueryClient
from esdupe.query.ranking import bucket_stats, top_k, upper_bounds
from esdupe.query.ranking.offline import rank_batches
from esdupe.query.similarity import verification
from esdupe.text.signatures import simhash
from tests.query.corpus import (
    HOUR,
    START,
    add_alias,
    create_index,
    enrich_posts,
    fetch_stored_posts,
    generate_random_posts,
    generate_short_posts,
    write_enriched_posts,
)

DUPE_KEYS = {"cluster": "cluster", "key": "key", "ngram_key": "ngram_key", "link": "links"}


@pytest.fixture(scope="module")
def corpora(engine):
    """An alias and one of its two indices, with founders in both, after the checkpoint and deleted."""
    name = f"test-{uuid.uuid4().hex[:12]}"
    create_index(engine, f"{name}-1", generate_random_posts(1, 700) + generate_short_posts(7, 200), shards=5)
    create_index(engine, f"{name}-2", generate_random_posts(2, 300), shards=2)
    for seed in (3, 4, 5):
        write_enriched_posts(engine, f"{name}-1", generate_random_posts(seed, 30))
    for n in range(8):
        engine.send(Request("DELETE", path(f"{name}-1", "_doc", f"1-{n}"), params={"refresh": n == 7}))
    engine.send(Request("POST", path(f"{name}-1", "_refresh")))
    add_alias(engine, f"{name}-*", name)
    yield {
        index: (QueryClient(engine, index), fetch_stored_posts(engine, index))
        for index in (name, f"{name}-1")
    }
    engine.send(Request("DELETE", path(f"{name}-1,{name}-2")))


filters = st.builds(
    lambda hours, sources, word, likes: Filter(
        text=word,
        query=likes and {"range": {"likes": {"gte": likes}}},
        since=hours and START + hours[0] * HOUR,
        until=hours and START + sum(hours) * HOUR,
        facets={} if sources is None else {"source": sources},
    ),
    st.none() | st.tuples(st.integers(0, 80), st.integers(1, 60)),
    st.none() | st.lists(st.sampled_from(["web", "forum", "tv"]), max_size=2),
    st.sampled_from(["", "", "", "SNAD"]),
    st.sampled_from([None, None, 1]),
)
min_word_counts = st.sampled_from([0, 1, 3, 4, 4, 5, 31])
min_author_counts = st.sampled_from([1, 1, 2, 3, 8])


def filter_posts(posts, where, shift=0):
    return [
        post
        for post in posts
        if (not where.since or where.since <= post["dupe"].get("time", 0) + shift < where.until)
        and (not where.facets or post.get("source") in where.facets["source"])
        and (not where.text or "snad" in post["text"].split())
        and (not where.query or post.get("likes", 0) >= 1)
    ]


def group_posts(posts, by):
    groups = defaultdict(list)
    for post in posts:
        value = post["dupe"].get(DUPE_KEYS[by]) if "key" in post["dupe"] else None
        for row in [value] if isinstance(value, str) else value or []:
            groups[row].append(post)
    return groups


def is_short(post, by, min_words):
    return by != "link" and post["dupe"].get("words", 0) < max(min_words, 1)


def select_eligible_groups(groups, by, min_words, min_authors):
    return {
        row: members
        for row, members in groups.items()
        if sum(is_short(post, by, min_words) for post in members) <= len(members) / 2
        and max(len({post["author"] for post in members if "author" in post}), 1) >= min_authors
    }


def count_unranked_short_posts(posts, groups, ranking, min_words):
    ranked_ids = {post["id"] for row in ranking.clusters for post in groups[row.cluster]}
    return sum(is_short(post, ranking.by, min_words) and post["id"] not in ranked_ids for post in posts)


def sum_engagement(posts, engagement):
    names = [engagement] if isinstance(engagement, str) else engagement
    return sum(post.get(name, 0) for post in posts for name in names)


@settings(max_examples=150)
@given(
    where=filters,
    use_single_index=st.booleans(),
    by=st.sampled_from(["cluster", "cluster", "cluster", "key", "ngram_key", "link"]),
    rank=st.sampled_from(["posts", "posts", "authors", "engagement", "growth"]),
    engagement=st.sampled_from(["likes", "mood", ("likes", "shares"), ("shares", "mood", "likes")]),
    size=st.sampled_from([1, 2, 5, 20]),
    min_count=st.sampled_from([1, 2, 2, 4]),
    min_words=min_word_counts,
    min_authors=min_author_counts,
    max_candidates=st.sampled_from([2, 8, 30, 15_000]),
    max_without_ordinals=st.sampled_from([0, 400]),
)
def test_most_shared(
    corpora,
    where,
    use_single_index,
    by,
    rank,
    engagement,
    size,
    min_count,
    min_words,
    min_authors,
    max_candidates,
    max_without_ordinals,
):
    index, posts = list(corpora.values())[use_single_index]
    if rank == "growth" and not where.since:
        rank = "posts"
    # Small limits exercise the error bounds and the slower strategies.
    with (
        patch.multiple(top_k, MIN_CANDIDATES=2, MAX_CANDIDATES=max_candidates, MAX_UNSCREENED_KEYS=5),
        patch.multiple(builder, MAX_TAIL_POSTS=40, MAX_PART_KEYS=30, MAX_DAY_KEYS=10),
        patch.multiple(upper_bounds, COMPOSITE_PAGE_SIZE=40),
        patch.multiple(
            bounds,
            SHARD_SIZE_FACTOR=1,
            MAX_POSTS_WITHOUT_ORDINALS=max_without_ordinals,
        ),
        patch.multiple(bucket_stats, MAX_FILTERS=8),
    ):
        ranking = index.most_shared(
            size,
            by=by,
            rank=rank,
            engagement=engagement,
            min_count=min_count,
            min_words=min_words,
            min_authors=min_authors,
            where=where,
        )

    groups = select_eligible_groups(group_posts(filter_posts(posts, where), by), by, min_words, min_authors)
    assert ranking.too_short == count_unranked_short_posts(
        filter_posts(posts, where), groups, ranking, min_words
    )
    previous_groups = (
        group_posts(filter_posts(posts, where, where.until - where.since), by) if rank == "growth" else {}
    )
    metrics = {
        row: {
            "posts": len(members),
            "authors": len({post["author"] for post in members if "author" in post}),
            "engagement": sum_engagement(members, engagement),
            "growth": len(members) - len(previous_groups.get(row, [])),
        }
        for row, members in groups.items()
    }
    scores = [row[rank] for row in metrics.values() if row["posts"] >= min_count and row["growth"] > 0]
    assert (ranking.total, ranking.exact) == (len(filter_posts(posts, where)), True)
    assert [metrics[row.cluster][rank] for row in ranking.clusters] == sorted(scores, reverse=True)[:size]
    assert len({row.cluster for row in ranking.clusters}) == len(ranking.clusters)
    for row in ranking.clusters:
        expected, members = metrics[row.cluster], groups[row.cluster]
        assert (row.count, row.authors, row.engagement) == (
            expected["posts"],
            expected["authors"],
            expected["engagement"],
        )
        assert row.single_author == (row.authors == 1 and all("author" in post for post in members))
        assert row.growth == (expected["growth"] if rank == "growth" else None)
        assert {row.first.id, row.sample.id} <= {post["id"] for post in members}
        if times := [post["created_at"] for post in members if "created_at" in post]:
            assert row.first.time == row.first_time
            assert (row.first_time.timestamp() * 1000, row.last_time.timestamp() * 1000) == (
                min(times),
                max(times),
            )
            start, step = row.timeline.start.timestamp() * 1000, row.timeline.step_seconds * 1000
            steps = [(time - start) // step for time in times]
            assert row.timeline.counts == [
                steps.count(step_index) for step_index in range(len(row.timeline.counts))
            ]


@pytest.fixture(scope="module")
def enriched_batches():
    return enrich_posts(generate_random_posts(8, 150) + generate_short_posts(9, 150))


@given(
    by=st.sampled_from(list(DUPE_KEYS)),
    size=st.sampled_from([1, 5, 100]),
    min_count=st.sampled_from([1, 2, 4]),
    min_words=min_word_counts,
    min_authors=min_author_counts,
)
def test_offline_ranking(enriched_batches, by, size, min_count, min_words, min_authors):
    [(batch, dupes)] = enriched_batches
    posts = [
        post | {"dupe": msgspec.to_builtins(dupe)} for post, dupe in zip(batch.documents, dupes, strict=True)
    ]
    ranking = rank_batches(
        enriched_batches, size, by=by, min_count=min_count, min_words=min_words, min_authors=min_authors
    )
    groups = select_eligible_groups(group_posts(posts, by), by, min_words, min_authors)
    expected = sorted((-len(members), key) for key, members in groups.items() if len(members) >= min_count)
    assert [(-row.count, row.cluster) for row in ranking.clusters] == expected[:size]
    assert ranking.too_short == count_unranked_short_posts(posts, groups, ranking, min_words)


@given(
    where=filters,
    engagement=st.sampled_from([("likes", "shares"), ("shares", "likes"), ("likes", "mood")]),
    by=st.sampled_from(["cluster", "key", "link"]),
    size=st.sampled_from([1, 2, 5]),
    max_candidates=st.sampled_from([2, 8, 30, 15_000]),
)
def test_ranking_by_several_engagement_fields(corpora, where, engagement, by, size, max_candidates):
    index, posts = next(iter(corpora.values()))
    with patch.multiple(top_k, MIN_CANDIDATES=2, MAX_CANDIDATES=max_candidates):
        ranking = index.most_shared(
            size, by=by, rank="engagement", engagement=engagement, min_count=1, where=where
        )
    groups = select_eligible_groups(group_posts(filter_posts(posts, where), by), by, 4, 1)
    sums = {key: sum_engagement(members, engagement) for key, members in groups.items()}
    assert [row.engagement for row in ranking.clusters] == sorted(sums.values(), reverse=True)[:size]
    assert all(row.engagement == sums[row.cluster] for row in ranking.clusters)


@given(
    where=filters,
    text_index=st.integers(0, 500),
    radius=st.integers(0, 7),
    partition_size=st.sampled_from([3, 20_000]),
)
def test_simhash(corpora, where, text_index, radius, partition_size):
    index, posts = next(iter(corpora.values()))
    text = [post["text"] for post in posts if "key" in post["dupe"]][text_index]
    with patch.object(verification, "HASHES_PER_REQUEST", partition_size):
        matches = index.similar(text, method="simhash", radius=radius, size=2000, where=where)
    distances = {
        post["id"]: (int(post["dupe"]["simhash"], 16) ^ simhash(text)).bit_count()
        for post in filter_posts(posts, where)
        if "key" in post["dupe"]
    }
    expected = {id: bits for id, bits in distances.items() if bits <= radius}
    assert {hit.id: hit.distance for hit in matches.hits} == expected
    assert [hit.distance for hit in matches.hits] == sorted(expected.values())
    assert (matches.total, matches.complete) == (len(expected), True)


@pytest.mark.parametrize(
    ("by", "rank"), [("cluster", "posts"), ("link", "posts"), ("key", "authors"), ("cluster", "engagement")]
)
@pytest.mark.parametrize("engagement", ["likes", ["likes", "shares"]])
def test_offline_ranking_equals_index_ranking(engine, index_name, by, rank, engagement):
    posts = generate_random_posts(6, 400)
    options = {"by": by, "rank": rank, "engagement": engagement}
    index_ranking = create_index(engine, index_name, posts).most_shared(6, **options)
    file_ranking = rank_batches(enrich_posts(posts), 6, **options)

    def summarize_rows(ranking):
        return [
            (
                row.cluster,
                row.count,
                row.authors,
                row.engagement,
                row.timeline,
                row.first.id,
                row.sample.document,
            )
            for row in ranking.clusters
        ]

    assert (file_ranking.total, len(file_ranking.clusters)) == (400, 6)
    assert summarize_rows(file_ranking) == summarize_rows(index_ranking)
