"""Detection of the server's product and version."""

import re
from typing import NamedTuple

from esdupe.engine.request import Plan, Request
from esdupe.errors import ServerError

_MISSING_ENDPOINT_STATUSES = (400, 404, 405, 410)
_INACCESSIBLE_STATUSES = (403, *_MISSING_ENDPOINT_STATUSES)


class ServerInfo(NamedTuple):
    """The server's product and version.

    Attributes:
        opensearch: True for OpenSearch, False for Elasticsearch.
        version: The version, such as `(9, 2, 4)`, or `()` if the user lacks the privilege to read it.
    """

    is_opensearch: bool
    version: tuple[int, ...]


def fetch_server_info() -> Plan[ServerInfo]:
    """Detect the product and version, even for a user without cluster privileges."""
    root = yield Request("GET", "/", allowed_statuses=_INACCESSIBLE_STATUSES)
    if root is not None:
        if not isinstance(root, dict) or "tagline" not in root:
            raise ServerError("the server is neither Elasticsearch nor OpenSearch: check the URL")
        return ServerInfo("OpenSearch" in root["tagline"], _parse_version(root["version"].get("number", "")))
    is_opensearch = yield from _has_opensearch_endpoint()
    params = {"filter_path": "nodes.*.version"}
    response = yield Request("GET", "/_nodes/_local", params=params, allowed_statuses=_INACCESSIBLE_STATUSES)
    versions = [_parse_version(node["version"]) for node in (response or {}).get("nodes", {}).values()]
    return ServerInfo(is_opensearch, min(versions, default=()))


def _has_opensearch_endpoint() -> Plan[bool]:
    """Probe an OpenSearch-only endpoint. This needs no privilege, as a 403 proves that it exists."""
    try:
        yield Request("GET", "/_search/point_in_time/_all", allowed_statuses=(403,))
    except ServerError as error:
        if error.status in _MISSING_ENDPOINT_STATUSES:
            return False
        raise
    return True


def _parse_version(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:3]))
