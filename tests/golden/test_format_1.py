"""An index of format 1 gives the replies that esdupe 0.1.0 gave. A reply may have more keys than it had."""

import json

import pytest

from tests.golden.helpers import (
    CZECH_CLUSTER,
    FORMAT_1_DIRECTORY,
    MASKED_INDEX,
    get_stdout,
    mask_arrival,
    read_expected,
    sort_lines,
)

COMMANDS = {
    "top/by_cluster": ["top"],
    "top/by_link": ["top", "--by", "link"],
    "top/by_image": ["top", "--by", "image"],
    "top/rank_authors": ["top", "--rank", "authors"],
    "queries/cluster": ["cluster", CZECH_CLUSTER],
}


def select_expected_keys(actual, expected):
    if isinstance(expected, dict):
        return {key: select_expected_keys(actual[key], value) for key, value in expected.items()}
    if isinstance(expected, list):
        return list(map(select_expected_keys, actual, expected, strict=True))
    return actual


@pytest.fixture
def run_command(url, run_cli, format_1_index_name):
    return lambda *arguments: get_stdout(run_cli(*arguments, "--index", format_1_index_name, "--url", url))


@pytest.mark.parametrize("name", COMMANDS)
def test_query_reply(run_command, format_1_index_name, name):
    reply = json.loads(run_command(*COMMANDS[name], "--json").replace(format_1_index_name, MASKED_INDEX))
    expected = json.loads(read_expected(f"{name}.json", FORMAT_1_DIRECTORY))
    assert select_expected_keys(reply, expected) == expected


def test_export_posts(run_command, tmp_path):
    output_path = tmp_path / "posts.jsonl"
    run_command("export", "--output", output_path)
    output = sort_lines(mask_arrival(output_path.read_bytes().decode()))
    assert output == read_expected("source/index.jsonl", FORMAT_1_DIRECTORY)


def test_export_clusters(run_command, tmp_path):
    output_path = tmp_path / "clusters.jsonl"
    run_command("export", "--output", output_path, "--clusters")
    rows = list(map(json.loads, output_path.read_bytes().splitlines()))
    lines = read_expected("queries/export_clusters.jsonl", FORMAT_1_DIRECTORY).splitlines()
    expected = list(map(json.loads, lines))
    assert select_expected_keys(rows, expected) == expected
