"""`_meta.esdupe`, the mappings and the templates. The server decides their key order, so it is ignored."""

import pytest

from tests.golden.helpers import (
    assert_expected_json,
    create_mentions_index,
    get_mappings,
    get_stdout,
    send_request,
)


def assert_expected_meta(mappings, name):
    assert_expected_json(mappings["_meta"]["esdupe"], f"meta/{name}.json", sort_keys=True)


def assert_expected_dupe_mapping(mappings):
    assert_expected_json(mappings["properties"]["dupe"], "mapping/dupe.json", sort_keys=True)


@pytest.fixture
def mappings_by_name(
    url, posts_index, articles_index, backfilled_index, backfilled_images_index, copied_index
):
    return {
        "index_images": get_mappings(url, posts_index.name),
        "index_custom_profile": get_mappings(url, articles_index.name),
        "backfill": get_mappings(url, backfilled_index.name),
        "backfill_images": get_mappings(url, backfilled_images_index.name),
        "backfill_into": get_mappings(url, copied_index.name),
    }


@pytest.mark.parametrize(
    "name", ["index_images", "index_custom_profile", "backfill", "backfill_images", "backfill_into"]
)
def test_meta_and_dupe_mapping(mappings_by_name, name):
    assert_expected_meta(mappings_by_name[name], name)
    assert_expected_dupe_mapping(mappings_by_name[name])


def test_column_mappings(url, posts_index):
    mappings = get_mappings(url, posts_index.name)
    del mappings["properties"]["dupe"]
    assert mappings["dynamic"] == "false"
    assert_expected_json(mappings["properties"], "mapping/columns.json", sort_keys=True)


def test_backfill_keeps_other_meta_keys(url, backfilled_index):
    assert get_mappings(url, backfilled_index.name)["_meta"]["owner"] == "crawler"


def test_template(url, index_name, run_cli):
    first_index, second_index = f"{index_name}-000001", f"{index_name}-000002"
    template_name = f"{index_name}-esdupe"
    create_mentions_index(url, first_index)
    get_stdout(run_cli("template", "--index", first_index, "--pattern", f"{index_name}-*", "--url", url))

    [template] = send_request("GET", f"{url}/_index_template/{index_name}*").json()["index_templates"]
    assert template["name"] == template_name
    assert template["index_template"]["index_patterns"] == [f"{index_name}-*"]
    assert template["index_template"]["composed_of"] == [template_name]

    [component] = send_request("GET", f"{url}/_component_template/{index_name}*").json()[
        "component_templates"
    ]
    assert component["name"] == template_name
    assert list(component["component_template"]["template"]) == ["mappings"]

    send_request("PUT", f"{url}/{second_index}")
    mappings = get_mappings(url, second_index)
    assert sorted(mappings) == ["_meta", "properties"]
    assert list(mappings["properties"]) == ["dupe"]
    assert_expected_meta(mappings, "template")
    assert_expected_dupe_mapping(mappings)
