"""The lines of the rejects file, and the report that counts them. The wording of `reason` may change."""

import json
import re

from tests.golden.helpers import (
    DATA_DIRECTORY,
    assert_expected_json,
    assert_expected_text,
    mask_message,
    sort_lines,
)

INPUT_PATH = DATA_DIRECTORY / "invalid.jsonl"


def read_rejects(path):
    """Return the file's text with each `reason` and the input's directory masked."""
    text = path.read_bytes().decode().replace(str(DATA_DIRECTORY), "<directory>")
    for line in text.splitlines():
        mask_message(json.loads(line), "reason")
    return re.sub(r'"reason":"(?:[^"\\]|\\.)+"', '"reason":"<message>"', text)


def test_index_rejects(url, index_name, run_cli, tmp_path):
    rejects_path = tmp_path / "rejects.jsonl"
    process = run_cli(
        "index", INPUT_PATH, "--index", index_name, "--url", url, "--rejects", rejects_path, "--json"
    )
    assert process.returncode == 1
    assert_expected_text(sort_lines(read_rejects(rejects_path)), "rejects/index.jsonl")
    assert_expected_json(json.loads(process.stdout), "reports/index_rejects.json")


def test_enrich_rejects(run_cli, tmp_path):
    rejects_path = tmp_path / "rejects.jsonl"
    assert run_cli("enrich", INPUT_PATH, "--rejects", rejects_path).returncode == 1
    assert_expected_text(sort_lines(read_rejects(rejects_path)), "rejects/enrich.jsonl")
