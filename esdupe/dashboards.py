"""The Kibana and Grafana dashboards of mappings/, adapted to another index and other field names."""

import hashlib
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import msgspec

from esdupe.engine import Engine, fetch_server_info
from esdupe.errors import InputError
from esdupe.files.writers.output import atomic_write
from esdupe.indices.mapped_fields import check_query_fields, resolve_keyword_field
from esdupe.indices.metadata import Layout, resolve_indices
from esdupe.query.ranking.eligibility import resolve_minimums
from esdupe.query.results import DEFAULT_MIN_WORDS
from esdupe.schema.fields import AUTHOR, KEY, TIME, TOKENS, WORD_COUNT

_KIBANA_FILE, _GRAFANA_FILE = "kibana.ndjson", "grafana.json"
# The names that the shipped files are written for.
_SHIPPED_INDEX, _SHIPPED_TEXT_FIELD = "posts", "text"
_SHIPPED_ID_PREFIX = f"esdupe-{_SHIPPED_INDEX}-"
_RANKING_TITLE_PREFIX = "Most shared"
_GRAFANA_AUTHORS_COLUMN = "Unique Count"
_GRAFANA_FILTERED_ROWS = 500  # Grafana filters rows after it has fetched them


@dataclass(frozen=True)
class DashboardFiles:
    """The result of `write_dashboards`.

    Attributes:
        paths: The Kibana file and the Grafana file.
        has_time_field: False if the posts have no time. Kibana then shows all of them, and Grafana none.
    """

    paths: list[Path]
    has_time_field: bool


def write_dashboards(
    output_directory: str | Path,
    index: str,
    engine: Engine | None = None,
    *,
    text_field: str | None = None,
    time_field: str | None = None,
    author_field: str | None = None,
    opensearch: bool = False,
    min_words: int = DEFAULT_MIN_WORDS,
    min_authors: int = 1,
) -> DashboardFiles:
    """Write kibana.ndjson and grafana.json for an index.

    Args:
        output_directory: Where to write. It is created if necessary.
        index: The index, alias, data stream or pattern.
        engine: From `esdupe.engine.connect`. Without it, no server is queried and no field is checked.
        text_field: The field that is shown as the sample. The default is the index's first text field, or
            "text" without `engine`.
        time_field: A date field to use instead of `dupe.time`.
        author_field: A keyword field to use instead of `dupe.author`.
        opensearch: Use Grafana's OpenSearch plugin. With `engine`, the server's type is detected.
        min_words: The minimum number of distinct words of a post in the most shared texts.
        min_authors: The minimum number of authors in a row of Grafana's rankings, which then list those of
            the 500 largest rows that have it. Kibana cannot filter rows by a metric, and ignores it.

    Returns:
        The files that were written.

    Raises:
        InputError: An argument is invalid, the index is not enriched, or a file cannot be written.
        ServerError: A request failed.
    """
    minimums = resolve_minimums("cluster", 1, min_words, min_authors)
    has_time_field = True
    if engine:
        layout = engine.run(resolve_indices(index))
        stored = layout.require_config().fields
        _validate_fields(layout, text_field, time_field)
        text_field = text_field or next(iter(stored.text), TOKENS)
        author_field = resolve_keyword_field(layout, author_field or AUTHOR)
        has_time_field = bool(time_field or stored.time)
        opensearch = opensearch or engine.run(fetch_server_info()).is_opensearch
    replacements = {
        _SHIPPED_INDEX: index,
        f"Most shared in {_SHIPPED_INDEX}": f"Most shared in {index}",
        _SHIPPED_TEXT_FIELD: text_field or _SHIPPED_TEXT_FIELD,
        TIME: time_field or TIME,
        AUTHOR: author_field or AUTHOR,
        _build_text_query(DEFAULT_MIN_WORDS): _build_text_query(minimums.words),
    }
    # Each index gets ids of its own, so that importing its dashboards replaces no other's.
    id_prefix = f"esdupe-{hashlib.sha256(index.encode()).hexdigest()[:12]}-"
    contents = {
        Path(output_directory, _KIBANA_FILE): _render_kibana(replacements, id_prefix, has_time_field),
        Path(output_directory, _GRAFANA_FILE): _render_grafana(
            replacements, id_prefix, opensearch, min_authors
        ),
    }
    try:
        Path(output_directory).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot create the directory {output_directory}: {error.strerror}") from error
    for path, content in contents.items():
        with atomic_write(path) as temporary_path:
            temporary_path.write_bytes(content)
    return DashboardFiles(list(contents), has_time_field)


def _build_text_query(min_words: int) -> str:
    """The second clause matches the posts of format 1, which have no word count."""
    return f"{WORD_COUNT}:>={min_words} OR (_exists_:{KEY} AND NOT _exists_:{TOKENS})"


def _validate_fields(layout: Layout, text_field: str | None, time_field: str | None) -> None:
    check_query_fields(layout, [{"match": {name: ""}} for name in (text_field, time_field) if name])
    mappings = [
        index.fields[time_field] for index in layout.indices if time_field and time_field in index.fields
    ]
    if any(mapping.get("type") not in ("date", "date_nanos", "alias") for mapping in mappings):
        raise InputError(f"{time_field!r} is not mapped as a date: omit `time_field` to use {TIME}")


def _render_kibana(replacements: dict[str, str], id_prefix: str, has_time_field: bool) -> bytes:
    lines = _read_shipped_file(_KIBANA_FILE).splitlines()
    saved_objects = [_replace_names(msgspec.json.decode(line), replacements, id_prefix) for line in lines]
    if not has_time_field:  # a time range would hide every post
        for saved_object in saved_objects:
            saved_object["attributes"].pop("timeFieldName", None)
    return msgspec.json.Encoder().encode_lines(saved_objects)


def _render_grafana(
    replacements: dict[str, str], id_prefix: str, opensearch: bool, min_authors: int
) -> bytes:
    plugin = {"elasticsearch": "grafana-opensearch-datasource"} if opensearch else {}
    dashboard = _replace_names(
        msgspec.json.decode(_read_shipped_file(_GRAFANA_FILE)), replacements | plugin, id_prefix
    )
    for panel in dashboard["panels"]:
        if min_authors > 1 and panel["title"].startswith(_RANKING_TITLE_PREFIX):
            _add_author_filter(panel, min_authors)
    return msgspec.json.format(msgspec.json.encode(dashboard)) + b"\n"


def _add_author_filter(panel: dict[str, Any], min_authors: int) -> None:
    panel["targets"][0]["bucketAggs"][0]["settings"]["size"] = str(_GRAFANA_FILTERED_ROWS)
    matcher = {"id": "greaterOrEqual", "options": {"value": min_authors}}
    filters = [{"fieldName": _GRAFANA_AUTHORS_COLUMN, "config": matcher}]
    options = {"type": "include", "match": "all", "filters": filters}
    panel["transformations"] = [{"id": "filterByValue", "options": options}]


def _read_shipped_file(name: str) -> bytes:
    return files("esdupe.mappings").joinpath(name).read_bytes()


def _replace_names(value: Any, replacements: dict[str, str], id_prefix: str) -> Any:
    """Replace entire strings only, also inside the JSON that both programs embed in strings."""
    if isinstance(value, dict):
        return {key: _replace_names(member, replacements, id_prefix) for key, member in value.items()}
    if isinstance(value, list):
        return [_replace_names(item, replacements, id_prefix) for item in value]
    if not isinstance(value, str):
        return value
    if value.startswith(("{", "[")):
        return msgspec.json.encode(
            _replace_names(msgspec.json.decode(value), replacements, id_prefix)
        ).decode()
    if value.startswith(_SHIPPED_ID_PREFIX):
        return id_prefix + value.removeprefix(_SHIPPED_ID_PREFIX)
    return replacements.get(value, value)
