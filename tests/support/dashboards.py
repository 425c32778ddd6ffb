"""A model of the searches that Kibana and Grafana send for a dashboard, because CI can run neither program.

`run_search` is a function that sends a search body to the index under test and returns the response.
"""

import json
from functools import reduce
from operator import getitem

HISTOGRAM_INTERVAL = "12h"  # both programs derive the interval from the time range


def get_source_value(hit, field):
    return reduce(getitem, field.split("."), hit["_source"])


def get_saved_objects(saved_objects, object_type):
    return [saved_object for saved_object in saved_objects if saved_object["type"] == object_type]


def parse_vis_state(visualization):
    return json.loads(visualization["attributes"]["visState"])


def parse_search_source(saved_object):
    return json.loads(saved_object["attributes"]["kibanaSavedObjectMeta"]["searchSourceJSON"])


def resolve_reference(saved_objects, referrer, name):
    """Return the saved object that `referrer` calls `name`. Raise ValueError unless there is exactly one."""
    [reference] = [reference for reference in referrer["references"] if reference["name"] == name]
    candidates = get_saved_objects(saved_objects, reference["type"])
    [target] = [candidate for candidate in candidates if candidate["id"] == reference["id"]]
    return target


def run_kibana_panels(saved_objects, run_search):
    """Return the buckets of each panel, by title."""
    [dashboard] = get_saved_objects(saved_objects, "dashboard")
    buckets_by_title = {}
    for panel in json.loads(dashboard["attributes"]["panelsJSON"]):
        visualization = resolve_reference(saved_objects, dashboard, panel["panelRefName"])
        state, search_source = parse_vis_state(visualization), parse_search_source(visualization)
        index_pattern = resolve_reference(saved_objects, visualization, search_source["indexRefName"])
        query = _build_query(
            search_source["query"]["query"],
            index_pattern["attributes"].get("timeFieldName"),
            dashboard["attributes"]["timeFrom"],
        )
        aggregation = _translate_kibana_aggregations(state["aggs"])
        buckets_by_title[state["title"]] = _fetch_buckets(run_search, query, aggregation)
    return buckets_by_title


def run_grafana_panels(dashboard, run_search):
    """Return the buckets or table rows of each panel, by title. A repeated panel has those of all copies."""
    since, rows_by_title = dashboard["time"]["from"], {}
    variables = {variable["name"]: variable for variable in dashboard["templating"]["list"]}
    for panel in dashboard["panels"]:
        [target] = panel["targets"]
        lucene_queries = [target["query"]]
        if name := panel.get("repeat"):
            values = _fetch_variable_values(run_search, variables[name], target["timeField"], since)
            lucene_queries = [target["query"].replace(f"${name}", value) for value in values]
        rows = rows_by_title[panel["title"]] = []
        for lucene_query in lucene_queries:
            query = _build_query(lucene_query, target["timeField"], since)
            if target["bucketAggs"]:
                rows += _fetch_buckets(run_search, query, _translate_grafana_aggregations(target))
            else:
                rows += _fetch_raw_rows(run_search, query, panel)
    return rows_by_title


def _build_query(lucene_query, time_field, since):
    time_filters = [{"range": {time_field: {"gte": since}}}] if time_field else []
    return {"bool": {"filter": [{"query_string": {"query": lucene_query or "*"}}, *time_filters]}}


def _fetch_buckets(run_search, query, aggregation):
    return run_search({"query": query, "aggs": {"rows": aggregation}})["aggregations"]["rows"]["buckets"]


def _translate_kibana_aggregations(definitions):
    [bucket] = [definition for definition in definitions if definition["schema"] != "metric"]
    types_by_id = {definition["id"]: definition["type"] for definition in definitions}
    assert types_by_id[bucket["params"].get("orderBy", "1")] == "count"
    metrics = {
        definition["type"]: _translate_kibana_aggregation(definition)
        for definition in definitions
        if definition is not bucket and definition["type"] != "count"
    }
    return _translate_kibana_aggregation(bucket) | {"aggs": metrics}


def _translate_kibana_aggregation(definition):
    aggregation_type, params = definition["type"], definition["params"]
    if aggregation_type == "top_hits":
        sort = [{params["sortField"]: params["sortOrder"]}]
        return {aggregation_type: {"_source": params["field"], "size": params["size"], "sort": sort}}
    body = {name: params[name] for name in ("field", "size", "min_doc_count") if name in params}
    if aggregation_type == "terms":
        body["order"] = {"_count": params["order"]}
    if aggregation_type == "date_histogram":
        body["fixed_interval"] = HISTOGRAM_INTERVAL
    return {aggregation_type: body | json.loads(params.get("json", "{}"))}


def _translate_grafana_aggregations(target):
    [bucket] = target["bucketAggs"]
    settings = bucket["settings"]
    body = {"field": bucket["field"], "min_doc_count": int(settings["min_doc_count"])}
    if bucket["type"] == "terms":
        body |= {"size": int(settings["size"]), "order": {settings["orderBy"]: settings["order"]}}
    else:
        body["fixed_interval"] = HISTOGRAM_INTERVAL
    metrics = {
        metric["type"]: {metric["type"]: {"field": metric["field"]}}
        for metric in target["metrics"]
        if metric["type"] != "count"
    }
    return {bucket["type"]: body, "aggs": metrics}


def _fetch_variable_values(run_search, variable, time_field, since):
    definition = json.loads(variable["query"])
    assert (definition["find"], definition["orderBy"]) == ("terms", "doc_count")
    query = _build_query(definition["query"], time_field, since)
    aggregation = {"terms": {"field": definition["field"], "size": definition["size"]}}
    return [bucket["key"] for bucket in _fetch_buckets(run_search, query, aggregation)]


def _fetch_raw_rows(run_search, query, panel):
    [target], [transformation] = panel["targets"], panel["transformations"]
    [metric] = target["metrics"]
    assert (metric["type"], transformation["id"]) == ("raw_data", "filterFieldsByName")
    body = {"query": query, "size": int(metric["settings"]["size"]), "sort": [{target["timeField"]: "desc"}]}
    columns = transformation["options"]["include"]["names"]
    return [[get_source_value(hit, column) for column in columns] for hit in run_search(body)["hits"]["hits"]]
