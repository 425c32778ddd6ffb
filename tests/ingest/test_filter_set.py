"""The Bloom filters and the reconciliation that relies on them, against brute force."""

import uuid
from collections import defaultdict
from itertools import count

import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from esdupe import Index
from esdupe.common import bloom_filter
from esdupe.engine import Request, path
from esdupe.indices import filter_snapshots
from esdupe.indices.checkpoints import fetch_global_checkpoints
from esdupe.ingest import filter_loading, filter_set
from esdupe.ingest.candidates import LookupScope, fetch_candidates, get_modalities
from esdupe.ingest.filter_set import FilterSet
from esdupe.ingest.jobs import bulk_load
from esdupe.ingest.other_indices import search_other_indices
from tests.support.generator import generate_text
from tests.support.posts import fetch_hits

ORIGINALS = [f"{generate_text(number)} {generate_text(number, seed=1)}" for number in range(10)]
POSTS = st.tuples(st.integers(0, len(ORIGINALS) - 1), st.integers(0, 2))  # an original and its variant
STEPS = st.one_of(
    # A load, and what another writer adds after each of its batches.
    st.tuples(st.just("load"), st.lists(POSTS, min_size=1, max_size=8), st.lists(POSTS, max_size=3)),
    st.tuples(st.just("edit"), st.integers(0, 20), POSTS),
    st.tuples(st.just("delete"), st.integers(0, 20)),
    st.tuples(st.sampled_from(["roll_over", "delete_snapshots"])),
)


def build_text(original, variant):
    return ORIGINALS[original] + ["", " dodatek", " jiny konec"][variant]


class Scenario:
    def __init__(self, engine, alias):
        self.engine, self.alias, self.numbers = engine, alias, count()
        self.originals = {}  # by post id
        body = {"settings": {"number_of_shards": 2, "refresh_interval": "-1"}}
        self.index_body = body
        engine.send(
            Request("PUT", path(f"{alias}-000001"), body | {"aliases": {alias: {"is_write_index": True}}})
        )

    def create_post(self, post, id=None):
        id = id or f"post-{next(self.numbers)}"
        self.originals[id] = post[0]
        return {"id": id, "text": build_text(*post), "author": id}

    def load(self, posts, other_posts):
        """The other writer has looked before the load began, so only reconciliation can join its posts."""
        other_writer = Index(self.engine, self.alias)
        other_writer.enrich({"id": "", "text": "first look-up", "author": ""})
        pending = list(map(self.create_post, other_posts))
        report = Index(self.engine, self.alias, batch_size=2).ingest(
            list(map(self.create_post, posts)),
            on_progress=lambda _: pending and other_writer.add(pending.pop()),
        )
        for document in pending:
            del self.originals[document["id"]]
        assert (report.created, report.failed) == (len(posts), 0)

    def edit(self, position, post):
        if self.originals:
            id = list(self.originals)[position % len(self.originals)]
            documents = [self.create_post((0, 0)), self.create_post((0, 0)), self.create_post(post, id)]
            assert Index(self.engine, self.alias, batch_size=2).ingest(documents).created == 2

    def delete(self, position):
        if hits := fetch_hits(self.engine, self.alias):
            hit = hits[position % len(hits)]
            self.engine.send(Request("DELETE", path(hit["_index"], "_doc", hit["_id"])))
            del self.originals[hit["_id"]]

    def roll_over(self):
        self.engine.send(Request("POST", path(self.alias, "_rollover"), self.index_body))

    def delete_snapshots(self):
        manager = Index(self.engine, self.alias)._get_context().manager
        filter_snapshots.delete_snapshots(self.engine, [index.uuid for index in manager.get_layout().indices])

    def assert_one_cluster_for_each_original(self):
        hits, clusters = fetch_hits(self.engine, self.alias), defaultdict(set)
        assert sorted(hit["_id"] for hit in hits) == sorted(self.originals)
        for hit in hits:
            clusters[self.originals[hit["_id"]]].add(hit["_source"]["dupe"]["cluster"])
        assert all(len(ids) == 1 for ids in clusters.values())

    def assert_filters_find_everything(self, max_reads):
        """A new writer, with whatever snapshots there are, must find each stored post by its id and bands."""
        manager = Index(self.engine, self.alias)._get_context().manager
        indices, hits = manager.get_enriched_indices(), fetch_hits(self.engine, self.alias)
        filters, current = FilterSet(manager), fetch_global_checkpoints(self.engine, indices)
        filters.prepare_filters(current, max_reads)
        filters.set_expected_writers(current, set())
        [modality] = get_modalities(manager.get_layout().require_config())
        texts = [hit["_source"]["dupe"]["tokens"].replace("_", "") for hit in hits] or ["none"]
        scope, bands = LookupScope(indices, None, [], None), modality.build_items(texts).bands
        for columns in (bands[:, :1], bands[:, 1:]):
            members = fetch_candidates(self.engine, modality, filters.plan_lookups(scope, columns))
            assert {member.content for member in members} == set(texts) - {"none"}
        found = search_other_indices(manager, filters, indices[-1], list(self.originals), source=False)
        assert {hit.id for hit in found} == {hit["_id"] for hit in hits if hit["_index"] != indices[-1].name}


@settings(max_examples=5, phases=[Phase.explicit, Phase.generate])  # shrinking would take many minutes
@given(
    st.lists(STEPS, min_size=2, max_size=6),
    st.sampled_from([0, 3, 1000]),
    st.sampled_from([1, 4]),
    st.sampled_from([600, 2**20]),
)
@example(
    [
        ("load", [(1, 0), (2, 0), (3, 0), (4, 0), (5, 0), (7, 0)], [(7, 1), (1, 1), (8, 0)]),
        ("roll_over",),
        ("load", [(8, 1), (9, 0), (2, 2)], [(9, 1)]),
        ("edit", 0, (6, 2)),
        ("delete", 3),
    ],
    1000,
    1,
    2**20,
)
@example([("load", [(1, 0), (2, 0), (3, 0)], []), ("load", [(4, 0)], [])], 0, 4, 2**20)  # a stale snapshot
def test_filters_miss_no_post(engine, steps, max_reads, min_writes_to_save, max_filter_bytes):
    scenario = Scenario(engine, f"test-{uuid.uuid4().hex[:12]}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bloom_filter, "LAYER_WORD_COUNTS", (8, 64))
        patch.setattr(bloom_filter, "KEYS_PER_WORD", 2)
        patch.setattr(filter_set, "MAX_FILTER_BYTES", max_filter_bytes)
        patch.setattr(filter_loading, "MIN_WRITES_TO_SAVE", min_writes_to_save)
        patch.setattr(filter_loading, "MIN_READS_TO_BUILD_GRADUALLY", 1)
        patch.setattr(filter_loading, "VERIFIED_WRITE_COUNT", 0)
        patch.setattr(bulk_load, "MIN_BURST_SIZE", 3)
        patch.setattr(bulk_load, "MIN_FILTERED_BATCH_SIZE", 1)
        try:
            for name, *arguments in [("load", [(0, 0)], []), *steps]:
                getattr(scenario, name)(*arguments)
                scenario.assert_one_cluster_for_each_original()
                scenario.assert_filters_find_everything(max_reads)
        finally:
            scenario.delete_snapshots()
            for name in engine.send(Request("GET", path(scenario.alias, "_alias"))):
                engine.send(Request("DELETE", path(name)))
