"""Named calls of the server's API. Those that take many index names split them to fit a request line."""

import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from esdupe.engine.documents import create_index_if_absent, put_if_absent
from esdupe.engine.request import Plan, Request, path
from esdupe.engine.response import decode_response, summarize_error
from esdupe.engine.retry import is_retryable
from esdupe.engine.searches import Hit, search, search_hits
from esdupe.engine.transport import Engine
from esdupe.errors import ServerError

type Json = dict[str, Any]

_MAX_NAMES_LENGTH = 2500  # servers reject a request line over 4 KB


class ShardPosition(NamedTuple):
    global_checkpoint: int  # every write up to this sequence number is complete
    max_seq_no: int


class SourceResult(NamedTuple):
    source: Json | None
    status: int  # 200 also if there is no such document; 404 if there is no such index


class _GetResult(Hit):
    found: bool = False
    error: Any = None


class _MultiGetResponse(msgspec.Struct):
    docs: list[_GetResult]


def join_index_names(names: Iterable[str]) -> Iterator[str]:
    """Join `names` with commas, into as few strings as fit a request line."""
    joined = ""
    for name in names:
        if len(joined) + len(name) > _MAX_NAMES_LENGTH:
            yield joined
            joined = ""
        joined = f"{joined},{name}" if joined else name
    if joined:
        yield joined


def search_indices(
    engine: Engine, names: Iterable[str], body: Json, params: Json | None = None
) -> list[Json]:
    """Run one search over all `names`. Return a response for each request that this took."""
    return [engine.run(search(joined, body, params)) for joined in join_index_names(names)]


def search_index_hits(engine: Engine, names: Iterable[str], body: Json) -> list[Hit]:
    """Like `search_indices`, but return the hits of all responses."""
    return [hit for joined in join_index_names(names) for hit in engine.run(search_hits(joined, body))]


def get_indices(name: str) -> Plan[Json]:
    """Return the mappings, flat settings and aliases of each concrete index that `name` matches."""
    indices = yield Request("GET", path(name), params={"flat_settings": "true"}, allowed_statuses=(404,))
    return indices or {}


def fetch_index_uuids(engine: Engine, name: str) -> set[str]:
    """Return the UUID of each concrete index that `name` matches. It is far cheaper than `get_indices`."""
    request = Request(
        "GET",
        path(name, "_settings", "index.uuid"),
        params={"flat_settings": "true"},
        allowed_statuses=(404,),
    )
    return {index["settings"]["index.uuid"] for index in (engine.send(request) or {}).values()}


def fetch_pipeline(engine: Engine, name: str) -> Json | None:
    """Return the definition of an ingest pipeline, or None if it is missing or the user may not read it."""
    request = Request("GET", path("_ingest", "pipeline", name), allowed_statuses=(400, 403, 404))
    pipeline: Json | None = (engine.send(request) or {}).get(name)
    return pipeline


def get_sources(index: str, ids: Sequence[str]) -> Plan[list[SourceResult]]:
    """Return the current `_source` of each id, or the status that says why it cannot be read."""
    response = yield Request("POST", path(index, "_mget"), {"ids": ids}, allowed_statuses=(403,))
    if response is None:
        return [SourceResult(None, 403)] * len(ids)
    statuses = {"": 200, "index_not_found_exception": 404, "security_exception": 403}
    return [
        SourceResult(item.get("_source"), statuses.get(summarize_error(item.get("error"))[0], 503))
        for item in response["docs"]
    ]


def upsert_document(engine: Engine, index: str, id: str, changes: Json) -> None:
    body = {"doc": changes, "doc_as_upsert": True}
    engine.send(Request("POST", path(index, "_update", id), body, {"retry_on_conflict": 20}))


def probe_update(engine: Engine, index: str) -> None:
    """Raise the `ServerError` that an update in `index` would get. It changes nothing."""
    id = uuid.uuid4().hex
    engine.send(
        Request("POST", path(index, "_update", id), {"doc": {}}, {"routing": id}, allowed_statuses=(404,))
    )


def put_hidden_alias(engine: Engine, index: str, alias: str, **options: Any) -> None:
    action = {"add": {"index": index, "alias": alias, "is_hidden": True, **options}}
    engine.send(Request("POST", path("_aliases"), {"actions": [action]}))


def create_index(engine: Engine, name: str, body: Json) -> bool:
    """Create the index unless it exists, or the data stream if its template allows only that.

    Return whether `body` was used.
    """
    try:
        return engine.run(create_index_if_absent(name, body))
    except ServerError as error:
        # The error type is the generic illegal_argument_exception.
        if "creates data streams only" not in str(error):
            raise
        engine.run(put_if_absent(path("_data_stream", name), None))
        return False


def put_mapping(engine: Engine, index: str, mapping: Json) -> None:
    engine.send(Request("PUT", path(index, "_mapping"), mapping))


def put_settings(engine: Engine, index: str, settings: Json) -> None:
    engine.send(Request("PUT", path(index, "_settings"), settings))


def refresh_indices(engine: Engine, names: Iterable[str]) -> None:
    for joined in join_index_names(names):
        request = Request("POST", path(joined, "_refresh"), params={"ignore_unavailable": True})
        _send_until_complete(engine, request, lambda response: not response["_shards"]["failed"])


def fetch_shard_positions(engine: Engine, shard_counts: Mapping[str, int]) -> dict[str, list[ShardPosition]]:
    """Return the position of each shard of each index that `shard_counts` names."""
    positions: dict[str, list[ShardPosition]] = {}
    for joined in join_index_names(shard_counts):
        positions |= _fetch_positions(engine, {name: shard_counts[name] for name in joined.split(",")})
    return positions


def fetch_documents(engine: Engine, hits: Sequence[Hit], *, source: bool = True) -> list[Hit | None]:
    """Return the current state of each hit's document, refreshed or not, or None if it is deleted."""
    body = {"docs": [hit.get_address() for hit in hits]}
    request = Request("POST", path("_mget"), body, {"_source": source}, raw=True)
    for _ in engine.iter_attempts():
        results: list[_GetResult] = decode_response(engine.send(request), _MultiGetResponse).docs
        errors = [result.error for result in results if result.error]
        if not errors:
            return [result if result.found else None for result in results]
        error_type, reason = summarize_error(errors[0])
        status = 404 if error_type == "index_not_found_exception" else 503  # items carry no status
        if not is_retryable(status, {error_type}):
            break
    raise ServerError(f"cannot read stored documents: {reason}", status, error_type)


def simulate_index_template(engine: Engine, index: str) -> Json:
    """Return the settings, mappings and aliases that a composable template would give a new `index`."""
    request = Request("POST", path("_index_template", "_simulate_index", index), allowed_statuses=(400,))
    return dict((engine.send(request) or {}).get("template", {}))


def fetch_data_stream_template_name(engine: Engine, data_stream: str) -> str:
    [description] = engine.send(Request("GET", path("_data_stream", data_stream)))["data_streams"]
    return str(description["template"])


def fetch_index_templates(engine: Engine, name: str = "*") -> dict[str, Json]:
    """Return the composable templates that `name` matches, by name."""
    response = engine.send(Request("GET", path("_index_template", name), allowed_statuses=(404,))) or {}
    return {entry["name"]: entry["index_template"] for entry in response.get("index_templates", ())}


def fetch_component_template(engine: Engine, name: str) -> Json:
    [entry] = engine.send(Request("GET", path("_component_template", name)))["component_templates"]
    return dict(entry["component_template"]["template"])


def fetch_legacy_templates(engine: Engine) -> dict[str, Json]:
    return dict(engine.send(Request("GET", path("_template"), allowed_statuses=(404, 410))) or {})


def put_index_template(engine: Engine, name: str, template: Json) -> None:
    engine.send(Request("PUT", path("_index_template", name), template))


def put_component_template(engine: Engine, name: str, template: Json) -> None:
    engine.send(Request("PUT", path("_component_template", name), {"template": template}))


def put_legacy_template(engine: Engine, name: str, template: Json) -> None:
    engine.send(Request("PUT", path("_template", name), template))


def _fetch_positions(engine: Engine, shard_counts: Mapping[str, int]) -> dict[str, list[ShardPosition]]:
    def get_shards(response: Json, index: str) -> Json:
        return dict(response.get("indices", {}).get(index, {}).get("shards", {}))

    def has_all_shards(response: Json) -> bool:
        if other_names := response.get("indices", {}).keys() - shard_counts.keys():
            # A name has become an alias, as after a shrink, so a retry cannot succeed.
            raise ServerError(
                f"an index was deleted or replaced by {min(other_names)!r} during the run: try again",
                404,
                "index_not_found_exception",
            )
        return all(len(get_shards(response, index)) == count for index, count in shard_counts.items())

    def get_position(copies: list[Json]) -> ShardPosition:
        return ShardPosition(
            *(max(-1, *(copy["seq_no"][key] for copy in copies)) for key in ShardPosition._fields)
        )

    params = {"level": "shards", "filter_path": "indices.*.shards.*.seq_no"}
    request = Request("GET", path(",".join(shard_counts), "_stats", "docs"), params=params)
    response = _send_until_complete(engine, request, has_all_shards)
    return {
        index: [get_position(get_shards(response, index)[str(shard)]) for shard in range(count)]
        for index, count in shard_counts.items()
    }


def _send_until_complete(engine: Engine, request: Request, is_complete: Callable[[Json], bool]) -> Json:
    """Retry a request that returns 200 even when a shard is unavailable."""
    for _ in engine.iter_attempts():
        response: Json = engine.send(request)
        if is_complete(response):
            return response
    raise ServerError(f"some shards did not respond to {request.path}: check the cluster's health", 503)
