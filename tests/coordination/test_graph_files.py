"""Account names stay text in every output format."""

import csv

import networkx
import pytest

from esdupe.coordination import Criteria, find_coordination, write_network
from esdupe.errors import InputError
from tests.coordination.brute_force import build_post, write_posts

ACCOUNTS = ['<a href="x">&amp;]]>', "=1+1", "bell\a", "bell\\u0007", "line\nbreak", "žluťoučký 🐎\uffff"]


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    path = write_posts(
        tmp_path_factory.mktemp("posts") / "posts.jsonl", [build_post(name, 0) for name in ACCOUNTS]
    )
    return find_coordination([path], Criteria(min_weight=1))


@pytest.mark.parametrize(
    ("name", "read_graph"), [("a.graphml", networkx.read_graphml), ("a.GEXF", networkx.read_gexf)]
)
def test_graph_has_one_node_for_each_account(network, tmp_path, name, read_graph):
    write_network(network, tmp_path / name)
    graph = read_graph(tmp_path / name)
    assert not graph.is_directed()
    assert set(graph) == {*ACCOUNTS[:2], "bell\\u0007\\", *ACCOUNTS[3:5], "žluťoučký 🐎\\uffff"}
    assert {(data["weight"], data["post_pairs"]) for *_, data in graph.edges(data=True)} == {(1, 1)}
    assert (graph.number_of_edges(), graph.nodes["=1+1"]["group"]) == (15, 1)


def test_csv_has_no_formula(network, tmp_path):
    write_network(network, tmp_path / "edges.csv")
    with open(tmp_path / "edges.csv", encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0])[:4] == ["source", "target", "weight", "post_pairs"]
    assert {row[key] for row in rows for key in ("source", "target")} == {"'=1+1", ACCOUNTS[0], *ACCOUNTS[2:]}


@pytest.mark.parametrize(
    ("name", "message"), [("a.txt", "end the name with .graphml"), ("x/a.csv", "directory")]
)
def test_invalid_path_is_refused(network, tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        write_network(network, tmp_path / name)
