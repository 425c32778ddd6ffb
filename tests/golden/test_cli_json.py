"""The --json output of the commands, and the rows of `esdupe export`."""

import json

import pytest

from tests.golden.helpers import (
    CZECH_CLUSTER,
    CZECH_TEXT,
    CZECH_VARIANT,
    DATA_DIRECTORY,
    MASKED_INDEX,
    assert_expected_json,
    assert_expected_text,
    get_stdout,
    mask_arrival,
    mask_matches,
    sort_lines,
)

POSTS_PATH = DATA_DIRECTORY / "posts.jsonl"
# data/posts.jsonl has no ties in any of these rankings, because the order of equal rows is undefined.
TOP_OPTIONS = {
    "by_cluster": [],
    "by_key": ["--by", "key"],
    "by_ngram_key": ["--by", "ngram_key"],
    "by_link": ["--by", "link"],
    "by_image": ["--by", "image"],
    "rank_authors": ["--rank", "authors"],
    "rank_engagement": ["--rank", "engagement", "--engagement", "likes"],
    "rank_growth": ["--rank", "growth"],
}
SIMILAR_OPTIONS = {
    "near": [CZECH_VARIANT, "--distinct"],
    "simhash": ["--id", "p10", "--radius", 12],
    "mlt": ["library open until midnight this spring", "--size", 1],
    "fuzzy": ["librery midnight sprink", "--size", 1],
}


@pytest.fixture
def run_query(url, run_cli, posts_index):
    """Run a command on the posts index, and return its --json output with the index name masked."""

    def run_command(*arguments):
        output = get_stdout(run_cli(*arguments, "--index", posts_index.name, "--url", url, "--json"))
        return json.loads(output.replace(posts_index.name, MASKED_INDEX))

    return run_command


def test_index_report(posts_index):
    assert_expected_json(posts_index.report, "reports/index.json")


def test_backfill_report(backfilled_index):
    assert_expected_json(backfilled_index.report, "reports/backfill.json")


def test_backfill_into_report(copied_index):
    assert_expected_json(copied_index.report, "reports/backfill_into.json")


def test_backfill_dry_run(run_write_command, unenriched_index_name):
    survey = run_write_command("backfill", "--index", unenriched_index_name, "--dry-run")
    survey = json.loads(json.dumps(survey).replace(unenriched_index_name, MASKED_INDEX))
    assert_expected_json(survey, "reports/backfill_dry_run.json")


@pytest.mark.parametrize("case", TOP_OPTIONS)
def test_top_index(run_query, case):
    assert_expected_json(run_query("top", *TOP_OPTIONS[case]), f"top/{case}.json")


@pytest.mark.parametrize("case", [case for case in TOP_OPTIONS if case != "rank_growth"])
def test_top_file(run_cli, case):
    """The output is that of `top --index`, with the file's path in place of the index name."""
    output = get_stdout(run_cli("top", POSTS_PATH, "--image-field", "image", *TOP_OPTIONS[case], "--json"))
    assert_expected_json(json.loads(output.replace(str(POSTS_PATH), MASKED_INDEX)), f"top/{case}.json")


def test_cluster(run_query):
    assert_expected_json(run_query("cluster", CZECH_CLUSTER), "queries/cluster.json")


def test_facets(run_query):
    assert_expected_json(run_query("facets"), "queries/facets.json")


@pytest.mark.parametrize("method", SIMILAR_OPTIONS)
def test_similar(run_query, method):
    matches = run_query("similar", *SIMILAR_OPTIONS[method], "--method", method)
    assert_expected_json(mask_matches(matches, method), f"similar/{method}.json")


def test_compare(run_cli):
    output = get_stdout(run_cli("compare", CZECH_TEXT, CZECH_VARIANT, "--json"))
    assert_expected_json(json.loads(output), "queries/compare.json")


def test_values_file(run_cli):
    output = get_stdout(run_cli("values", POSTS_PATH, "--field", "town", "--json"))
    assert_expected_json(json.loads(output), "queries/values_fingerprint.json")


def test_values_index(run_query):
    groups = run_query("values", "--field", "town", "--method", "levenshtein")
    assert_expected_json(groups, "queries/values_levenshtein.json")


def test_export_posts(url, run_cli, posts_index, tmp_path):
    """The rows are the stored bytes of each `_source`, in an undefined order."""
    output_path = tmp_path / "posts.jsonl"
    get_stdout(run_cli("export", "--index", posts_index.name, "--url", url, "--output", output_path))
    assert_expected_text(sort_lines(mask_arrival(output_path.read_bytes().decode())), "source/index.jsonl")


def test_export_clusters(url, run_cli, posts_index, tmp_path):
    output_path = tmp_path / "clusters.jsonl"
    get_stdout(
        run_cli("export", "--index", posts_index.name, "--url", url, "--output", output_path, "--clusters")
    )
    assert_expected_text(output_path.read_bytes().decode(), "queries/export_clusters.jsonl")
