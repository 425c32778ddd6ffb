import pytest

from esdupe.proxy.pipelines import is_harmless


@pytest.mark.parametrize(
    ("processor", "expected"),
    [
        ({"set": {"field": "tag", "value": "{{post.text}}"}}, True),
        ({"date": {"field": "time", "formats": ["ISO8601"]}}, True),
        ({"lowercase": {"field": "post.texts"}}, True),
        ({"lowercase": {"field": "post.text"}}, False),
        ({"remove": {"field": ["raw", "post"]}}, False),
        ({"remove": {"keep": ["post"]}}, False),
        ({"rename": {"field": "raw", "target_field": "dupe.cluster"}}, False),
        ({"date": {"field": "raw", "target_field": "time"}}, False),
        ({"set": {"field": "_index", "value": "other"}}, False),
        ({"set": {"field": "{{name}}", "value": 1}}, False),
        ({"set": {"field": "tag", "value": 1, "on_failure": [{"drop": {}}]}}, False),
        ({"drop": {}}, False),
        ({"script": {"source": ""}}, False),
    ],
)
def test_pipeline_is_harmless_only_if_it_cannot_touch_a_protected_field(processor, expected):
    assert is_harmless({"processors": [processor]}, ["dupe", "post.text", "time"]) == expected


def test_unreadable_pipeline_is_not_harmless():
    assert not is_harmless(None, ["dupe"])
