import copy
import json
from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import pytest

from esdupe.common.json_codec import encode_json
from esdupe.config import Fields
from esdupe.records import FIELD_SEPARATOR, Extractor
from esdupe.records.limits import MAX_NESTING_DEPTH, MAX_RECORD_BYTES

extract_documents = Extractor(Fields(("text",), "id", "time", "author")).extract_documents


def build_nested_list(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


def test_text_values_of_any_type_are_converted():
    values = ["a", None, 12, 1.5, float("nan"), ["a", None, "b"], np.str_("c")]
    assert extract_documents([*({"text": value} for value in values), {}]).texts == [
        "a",
        "",
        "12",
        "1.5",
        "",
        "a\nb",
        "c",
        "",
    ]


def test_multiple_text_fields_are_separated():
    batch = Extractor(Fields(("a", "b.c"))).extract_documents([{"a": "ab", "b": {"c": "c"}}, {"a": None}])
    assert batch.texts == [f"ab{FIELD_SEPARATOR}c", ""]


def test_tweets_without_full_text_use_text():
    batch = Extractor(Fields(("full_text",))).extract_documents(
        [{"full_text": "long", "text": "l"}, {"text": "short"}]
    )
    assert batch.texts == ["long", "short"]


def test_ids_are_exact_and_authors_are_truncated():
    batch = extract_documents(
        [{"id": 2**70, "author": "x" * 300}, {"id": 0, "author": 7}, {"id": 3.0}, {"id": " "}]
    )
    assert batch.ids == [str(2**70), "0", "3", None]
    assert batch.authors == ["x" * 256, "7", None, None]


def test_python_values_become_json_and_the_callers_dict_is_untouched():
    document = {
        "text": "cut \ud83d",
        "time": datetime(2024, 1, 2, tzinfo=UTC),
        "numbers": [Decimal("0.10"), Decimal("NaN"), float("inf"), np.int64(3), np.float32(0.5), 2**70],
        "dupe": {"cluster": "0123456789abcdef"},
    }
    original = copy.copy(document)
    batch = extract_documents([document])
    assert batch.encoded[0].decode() == (
        f'{{"text":"cut \ufffd","time":"2024-01-02T00:00:00Z","numbers":[0.10,null,null,3,0.5,{2**70}]}}'
    )
    assert (batch.texts, batch.times) == (["cut \ufffd"], [1704153600000])
    assert document == original


def test_previous_dupe_is_removed_without_rounding_numbers():
    line = b'{"n": 0.12345678901234567890, "dupe": {"cluster": "0123456789abcdef"}}'
    assert extract_documents([json.loads(line)], encoded=[line]).encoded == [b'{"n":0.12345678901234567890}']


@pytest.mark.parametrize(
    ("build_record", "reason"),
    [
        (lambda: "text", "must be an object"),
        (lambda: {"a": object()}, "type object"),
        (lambda: {"id": "ž" * 257}, "512 bytes"),
        (lambda: {"dupe": True}, "`dupe` of its own"),
        (lambda: {"a": build_nested_list(MAX_NESTING_DEPTH)}, "nested deeper"),
        (lambda: {"a": build_nested_list(5000)}, "nested deeper"),
        (lambda: {"text": "a" * MAX_RECORD_BYTES}, "larger than"),
    ],
)
def test_invalid_record_does_not_affect_others(build_record, reason):
    batch = extract_documents(
        [{"text": "a"}, build_record(), {"text": "b", "id": "ž" * 256, "a": build_nested_list(100)}]
    )
    (failure,) = batch.failures
    assert (batch.texts, batch.positions, failure.place) == (["a", "b"], [1, 3], "document 2")
    assert reason in failure.reason
    assert encode_json(failure.record)
