import json
from pathlib import Path

import pytest

from esdupe.text.normalization import clean_texts

PAIRS = [
    json.loads(line)
    for line in Path(__file__).with_name("cleaning_pairs.jsonl").read_text("utf-8").splitlines()
]


def select_pairs(expectation):
    return [pytest.param(pair["texts"], id=pair["kind"]) for pair in PAIRS if pair["expect"] == expectation]


@pytest.mark.parametrize("texts", select_pairs("same_link"))
def test_forms_of_one_link_are_equal(texts):
    first, second = clean_texts(texts)[1].to_lists()
    assert len(first) == 1
    assert first == second


@pytest.mark.parametrize("texts", select_pairs("different_link"))
def test_different_links_share_nothing(texts):
    first, second = clean_texts(texts)[1].to_lists()
    assert set(first).isdisjoint(second)


@pytest.mark.parametrize("texts", select_pairs("same_cluster"))
def test_copy_equals_original_or_is_its_truncation(texts):
    original, copy = clean_texts(texts)[0].to_strings()
    assert copy == original or (copy.endswith("\t") and original.startswith(copy[:-1]))
