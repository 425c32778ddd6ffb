import pytest

from esdupe import Index
from esdupe.engine import Request, path
from esdupe.errors import InputError
from esdupe.indices.metadata import resolve_indices
from tests.support.posts import EDITED_TEXT, ORIGINAL_TEXT, fetch_cluster_sizes, fetch_hits, index_documents


def roll_over_index(engine, name):
    return engine.send(Request("POST", path(name, "_rollover")))["new_index"]


@pytest.fixture
def alias(engine, index_name):
    engine.send(
        Request("PUT", path(f"{index_name}-000001"), {"aliases": {index_name: {"is_write_index": True}}})
    )
    return index_name


def test_clusters_continue_across_a_rollover_and_a_rerun_adds_nothing(engine, alias):
    index = Index(engine, alias)
    documents = [{"id": "1", "text": ORIGINAL_TEXT}, {"id": "2", "text": EDITED_TEXT}]
    index.ingest(documents[:1])
    new_index = roll_over_index(engine, alias)
    report = index.ingest(documents)
    assert (report.created, report.unchanged) == (1, 1)
    assert fetch_cluster_sizes(engine, alias) == [2]
    assert [hit["_id"] for hit in fetch_hits(engine, new_index)] == ["2"]


def test_backfill_follows_an_alias_into_its_new_index(engine, alias):
    index_documents(engine, alias, {1: {"text": ORIGINAL_TEXT}})
    Index(engine, alias).backfill()
    roll_over_index(engine, alias)
    index_documents(engine, alias, {2: {"text": EDITED_TEXT}})
    assert Index(engine, alias).backfill().updated == 1
    assert fetch_cluster_sizes(engine, alias) == [2]


@pytest.mark.parametrize("template_api", [None, "_index_template", "_template"])
def test_template_adds_dupe_mapping_and_preserves_user_mapping(engine, alias, template_api):
    user_template = {"mappings": {"properties": {"user_field": {"type": "ip"}}}}
    if template_api:
        body = {"index_patterns": [f"{alias}-*"]} | (
            user_template if template_api == "_template" else {"template": user_template}
        )
        engine.send(Request("PUT", path(template_api, f"{alias}-user"), body))
    index = Index(engine, alias)
    index.ingest([{"text": ORIGINAL_TEXT}])
    index.install_template()
    [metadata] = engine.run(resolve_indices(roll_over_index(engine, alias))).indices
    assert metadata.fields["dupe.cluster"] == {"type": "keyword"}
    assert metadata.config
    assert ("user_field" in metadata.fields) == bool(template_api)


def test_daily_indices_share_clusters(engine, index_name):
    for day, text in enumerate([ORIGINAL_TEXT, EDITED_TEXT]):
        Index(engine, f"{index_name}-*", write_to=f"{index_name}-{day}").ingest([{"text": text}])
    assert fetch_cluster_sizes(engine, f"{index_name}-*") == [2]
    with pytest.raises(InputError, match="`write_to`"):
        Index(engine, f"{index_name}-*").ingest([{"text": ORIGINAL_TEXT}])


@pytest.mark.data_streams
def test_data_stream_supports_ingest_rollover_and_backfill(engine, index_name):
    template = {"index_patterns": [f"{index_name}*"], "data_stream": {}}
    engine.send(Request("PUT", path("_index_template", index_name), template))
    index, timestamp = Index(engine, index_name), {"@timestamp": "2027-01-04T09:00:00Z"}
    index.ingest([{"id": "1", "text": ORIGINAL_TEXT} | timestamp])
    assert (
        "dupe.cluster" in engine.run(resolve_indices(roll_over_index(engine, index_name))).indices[0].fields
    )
    report = index.ingest(
        [
            {"id": "1", "text": ORIGINAL_TEXT, "likes": 2} | timestamp,
            {"id": "2", "text": EDITED_TEXT} | timestamp,
        ]
    )
    assert (report.created, report.updated) == (1, 1)
    engine.send(Request("POST", path(index_name, "_doc"), {"text": ORIGINAL_TEXT} | timestamp))
    assert index.backfill().updated == 1
    assert fetch_cluster_sizes(engine, index_name) == [3]
