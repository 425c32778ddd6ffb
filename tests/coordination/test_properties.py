"""Files and a multi-shard index give the network that brute force gives."""

import uuid

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import esdupe
from esdupe.coordination import Criteria, find_coordination, find_edge_posts
from esdupe.query import Filter
from tests.coordination.brute_force import (
    TEXTS,
    assert_edge_posts_match,
    assert_network_matches,
    build_post,
    draw_post,
    number_posts,
    write_posts,
)

FIRST_POST = build_post("a", 0, f"{TEXTS[0]} https://example.org/x", topic=0, tags=["x"])  # has every field

POSTS = st.lists(draw_post(), min_size=8, max_size=40).map(lambda posts: [FIRST_POST, *posts])
CRITERIA = st.builds(
    lambda kind, **arguments: Criteria(**kind, **arguments),
    st.sampled_from([{}, {"by": "link"}, {"object_field": "tags"}]),
    time_window=st.sampled_from(["0s", "3s", "10s", "60s"]),
    min_weight=st.integers(1, 3),
    reposts=st.booleans(),
    max_accounts=st.sampled_from([3, 200]),
)
SETTINGS = settings(deadline=None, suppress_health_check=list(HealthCheck))


@settings(SETTINGS, max_examples=150)
@given(POSTS, CRITERIA)
def test_files_match_brute_force(tmp_path, posts, criteria):
    paths, posts = [write_posts(tmp_path / "posts.jsonl", posts)], number_posts(posts)
    assert_network_matches(find_coordination(paths, criteria), posts, criteria)
    assert_edge_posts_match(find_edge_posts(paths, "b", "a", criteria), posts, criteria)


@settings(SETTINGS, max_examples=12)
@given(POSTS, CRITERIA)
def test_multi_shard_index_matches_brute_force(engine, index_name, posts, criteria):
    """The examples share one index, so each also proves that the filter applies."""
    example = uuid.uuid4().hex
    posts = [post | {"id": f"{example}-{number}", "example": example} for number, post in enumerate(posts)]
    index, where = esdupe.Index(engine, index_name, shards=3), Filter(facets={"example": example})
    assert index.ingest(posts).created == len(posts)
    assert_network_matches(index.coordination(criteria, where=where), posts, criteria)
    assert_edge_posts_match(index.edge_posts("b", "a", criteria, where=where), posts, criteria)
