"""What only an index has: limits, corrections, unenriched posts, and posts from several platforms."""

import pytest

import esdupe
from esdupe.coordination import Criteria
from esdupe.coordination.results import Excluded
from esdupe.engine import Request, path
from esdupe.errors import InputError
from esdupe.query import Filter
from tests.coordination.brute_force import TEXTS, build_post, build_ring, list_edges, number_posts
from tests.migration.format1 import restore_index


@pytest.fixture
def index(engine, index_name):
    return esdupe.Index(engine, index_name)


def test_filter_limit_and_unenriched_posts(engine, index):
    index.ingest(number_posts([*build_ring("ab", TEXTS), build_post("c", 0, "See https://example.org/a")]))
    engine.send(Request("POST", path(index.name, "_doc"), build_post("d", 0), {"refresh": "true"}))
    network = index.coordination()
    assert (network.total, network.excluded) == (10, Excluded(unenriched=1, too_short=1))
    assert [item.text for item in network.groups[0].objects] == TEXTS
    assert index.coordination(Criteria(by="link")).excluded == Excluded(unenriched=1, no_object=8)
    with pytest.raises(InputError, match="9 posts match, and coordination reads at most 8"):
        index.coordination(max_posts=8)
    network = index.coordination(Criteria(min_weight=1), where=Filter(text="bridge"), max_posts=8)
    assert list_edges(network) == [("a", "b", 1, 1)]
    with pytest.raises(InputError, match="has no field 'sng'"):
        index.coordination(Criteria(object_field="sng"))


def test_format_1_index_is_read(engine, index):
    restore_index(engine, index.name)
    criteria = Criteria(time_window="30d", min_weight=1)
    network = index.coordination(criteria)
    index.migrate()
    assert network.edges[0] == index.coordination(criteria).edges[0]


def test_index_without_authors_is_refused(index):
    index.ingest([{"text": TEXTS[0], "created_at": "2024-05-01T08:00:00Z"}])
    with pytest.raises(InputError, match="has an author"):
        index.coordination()


def test_retweets_are_recognised_in_each_input_text_field(index, tmp_path):
    index.ingest(number_posts(build_ring("ab")))
    retweets = [
        {"id": f"r{number}", "message": f"RT @a: {post.pop('text')}", **post}
        for number, post in enumerate(build_ring("cd"))
    ]
    index.ingest(retweets)
    network = index.coordination()
    assert (list_edges(network), network.excluded) == ([("a", "b", 2, 2)], Excluded(reposts=4))


def test_mutes_and_merges_apply(index):
    posts = [*build_ring("ab"), build_post("a", 9000, TEXTS[2]), build_post("b", 9001, TEXTS[3])]
    index.ingest(number_posts(posts))
    index.mute_rows(index.post("p0").cluster)
    assert (index.coordination().edges, index.coordination().excluded) == ([], Excluded(muted=2))
    index.merge_rows([index.post(id).cluster for id in ("p4", "p5")])
    assert list_edges(index.coordination()) == [("a", "b", 2, 2)]
    edge = index.edge_posts("a", "b")
    assert [[post.id for post in paired.posts] for paired in edge.objects] == [["p2", "p3"], ["p4", "p5"]]
