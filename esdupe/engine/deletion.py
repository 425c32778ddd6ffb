"""Calls that delete an alias or a template. One that is already gone is no error."""

from typing import Literal

from esdupe.engine.request import Request, path
from esdupe.engine.transport import Engine

type TemplateApi = Literal["_index_template", "_component_template", "_template"]


def delete_alias(engine: Engine, index: str, alias: str) -> None:
    engine.send(Request("DELETE", path(index, "_alias", alias), allowed_statuses=(404,)))


def delete_template(engine: Engine, template_api: TemplateApi, name: str) -> None:
    engine.send(Request("DELETE", path(template_api, name), allowed_statuses=(404,)))


def list_component_templates(engine: Engine, pattern: str) -> list[str]:
    response = engine.send(Request("GET", path("_component_template", pattern), allowed_statuses=(404,)))
    return [entry["name"] for entry in (response or {}).get("component_templates", ())]
