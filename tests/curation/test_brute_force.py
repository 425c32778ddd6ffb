"""Rankings under random corrections, before and after a reconciliation, compared with brute force."""

import uuid
from contextlib import contextmanager

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from esdupe import Index
from esdupe.engine import Request, path
from esdupe.errors import InputError
from esdupe.query import Filter
from tests.query.corpus import (
    FIELDS,
    HOUR,
    START,
    add_alias,
    create_index,
    fetch_stored_posts,
    generate_random_posts,
    generate_sentence,
)
from tests.support.posts import refresh_index

SINCE, UNTIL = START + 48 * HOUR, START + 96 * HOUR
OPERATIONS = st.lists(
    st.tuples(
        st.sampled_from(["mute", "unmute", "merge", "merge", "unmerge", "label"]),
        st.integers(0, 7),
        st.integers(0, 11),
    ),
    min_size=2,
    max_size=7,
)


class Model:
    """The rows as a partition of the keys. A row's first key is its id."""

    def __init__(self, keys):
        self.rows, self.muted, self.labels = [[key] for key in keys], set(), {}

    def find_row(self, key):
        return next(row for row in self.rows if key in row)

    def get_label(self, row):
        return next((self.labels[key] for key in row if key in self.labels), None)

    def join_rows(self, key, other_key):
        row, other_row = self.find_row(key), self.find_row(other_key)
        if row is not other_row:
            self.rows.remove(other_row)
            row += other_row

    def apply_operations(self, index, by, operations):
        keys = [key for row in self.rows for key in row]
        for action, position, other_position in operations:
            key, other_key = keys[position % len(keys)], keys[other_position % len(keys)]
            row = self.find_row(key)
            if action == "mute":
                index.mute_rows(key, by=by)
                self.muted |= set(row)
            elif action == "unmute":
                index.unmute_rows(key, by=by)
                self.muted -= set(row)
            elif action == "label":
                index.label_row(key, f"label {other_position}", by=by)
                self.labels[row[0]] = f"label {other_position}"
            elif action == "unmerge":
                index.unmerge_rows(row[0], by=by)
                self.rows.remove(row)
                self.rows += ([member] for member in row)
            elif key == other_key or self.muted & {key, other_key}:
                with pytest.raises(InputError):
                    index.merge_rows([key, other_key], by=by)
            else:
                index.merge_rows([key, other_key], by=by)
                self.join_rows(key, other_key)


def get_keys(post, by):
    dupe = post["dupe"]
    return set(dupe.get("links", ()) if by == "link" else [dupe["cluster"]] if "key" in dupe else ())


def list_keys(posts, by):
    """Return the keys, most frequent first."""
    keys = [key for post in posts for key in get_keys(post, by)]
    return sorted(set(keys), key=lambda key: (-keys.count(key), key))


def select_period(posts, since, until):
    return [post for post in posts if since <= post.get("created_at", 0) < until]


def assert_ranking_matches(index, model, posts, by, rank, size):
    expected_rows = {}
    for row in model.rows:
        all_posts = [post for post in posts if get_keys(post, by) & set(row)]
        members = select_period(all_posts, SINCE, UNTIL)
        authors = len({post["author"] for post in members if "author" in post})
        engagement = sum(post.get("likes", 0) for post in members)
        growth = len(members) - len(select_period(all_posts, START, SINCE))
        score = {"posts": len(members), "authors": authors, "engagement": engagement, "growth": growth}[rank]
        if len(members) >= 2 and model.muted.isdisjoint(row) and (rank != "growth" or growth > 0):
            origin_time = min(post["created_at"] for post in all_posts if "created_at" in post)
            expected_rows[frozenset(row)] = score, (len(members), authors, engagement, origin_time)

    where = Filter(since=SINCE, until=UNTIL)
    ranking = index.most_shared(size, by=by, rank=rank, engagement="likes", where=where)
    rows = {frozenset(row.members or [row.cluster]): row for row in ranking.clusters}
    expected_scores = sorted((score for score, _ in expected_rows.values()), reverse=True)[:size]
    assert [expected_rows[keys][0] for keys in rows] == expected_scores
    for keys, row in rows.items():
        actual = row.count, row.authors, row.engagement, row.origin.time.timestamp() * 1000
        assert actual == expected_rows[keys][1]
    muted_keys = {key for row in model.rows if model.muted & set(row) for key in row}
    assert ranking.muted == sum(
        bool(get_keys(post, by) & muted_keys) for post in select_period(posts, SINCE, UNTIL)
    )
    return ranking


@contextmanager
def reserve_index_name(engine):
    name = f"test-{uuid.uuid4().hex[:12]}"
    try:
        yield name
    finally:
        engine.send(Request("DELETE", path(name), allowed_statuses=(404,)))


@pytest.fixture(scope="module")
def corpus(engine):
    with reserve_index_name(engine) as name:
        create_index(engine, name, generate_random_posts(2, 200))
        yield name, fetch_stored_posts(engine, name)


@settings(max_examples=15)
@given(
    operations=OPERATIONS,
    by=st.sampled_from(["cluster", "link"]),
    rank=st.sampled_from(["posts", "authors", "engagement", "growth"]),
    size=st.sampled_from([2, 10]),
)
def test_corrected_ranking_equals_brute_force(engine, corpus, operations, by, rank, size):
    name, posts = corpus
    alias = f"{name}-{uuid.uuid4().hex[:8]}"  # each alias has its own corrections
    add_alias(engine, name, alias)
    index, model = Index(engine, alias), Model(list_keys(posts, by))
    model.apply_operations(index, by, operations)
    for row in assert_ranking_matches(index, model, posts, by, rank, size).clusters:
        model_row = model.find_row(row.cluster)
        assert (row.members or [row.cluster], row.label) == (model_row, model.get_label(model_row))


@settings(max_examples=4)
@given(operations=OPERATIONS, rank=st.sampled_from(["posts", "authors", "engagement"]))
def test_corrected_ranking_equals_brute_force_after_reconcile(engine, operations, rank):
    with reserve_index_name(engine) as name:
        # Without refreshes, each writer founds its own cluster for each topic.
        engine.send(Request("PUT", path(name), {"settings": {"refresh_interval": "-1"}}))
        writers = [Index(engine, name, fields=FIELDS) for _ in range(2)]
        for writer in writers:
            writer.enrich({"text": generate_sentence("warm-up")})
        for number in range(24):
            topic, writer_number = number % 5, number // 5 % 2
            post = {"id": str(number), "text": f"{generate_sentence(topic)} writer{'ab'[writer_number]}"}
            post |= {"created_at": SINCE + number * HOUR, "author": f"ucet_{number % 7}", "likes": number}
            writers[writer_number].add(post)
        refresh_index(engine, name)
        index, old_posts = writers[0], fetch_stored_posts(engine, name)
        model = Model(list_keys(old_posts, "cluster"))
        assert len(model.rows) == 10
        model.apply_operations(index, "cluster", [("merge", 8, 0), *operations, ("mute", 9, 0)])

        assert index.reconcile().merged
        refresh_index(engine, name)
        posts = fetch_stored_posts(engine, name)
        clusters = {post["id"]: post["dupe"]["cluster"] for post in posts}
        new_ids = {post["dupe"]["cluster"]: clusters[post["id"]] for post in old_posts}
        for old_id, new_id in new_ids.items():
            model.join_rows(new_id, old_id)
        has_label = {new_ids[key] for row in model.rows if model.get_label(row) for key in row}
        model.rows = [list(dict.fromkeys(map(new_ids.get, row))) for row in model.rows]
        model.muted = set(map(new_ids.get, model.muted))
        assert_ranking_matches(index, model, posts, "cluster", rank, 10)

        index.unmute_rows(list(model.muted))
        model.muted = set()
        ranking = assert_ranking_matches(index, model, posts, "cluster", rank, 10)
        assert all(bool(row.label) == (row.cluster in has_label) for row in ranking.clusters)
