"""The search for a time window in which the posts of one row reach the minimums of a rule."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from esdupe.watch.rule import Rule


class TimedPost(NamedTuple):
    time: int  # epoch milliseconds
    author: str | None = None
    keys: Sequence[str] = ()  # its cluster, links or image clusters
    anchor: str | None = None  # unlike a cluster id, it stays the same when clusters are merged
    index_name: str = ""
    id: str = ""


class Burst(NamedTuple):
    start_time: int  # the end of the first window that reaches the minimums
    end_time: int  # the end of the last one
    posts: Sequence[TimedPost]  # of the one that has the most posts
    author_count: int  # among `posts`


def find_burst(posts: Sequence[TimedPost], rule: Rule) -> Burst | None:
    """Slide an inclusive window over `posts`, which must be sorted by time."""
    window_millis, min_post_count = rule.window_millis, rule.min_post_count
    min_author_count = rule.min_authors if rule.min_authors > 1 else 0
    author_counts: Counter[str | None] = Counter()
    end_times, fullest_window, fullest_author_count, start = [], range(0), 0, 0
    for end, post in enumerate(posts, 1):
        author_counts[post.author] += 1
        while posts[start].time < post.time - window_millis:
            author = posts[start].author
            author_counts[author] -= 1
            if not author_counts[author]:
                del author_counts[author]
            start += 1
        author_count = len(author_counts) - (None in author_counts)
        if end - start >= min_post_count and author_count >= min_author_count:
            end_times.append(post.time)
            if end - start > len(fullest_window):
                fullest_window, fullest_author_count = range(start, end), author_count
    if not end_times:
        return None
    return Burst(end_times[0], end_times[-1], [posts[row] for row in fullest_window], fullest_author_count)
