"""Rankings with muted and merged rows, compared with brute force."""

import uuid
from collections import defaultdict
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from esdupe.engine import Request, path
from esdupe.query.arguments import get_group_field
from esdupe.query.context import IndexRef, create_context
from esdupe.query.curation.overlay import Overlay
from esdupe.query.ranking import bucket_stats, top_k
from esdupe.query.ranking.eligibility import Minimums
from esdupe.query.ranking.offline import rank_batches
from tests.query.corpus import create_index, enrich_posts, fetch_stored_posts, generate_random_posts
from tests.query.test_brute_force import group_posts


@pytest.fixture(scope="module")
def corpus(engine):
    name, posts = f"test-{uuid.uuid4().hex[:12]}", generate_random_posts(1, 200)
    create_index(engine, name, posts)
    yield name, fetch_stored_posts(engine, name), enrich_posts(posts)
    engine.send(Request("DELETE", path(name)))


def compute_score(posts, rank):
    if rank == "authors":
        return len({post["author"] for post in posts if "author" in post})
    return len(posts) if rank == "posts" else sum(post.get("mood", 0) for post in posts)


@settings(max_examples=30)
@given(
    data=st.data(),
    by=st.sampled_from(["key", "link"]),
    rank=st.sampled_from(["posts", "authors", "engagement"]),
    size=st.sampled_from([1, 3, 10]),
    max_candidates=st.sampled_from([2, 8, 15_000]),
)
def test_ranking_with_overlay_equals_brute_force(engine, corpus, data, by, rank, size, max_candidates):
    name, posts, batches = corpus
    groups = group_posts(posts, by)
    keys = sorted(groups, key=lambda key: (-len(groups[key]), key))
    row_keys, member_keys = st.sampled_from(keys[::2]), st.sampled_from(keys[1::2])
    row_by_member = data.draw(st.dictionaries(member_keys, row_keys, max_size=12))
    merged = {
        row: (row, *(key for key in row_by_member if row_by_member[key] == row))
        for row in row_by_member.values()
    }
    muted_rows = data.draw(st.frozensets(row_keys, max_size=5))
    overlay = Overlay(frozenset(key for row in muted_rows for key in merged.get(row, [row])), merged)
    rows = defaultdict(dict)
    for key, members in groups.items():
        rows[row_by_member.get(key, key)] |= {post["id"]: post for post in members}
    scores = {
        key: compute_score(members.values(), rank)
        for key, members in rows.items()
        if len(members) >= 2 and key not in muted_rows
    }

    context = engine.run(create_context(IndexRef(name))).with_overlay(overlay)
    search = top_k.TopKSearch(context, get_group_field(by), rank, size, Minimums(2), ["mood"], None)
    with (
        patch.multiple(top_k, MIN_CANDIDATES=2, MAX_CANDIDATES=max_candidates),
        patch.multiple(bucket_stats, MAX_FILTERS=3),
    ):
        engine.run(search.run(len(posts)))
    file_ranking = rank_batches(batches, size, by=by, rank=rank, engagement="mood", overlay=overlay)

    for counts in (
        {stats.key: stats.post_count for stats in search.top_buckets[:size]},
        {row.cluster: row.count for row in file_ranking.clusters},
    ):
        assert [scores[key] for key in counts] == sorted(scores.values(), reverse=True)[:size]
        assert counts == {key: len(rows[key]) for key in counts}
