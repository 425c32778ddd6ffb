"""Asks the server whether a caller may write to an index, before the proxy does any work for that caller.

Otherwise a refused caller could make the proxy map an index, download images or offer clusters to join.
"""

import hashlib
import threading
import time
from collections.abc import Callable
from typing import Any

import msgspec

from esdupe.engine.forwarding import Headers
from esdupe.proxy.messages import Reply, remove_headers

GRANT_TTL_SECONDS = 60
MAX_GRANTS = 10_000

# Any other header may be a credential, as with the run-as header or an authenticating gateway.
_NON_CREDENTIAL_HEADERS = (
    *(b"accept", b"accept-encoding", b"content-encoding", b"content-type"),
    *(b"traceparent", b"tracestate", b"elastic-apm-traceparent", b"x-opaque-id", b"x-request-id"),
)
# Only a shard parses a document, and the request reaches a shard after it has been authorised.
_SHARD_ERROR_TYPES = ("document_parsing_exception", "mapper_parsing_exception")

type BulkSender = Callable[[bytes, Headers, bytes], Reply]
"""Posts a body, given a request target and headers."""


class GrantCache:
    """The names to which each set of credentials has recently been allowed to write. Thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._expiry_times: dict[tuple[bytes, str], float] = {}

    def is_granted(self, digest: bytes, name: str) -> bool:
        return self._expiry_times.get((digest, name), 0) > time.monotonic()

    def set_granted(self, digest: bytes, name: str, is_granted: bool) -> None:
        with self._lock:
            self._expiry_times.pop((digest, name), None)
            if is_granted:
                self._expiry_times[digest, name] = time.monotonic() + GRANT_TTL_SECONDS
            if len(self._expiry_times) > MAX_GRANTS:
                del self._expiry_times[next(iter(self._expiry_times))]


class Caller:
    """The sender of one request."""

    def __init__(self, headers: Headers, grants: GrantCache, send_bulk: BulkSender) -> None:
        self._headers = remove_headers(headers, *_NON_CREDENTIAL_HEADERS)
        self._digest = hashlib.sha256(repr(self._headers).encode()).digest()
        self._grants, self._send_bulk = grants, send_bulk

    def may_write(self, name: str, routing: Any) -> bool:
        """Return whether the server lets the caller write to the existing index, alias or data stream."""
        return self._grants.is_granted(self._digest, name) or self._send_probe(
            b"/_bulk?pipeline=_none", name, routing
        )

    def create_index(self, name: str, routing: Any) -> bool:
        """Have the server create `name` as the caller's write would. Return whether it did.

        It does not if the template has a pipeline, which could send the documents elsewhere.
        """
        return self._send_probe(b"/_bulk", name, routing)

    def record_outcome(self, name: str, is_accepted: bool) -> None:
        self._grants.set_granted(self._digest, name, is_accepted)

    def _send_probe(self, target: bytes, name: str, routing: Any) -> bool:
        """Send invalid JSON as a document: the server authorises it like any other, and cannot store it."""
        action = {"create": {"_index": name} | ({"routing": routing} if routing else {})}
        headers = [*self._headers, (b"content-type", b"application/x-ndjson")]
        reply = self._send_bulk(target, headers, msgspec.json.encode(action) + b"\n{\n")
        is_granted = reply.status == 200 and any(
            item["create"].get("error", {}).get("type") in _SHARD_ERROR_TYPES
            for item in msgspec.json.decode(reply.body)["items"]
        )
        self.record_outcome(name, is_granted)
        return is_granted
