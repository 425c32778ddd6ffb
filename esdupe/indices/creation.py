"""Creates the index for new documents, with esdupe's defaults only where no template decides."""

from typing import Any

from msgspec.structs import replace

from esdupe.engine import Engine, api
from esdupe.errors import InputError
from esdupe.indices.metadata import IndexConfig, resolve_indices
from esdupe.indices.templates import fetch_effective_template
from esdupe.schema.dupe import load_dupe_mapping, load_mapping_file
from esdupe.schema.fields import CONFIG_KEY, ROOT

_REPLICA_SETTINGS = {"number_of_replicas", "auto_expand_replicas"}


def validate_new_index_name(name: str, parameter: str) -> None:
    if "*" in name or "," in name:
        raise InputError(f"{name!r} is a pattern: name the index for new documents with `{parameter}`")


def create_index(
    engine: Engine, name: str, body: dict[str, Any], config: IndexConfig, shard_count: int | None
) -> None:
    """Create the index from `body`, with the `dupe` mapping and `config` added."""
    mappings = body.setdefault("mappings", {})
    mappings["properties"] = mappings.get("properties", {}) | load_dupe_mapping()["properties"]
    mappings["_meta"] = mappings.get("_meta", {}) | {CONFIG_KEY: config}
    if shard_count:
        body.setdefault("settings", {})["index.number_of_shards"] = shard_count
    if api.create_index(engine, name, body):
        for index in engine.run(resolve_indices(name, needs_state=False)).indices:
            if index.config != config:  # the server has appended a template's lists to those of `config`
                api.put_mapping(engine, index.name, {"_meta": index.meta | {CONFIG_KEY: config}})


def create_default_index(engine: Engine, name: str, config: IndexConfig, shard_count: int | None) -> None:
    validate_new_index_name(name, "write_to")
    defaults, template = load_mapping_file("index.json"), fetch_effective_template(engine, name)
    if template is None:  # the user may not read templates, but the new index shows what they did
        create_index(engine, name, {}, config, shard_count)
        for index in engine.run(resolve_indices(name)).indices:
            if not (index.data_stream or _has_own_mapping(index.mappings)):
                meta = index.meta | {CONFIG_KEY: replace(index.config or config, manages_mapping=True)}
                api.put_mapping(engine, index.name, defaults["mappings"] | {"_meta": meta})
        return
    manages_mapping = not _has_own_mapping(template.mappings)
    body = {
        "mappings": (defaults["mappings"] if manages_mapping else {})
        | {"_meta": template.mappings.get("_meta", {})}
    }
    if manages_mapping and _REPLICA_SETTINGS.isdisjoint(template.index_settings):
        body["settings"] = defaults["settings"]
    create_index(engine, name, body, replace(config, manages_mapping=manages_mapping), shard_count)


def _has_own_mapping(mappings: dict[str, Any]) -> bool:
    """Return whether the mapping has fields or rules for new fields, apart from esdupe's."""
    has_rules = any(
        value not in ([], {}) for key, value in mappings.items() if key != "properties" and key[0] != "_"
    )
    return has_rules or bool(mappings.get("properties", {}).keys() - {ROOT})
