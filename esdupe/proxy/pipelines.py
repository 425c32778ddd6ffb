"""Decides whether a document can be enriched before its ingest pipelines have run.

It cannot if a pipeline may change what esdupe reads, drop the document or send it to another index.
"""

import time
from typing import Any

from esdupe.config import Fields
from esdupe.engine import Engine, api
from esdupe.indices.metadata import IndexMetadata
from esdupe.records.field_detection import get_field_roles
from esdupe.schema.fields import ROOT

PIPELINE_TTL_SECONDS = 2
MAX_CACHED_PIPELINES = 1000

# These write only `target_field`, whose default is given.
_DEFAULT_TARGETS = {"date": "@timestamp", "geoip": "geoip", "uri_parts": "url", "user_agent": "user_agent"}
# These write only `field` and `target_field`.
_FIELD_PROCESSORS = frozenset(
    [
        "append",
        "bytes",
        "convert",
        "gsub",
        "html_strip",
        "join",
        "lowercase",
        "remove",
        "rename",
        "set",
        "sort",
        "split",
        "trim",
        "uppercase",
        "urldecode",
    ]
)


class PipelineInspector:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._cache: dict[str, tuple[float, dict[str, Any] | None]] = {}

    def keeps_fields(self, index: IndexMetadata, requested: str | None, fields: Fields) -> bool:
        """Return whether the pipelines of a write to `index` certainly leave `fields` and `dupe` alone."""
        names = {
            requested or index.settings.get("index.default_pipeline", "_none"),
            index.settings.get("index.final_pipeline", "_none"),
        } - {"_none"}
        if names and fields.source and fields.source != "generic":  # it reads undeclared fields
            return False
        protected_names = [ROOT, *(name for name, role in get_field_roles(fields).items() if role != "id")]
        return all(is_harmless(self._get_pipeline(name), protected_names) for name in names)

    def _get_pipeline(self, name: str) -> dict[str, Any] | None:
        expires_at, pipeline = self._cache.get(name, (0, None))
        if expires_at < time.monotonic():
            if len(self._cache) >= MAX_CACHED_PIPELINES:
                self._cache.clear()
            pipeline = api.fetch_pipeline(self._engine, name)
            self._cache[name] = time.monotonic() + PIPELINE_TTL_SECONDS, pipeline
        return pipeline


def is_harmless(pipeline: dict[str, Any] | None, protected_names: list[str]) -> bool:
    """Return whether `pipeline` certainly writes no metadata and nothing that overlaps `protected_names`."""
    if pipeline is None or "on_failure" in pipeline:
        return False
    written_names: list[str] = []
    for processor in pipeline.get("processors", ()):
        for kind, options in processor.items():
            if not isinstance(options, dict) or options.keys() & {"on_failure", "keep", "exclude_field"}:
                return False
            if kind in _DEFAULT_TARGETS and not options.get("remove_if_successful"):
                written_names.append(options.get("target_field", _DEFAULT_TARGETS[kind]))
            elif kind in _FIELD_PROCESSORS:
                for value in (options.get("field", []), options.get("target_field", [])):
                    written_names += value if isinstance(value, list) else [value]
            elif kind != "fail":
                return False
    return not any(
        name.startswith("_") or "{{" in name or any(_is_overlapping(name, other) for other in protected_names)
        for name in written_names
    )


def _is_overlapping(name: str, other_name: str) -> bool:
    return f"{name}.".startswith(f"{other_name}.") or f"{other_name}.".startswith(f"{name}.")
