import json

import pytest

from esdupe.schema.dupe import Dupe, append_dupe, parse_dupe, remove_dupe

DUPE = '{"cluster":"0123456789abcdef"}'


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ('{"a": 1.10,"dupe":%s}', '{"a": 1.10}'),
        ('{"dupe" : %s , "a": "\\ud83d"}', '{ "a": "\\ud83d"}'),
        ('{"dupe":%s}', "{}"),
        ('{"a":1,\n"dupe":%s,"quoted":{"dupe":%s},"b":2}', '{"a":1,"quoted":{"dupe":%s},"b":2}'),
    ],
)
def test_remove_and_append_dupe_preserve_other_bytes(source, expected):
    document = remove_dupe(source.replace("%s", DUPE).encode())
    assert document.decode() == expected.replace("%s", DUPE)
    enriched = append_dupe(document, Dupe("f" * 16))
    assert json.loads(enriched) == json.loads(document) | {"dupe": {"cluster": "f" * 16}}
    assert parse_dupe(enriched) == Dupe("f" * 16)
