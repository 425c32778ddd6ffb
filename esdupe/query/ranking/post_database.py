"""Exact ranking in a temporary SQLite database, for files and for exports. Memory use stays constant."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from esdupe.engine.response import decode_response
from esdupe.query.clauses import Json
from esdupe.query.ranking.bucket_stats import BucketStats
from esdupe.query.ranking.eligibility import Minimums
from esdupe.query.ranking.representative import (
    EARLY_POST_COUNT,
    choose_sample_variant,
    get_variant,
    has_only_distinct_variants,
    is_retweet,
    is_untruncated,
)
from esdupe.query.results import Post, Rank

# The bucket keys, variant, time, arrival, author, engagement and whether the text is short; then the index
# name, id and JSON source. A plain tuple, because one is built for every post.
type PostRecord = tuple[
    Sequence[str], int | None, int | None, int | None, str | None, float, bool, str, str, bytes
]

# A post has one row in `member` for each of its buckets.
_CREATE_TABLES = """
    PRAGMA page_size = 16384;
    PRAGMA journal_mode = OFF;
    PRAGMA synchronous = OFF;
    CREATE TABLE post (is_short, index_name, id, source);
    CREATE TABLE member (key, variant, time, arrival, post_rowid, author, engagement, is_short);
"""
# It covers every column, so that a bucket is read sequentially.
_CREATE_INDEX = """
    CREATE INDEX member_by_key
    ON member (key, variant, time, arrival, post_rowid, author, engagement, is_short)
"""
_DELETE_REPLACED_MEMBERS = """
    DELETE FROM member WHERE post_rowid NOT IN (SELECT max(rowid) FROM post GROUP BY id)
"""
# With `max`, SQLite takes `is_short` from the last post of each id.
_COUNT_POSTS = """
    SELECT total(copies), count(*), total(is_short)
    FROM (SELECT count(*) AS copies, max(rowid), is_short FROM post GROUP BY id)
"""
_SCORE_EXPRESSIONS = {
    "posts": "count(*)",
    "authors": "count(DISTINCT author)",
    "engagement": "total(engagement)",
}
_SELECT_TOP_KEYS = """
    SELECT key FROM member GROUP BY key HAVING count(*) >= ? ORDER BY {score} DESC, count(*) DESC, key
"""
_SELECT_STATS = """
    SELECT count(*), min(time), max(time), count(DISTINCT author), total(engagement), count(author),
    sum(is_short) FROM member WHERE key = ?
"""
_EARLIEST_FIRST = "ORDER BY time NULLS LAST, arrival NULLS LAST, post_rowid"
_SELECT_EARLY_POSTS = (
    f"SELECT post_rowid FROM member WHERE key = ? {_EARLIEST_FIRST} LIMIT {EARLY_POST_COUNT}"
)
_SELECT_VARIANT_POSTS = f"SELECT post_rowid FROM member WHERE key = ? AND variant = ? {_EARLIEST_FIRST}"
_SELECT_POST_PER_VARIANT = """
    SELECT min(post_rowid) FROM member WHERE key = ? AND variant NOT NULL
    GROUP BY variant HAVING count(*) >= ? ORDER BY count(*) DESC, variant
"""


class PostDatabase:
    """Posts grouped into buckets. Call `load` once, before any other method."""

    def __init__(self, connection: sqlite3.Connection, build_post: Callable[[Json], Post]) -> None:
        self._connection = connection
        self._build_post = build_post

    def load(self, batches: Iterable[Iterable[PostRecord]]) -> None:
        self._connection.executescript(_CREATE_TABLES)
        rowid = 0
        for records in batches:
            posts, members = [], []
            for keys, variant, time, arrival, author, engagement, is_short, index_name, id, source in records:
                rowid += 1  # SQLite numbers the rows of a new table from 1
                posts.append((is_short, index_name, id, source))
                for key in keys:
                    members.append((key, variant, time, arrival, rowid, author, engagement, is_short))
            self._connection.executemany("INSERT INTO post VALUES (?,?,?,?)", posts)
            self._connection.executemany("INSERT INTO member VALUES (?,?,?,?,?,?,?,?)", members)
        self._connection.execute(_CREATE_INDEX)

    def remove_replaced_posts(self) -> tuple[int, int]:
        """Keep only the last post of each id in the buckets. Count the remaining posts and short posts."""
        post_count, id_count, short_count = self._connection.execute(_COUNT_POSTS).fetchone()
        if id_count < post_count:
            self._connection.execute(_DELETE_REPLACED_MEMBERS)
        return id_count, int(short_count)

    def iter_top_buckets(self, minimums: Minimums, rank: Rank = "posts") -> Iterator[BucketStats]:
        """Yield the buckets that meet `minimums`, in the order of `BucketStats.get_sort_key`."""
        statement = _SELECT_TOP_KEYS.format(score=_SCORE_EXPRESSIONS[rank])
        for (key,) in self._connection.execute(statement, (minimums.posts,)):
            stats = BucketStats(key, *self._connection.execute(_SELECT_STATS, (key,)).fetchone())
            if minimums.are_met_by(stats):
                yield stats

    def count_variants(self, key: str) -> int:
        statement = "SELECT count(DISTINCT variant) FROM member WHERE key = ?"
        return int(self._connection.execute(statement, (key,)).fetchone()[0])

    def count_authors(self, keys: Sequence[str]) -> int:
        statement = f"SELECT count(DISTINCT author) FROM member WHERE key IN ({','.join('?' * len(keys))})"
        return int(self._connection.execute(statement, keys).fetchone()[0])

    def count_posts_by_time(self, key: str) -> Iterator[tuple[int, int]]:
        statement = "SELECT time, count(*) FROM member WHERE key = ? AND time NOT NULL GROUP BY time"
        return self._connection.execute(statement, (key,))

    def find_first_and_sample(self, stats: BucketStats) -> tuple[Post, Post]:
        """Return the bucket's earliest post and its sample, which `representative` defines."""
        early_hits = list(self._iter_hits(_SELECT_EARLY_POSTS, stats.key))
        first = self._build_post(early_hits[0])
        if stats.post_count == 1:
            return first, first
        sample_hit = choose_sample_variant(
            early_hits, self._iter_hits(_SELECT_POST_PER_VARIANT, stats.key, 1)
        )
        if has_only_distinct_variants(early_hits):
            modal_hit = next(self._iter_hits(_SELECT_POST_PER_VARIANT, stats.key, 2), None)
            if modal_hit and is_untruncated(modal_hit):
                sample_hit = modal_hit
        earliest_post = None
        if is_untruncated(sample_hit):
            for hit in self._iter_hits(_SELECT_VARIANT_POSTS, stats.key, get_variant(sample_hit)):
                post = self._build_post(hit)
                if not is_retweet(post.text):
                    return first, post
                earliest_post = earliest_post or post
        return first, earliest_post or self._build_post(sample_hit)

    def _iter_hits(self, statement: str, *parameters: object) -> Iterator[Json]:
        """Lazily load the posts whose rowids `statement` selects."""
        for rowid in self._connection.execute(statement, parameters):
            cursor = self._connection.execute(
                "SELECT index_name, id, source FROM post WHERE rowid = ?", rowid
            )
            index_name, id, source = cursor.fetchone()
            yield {"_index": index_name, "_id": id, "_source": decode_response(source)}


@contextmanager
def open_post_database(
    build_post: Callable[[Json], Post], path: Path | None = None
) -> Iterator[PostDatabase]:
    """Open a new database at `path`, or else in a temporary file that SQLite deletes."""
    try:
        with closing(sqlite3.connect(path or "")) as connection:
            yield PostDatabase(connection, build_post)
    except sqlite3.OperationalError as error:  # such as a full disk
        raise OSError(str(error)) from error
