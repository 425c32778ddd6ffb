import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from esdupe.config import Fields
from esdupe.errors import InputError
from esdupe.files.readers.context import ReaderContext
from esdupe.files.readers.json_array import read_json_array
from esdupe.records.batch import MAX_BATCH_RECORDS
from esdupe.records.stream import ignore_notice
from tests.files.helpers import read_all, split_blocks, write_file

POSTS = [{"id": "1", "text": "Příliš žluťoučký kůň"}, {"id": "2", "text": "Dážď v Košiciach, ľudia čakajú"}]
LINES = [json.dumps(post, ensure_ascii=False) for post in POSTS]
HITS = [{"_index": "old", "_id": post["id"], "_source": post} for post in POSTS]


@pytest.mark.parametrize("name", ["posts.json", "posts.jsonl", "posts"])
@pytest.mark.parametrize(
    "content",
    [
        "\n".join(LINES),
        "\ufeff\r\n" + "\r\n\r\n".join(LINES) + " \r\n",
        "\r".join(LINES),
        "\n".join(LINES).encode("utf-16"),
        "\n".join(LINES).encode("cp1250"),
        json.dumps(POSTS),
        json.dumps(POSTS, indent=2),
        "[\n" + ",\n".join(LINES) + "\n]",
        "\n".join(json.dumps(post, indent=2) for post in POSTS),
        json.dumps({"message": "ok", "errors": [{"code": 1}], "data": POSTS}),
        json.dumps({"meta": {}, "zminky": POSTS}, indent=1),
        json.dumps({"id": 5, "name": "chat", "messages": POSTS}, indent=1),
        json.dumps({"took": 1, "hits": {"hits": HITS}}),
        [{"statuses": POSTS[:1]}, {"statuses": []}, {"meta": {"result_count": 0}}, {"statuses": POSTS[1:]}],
        HITS,
        json.dumps(HITS),
        [{"index": {"_id": "1"}}, POSTS[0], {"create": {}}, POSTS[1]],
    ],
    ids=lambda content: "",
)
def test_json_layouts_give_the_same_posts(tmp_path, name, content):
    result = read_all(write_file(tmp_path / name, content))
    assert (result.documents, result.ids, result.failures) == (POSTS, ["1", "2"], [])
    assert [json.loads(line) for line in result.encoded] == POSTS
    assert not any(b"\n" in line for line in result.encoded)


@pytest.mark.parametrize("template", ["%s\n", "[%s]", '{"data": [%s]}'])
def test_record_keeps_its_bytes(tmp_path, template):
    line = '{"text": "a\u2028b", "n": 0.12345678901234567890, "id": 123456789012345678901234}'
    result = read_all(write_file(tmp_path / "a.json", template % line))
    assert (result.encoded, result.ids) == ([line.encode()], ["123456789012345678901234"])


@pytest.mark.parametrize("template", ["%s\n", "[%s]"])
def test_lone_surrogate_and_nan_are_sanitized(tmp_path, template):
    result = read_all(write_file(tmp_path / "a.json", template % '{"text": "a\\ud83d", "n": NaN, "m": 1.10}'))
    assert result.encoded == ['{"text":"a\ufffd","n":null,"m":1.10}'.encode()]


def test_invalid_lines_are_reported_and_the_rest_is_read(tmp_path):
    nested_line = b'{"a":' + b"[" * 5000 + b"]" * 5000 + b"}"
    result = read_all(
        write_file(
            tmp_path / "a.jsonl",
            b'{"text": \n\n{"text":"a"}\n7\n{"text":"\xff"}\n%s\n{"text":"b"}' % nested_line,
        )
    )
    assert (result.texts, result.positions) == (["a", "b"], [3, 7])
    reasons = {failure.place[-1]: failure.reason for failure in result.failures}
    expected = {"1": "not valid JSON", "4": "an object", "5": "`options.encoding`", "6": "nested deeper"}
    assert reasons.keys() == expected.keys()
    assert all(expected[line] in reasons[line] for line in expected)


def test_post_without_text_is_not_unwrapped(tmp_path):
    posts = [
        {"id": 1, "comments": [{"text": "reply"}]},
        {"text": None, "data": [{"text": "reply"}]},
        {"image": "a.jpg", "mentions": []},
        {"image": "b.jpg", "mentions": [{"name": "ucet_1"}]},
        {"text": "a"},
    ]
    assert read_all(write_file(tmp_path / "a.jsonl", posts)).documents == posts


def test_first_line_is_not_unwrapped_when_it_fills_a_batch(tmp_path):
    posts = [{"image": "a.jpg", "replies": [{"text": "reply"}]}, {"text": "a"}]
    assert read_all(write_file(tmp_path / "a.jsonl", posts), batch_size=1).documents == posts


def test_bulk_actions_without_a_post_are_reported(tmp_path):
    lines = [{"delete": {"_id": "1"}}, {"update": {"_id": "2"}}, {"doc": {"text": "x"}}]
    result = read_all(
        write_file(
            tmp_path / "a.ndjson", [*lines, {"index": {"_id": 3}}, {"text": "a"}, {"index": {"_id": "4"}}]
        )
    )
    assert (result.ids, [failure.place[-1] for failure in result.failures]) == (["3"], ["1", "3", "6"])


def test_explicit_id_field_overrides_envelope_id(tmp_path):
    path = write_file(tmp_path / "a.jsonl", [{"_id": "outer", "_source": {"text": "a", "id": "inner"}}])
    assert (read_all(path).ids, read_all(path, fields=Fields(id="id")).ids) == (["outer"], ["inner"])


@pytest.mark.parametrize("suffix", ["", ',\n{"text": "cu', ',\n{"text": oops, "more": "0123456789"}]'])
def test_invalid_array_raises(tmp_path, suffix):
    with pytest.raises(InputError, match=r"line \d.*was not read"):
        read_all(write_file(tmp_path / "a.json", '[{"text": "a"}' + suffix))


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda children: st.lists(children, max_size=3) | st.dictionaries(st.text(), children, max_size=3),
    max_leaves=5,
)


@settings(derandomize=True, deadline=None)
@given(st.lists(JSON_VALUES, max_size=4), st.integers(1, 20), st.sampled_from([None, 1]), st.booleans())
def test_array_parsing_is_independent_of_block_size(items, block_size, indent, ensure_ascii):
    posts = [{"text": "a", "value": item} for item in items]
    blocks = split_blocks(json.dumps(posts, indent=indent, ensure_ascii=ensure_ascii).encode(), block_size)
    chunks = read_json_array(blocks, ReaderContext("", Fields(), ignore_notice, MAX_BATCH_RECORDS))
    assert [post for chunk in chunks for post in chunk.documents] == posts
