import json

import networkx

from tests.coordination.brute_force import build_ring, write_posts


def test_json_and_graph_file_hold_the_edges(run_cli, tmp_path):
    path = write_posts(tmp_path / "posts.jsonl", build_ring(["a", "b\x1b[2J", "[deleted]"]))
    result = run_cli("coordination", path, "--json", "--output", tmp_path / "network.graphml")
    network = json.loads(result.stdout)
    assert [(edge["source"], edge["weight"], edge["post_pairs"]) for edge in network["edges"]] == [
        ("a", 2, 2)
    ]
    assert (
        len(network["groups"]) == networkx.read_graphml(tmp_path / "network.graphml").number_of_edges() == 1
    )
    assert "Posts left out: 2 without an author" in result.stderr
    assert "evidence, not proof" in result.stderr


def test_invalid_options_fail_before_the_input_is_read(run_cli):
    result = run_cli("coordination", "missing.jsonl", "--time-window", "soon")
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith("esdupe: --time-window must be a duration")
    assert "end the name with .graphml" in run_cli("coordination", "missing.jsonl", "-o", "a.png").stderr
