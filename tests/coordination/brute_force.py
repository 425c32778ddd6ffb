"""The definition of the network, by comparing every pair of posts, and the posts to compare it on."""

import json
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from itertools import combinations

import networkx
from hypothesis import strategies as st

START_TIME = datetime(2024, 5, 1, 8, tzinfo=UTC)
TEXTS = [
    "The city will close the old bridge on Monday for urgent repairs",
    "Tap water in northern districts is unsafe to drink until further notice",
    "Win a brand new phone today by sharing this amazing offer with friends",
    "Parliament approved next year's budget after a long night of debate",
]


def build_post(author, seconds, text=TEXTS[0], **fields):
    time = None if seconds is None else (START_TIME + timedelta(seconds=seconds)).isoformat()
    return {"author": author, "created_at": time, "text": text, **fields}


def build_ring(accounts, texts=TEXTS[:2], **fields):
    """Each account posts each text, one second after the previous account."""
    return [
        build_post(account, 3600 * hour + seconds, text, **fields)
        for hour, text in enumerate(texts)
        for seconds, account in enumerate(accounts)
    ]


def list_edges(result):
    return [(edge.source, edge.target, edge.weight, edge.post_pairs) for edge in result.edges]


def number_posts(posts):
    return [{"id": f"p{number}"} | post for number, post in enumerate(posts)]


def write_posts(path, posts):
    path.write_text("".join(json.dumps(post) + "\n" for post in number_posts(posts)))
    return path


@st.composite
def draw_post(draw):
    """Draw a post whose `topic` is its text cluster, and whose `tags` are also its links."""
    topic, tags = draw(st.integers(0, len(TEXTS) - 1)), draw(st.lists(st.sampled_from("xyz"), max_size=3))
    is_retweet = draw(st.sampled_from([False] * 7 + [True]))
    text = " ".join(
        ["RT @origin:"] * is_retweet + [TEXTS[topic], *(f"https://example.org/{tag}" for tag in tags)]
    )
    author = draw(st.sampled_from([*"abcde" * 3, "[deleted]", None]))
    seconds = draw(st.sampled_from([*range(25), None]))
    return build_post(author, seconds, text, topic=topic, tags=tags)


def get_seconds(post):
    return (datetime.fromisoformat(post["created_at"]) - START_TIME).total_seconds()


def find_pairs(posts, criteria):
    """Return, for each two accounts, their pairs as (object, post of the first, post of the second)."""
    window, posts_by_object = criteria.window_millis / 1000, defaultdict(list)
    for post in posts:
        is_usable = post["created_at"] and post["author"] not in (None, "[deleted]")
        if is_usable and (criteria.reposts or not post["text"].startswith("RT")):
            uses_tags = criteria.object_field or criteria.by == "link"
            for name in set(post["tags"]) if uses_tags else [post["topic"]]:
                posts_by_object[name].append(post)
    pairs = defaultdict(list)
    for name, members in posts_by_object.items():
        peak = max(
            len({post["author"] for post in members if 0 <= get_seconds(post) - start <= window})
            for start in map(get_seconds, members)
        )
        for first, second in combinations(sorted(members, key=lambda post: post["author"]), 2):
            is_near = abs(get_seconds(first) - get_seconds(second)) <= window
            if is_near and first["author"] != second["author"] and peak <= criteria.max_accounts:
                pairs[first["author"], second["author"]].append((name, first, second))
    return pairs


def assert_network_matches(network, posts, criteria):
    expected_edges, paired_posts = {}, defaultdict(dict)
    for accounts, pairs in find_pairs(posts, criteria).items():
        names, *sides = zip(*pairs, strict=True)
        is_repeated = all(len({post["id"] for post in side}) > 1 for side in sides)
        if len(set(names)) >= criteria.min_weight and (is_repeated or criteria.min_weight == 1):
            times = [datetime.fromisoformat(post["created_at"]) for side in sides for post in side]
            expected_edges[accounts] = len(set(names)), len(pairs), min(times), max(times)
            for post in sides[0] + sides[1]:
                paired_posts[post["author"]][post["id"]] = post
    assert len(network.edges) == len(expected_edges)
    assert {
        (edge.source, edge.target): (edge.weight, edge.post_pairs, edge.first_time, edge.last_time)
        for edge in network.edges
    } == expected_edges
    components = networkx.connected_components(networkx.Graph(list(expected_edges)))
    assert sorted(sorted(group.accounts) for group in network.groups) == sorted(map(sorted, components))
    edge_counts = Counter(edge.group for edge in network.edges)
    for group in network.groups:
        post_count = sum(len(paired_posts[account]) for account in group.accounts)
        assert (group.post_count, sum(group.timeline.counts)) == (post_count, post_count)
        assert group.edge_count == edge_counts[group.id]
    assert network.total == len(posts)


def assert_edge_posts_match(edge, posts, criteria):
    pairs = find_pairs(posts, criteria)[edge.source, edge.target]
    expected_ids = defaultdict(set)
    for name, first, second in pairs:
        expected_ids[name] |= {first["id"], second["id"]}
    assert (edge.weight, edge.post_pairs) == (len(expected_ids), len(pairs))
    actual_ids = (sorted(post.id for post in paired.posts) for paired in edge.objects)
    assert sorted(actual_ids) == sorted(map(sorted, expected_ids.values()))
