"""The owner's templates decide, and esdupe changes them only for the indices that it was given."""

import pytest

from esdupe import Fields, Index, Profile
from esdupe.engine import Request, path
from esdupe.errors import InputError
from esdupe.indices.metadata import resolve_indices
from tests.support.posts import ORIGINAL_TEXT
from tests.support.proxy import respond_with_error

SETTINGS = {"number_of_replicas": 2}
MAPPINGS = {"dynamic_templates": [{"short": {"match_mapping_type": "long", "mapping": {"type": "short"}}}]}


def fetch_metadata(engine, name):
    return engine.run(resolve_indices(name)).indices[-1]


@pytest.mark.parametrize("may_read_templates", [True, False])
@pytest.mark.parametrize("is_legacy", [True, False])
def test_template_decides_mapping_and_replicas(proxy, engine, index_name, is_legacy, may_read_templates):
    template = {"settings": SETTINGS, "mappings": MAPPINGS}
    body = {"index_patterns": [f"{index_name}*"]} | (template if is_legacy else {"template": template})
    engine.send(Request("PUT", path("_template" if is_legacy else "_index_template", index_name), body))
    if not may_read_templates:
        proxy.inject(respond_with_error(403), "_template", times=None)
    Index(proxy.url, index_name).ingest([{"text": ORIGINAL_TEXT, "likes": 1}])
    index = fetch_metadata(engine, index_name)
    assert (index.fields["likes"]["type"], index.mappings.get("dynamic")) == ("short", None)
    assert (index.settings["index.number_of_replicas"], index.settings.get("index.auto_expand_replicas")) == (
        "2",
        None,
    )


@pytest.mark.parametrize("may_read_templates", [True, False])
def test_settings_only_template_keeps_its_replicas(proxy, engine, index_name, may_read_templates):
    body = {"index_patterns": [f"{index_name}*"], "template": {"settings": SETTINGS}}
    engine.send(Request("PUT", path("_index_template", index_name), body))
    if not may_read_templates:
        proxy.inject(respond_with_error(403), "_template", times=None)
    Index(proxy.url, index_name).ingest([{"text": ORIGINAL_TEXT, "likes": 1}])
    index = fetch_metadata(engine, index_name)
    assert (index.fields["likes"]["type"], index.settings["index.number_of_replicas"]) == ("double", "2")


def test_shared_template_is_copied_for_the_named_pattern(engine, index_name):
    body = {"index_patterns": [f"{index_name}-*"], "template": {"settings": SETTINGS}}
    engine.send(Request("PUT", path("_index_template", index_name), body))
    original = engine.send(Request("GET", path("_index_template", index_name)))
    for _ in range(2):
        assert Index(engine, f"{index_name}-a-*").install_template() == f"{index_name}-a-esdupe"
    assert engine.send(Request("GET", path("_index_template", index_name))) == original
    for name in ("a-1", "b-1"):
        engine.send(Request("PUT", path(f"{index_name}-{name}")))
    named, sibling = fetch_metadata(engine, f"{index_name}-a-1"), fetch_metadata(engine, f"{index_name}-b-1")
    assert (bool(named.config), named.settings["index.number_of_replicas"]) == (True, "2")
    assert (sibling.config, sibling.fields) == (None, {})


@pytest.mark.parametrize(
    ("suffix", "alias_suffix", "expected_suffix"),
    [
        ("-000001", None, ""),
        ("-1", "", ""),
        ("-2027.01.04-000002", "", ""),
        ("-2027-01-04", None, ""),
        ("-04.01.2027", None, ""),
        ("-42-000001", None, "-42"),
        ("-42-000001", "_write", "-42"),
        ("-42-2027.01", None, "-42"),
        ("-2024-000001", "-2024", "-2024"),
    ],
)
def test_inferred_pattern_excludes_numbered_siblings(
    engine, index_name, suffix, alias_suffix, expected_suffix
):
    aliases = {} if alias_suffix is None else {index_name + alias_suffix: {}}
    engine.send(Request("PUT", path(index_name + suffix), {"aliases": aliases}))
    name = Index(engine, next(iter(aliases), index_name + suffix)).install_template()
    [template] = engine.send(Request("GET", path("_index_template", name)))["index_templates"]
    assert template["index_template"]["index_patterns"] == [f"{index_name}{expected_suffix}-*"]


def test_numbered_index_is_not_taken_for_a_rollover_index(engine, index_name):
    engine.send(Request("PUT", path(f"{index_name}-42")))
    with pytest.raises(InputError, match="set `pattern`"):
        Index(engine, f"{index_name}-42").install_template()


@pytest.mark.parametrize("is_copy", [False, True])
def test_new_index_keeps_its_own_config_under_a_template(engine, index_name, is_copy):
    post, fields = {"text": ORIGINAL_TEXT, "body": ORIGINAL_TEXT}, Fields(text="body")
    first = Index(engine, f"{index_name}-1", fields=Fields(text="text"))
    first.ingest([post])
    first.install_template(f"{index_name}-*")
    settings = {"fields": fields, "profile": Profile(languages=("cs",))}
    if is_copy:
        Index(engine, first.name, **settings).backfill(into=f"{index_name}-2")
    else:
        Index(engine, f"{index_name}-2", **settings).ingest([post])
    config = fetch_metadata(engine, f"{index_name}-2").config
    assert (config.fields.text, config.profile.languages) == (("body",), ("cs",))


@pytest.mark.data_streams
def test_sibling_data_stream_gets_no_mapping(engine, index_name):
    engine.send(
        Request(
            "PUT",
            path("_index_template", index_name),
            {"index_patterns": [f"{index_name}-*"], "data_stream": {}},
        )
    )
    Index(engine, f"{index_name}-a").ingest([{"text": ORIGINAL_TEXT, "@timestamp": "2027-01-04T10:00:00Z"}])
    engine.send(Request("POST", path(f"{index_name}-a", "_rollover")))
    engine.send(Request("PUT", path("_data_stream", f"{index_name}-b")))
    assert fetch_metadata(engine, f"{index_name}-a").config
    assert "dupe" not in fetch_metadata(engine, f"{index_name}-b").fields
