"""Search plans that raise an error instead of returning a partial result."""

from collections.abc import Mapping
from typing import Any, overload

import msgspec

from esdupe.engine.request import Plan, Request, path
from esdupe.engine.response import decode_response, summarize_error
from esdupe.errors import ServerError

type _Params = Mapping[str, Any] | None


class Hit(msgspec.Struct, gc=False):
    """A document in a search response. An attribute that the search did not request keeps its default.

    Attributes:
        index: The concrete index.
        id: The document id.
        routing: The custom routing value, if any.
        seq_no: The sequence number of the document's last write.
        primary_term: The primary term of that write.
        version: The document version.
        source: The `_source`, as undecoded JSON.
        fields: The values of each requested field.
        sort: The sort values.
    """

    index: str = msgspec.field(name="_index", default="")
    id: str = msgspec.field(name="_id", default="")
    routing: str | None = msgspec.field(name="_routing", default=None)
    seq_no: int | None = msgspec.field(name="_seq_no", default=None)
    primary_term: int | None = msgspec.field(name="_primary_term", default=None)
    version: int | None = msgspec.field(name="_version", default=None)
    source: msgspec.Raw = msgspec.field(name="_source", default=msgspec.Raw())
    fields: dict[str, list[Any]] = {}
    sort: list[Any] = []

    def get_address(self) -> dict[str, Any]:
        """Return the members that identify the document in a bulk action or a multi-get."""
        address = {"_index": self.index, "_id": self.id}
        return address if self.routing is None else address | {"routing": self.routing}


class _SearchHits(msgspec.Struct):
    hits: list[Hit] = []


class _SearchResponse(msgspec.Struct):
    hits: _SearchHits = msgspec.field(default_factory=_SearchHits)


class _ShardSummary(msgspec.Struct):
    total: int
    successful: int
    failed: int
    failures: list[dict[str, Any]] = []


class _SearchStatus(msgspec.Struct):
    timed_out: bool
    shards: _ShardSummary = msgspec.field(name="_shards")


@overload
def search(index: str | None, body: Any, params: _Params = None) -> Plan[dict[str, Any]]: ...
@overload
def search[T](index: str | None, body: Any, params: _Params = None, *, response_type: type[T]) -> Plan[T]: ...
def search(index: str | None, body: Any, params: _Params = None, *, response_type: Any = Any) -> Plan[Any]:
    """Run one search.

    Args:
        index: An index, alias, data stream or pattern, or None if `body` names a point in time.
        body: The search body.
        params: Query parameters.
        response_type: The type to decode the response as. The default gives plain dicts and lists.

    Returns:
        A plan that returns the decoded response.

    Raises:
        ServerError: `index` matches nothing, or the search failed, timed out or missed a shard.
    """
    query_params = {"allow_partial_search_results": False, **(params or {})}
    if index is not None:
        query_params.setdefault("allow_no_indices", False)
    if filter_path := query_params.get("filter_path"):
        filters = [filter_path] if isinstance(filter_path, str) else filter_path
        query_params["filter_path"] = ["timed_out", "_shards", *filters]
    url_path = path("_search") if index is None else path(index, "_search")
    return decode_search_response(
        (yield Request("POST", url_path, body, query_params, raw=True)), response_type
    )


def search_hits(index: str | None, body: Any, params: _Params = None) -> Plan[list[Hit]]:
    """Run one search like `search`, but return only its hits."""
    response = yield from search(index, body, params, response_type=_SearchResponse)
    return response.hits.hits


def decode_search_response(body: bytes, response_type: Any = Any) -> Any:
    """Decode a search or scroll response as `response_type`. Raise `ServerError` if it is partial."""
    status: _SearchStatus = decode_response(body, _SearchStatus)
    shards = status.shards
    if status.timed_out:
        raise ServerError(
            "the search timed out with a partial result: narrow the query, or retry", 200, "timed_out"
        )
    if failed_count := max(shards.failed, shards.total - shards.successful):
        error = shards.failures[0].get("reason") if shards.failures else "not available"
        error_type, reason = summarize_error(error)
        raise ServerError(
            f"the search failed on {failed_count} of {shards.total} shards: {reason}", 200, error_type
        )
    return decode_response(body, response_type)
