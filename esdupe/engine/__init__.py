"""The client for Elasticsearch 8 and 9 and OpenSearch 2 and 3, which it calls with plain JSON over HTTP.

Logic is written as a `Plan`, a generator that yields requests and receives their results. `Engine` and
`AsyncEngine` run plans and retry transient failures.
"""

from esdupe.engine.bulk import BulkAction, BulkItemResult, send_bulk
from esdupe.engine.connection import connect, connect_async
from esdupe.engine.request import Plan, Request, path
from esdupe.engine.retry import is_retryable
from esdupe.engine.searches import Hit, decode_search_response, search, search_hits
from esdupe.engine.server_info import ServerInfo, fetch_server_info
from esdupe.engine.transport import AsyncEngine, Engine

__all__ = [
    "AsyncEngine",
    "BulkAction",
    "BulkItemResult",
    "Engine",
    "Hit",
    "Plan",
    "Request",
    "ServerInfo",
    "connect",
    "connect_async",
    "decode_search_response",
    "fetch_server_info",
    "is_retryable",
    "path",
    "search",
    "search_hits",
    "send_bulk",
]
