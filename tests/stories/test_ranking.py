import asyncio
import uuid
from collections import defaultdict

import pytest

import esdupe
from esdupe.engine import Request, path
from esdupe.errors import InputError
from esdupe.query import Filter
from esdupe.query.story_results import Story, StoryRanking
from tests.query.corpus import HOUR, START, build_corpus_posts, create_index
from tests.stories.corpus import generate_story_posts, generate_wording
from tests.support.posts import write_jsonl

POSTS = generate_story_posts(1, 400)
MIDDLE = START + 48 * HOUR


@pytest.fixture(scope="module")
def index(engine):
    name = f"test-{uuid.uuid4().hex[:12]}"
    yield create_index(engine, name, POSTS)
    engine.send(Request("DELETE", path(name)))


@pytest.fixture(scope="module")
def posts_path(tmp_path_factory):
    return write_jsonl(tmp_path_factory.mktemp("stories") / "posts.jsonl", POSTS)


def rank_by_brute_force(posts, rank, min_authors=1):
    """Return the posts, authors, engagement, earliest post and cluster count of each story."""
    stories = defaultdict(list)
    for post in posts:
        stories[post["story"]].append(post)
    rows = [
        (
            len(members),
            len({post["author"] for post in members if "author" in post}),
            sum(post["likes"] for post in members),
            min(members, key=lambda post: post["created_at"])["id"],
            len({post["text"] for post in members}),
        )
        for members in stories.values()
    ]
    column = ["posts", "authors", "engagement"].index(rank)
    rows = [row for row in rows if row[0] >= 2 and row[1] >= min_authors]
    return sorted(rows, key=lambda row: (-row[column], -row[0]))


def summarize_stories(ranking):
    return [
        (row.count, row.authors, row.engagement, row.first.id, len(row.clusters)) for row in ranking.clusters
    ]


@pytest.mark.parametrize(
    ("rank", "min_authors"), [("posts", 1), ("authors", 1), ("engagement", 1), ("posts", 7)]
)
def test_stories_of_an_index_and_of_a_file_equal_brute_force(index, posts_path, rank, min_authors):
    arguments = {"by": "story", "rank": rank, "engagement": "likes", "min_authors": min_authors}
    expected = rank_by_brute_force(POSTS, rank, min_authors)[:5]
    for ranking in index.most_shared(5, **arguments), esdupe.rank_files([posts_path], 5, **arguments):
        assert isinstance(ranking, StoryRanking)
        assert summarize_stories(ranking) == expected
        assert (ranking.by, ranking.total, ranking.complete) == ("story", len(POSTS), True)
        assert ranking.considered == len({post["text"] for post in POSTS})
        for story in ranking.clusters:
            assert sum(story.timeline.counts) == sum(row.count for row in story.clusters) == story.count
            assert story.members == [row.cluster for row in story.clusters] == story.cluster.split(",")
            assert story.text == max(story.clusters, key=lambda row: row.count).text


def test_filter_applies_to_the_counts_but_not_to_the_origin(index):
    ranking = index.most_shared(
        by="story", engagement="likes", where=Filter(since=MIDDLE, facets={"source": "web"})
    )
    matching_posts = [post for post in POSTS if post["source"] == "web" and post["created_at"] >= MIDDLE]
    assert sorted(summarize_stories(ranking)) == sorted(rank_by_brute_force(matching_posts, "posts"))
    assert ranking.clusters[0].origin.time < ranking.clusters[0].first.time


def test_growth_of_a_story_includes_its_shrinking_clusters(index):
    where = Filter(since=MIDDLE, until=MIDDLE + 48 * HOUR)
    stories = index.most_shared(by="story", rank="growth", where=where).clusters
    current_texts = {post["text"] for post in POSTS if post["created_at"] >= MIDDLE}
    growths = defaultdict(int)
    for post in POSTS:
        if post["text"] in current_texts:
            growths[post["story"]] += 1 if post["created_at"] >= MIDDLE else -1
    expected = sorted((growth for growth in growths.values() if growth > 0), reverse=True)
    assert [story.growth for story in stories] == expected
    assert any(row.growth < 0 for story in stories for row in story.clusters)


def test_depth_limits_the_clusters_and_keeps_their_counts_exact(index, posts_path):
    counts = {row.cluster: row.count for row in index.most_shared(100).clusters}
    expected = sorted(counts.values(), reverse=True)[:6]
    for ranking in (
        index.most_shared(6, by="story", depth=6),
        esdupe.rank_files([posts_path], 6, by="story", depth=6),
    ):
        assert (ranking.considered, ranking.complete) == (6, False)
        rows = [row for story in ranking.clusters for row in story.clusters]
        assert sorted((row.count for row in rows), reverse=True) == expected
        assert all(row.count == counts[row.cluster] for row in rows)
    with pytest.raises(InputError, match="`depth` must be between 1 and 10,000"):
        index.most_shared(by="story", depth=10_001)


def test_story_id_opens_into_its_clusters_and_posts(index):
    story = max(index.most_shared(by="story").clusters, key=lambda story: len(story.clusters))
    details = index.cluster(story.cluster, by="story")
    assert isinstance(details.summary, Story)
    assert (details.summary.count, details.summary.authors) == (story.count, story.authors)
    assert details.summary.members == story.members
    assert sorted(variant.count for variant in details.variants) == sorted(
        row.count for row in story.clusters
    )
    assert index.posts(where=Filter().within(story.cluster, by="story")).total == story.count
    assert index.cluster("unknown,", by="story") is None


def test_async_ranking_equals_the_blocking_one(index, url):
    async def fetch_ranking():
        async with esdupe.AsyncIndex(url, index.name) as async_index:
            return await async_index.most_shared(3, by="story", depth=20)

    assert asyncio.run(fetch_ranking()) == index.most_shared(3, by="story", depth=20)


def test_posts_that_are_each_reworded_form_a_story(tmp_path):
    posts = build_corpus_posts(
        *(generate_wording(0, n) for n in range(3)), generate_wording(1, 0), "ok", "ok"
    )
    ranking = esdupe.rank_files([write_jsonl(tmp_path / "posts.jsonl", posts)], by="story")
    assert [(story.count, len(story.clusters)) for story in ranking.clusters] == [(3, 3)]
    assert (ranking.considered, ranking.too_short) == (4, 2)


def test_stories_respect_mutes_merges_and_labels(engine, index_name):
    wordings = {(0, 0): 5, (0, 1): 4, (0, 2): 3, (1, 0): 2, (2, 0): 6}
    texts = [generate_wording(*wording) for wording, count in wordings.items() for _ in range(count)]
    index = create_index(engine, index_name, build_corpus_posts(*texts))
    ids = {row.count: row.cluster for row in index.most_shared().clusters}
    index.mute_rows(ids[3])
    index.merge_rows([ids[4], ids[2]])
    index.label_row(ids[5], "Campaign")
    ranking = index.most_shared(by="story")
    assert [(row.count, row.authors, row.label) for row in ranking.clusters] == [
        (11, 11, "Campaign"),
        (6, 6, None),
    ]
    story = ranking.clusters[0]
    assert [row.count for row in story.clusters] == [6, 5]
    assert story.members == [ids[4], ids[2], ids[5]]
    assert (ranking.muted, ranking.considered) == (3, 3)
    assert index.cluster(story.cluster, by="story").summary.count == 11
