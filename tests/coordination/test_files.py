"""What counts, what is left out, and the limits, on files."""

import tracemalloc
from datetime import timedelta

import pytest

from esdupe import Fields
from esdupe.coordination import Criteria, find_coordination, find_edge_posts, network
from esdupe.coordination.results import Excluded
from esdupe.errors import InputError
from esdupe.query import Filter
from tests.coordination.brute_force import START_TIME, TEXTS, build_post, build_ring, list_edges, write_posts
from tests.support.drawing import draw_scene


@pytest.fixture
def find_network(tmp_path):
    def find_in_posts(posts, *, where=None, fields=None, size=None, **criteria):
        paths, fields = [write_posts(tmp_path / "posts.jsonl", posts)], fields or Fields()
        return find_coordination(paths, Criteria(**criteria), where=where, fields=fields, size=size)

    return find_in_posts


def test_near_duplicates_form_groups_with_texts(find_network):
    posts = build_ring("xy", TEXTS[2:]) + build_ring("cab")
    posts[-1]["text"] = posts[-1]["text"].replace("northern", "southern") + " #water"
    result = find_network(posts)
    assert list_edges(result) == [("a", "b", 2, 2), ("a", "c", 2, 2), ("b", "c", 2, 2), ("x", "y", 2, 2)]
    assert [group.accounts for group in result.groups] == [["a", "b", "c"], ["x", "y"]]
    assert [(item.text, item.account_count) for item in result.groups[0].objects] == [
        (TEXTS[0], 3),
        (TEXTS[1], 3),
    ]
    assert (result.account_count, result.excluded) == (5, Excluded())
    shortened = find_network(posts, size=1)
    assert (len(shortened.edges), len(shortened.groups), shortened.edge_count, shortened.group_count) == (
        1,
        1,
        4,
        2,
    )


@pytest.mark.parametrize(("seconds", "edge_count"), [(60, 1), (60.001, 0)])
def test_time_window_is_inclusive(find_network, seconds, edge_count):
    assert find_network([build_post("a", 0), build_post("b", seconds)], min_weight=1).edge_count == edge_count


def test_excluded_posts_are_counted_by_reason(find_network):
    posts = [
        *build_ring(["[deleted]", "Deleted Account", None, "a"]),
        *build_ring("bc", ["Good morning", "Thank you!", "This message was deleted"]),
        *build_ring("de", [f"RT @origin: {text}" for text in TEXTS[2:]]),
        *(post | {"created_at": None} for post in build_ring("fg")),
    ]
    result = find_network(posts, min_weight=1)
    assert (result.edges, result.excluded) == ([], Excluded(no_time=4, no_author=6, too_short=6, reposts=4))
    assert list_edges(find_network(posts, min_words=1, reposts=True)) == [("b", "c", 2, 2), ("d", "e", 2, 2)]


@pytest.mark.parametrize(
    ("fields", "is_repost"),
    [
        ({"is_retweet": True}, True),
        ({"isRetweet": "TRUE"}, True),
        ({"retweeted_status": {"id": 1}}, True),
        ({"retweeted_status.id": "17"}, True),
        ({"referenced_tweets": [{"type": "retweeted", "id": "1"}]}, True),
        ({"data": {"legacy": {"retweeted_status_result": {"result": {}}}}}, True),
        ({"reblog": {"id": "1"}}, True),
        ({"forwarded_from": "A channel"}, True),
        ({"Post Type": "RETWEET"}, True),
        ({"is_retweet": "False", "retweet_id": "NA", "reblog": None, "retweet": 0}, False),
        ({"retweeted": True, "retweet_count": 7, "referenced_tweets": [{"type": "quoted"}]}, False),
    ],
)
def test_platform_fields_mark_reposts(find_network, fields, is_repost):
    result = find_network(build_ring("ab", **fields), fields=Fields(text="text", source="generic"))
    assert (result.edge_count, result.excluded.reposts) == ((0, 4) if is_repost else (1, 0))


@pytest.mark.parametrize(
    ("prefix", "is_repost"),
    [
        ("RT @x ", True),
        ("“rt: @x ", True),
        ("Wow RT @x: ", True),
        ("Please RT @x ", False),
        ("ART @x: ", False),
    ],
)
def test_text_prefixes_mark_reposts(find_network, prefix, is_repost):
    result = find_network(build_ring("ab", [prefix + text for text in TEXTS[:2]]))
    assert result.edge_count == (0 if is_repost else 1)


def test_object_field_of_the_original_counts_reposts(find_network):
    posts = [post | {"retweeted_status": {"id": post["text"]}} for post in build_ring("ab")]
    assert list_edges(find_network(posts, object_field="retweeted_status.id")) == [("a", "b", 2, 2)]


def test_object_field_needs_no_text(tmp_path):
    times = {"created_at": START_TIME.isoformat()}
    posts = [{"author": author, "song": song} | times for author in "ab" for song in (7, "x", "NA", None)]
    paths, criteria = [write_posts(tmp_path / "shares.jsonl", posts)], Criteria(object_field="song")
    result = find_coordination(paths, criteria)
    assert (list_edges(result), result.excluded) == ([("a", "b", 2, 2)], Excluded(no_object=4))
    edge = find_edge_posts(paths, "a", "b", criteria)
    assert {paired.object for paired in edge.objects} == {"7", "x"}
    assert [(post.author, post.time, post.cluster) for post in edge.objects[0].posts] == [
        (author, START_TIME, None) for author in "ab"
    ]


def test_one_pair_of_posts_with_two_links_is_not_repetition(find_network):
    posts = build_ring("ab", ["Read https://example.org/a and https://example.org/b"])
    assert find_network(posts, by="link").edges == []
    assert list_edges(find_network(posts, by="link", min_weight=1)) == [("a", "b", 2, 2)]


def test_similar_images_are_one_object(find_network, tmp_path):
    posts = []
    for seed in range(2):
        draw_scene(seed).save(tmp_path / f"{seed}a.png")
        draw_scene(seed).convert("RGB").save(tmp_path / f"{seed}b.jpg", quality=60)
        posts += [
            build_post(name[1], seed * 999, name, image=name) for name in (f"{seed}a.png", f"{seed}b.jpg")
        ]
    assert list_edges(find_network(posts, by="image", fields=Fields(image="image"))) == [("a", "b", 2, 2)]


def test_repeated_record_counts_once(find_network):
    posts = [post | {"id": str(number)} for number, post in enumerate(build_ring("ab"))]
    result = find_network(posts * 2)
    assert (result.total, list_edges(result)) == (4, [("a", "b", 2, 2)])


def test_one_object_shared_many_times_has_weight_one(find_network):
    posts = [build_post(author, number / 1000, object="x") for number in range(15_000) for author in "ab"]
    assert find_network(posts[::2], object_field="object", min_weight=1).edges == []
    assert list_edges(find_network(posts, object_field="object", min_weight=1)) == [("a", "b", 1, 15_000**2)]


def test_viral_posts_are_reported_and_take_linear_memory(find_network):
    posts = [build_post(f"fan{n}", n % 60, text) for text in TEXTS[2:] for n in range(5000)] + build_ring(
        "ab"
    )
    find_network(build_ring("ab"))  # loads the kernels
    tracemalloc.start()
    result = find_network(posts, min_weight=1)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (list_edges(result), result.excluded.viral) == ([("a", "b", 2, 2)], 10_000)
    assert [(item.text, item.account_count) for item in result.viral] == [(TEXTS[2], 5000), (TEXTS[3], 5000)]
    assert peak_bytes < 150 * 2**20  # the 25 million pairs would take 200 MB as 64-bit integers


def test_too_many_edges_are_refused(find_network, monkeypatch):
    monkeypatch.setattr(network, "MAX_EDGES", 3)
    assert find_network(build_ring("abc")).edge_count == 3
    with pytest.raises(InputError, match="more than 3 edges: raise `min_weight`"):
        find_network(build_ring("abcd"))


def test_period_and_facets_filter_files(find_network):
    posts = build_ring("ab", TEXTS, is_public=True) + build_ring("cd", TEXTS, is_public=False)
    period = {"since": START_TIME + timedelta(hours=1), "until": START_TIME + timedelta(hours=3)}
    result = find_network(posts, where=Filter(facets={"is_public": "true"}, **period))
    assert (result.total, list_edges(result)) == (4, [("a", "b", 2, 2)])


@pytest.mark.parametrize(
    ("time", "excluded"),
    [
        *(
            (date, Excluded(date_only=4))
            for date in ("2024-05-01", "21.5.2024", "20240501", "1 May 2024", 45413)
        ),
        *((zero, Excluded(no_time=4)) for zero in ("1970-01-01T00:00:00Z", "0001-01-01T00:00:00Z")),
        *((time, Excluded()) for time in ("2024-05-01T00:00:00Z", "1.5.24 9:00", 1714521600, 45413.5)),
    ],
)
def test_imprecise_times_do_not_pair(find_network, time, excluded):
    result = find_network(build_ring("ab") + [post | {"created_at": time} for post in build_ring("cd")])
    assert (result.excluded, result.edge_count) == (excluded, 2 if excluded == Excluded() else 1)


@pytest.mark.parametrize("timezone", [None, "Europe/Prague"])
def test_dates_written_as_midnight_are_refused(find_network, timezone):
    posts = [
        post | {"created_at": f"2024-0{2 + number // 10 * 5}-01 00:00"}
        for number, post in enumerate(build_ring("abcdefghij"))
    ]
    with pytest.raises(InputError, match="without a time of day"):
        find_network(posts, fields=Fields(timezone=timezone))
    assert find_network(posts, time_window="1d").account_count == 10


@pytest.mark.parametrize(
    ("override", "arguments", "message"),
    [
        ({"author": None}, {}, "no record has an author"),
        ({"created_at": None}, {}, "no record has a time"),
        ({}, {"object_field": "sng"}, "no record has the field 'sng'"),
        ({}, {"where": Filter(text="bridge")}, "needs an index"),
        ({}, {"by": "image"}, "needs `fields.image`"),
        ({}, {"by": "link", "object_field": "text"}, "either `by` or `object_field`"),
        ({}, {"time_window": "soon"}, "`time_window` must be a duration"),
        ({}, {"time_window": "99999999w"}, "`time_window` must be a duration"),
        ({}, {"min_weight": 0}, "`min_weight` must be between"),
    ],
)
def test_invalid_input_names_the_cause(find_network, override, arguments, message):
    with pytest.raises(InputError, match=message):
        find_network([post | override for post in build_ring("ab")], **arguments)


def test_empty_file_has_an_empty_network(find_network):
    result = find_network([])
    assert (result.total, result.edges, result.groups) == (0, [], [])
