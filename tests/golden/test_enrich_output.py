"""The exact bytes that `esdupe enrich` prints."""

import pytest

from tests.golden.helpers import DATA_DIRECTORY, assert_expected_text, get_stdout

CASES = {
    "texts": ("texts.jsonl", []),
    "text_fields": ("articles.jsonl", ["--text-field", "title", "--text-field", "content.body"]),
    "threshold": ("variants.jsonl", ["--threshold", 0.95]),
    "stopwords": ("variants.jsonl", ["--stopwords", "--language", "cs", "--language", "en"]),
    "images": ("images.jsonl", ["--image-field", "image"]),
}


@pytest.mark.parametrize("case", CASES)
def test_enrich_output(run_cli, tmp_path, case):
    file_name, options = CASES[case]
    process = run_cli("enrich", DATA_DIRECTORY / file_name, *options, "--rejects", tmp_path / "rejects.jsonl")
    assert_expected_text(get_stdout(process), f"enrich/{case}.jsonl")
