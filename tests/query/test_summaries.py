"""Rankings from summaries, compared with brute force while the index and the summaries change."""

import itertools
import random
import uuid
from collections import Counter
from unittest.mock import patch

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from esdupe.engine import Request, connect, path
from esdupe.indices.metadata import resolve_indices
from esdupe.indices.state import delete_state_document, fetch_state_documents, store_state_document
from esdupe.indices.summaries import bounds, builder, store
from esdupe.query import Filter, QueryClient, summary_cache
from esdupe.query.arguments import get_group_field
from esdupe.query.context import IndexRef, create_context
from esdupe.query.ranking import top_k
from esdupe.query.ranking.summary_bounds import fetch_summary_bounds
from tests.query.corpus import HOUR, START, add_alias, build_corpus_posts, create_index, write_bulk_lines
from tests.support.proxy import respond_with_error

DUPE_KEYS = {"cluster": "cluster", "key": "key", "link": "links", "image": "image_cluster"}


@pytest.fixture(scope="module", autouse=True)
def small_limits():
    with (
        patch.multiple(
            builder, MAX_TAIL_POSTS=6, MAX_PART_KEYS=6, MAX_DAY_KEYS=3, MAX_DAYS=2, POSTS_PER_KEY=5
        ),
        patch.multiple(bounds, SHARD_SIZE_FACTOR=1),
        patch.multiple(summary_cache, MIN_RENEWAL_SECONDS=0),
        patch.multiple(top_k, MIN_CANDIDATES=2),
    ):
        yield


@pytest.fixture(scope="module")
def mappings(engine):
    name = f"test-{uuid.uuid4().hex[:12]}"
    index = create_index(engine, name, build_corpus_posts("x", source="web"), shards=1)
    yield index.layout().indices[0].mappings
    engine.send(Request("DELETE", path(name)))


class Model:
    """Indices behind a pattern, and a copy of their posts by index and id."""

    def __init__(self, engine, mappings, prefix, seed=0, shard_count=1):
        self.engine, self.mappings, self.prefix, self.shard_count = engine, mappings, prefix, shard_count
        self.name, self.rng = f"{prefix}-*", random.Random(seed)
        self.posts, self.index_names, self.index_ref = {}, [], IndexRef(self.name)
        self.roll_over()

    def put_index(self, name):
        settings = {"number_of_shards": self.shard_count, "number_of_replicas": 0, "refresh_interval": -1}
        self.engine.send(Request("PUT", path(name), {"mappings": self.mappings, "settings": settings}))

    def roll_over(self):
        self.index_names.append(f"{self.prefix}-{len(self.index_names)}")
        self.put_index(self.index_names[-1])

    def recreate_index(self):
        name = self.index_names[-1]
        self.engine.send(Request("DELETE", path(name)))
        self.put_index(name)
        self.posts = {address: post for address, post in self.posts.items() if address[0] != name}
        self.add_posts()

    def generate_post(self, offset):
        def draw_key():
            return f"{(offset + int(self.rng.paretovariate(0.6))) % 30:016x}"

        dupe = {"cluster": draw_key(), "key": draw_key(), "words": 9, "image_cluster": [draw_key()]}
        dupe["links"] = sorted({f"example.org/{draw_key()}" for _ in range(self.rng.randrange(3))})
        if self.rng.random() < 0.9:
            dupe["time"] = START + self.rng.randrange(4 * 4) * 6 * HOUR
        return {"text": "x", "source": self.rng.choice(["web", "tv"]), "dupe": dupe}

    def write_posts(self, posts, refresh=True):
        """Delete each address whose post is None."""
        lines = []
        for (name, id), post in posts.items():
            address = {"_index": name, "_id": id}
            lines += [{"index": address}, post] if post else [{"delete": address}]
        if lines:
            request = Request("POST", path("_bulk"), lines, {"refresh": refresh}, ndjson=True)
            assert not self.engine.send(request)["errors"]
        self.posts = {address: post for address, post in (self.posts | posts).items() if post}

    def add_posts(self, count=None, refresh=True):
        offset, count = self.rng.randrange(4), count or self.rng.choice([2, 10, 60])
        addresses = [(self.index_names[-1], uuid.uuid4().hex) for _ in range(count)]
        self.write_posts({address: self.generate_post(offset) for address in addresses}, refresh)

    def sample_addresses(self):
        return self.rng.sample(list(self.posts), len(self.posts) // self.rng.choice([2, 10]))

    def edit_posts(self):
        self.write_posts({address: self.generate_post(9) for address in self.sample_addresses()})

    def delete_posts(self):
        self.write_posts(dict.fromkeys(self.sample_addresses()))

    def merge_clusters(self):
        source, destination = (f"{number:016x}" for number in self.rng.sample(range(1, 8), 2))
        moved = {address: post for address, post in self.posts.items() if post["dupe"]["cluster"] == source}
        self.write_posts(
            {key: post | {"dupe": post["dupe"] | {"cluster": destination}} for key, post in moved.items()}
        )

    def fetch_indices(self):
        return self.engine.run(resolve_indices(self.name)).indices

    def store_summaries(self):
        self.engine.run(store.refresh_summaries(self.fetch_indices()))

    def store_before_refresh(self):
        self.add_posts(20, refresh=False)
        self.store_summaries()
        self.engine.send(Request("POST", path(self.name, "_refresh")))

    def store_during_writes(self):
        """Another writer edits posts between the requests, and a third one stores its own summaries."""
        steps = {self.rng.randrange(1, 12): self.store_summaries, self.rng.randrange(1, 20): self.edit_posts}
        positions = itertools.count()
        self.add_posts()
        with connect(self.engine.urls) as engine:
            engine.on_request = lambda _: steps.get(next(positions), lambda: None)()
            engine.run(store.refresh_summaries(self.fetch_indices()))

    def fetch_documents(self):
        addresses = [(index.uuid, field) for index in self.fetch_indices() for field in store.STORED_FIELDS]
        return [item for item in self.engine.run(fetch_state_documents(store.KIND, addresses)) if item.value]

    def lose_summaries(self):
        for document in self.fetch_documents():
            if self.rng.random() < 0.3:
                self.engine.run(delete_state_document(document))
            elif self.rng.random() < 0.3:
                data = self.rng.choice([7, "", f"{document.value['data']}"[::-1]])
                self.engine.run(store_state_document(replace(document, value={"data": data})))
        self.restart_reader()

    def restart_reader(self):
        self.index_ref = IndexRef(self.name)

    def count_keys(self, by, where):
        counts = Counter()
        for post in self.posts.values():
            time, keys = post["dupe"].get("time"), post["dupe"][DUPE_KEYS[by]]
            is_in_period = time and (where.since or 0) <= time < (where.until or 2 * START)
            if (is_in_period or not (where.since or where.until)) and (
                where.facets.get("source") in (None, post["source"])
            ):
                counts.update([keys] if isinstance(keys, str) else keys)
        return counts

    def check_ranking(self):
        by, size = self.rng.choice(list(DUPE_KEYS)), self.rng.choice([1, 3])
        since = self.rng.choice([None, START + self.rng.randrange(16) * 6 * HOUR])
        until = self.rng.choice([None, None, (since or START) + self.rng.choice([1, 24, 30]) * HOUR])
        where = Filter(since=since, until=until, facets=self.rng.choice([{}, {}, {"source": "tv"}]))
        counts = self.count_keys(by, where)

        plan = top_k.rank_most_shared(self.index_ref, size, by, "posts", None, 1, 4, 1, where, None)
        rows = self.engine.run(plan).clusters
        assert [row.count for row in rows] == [count for _, count in counts.most_common(size)]
        assert [row.count for row in rows] == [counts[row.cluster] for row in rows]

        context = self.engine.run(create_context(self.index_ref)).with_filter(where)
        if summary := self.engine.run(fetch_summary_bounds(context, get_group_field(by), 2, len(self.posts))):
            listed, unlisted = self.engine.run(summary.list_leaders(3))
            assert [key for key, count in counts.items() if count > listed.get(key, unlisted)] == []


STEPS = [
    *[Model.add_posts, Model.edit_posts, Model.delete_posts, Model.merge_clusters],
    *[Model.roll_over, Model.recreate_index, Model.restart_reader, Model.lose_summaries],
    *[Model.store_summaries, Model.store_before_refresh, Model.store_during_writes],
]


@settings(max_examples=3, phases=[Phase.generate])  # shrinking would create hundreds of indices
@given(
    steps=st.permutations(STEPS),
    seed=st.integers(0, 2**32),
    shard_count=st.integers(1, 3),
)
def test_ranking_equals_brute_force_after_any_changes(engine, mappings, steps, seed, shard_count):
    model = Model(engine, mappings, f"test-{uuid.uuid4().hex[:12]}", seed, shard_count)
    try:
        model.add_posts(80)
        model.store_summaries()
        for step in steps:
            step(model)
            for _ in range(3):
                model.check_ranking()
    finally:
        engine.send(Request("DELETE", path(",".join(model.index_names))))


@pytest.fixture
def model(engine, mappings, index_name):
    model = Model(engine, mappings, index_name)
    model.add_posts(300)
    return model


def rank_and_list_scans(proxy, client, model, by="cluster", where=Filter()):  # noqa: B008
    """Check the top row, and return the requests that looked for candidates among all matching posts."""
    start = len(proxy.requests)
    [row] = client.most_shared(1, by=by, where=where).clusters
    assert row.count == max(model.count_keys(by, where).values())
    bodies = [request.body for request in proxy.requests[start:]]
    aggregation = f'"field":"{get_group_field(by)}","size"'.encode()
    return [body for body in bodies if aggregation in body and b"_seq_no" not in body]


def test_read_only_user_ranks_from_stored_summaries(proxy, model):
    model.store_summaries()
    model.add_posts(3)
    with QueryClient(proxy.url, model.name) as client:
        for by in DUPE_KEYS:
            assert rank_and_list_scans(proxy, client, model, by) == []
        assert rank_and_list_scans(proxy, client, model, where=Filter(since=START + 72 * HOUR)) == []
    assert not [
        request for request in proxy.requests if request.method == "PUT" or "_stats" in request.target
    ]


def test_client_builds_summary_in_memory_from_its_second_ranking(proxy, model):
    with QueryClient(proxy.url, model.name) as client:
        assert [len(rank_and_list_scans(proxy, client, model)) for _ in range(3)] == [1, 0, 0]
    assert model.fetch_documents() == []


@pytest.mark.parametrize("denied", ["_stats", "_refresh", "esdupe-state"])
def test_missing_privilege_costs_only_speed(proxy, model, denied):
    proxy.inject(respond_with_error(403), denied, times=None)
    with QueryClient(proxy.url, model.name) as client:
        client.engine.run(store.refresh_summaries(model.fetch_indices()))
        scan_counts = [len(rank_and_list_scans(proxy, client, model)) for _ in range(2)]
    assert scan_counts == [1, 0 if denied == "esdupe-state" else 1]
    assert model.fetch_documents() == []


def test_stored_summaries_hold_no_link(engine, model):
    model.store_summaries()
    [summary] = engine.run(store.fetch_summaries(model.fetch_indices(), "dupe.links"))
    assert summary.parts[0].total.listed
    assert "example.org" not in repr(summary)


def test_link_whose_witnesses_are_deleted_is_still_ranked(proxy, model):
    post = model.generate_post(0)
    post["dupe"]["links"] = ["example.org/top"]
    addresses = [(model.index_names[0], str(number)) for number in range(200)]
    model.write_posts(dict.fromkeys(addresses, post))
    model.store_summaries()
    model.write_posts(dict.fromkeys([addresses[0], addresses[-1]]))
    with QueryClient(proxy.url, model.name) as client:
        assert rank_and_list_scans(proxy, client, model, "link")


def test_tenant_requests_hold_no_key_of_another_tenant(engine, proxy, model):
    other_key, [name] = "f" * 16, model.index_names
    post = {"text": "x", "source": "web", "dupe": {"cluster": other_key, "key": other_key, "words": 9}}
    write_bulk_lines(engine, name, [{"index": {}}, post] * 300)
    model.store_summaries()
    add_alias(engine, name, f"{model.prefix}_tv", filter={"match": {"source": "tv"}})
    with QueryClient(proxy.url, f"{model.prefix}_tv") as client:
        rankings = [client.most_shared(1) for _ in range(2)]
    expected_count = max(model.count_keys("cluster", Filter(facets={"source": "tv"})).values())
    assert [ranking.clusters[0].count for ranking in rankings] == [expected_count] * 2
    assert not [request for request in proxy.requests if other_key.encode() in request.body]


def test_part_count_grows_logarithmically(engine, model):
    with patch.object(store, "STORED_FIELDS", ["dupe.cluster"]):
        for _ in range(12):
            model.add_posts(6)
            model.store_summaries()
    [summary] = engine.run(store.fetch_summaries(model.fetch_indices(), "dupe.cluster"))
    assert 1 < len(summary.parts) <= 3
    assert sum(part.post_count for part in summary.parts) == len(model.posts) == summary.checkpoint + 1
