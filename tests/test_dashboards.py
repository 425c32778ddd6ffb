"""The dashboards in mappings/ and those that `esdupe dashboards` generates, without Kibana or Grafana.

The files are checked directly for consistency and against a real mapping. Their panels are also translated
into searches, which run on the server.
"""

import base64
import io
import json
import random
import re
from datetime import UTC, datetime, timedelta
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import pytest
from PIL import Image

from esdupe import Fields, Index
from esdupe.engine import Request, path, search
from tests.support.dashboards import (
    get_saved_objects,
    get_source_value,
    parse_search_source,
    parse_vis_state,
    resolve_reference,
    run_grafana_panels,
    run_kibana_panels,
)

BRIDGE_TEXT = (
    "Most přes Vltavu bude od pondělí na tři měsíce uzavřen kvůli opravě nosníků https://example.org/most"
)
RAIN_TEXT = "Heavy rain is expected across the whole region tonight and several rivers may burst their banks"
# Text and author, newest first.
POSTS = [
    *[(BRIDGE_TEXT, f"ucet_{number % 3}") for number in range(5)],
    *[(RAIN_TEXT, "ucet_0")] * 3,
    *[("", "ucet_9")] * 2,
]

# For each way in which a panel uses a field: the allowed types, and the capability that the use needs.
FIELD_REQUIREMENTS = {
    "terms": ({"keyword"}, "aggregatable"),
    "cardinality": ({"keyword"}, "aggregatable"),
    "date_histogram": ({"date"}, "aggregatable"),
    "min": ({"date"}, "aggregatable"),
    "sort": ({"date"}, "aggregatable"),
    "time_range": ({"date"}, "searchable"),
    "query": ({"keyword", "byte", "text"}, "searchable"),
    "top_hits": ({"text", "keyword"}, None),
    "column": ({"text", "keyword", "date"}, None),
}
GRAFANA_METRIC_COLUMNS = {"count": "Count", "cardinality": "Unique Count"}


class Dashboards(NamedTuple):
    kibana: list  # saved objects
    grafana: dict


class Scenario(NamedTuple):
    """Dashboards for an index of POSTS, and the names that they are expected to use."""

    dashboards: Dashboards
    index_pattern: str
    text_field: str
    time_field: str
    author_field: str


def read_dashboards(directory):
    lines = (directory / "kibana.ndjson").read_text(encoding="utf-8").splitlines()
    grafana = json.loads((directory / "grafana.json").read_text(encoding="utf-8"))
    return Dashboards([json.loads(line) for line in lines], grafana)


def read_shipped_dashboards():
    return read_dashboards(Path(__file__).parents[1] / "mappings")


def build_image_data_uri():
    file = io.BytesIO()
    Image.frombytes("L", (8, 8), random.Random(1).randbytes(64)).resize((128, 128)).save(file, "PNG")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"


def ingest_posts(url, index_name, text_field):
    now, documents = datetime.now(UTC), []
    for age_hours, (text, author) in enumerate(POSTS, 1):
        document = text
        for key in reversed(text_field.split(".")):
            document = {key: document}
        document |= {"kdo": author, "kdy": (now - timedelta(hours=age_hours)).isoformat()}
        documents.append(document | ({"foto": build_image_data_uri()} if text == RAIN_TEXT else {}))
    fields = Fields(text=(text_field,), time="kdy", author="kdo", image="foto")
    assert not Index(url, index_name, fields=fields, shards=2).ingest(documents).failures


def list_query_fields(lucene_query):
    """List the fields in the `field:value` and `_exists_:field` clauses of a query."""
    clauses = re.findall(r"([\w.]+):([^\s)]+)", lucene_query)
    return [value if name == "_exists_" else name for name, value in clauses]


def iter_kibana_field_uses(saved_objects):
    """Yield (field, key in FIELD_REQUIREMENTS) pairs."""
    for index_pattern in get_saved_objects(saved_objects, "index-pattern"):
        yield index_pattern["attributes"]["timeFieldName"], "time_range"
    for visualization in get_saved_objects(saved_objects, "visualization"):
        for field in list_query_fields(parse_search_source(visualization)["query"]["query"]):
            yield field, "query"
        for aggregation in parse_vis_state(visualization)["aggs"]:
            if aggregation["type"] != "count":
                yield aggregation["params"]["field"], aggregation["type"]
            if aggregation["type"] == "top_hits":
                yield aggregation["params"]["sortField"], "sort"


def iter_grafana_field_uses(dashboard):
    """Yield (field, key in FIELD_REQUIREMENTS) pairs."""
    for variable in dashboard["templating"]["list"]:
        if variable["type"] == "query":
            definition = json.loads(variable["query"])
            yield definition["field"], definition["find"]
            yield from ((field, "query") for field in list_query_fields(definition["query"]))
    for panel in dashboard["panels"]:
        for target in panel["targets"]:
            yield target["timeField"], "time_range"
            yield from ((field, "query") for field in list_query_fields(target["query"]))
            for aggregation in target["metrics"] + target["bucketAggs"]:
                if aggregation["type"] == "raw_data":
                    yield target["timeField"], "sort"
                elif aggregation["type"] != "count":
                    yield aggregation["field"], aggregation["type"]
        for transformation in panel.get("transformations", []):
            yield from ((field, "column") for field in transformation["options"]["include"]["names"])


def get_sample_texts(buckets, text_field):
    return [get_source_value(bucket["top_hits"]["hits"]["hits"][0], text_field) for bucket in buckets]


def assert_unique(values):
    values = list(values)
    assert len(set(values)) == len(values), values


def assert_valid_grid(rectangles, column_count):
    for rectangle in rectangles:
        assert 0 <= rectangle["x"] < rectangle["x"] + rectangle["w"] <= column_count, rectangle
    for first, second in combinations(rectangles, 2):
        assert any(
            first[start] + first[size] <= second[start] or second[start] + second[size] <= first[start]
            for start, size in (("x", "w"), ("y", "h"))
        ), f"{first} overlaps {second}"


def assert_panel_counts(panels):
    def get_counts(title):
        return [(bucket["doc_count"], bucket["cardinality"]["value"]) for bucket in panels[title]]

    assert get_counts("Most shared texts") == [(5, 3), (3, 1)]
    assert get_counts("Most shared pictures") == [(3, 1)]
    assert get_counts("Most shared links") == [(5, 3)]
    assert panels["Most shared links"][0]["key"] == "example.org/most"
    assert panels["Most active authors"][0]["key"] == "ucet_0"
    assert get_counts("Most active authors")[0] == (5, 2)
    assert sum(bucket["doc_count"] for bucket in panels["Posts over time"]) == len(POSTS)


@pytest.fixture(scope="module")
def dashboard_generator(run_cli, tmp_path_factory):
    """A function that runs `esdupe dashboards` with its arguments and returns the files' contents."""

    def generate_dashboards(*arguments):
        output_directory = tmp_path_factory.mktemp("dashboards") / "new"
        result = run_cli("dashboards", "--output", output_directory, *arguments)
        assert result.returncode == 0, result.stderr
        return read_dashboards(output_directory)

    return generate_dashboards


@pytest.fixture(scope="module", params=["shipped", "generated", "generated for OpenSearch"])
def offline_dashboards(request, dashboard_generator):
    if request.param == "shipped":
        return read_shipped_dashboards()
    options = ["--opensearch"] if "OpenSearch" in request.param else []
    options += ["--text-field", "zprava.obsah", "--time-field", "kdy", "--author-field", "kdo"]
    return dashboard_generator("--offline", "--index", "zpravy-*", *options)


@pytest.fixture(params=["shipped", "stored fields", "explicit fields"])
def scenario(request, url, index_name, dashboard_generator):
    text_field = "text" if request.param == "shipped" else "zprava.obsah"
    ingest_posts(url, index_name, text_field)
    if request.param == "shipped":
        return Scenario(read_shipped_dashboards(), "posts", text_field, "dupe.time", "dupe.author")
    options = ["--url", url, "--index", index_name]
    if request.param == "stored fields":
        return Scenario(dashboard_generator(*options), index_name, text_field, "dupe.time", "dupe.author")
    options += ["--time-field", "kdy", "--author-field", "kdo"]
    return Scenario(dashboard_generator(*options), index_name, text_field, "kdy", "kdo")


@pytest.fixture
def searcher(engine, index_name):
    return lambda body: engine.run(search(index_name, body))


def test_kibana_ids_are_unique_and_references_resolve(offline_dashboards):
    saved_objects = offline_dashboards.kibana
    [dashboard] = get_saved_objects(saved_objects, "dashboard")
    [index_pattern] = get_saved_objects(saved_objects, "index-pattern")
    visualizations = get_saved_objects(saved_objects, "visualization")
    assert len(saved_objects) == len(visualizations) + 2
    assert_unique(saved_object["id"] for saved_object in saved_objects)

    panels = json.loads(dashboard["attributes"]["panelsJSON"])
    assert_unique(panel["panelIndex"] for panel in panels)
    assert all(panel["gridData"]["i"] == panel["panelIndex"] for panel in panels)
    assert len(dashboard["references"]) == len(panels)
    panel_ids = [resolve_reference(saved_objects, dashboard, panel["panelRefName"])["id"] for panel in panels]
    assert sorted(panel_ids) == sorted(visualization["id"] for visualization in visualizations)

    for visualization in visualizations:
        reference_name = parse_search_source(visualization)["indexRefName"]
        assert resolve_reference(saved_objects, visualization, reference_name) is index_pattern
        assert len(visualization["references"]) == 1


def test_kibana_visualizations_refer_to_their_own_metrics_and_axes(offline_dashboards):
    for visualization in get_saved_objects(offline_dashboards.kibana, "visualization"):
        state = parse_vis_state(visualization)
        assert state["title"] == visualization["attributes"]["title"]
        assert_unique(aggregation["id"] for aggregation in state["aggs"])
        metric_ids = {aggregation["id"] for aggregation in state["aggs"] if aggregation["schema"] == "metric"}
        for aggregation in state["aggs"]:
            assert aggregation["enabled"]
            assert aggregation["type"] != "terms" or aggregation["params"]["orderBy"] in metric_ids
        for series in state["params"].get("seriesParams", []):
            assert series["data"]["id"] in metric_ids
            assert series["valueAxis"] in {axis["id"] for axis in state["params"]["valueAxes"]}


def test_grafana_ids_are_unique_and_references_resolve(offline_dashboards):
    dashboard = offline_dashboards.grafana
    panels, variables = dashboard["panels"], dashboard["templating"]["list"]
    assert re.fullmatch(r"[\w-]{1,40}", dashboard["uid"], re.ASCII)
    assert_unique(panel["id"] for panel in panels)
    assert_unique(variable["name"] for variable in variables)

    variables_by_name = {variable["name"]: variable for variable in variables}
    used_names = set(re.findall(r"\$\{?(\w+)", json.dumps(dashboard)))
    assert used_names - {"__all"} <= variables_by_name.keys()

    [source] = [variable for variable in variables if variable["type"] == "datasource"]
    expected_datasource = {"type": source["query"], "uid": f"${{{source['name']}}}"}
    for consumer in panels + variables:
        assert consumer is source or consumer["datasource"] == expected_datasource

    for panel in panels:
        [target] = panel["targets"]
        assert_unique(aggregation["id"] for aggregation in target["metrics"] + target["bucketAggs"])
        if "repeat" in panel:
            assert variables_by_name[panel["repeat"]]["multi"]
            assert f"${panel['repeat']}" in target["query"]
        columns = {bucket["field"] for bucket in target["bucketAggs"]}
        columns |= {GRAFANA_METRIC_COLUMNS.get(metric["type"]) for metric in target["metrics"]}
        assert {override["matcher"]["options"] for override in panel["fieldConfig"]["overrides"]} <= columns


def test_panels_fit_the_grid_without_overlap(offline_dashboards):
    [dashboard] = get_saved_objects(offline_dashboards.kibana, "dashboard")
    assert_valid_grid([panel["gridData"] for panel in json.loads(dashboard["attributes"]["panelsJSON"])], 48)
    assert_valid_grid([panel["gridPos"] for panel in offline_dashboards.grafana["panels"]], 24)


def test_field_mappings_support_every_use(scenario, engine, index_name):
    response = engine.send(Request("GET", path(index_name, "_field_caps"), params={"fields": "*"}))
    expected_fields = {scenario.text_field, scenario.time_field, scenario.author_field}
    expected_fields |= {
        "dupe.cluster",
        "dupe.key",
        "dupe.words",
        "dupe.tokens",
        "dupe.links",
        "dupe.image_cluster",
    }
    kibana, grafana = scenario.dashboards
    for content, field_uses in (
        (kibana, set(iter_kibana_field_uses(kibana))),
        (grafana, set(iter_grafana_field_uses(grafana))),
    ):
        assert {field for field, _ in field_uses} == expected_fields
        # A plain text search also covers the properties that `field_uses` does not know.
        dupe_fields = set(re.findall(r"\bdupe\.\w+", json.dumps(content)))
        assert dupe_fields == {field for field in expected_fields if field.startswith("dupe.")}
        for field, use in field_uses:
            allowed_types, capability = FIELD_REQUIREMENTS[use]
            [(field_type, capabilities)] = response["fields"][field].items()
            assert field_type in allowed_types, (field, use)
            assert capability is None or capabilities[capability], (field, use)


def test_panels_show_the_expected_rows(scenario, searcher):
    [index_pattern] = get_saved_objects(scenario.dashboards.kibana, "index-pattern")
    assert index_pattern["attributes"]["title"] == scenario.index_pattern

    panels = run_kibana_panels(scenario.dashboards.kibana, searcher)
    assert_panel_counts(panels)
    assert get_sample_texts(panels["Most shared texts"], scenario.text_field) == [BRIDGE_TEXT, RAIN_TEXT]
    assert get_sample_texts(panels["Most shared pictures"], scenario.text_field) == [RAIN_TEXT]

    panels = run_grafana_panels(scenario.dashboards.grafana, searcher)
    assert_panel_counts(panels)
    assert panels["Sample of $top"] == [[BRIDGE_TEXT], [RAIN_TEXT]]
    assert [(text, author) for _, author, text in panels["Newest posts"]] == POSTS


def test_minimums_are_written_to_dashboards(url, index_name, dashboard_generator, searcher):
    texts = [*["[deleted]"] * 4, *["Díky moc"] * 3, *[RAIN_TEXT] * 2]
    fields = {"time": datetime.now(UTC).isoformat(), "author": "jana"}
    Index(url, index_name).ingest([{"text": text, **fields} for text in texts])
    generated = dashboard_generator("--offline", "--index", index_name, "--min-words", 0, "--min-authors", 2)
    for (kibana, grafana), counts in [(read_shipped_dashboards(), [2]), (generated, [3, 2])]:
        for panels in (run_kibana_panels(kibana, searcher), run_grafana_panels(grafana, searcher)):
            assert [bucket["doc_count"] for bucket in panels["Most shared texts"]] == counts
        assert len(panels["Sample of $top"]) == len(counts)
    rankings = [panel for panel in generated.grafana["panels"] if panel["title"].startswith("Most shared")]
    matcher = {"id": "greaterOrEqual", "options": {"value": 2}}
    expected_filters = [{"fieldName": GRAFANA_METRIC_COLUMNS["cardinality"], "config": matcher}]
    assert [panel["transformations"][0]["options"]["filters"] for panel in rankings] == [expected_filters] * 3


def test_kibana_shows_posts_without_time(url, index_name, dashboard_generator, searcher):
    Index(url, index_name).ingest([{"text": RAIN_TEXT}] * 2)
    saved_objects = dashboard_generator("--url", url, "--index", index_name).kibana
    [index_pattern] = get_saved_objects(saved_objects, "index-pattern")
    assert index_pattern["attributes"] == {"title": index_name}
    buckets = run_kibana_panels(saved_objects, searcher)["Most shared texts"]
    assert get_sample_texts(buckets, "text") == [RAIN_TEXT]


@pytest.mark.parametrize(
    ("option", "field"), [("--text-field", "absent"), ("--time-field", "kdo"), ("--author-field", "kdy")]
)
def test_error_names_the_unusable_field(url, index_name, run_cli, tmp_path, option, field):
    ingest_posts(url, index_name, "zprava.obsah")
    result = run_cli("dashboards", "--url", url, "--index", index_name, "--output", tmp_path, option, field)
    assert (result.returncode, repr(field) in result.stderr, list(tmp_path.iterdir())) == (1, True, [])


def test_default_names_change_only_the_ids(dashboard_generator):
    generated = dashboard_generator("--offline", "--index", "posts")
    id_prefix = generated.grafana["uid"].removesuffix("dashboard")
    normalized = Dashboards(*json.loads(json.dumps(generated).replace(id_prefix, "esdupe-posts-")))
    shipped = read_shipped_dashboards()
    for dashboards in (normalized, shipped):  # JSON within a string may differ in white space
        for variable in dashboards.grafana["templating"]["list"]:
            if variable["type"] == "query":
                variable["query"] = json.loads(variable["query"])
    assert normalized == shipped


def test_special_characters_and_colliding_names_are_preserved(dashboard_generator):
    field = 'text "zprávy" \\'
    kibana, grafana = dashboard_generator(
        "--offline", "--index", "text", "--text-field", field, "--opensearch"
    )
    [index_pattern] = get_saved_objects(kibana, "index-pattern")
    assert index_pattern["attributes"]["title"] == "text"
    assert {name for name, use in iter_kibana_field_uses(kibana) if use == "top_hits"} == {field}
    assert (field, "column") in set(iter_grafana_field_uses(grafana))
    assert {panel["datasource"]["type"] for panel in grafana["panels"]} == {"grafana-opensearch-datasource"}


def test_ids_differ_between_indices(dashboard_generator):
    first, second = (dashboard_generator("--offline", "--index", name) for name in ("text", "other"))
    assert_unique(saved_object["id"] for saved_object in first.kibana + second.kibana)
    assert first.grafana["uid"] != second.grafana["uid"]
