"""Adds the `dupe` mapping to the templates of indices that do not exist yet."""

import re
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from esdupe.engine import Engine, api
from esdupe.errors import InputError, ServerError
from esdupe.indices.metadata import IndexConfig, Layout
from esdupe.schema.dupe import load_dupe_mapping
from esdupe.schema.fields import CONFIG_KEY, FORMAT_VERSION

NAME_SUFFIX = "-esdupe"

_DATE_SUFFIX = r"-(?:(?:19|20)\d\d(?:[._-]?\d\d){0,3}|\d\d[._-]\d\d[._-]\d{2,4})"


def infer_rollover_pattern(layout: Layout) -> str:
    """Return the pattern that matches the indices which a rollover of `layout` would create."""
    if "*" in layout.name or any(index.data_stream for index in layout.indices):
        return layout.name
    prefixes = {
        prefix for index in layout.indices if (prefix := _strip_rollover_suffix(index.name, layout.name))
    }
    if len(prefixes) != 1:
        raise InputError(f"cannot infer the names of the future indices of {layout.name!r}: set `pattern`")
    return prefixes.pop() + "-*"


def _strip_rollover_suffix(index_name: str, given_name: str) -> str | None:
    """Strip a date and a counter. Any other number, as in `customer-42`, sets it apart from its siblings."""
    counter = r"-\d{6}" if index_name == given_name else r"-\d+"
    prefix = re.sub(f"(?:{_DATE_SUFFIX})?(?:{counter})?$", "", index_name)
    if prefix == index_name:
        return None
    return max(prefix, given_name, key=len) if index_name.startswith(f"{given_name}-") else prefix


class EffectiveTemplate(NamedTuple):
    mappings: dict[str, Any]
    index_settings: set[str]  # the names below "index."


def fetch_effective_template(engine: Engine, index_name: str) -> EffectiveTemplate | None:
    """Return what the templates would give a new index, or None if the user may not read them."""
    try:
        simulated = api.simulate_index_template(engine, index_name)
        legacy = (
            []
            if simulated
            else list(_select_matching(api.fetch_legacy_templates(engine), index_name).values())
        )
    except ServerError as error:
        if error.status != 403:
            raise
        return None
    effective = EffectiveTemplate({}, set())
    for template in sorted([simulated, *legacy], key=lambda template: template.get("order", 0)):
        mappings = template.get("mappings", {})
        properties = effective.mappings.get("properties", {}) | mappings.get("properties", {})
        effective.mappings.update(mappings, properties=properties)
        effective.index_settings.update(template.get("settings", {}).get("index", ()))
    return effective


def install_data_stream_template(engine: Engine, data_stream: str, config: IndexConfig) -> None:
    name = api.fetch_data_stream_template_name(engine, data_stream)
    _extend_template(engine, name, api.fetch_index_templates(engine, name)[name], data_stream, config)


def install_index_template(engine: Engine, pattern: str, config: IndexConfig) -> str:
    """Give the future indices of `pattern`, and no others, the mapping. Return the template's name."""
    example_name = pattern.replace("*", "000001")
    if templates := _select_matching(api.fetch_index_templates(engine), example_name):
        name = max(templates, key=lambda name: templates[name].get("priority", 0))
        return _extend_template(engine, name, templates[name], pattern, config)
    name = build_template_name(pattern)
    if _select_matching(api.fetch_legacy_templates(engine), example_name):
        # A composable template would disable the owner's legacy ones.
        api.put_legacy_template(engine, name, {"index_patterns": [pattern]} | _build_template_body(config))
        return name
    return _extend_template(engine, name, {"index_patterns": [pattern]}, pattern, config)


class OutdatedTemplate(NamedTuple):
    """A component or legacy template that esdupe installed with an older format."""

    name: str
    body: dict[str, Any]
    config: IndexConfig


def find_outdated_templates(engine: Engine, layout: Layout) -> list[OutdatedTemplate]:
    """Return those that match the name of `layout`, or of one of its indices or data streams."""
    composable, legacy = api.fetch_index_templates(engine), api.fetch_legacy_templates(engine)
    component_names, bodies = set[str](), []
    names = {layout.name, *(index.data_stream or index.name for index in layout.indices)}
    for name in names:
        for template in _select_matching(composable, name).values():
            component_names.update(template.get("composed_of", ()))
    for name in sorted(component_names):
        if name.endswith(NAME_SUFFIX):
            bodies.append((name, api.fetch_component_template(engine, name)))
    for name, template in legacy.items():
        if name.endswith(NAME_SUFFIX) and any(_select_matching({name: template}, other) for other in names):
            bodies.append((name, template))
    return [
        OutdatedTemplate(name, body, msgspec.convert(stored, IndexConfig))
        for name, body in bodies
        if (stored := body.get("mappings", {}).get("_meta", {}).get(CONFIG_KEY))
        and stored["format"] < FORMAT_VERSION
    ]


def replace_template_config(engine: Engine, template: OutdatedTemplate, config: IndexConfig) -> None:
    """Give `template` the current `dupe` mapping and `config`, and keep the rest of it."""
    old, new = template.body["mappings"], _build_template_body(config)["mappings"]
    body = template.body | {"mappings": old | {key: old.get(key, {}) | new[key] for key in new}}
    put_template = api.put_legacy_template if "index_patterns" in body else api.put_component_template
    put_template(engine, template.name, body)


def strip_dates(template: dict[str, Any]) -> dict[str, Any]:
    """The server rejects a template with its own creation and modification dates."""
    return {key: value for key, value in template.items() if "_date" not in key}


def _select_matching(templates: dict[str, dict[str, Any]], index_name: str) -> dict[str, dict[str, Any]]:
    return {
        name: template
        for name, template in templates.items()
        if any(fnmatchcase(index_name, glob) for glob in template["index_patterns"])
    }


def build_template_name(pattern: str) -> str:
    return re.sub(r"[*.-]+$|\*", "", pattern) + NAME_SUFFIX


def _build_template_body(config: IndexConfig) -> dict[str, Any]:
    meta = {CONFIG_KEY: replace(config, manages_mapping=False)}
    return {"mappings": load_dupe_mapping() | {"_meta": meta}}


def _extend_template(
    engine: Engine, name: str, template: dict[str, Any], pattern: str, config: IndexConfig
) -> str:
    """Add a component to the template, or to a copy if it covers more than `pattern`. Return its name."""
    if name.removesuffix(NAME_SUFFIX) + NAME_SUFFIX in template.get("composed_of", ()):
        return name
    template = strip_dates(template)
    if not all(fnmatchcase(glob, pattern) for glob in template["index_patterns"]):
        name = build_template_name(pattern)
        template |= {"index_patterns": [pattern], "priority": template.get("priority", 0) + 1}
    component = name.removesuffix(NAME_SUFFIX) + NAME_SUFFIX
    api.put_component_template(engine, component, _build_template_body(config))
    api.put_index_template(
        engine, name, template | {"composed_of": [*template.get("composed_of", ()), component]}
    )
    return name
