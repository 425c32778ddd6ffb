"""Checks the route tables of docs/reference/http-api.md against the OpenAPI schema of `esdupe serve`."""

import json
import re

import esdupe
from tests.docs.pages import parse_examples, read_page

FETCH_SCHEMA = """```sh
esdupe serve --index posts --image-root .
curl -s localhost:8000/openapi.json
```
"""


def parse_documented_routes():
    """Return the parameter names of each route, with the groups "filter" and "row" expanded."""
    page = read_page("docs/reference/http-api.md")
    groups = dict(re.findall(r"^\| (Filter|Row) \| (.*?) \|", page, re.MULTILINE))
    routes = {}
    for route, cell in re.findall(r"^\| `([A-Z]+ /\S+)` \|(.*?)\|", page, re.MULTILINE):
        cell = re.sub(r"\b(Filter|row)\b", lambda match: groups[match[1].title()], cell)
        routes[route] = set(re.findall(r"`(\w+)`", cell))
    return routes


def list_parameters(operation, schema):
    names = {parameter["name"] for parameter in operation.get("parameters", [])}
    body = operation.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema", {})
    if "$ref" in body:
        names |= schema["components"]["schemas"][body["$ref"].split("/")[-1]]["properties"].keys()
    return names


def test_routes_and_parameters_match_schema(sandbox, engine):
    esdupe.Index(engine, f"{sandbox.index_prefix}posts").ingest([{"text": "One post"}])
    _, response = map(sandbox.run_example, parse_examples(FETCH_SCHEMA))
    schema = json.loads(response)
    assert parse_documented_routes() == {
        f"{method.upper()} {route}": list_parameters(operation, schema)
        for route, operations in schema["paths"].items()
        for method, operation in operations.items()
    }
