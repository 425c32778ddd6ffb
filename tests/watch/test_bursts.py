from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from esdupe.errors import InputError
from esdupe.watch import Rule
from esdupe.watch.bursts import TimedPost, find_burst

POSTS = st.builds(TimedPost, st.integers(0, 20).map(lambda n: 500 * n), st.sampled_from([None, *"abcd"]))


@settings(max_examples=200)
@given(st.lists(POSTS, max_size=25), st.integers(1, 6), st.integers(1, 4), st.integers(1, 4))
def test_burst_equals_brute_force(posts, min_count, min_authors, seconds):
    posts.sort(key=lambda post: post.time)
    windows = {
        last.time: [post for post in posts if 0 <= last.time - post.time <= 1000 * seconds] for last in posts
    }
    passing = {
        time: window
        for time, window in windows.items()
        if len(window) >= min_count
        and (min_authors == 1 or len({post.author for post in window} - {None}) >= min_authors)
    }
    burst = find_burst(posts, Rule(min_count=min_count, min_authors=min_authors, time_window=f"{seconds}s"))
    assert (burst is not None) == bool(passing)
    if burst:
        assert (burst.start_time, burst.end_time) == (min(passing), max(passing))
        assert burst.posts == max(passing.values(), key=len)
        assert burst.author_count == len({post.author for post in burst.posts} - {None})


def test_minimum_authors_replace_the_default_minimum_count():
    assert Rule().min_post_count == 50
    assert Rule(min_authors=8).min_post_count == Rule(min_count=3, min_authors=8).min_post_count == 8
    assert Rule(time_window=timedelta(minutes=1), max_delay="2m").max_age_millis == 180_000


@pytest.mark.parametrize(
    "arguments",
    [
        {"by": "story"},
        {"min_count": 0},
        {"min_count": 10_001},
        {"min_authors": 0},
        {"min_words": 101},
        {"time_window": "10"},
        {"time_window": "0s"},
        {"time_window": 60},
        {"max_delay": "99w"},
    ],
)
def test_invalid_rule_is_refused(arguments):
    with pytest.raises(InputError, match=f"`{next(iter(arguments))}` must be"):
        Rule(**arguments)
