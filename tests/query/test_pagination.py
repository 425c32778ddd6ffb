import time
from datetime import UTC, datetime, timedelta

import pytest

import esdupe
from esdupe.engine import Request, path
from esdupe.errors import InputError
from esdupe.query import Filter, time_values
from tests.query.corpus import (
    HOUR,
    START,
    build_corpus_posts,
    create_index,
    generate_sentence,
    write_enriched_posts,
    write_unenriched_posts,
)
from tests.support.posts import ORIGINAL_TEXT


@pytest.mark.parametrize("order", ["newest", "oldest"])
def test_pages_have_no_duplicates_or_gaps_during_writes(engine, index_name, order):
    def build_posts(prefix, count):
        times = [START, START, START + HOUR, None]
        return [
            {"id": f"{prefix}{n}", "text": ORIGINAL_TEXT, "author": "ucet_1", "created_at": times[n % 4]}
            for n in range(count)
        ]

    index = create_index(engine, index_name, build_posts("a", 20), shards=5)
    write_enriched_posts(
        engine, index_name, build_posts("b", 80)
    )  # without arrival, so only sequence numbers differ
    page = index.posts(3, order=order)
    returned_posts = list(page.posts)
    assert page.total == 100
    while page.cursor:
        if len(returned_posts) % 15 == 0:
            write_enriched_posts(engine, index_name, build_posts(f"late{len(returned_posts)}-", 4))
        page = index.posts(3, order=order, cursor=page.cursor)
        returned_posts += page.posts
    ids = [post.id for post in returned_posts]
    assert len(ids) == len(set(ids))
    assert {post["id"] for post in build_posts("a", 20) + build_posts("b", 80)} <= set(ids)
    times = [post.time for post in returned_posts if post.time]
    assert times == sorted(times, reverse=order == "newest")
    assert returned_posts[-1].time is None


def test_new_since_counts_arrivals_regardless_of_post_time(engine, index_name):
    index = create_index(
        engine, index_name, build_corpus_posts(ORIGINAL_TEXT, ORIGINAL_TEXT, generate_sentence(1))
    )
    where = Filter(text="most")
    mark = index.mark(where=where)
    assert index.new_since(mark, where=where) == 0
    index.ingest(
        [
            post | {"created_at": "1999-01-01"}
            for post in build_corpus_posts(ORIGINAL_TEXT, ORIGINAL_TEXT, generate_sentence(2), prefix="old")
        ]
    )
    index.ingest(build_corpus_posts(f"{ORIGINAL_TEXT} (upraveno)"))
    assert index.new_since(mark, where=where) == 2


def test_posts_are_listed_beside_index_without_mapping(engine, index_name):
    create_index(engine, f"{index_name}-1", build_corpus_posts(ORIGINAL_TEXT, ORIGINAL_TEXT), shards=1)
    engine.send(Request("PUT", path(f"{index_name}-2"), {}))
    index = esdupe.Index(engine, f"{index_name}-*")
    first_page = index.posts(1)
    assert [post.id for post in first_page.posts + index.posts(cursor=first_page.cursor).posts] == ["1", "0"]
    assert index.new_since(index.mark()) == 0


def test_invalid_cursor_is_rejected(engine, index_name):
    index = create_index(engine, index_name, build_corpus_posts(ORIGINAL_TEXT, ORIGINAL_TEXT))
    cursor = index.posts(1).cursor
    for invalid_cursor in (cursor[:-6], "ěšč", index.mark()):
        with pytest.raises(InputError, match="invalid `cursor`"):
            index.posts(cursor=invalid_cursor)
    with pytest.raises(InputError, match="'newest'"):
        index.posts(cursor=cursor, order="oldest")
    assert index.post("1").document == build_corpus_posts(ORIGINAL_TEXT, ORIGINAL_TEXT)[1]
    assert index.post("2") is None


def test_new_since_is_not_reduced_by_posts_that_leave_moving_period(engine, index_name, monkeypatch):
    now = datetime.now(UTC)
    old_posts = build_corpus_posts(*[ORIGINAL_TEXT] * 3, created_at=(now - timedelta(minutes=50)).isoformat())
    index = create_index(engine, index_name, old_posts, shards=1)
    where = Filter(since="1h")
    mark = index.mark(where=where)
    # This writer's clock is behind, so its posts are in the same range of arrivals as the old ones.
    with monkeypatch.context() as patch:
        patch.setattr(time, "time_ns", lambda: int(now.timestamp() - 60) * 10**9)
        new_posts = build_corpus_posts(ORIGINAL_TEXT, ORIGINAL_TEXT, prefix="new", created_at=now.isoformat())
        esdupe.Index(engine, index_name).ingest(new_posts)
    monkeypatch.setattr(time_values, "parse_duration", {"1h": timedelta(minutes=40)}.get)  # 20 minutes later
    assert index.posts(where=where).total == 2
    assert index.new_since(mark, where=where) == 2


@pytest.mark.parametrize("clock_offset_minutes", [-15, -600, 15])
def test_new_since_counts_posts_of_writer_with_wrong_clock(
    engine, index_name, monkeypatch, clock_offset_minutes
):
    index = create_index(engine, index_name, build_corpus_posts(ORIGINAL_TEXT, ORIGINAL_TEXT), shards=1)
    mark = index.mark()
    engine.send(Request("DELETE", path(index_name, "_doc", "0")))
    writer_time = time.time_ns() + clock_offset_minutes * 60 * 10**9
    with monkeypatch.context() as patch:
        patch.setattr(time, "time_ns", lambda: writer_time)
        esdupe.Index(engine, index_name).ingest(build_corpus_posts(ORIGINAL_TEXT, prefix="late"))
    assert index.new_since(mark) == 1
    mark = index.mark()
    index.ingest(build_corpus_posts(ORIGINAL_TEXT, prefix="next"))
    assert index.new_since(mark) == 1


def test_as_of_leaves_out_later_posts_and_keeps_unenriched_ones(engine, index_name):
    index = create_index(engine, index_name, build_corpus_posts(ORIGINAL_TEXT, ORIGINAL_TEXT), shards=2)
    write_unenriched_posts(engine, index_name, build_corpus_posts(*[ORIGINAL_TEXT] * 3, prefix="raw"))
    where = Filter().as_of(index.mark())
    index.ingest(build_corpus_posts(ORIGINAL_TEXT, prefix="new"))
    first_page = index.posts(3, where=where)
    posts = first_page.posts + index.posts(3, cursor=first_page.cursor, where=where).posts
    assert sorted(post.id for post in posts) == ["0", "1", "raw0", "raw1", "raw2"]
    assert first_page.total == index.most_shared(where=where).total == 5
