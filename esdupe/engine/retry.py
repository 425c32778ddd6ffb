"""The retry policy: which failures to retry, on which node, and for how long.

It does no I/O, so `Engine` and `AsyncEngine` share it.
"""

import logging
import random
import time
from collections.abc import Callable, Collection, Generator, Sequence
from typing import NamedTuple

from esdupe.engine.request import Request
from esdupe.engine.response import Response, get_error_types
from esdupe.errors import UnreachableError

_BASE_DELAY_SECONDS = 0.025
_MAX_DELAY_SECONDS = 3.0
_FAILURES_BEFORE_WARNING = 8

_CONNECT_TIMEOUT_SECONDS = 10.0
# The connect timeout also bounds the upload, so larger bodies use the request timeout instead.
_MAX_SMALL_BODY_BYTES = 16_384

# Limits that apply until the engine has received its first response.
_INITIAL_CONNECT_TIMEOUT_SECONDS = 2.0
_INITIAL_RETRY_TIMEOUT_SECONDS = 10.0
_MAX_INITIAL_ATTEMPTS = 5

# A node or shard that is starting or stopping reports these under various statuses.
_TRANSIENT_ERROR_TYPES = frozenset(
    {
        "connect_transport_exception",
        "illegal_index_shard_state_exception",
        "no_shard_available_action_exception",
        "node_closed_exception",
        "node_disconnected_exception",
        "node_not_connected_exception",
        "shard_not_found_exception",
        "unavailable_shards_exception",
    }
)

logger = logging.getLogger("esdupe.engine")


class Attempt(NamedTuple):
    """One transmission of an encoded request to one node."""

    node_index: int
    method: str
    target: str
    body: bytes | None
    ndjson: bool
    connect_timeout: float
    request_timeout: float

    def build_media_type_headers(self) -> dict[str, str]:
        content_type = "application/x-ndjson" if self.ndjson else "application/json"
        return {"accept": "application/json", "content-type": content_type}


class ConnectionFailure(NamedTuple):
    """The result of an attempt that received no response."""

    reason: str
    maybe_applied: bool  # the request may have reached the server


type AttemptResult = Response | ConnectionFailure

TIMEOUT_FAILURE = ConnectionFailure("the request timed out", maybe_applied=True)


def is_retryable(status: int, error_types: Collection[str] = (), *, unattended: bool = False) -> bool:
    """Return whether a failed request or bulk item may succeed later.

    Args:
        status: The HTTP status, or 0 if there was no response.
        error_types: The types of the server's error and of its causes.
        unattended: Whether the caller is a job that runs until it is stopped. Such a job also retries a
            missing index (404), a partial search result (200) and any internal server error (5xx).
    """
    if "too_many_buckets_exception" in error_types:  # permanent, but a 503 on OpenSearch
        return False
    if unattended and (status in (200, 404) or status >= 500):
        return True
    return status in (0, 429, 502, 503, 504) or not _TRANSIENT_ERROR_TYPES.isdisjoint(error_types)


class Backoff:
    """Exponential delays with jitter, for `retry_timeout` seconds from the first failure."""

    def __init__(self, retry_timeout: float) -> None:
        self.failure_count = 0
        self.retry_timeout = retry_timeout
        self._deadline = 0.0

    def record_failure(self) -> float | None:
        """Count a failure. Return the delay in seconds, or None if the retry timeout has expired."""
        if not self.failure_count:
            self._deadline = time.monotonic() + self.retry_timeout
        self.failure_count += 1
        remaining_seconds = self._deadline - time.monotonic()
        if remaining_seconds <= 0:
            return None
        max_delay = min(_MAX_DELAY_SECONDS, _BASE_DELAY_SECONDS * 2.0 ** min(self.failure_count, 10))
        return min(remaining_seconds, max_delay * random.uniform(0.5, 1))


class BaseEngine:
    """The retry and failover state of an engine, which uses one node until that node fails.

    It needs no lock: every value that racing threads can leave in it is valid.
    """

    def __init__(self, urls: Sequence[str], retry_timeout: float, request_timeout: float) -> None:
        self.urls = tuple(urls)
        self.patience = retry_timeout
        self.on_request: Callable[[Request], None] | None = None
        self._request_timeout = request_timeout
        self._node_index = 0
        self._has_received_response = False

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {', '.join(self.urls)}>"

    def _create_backoff(self, retry_timeout: float | None) -> Backoff:
        return Backoff(self.patience if retry_timeout is None else retry_timeout)

    def _schedule_attempts(
        self, request: Request, retry_timeout: float | None = None
    ) -> Generator[Attempt | float, AttemptResult | None, Response]:
        """Yield attempts to send and delays to sleep. Return the first response that is not retryable."""
        if self.on_request:
            self.on_request(request)
        target, body = request.build_target(), request.encode_body()
        request_timeout = request.timeout or self._request_timeout
        backoff = self._create_backoff(retry_timeout)
        node_index, start_time = self._node_index, time.monotonic()
        deadline = start_time + request_timeout + backoff.retry_timeout
        while True:
            connect_timeout = min(request_timeout, self._get_connect_timeout(body, request_timeout))
            result = yield Attempt(
                node_index, request.method, target, body, request.ndjson, connect_timeout, request_timeout
            )
            assert result is not None
            if isinstance(result, Response):
                self._has_received_response = True
                if _is_final_response(request, result):
                    return result
            error = _build_unreachable_error(self.urls[node_index], result)
            maybe_applied = _is_maybe_applied(result)
            node_index = self._node_index = (node_index + 1) % len(self.urls)
            delay = backoff.record_failure()
            request_timeout = min(request_timeout, deadline - time.monotonic() - (delay or 0.0))
            if request_timeout <= 0 or (maybe_applied and not request.resend):
                raise error
            has_tried_all_nodes = backoff.failure_count >= len(self.urls)
            if has_tried_all_nodes and (
                delay is None or self._is_likely_wrong_url(maybe_applied, backoff.failure_count, start_time)
            ):
                raise error
            if backoff.failure_count == _FAILURES_BEFORE_WARNING:
                logger.warning("%s (retrying)", error)
            yield delay or 0.0

    def _get_connect_timeout(self, body: bytes | None, request_timeout: float) -> float:
        if body and len(body) > _MAX_SMALL_BODY_BYTES:
            return request_timeout
        return _CONNECT_TIMEOUT_SECONDS if self._has_received_response else _INITIAL_CONNECT_TIMEOUT_SECONDS

    def _is_likely_wrong_url(self, maybe_applied: bool, failure_count: int, start_time: float) -> bool:
        """Return whether to fail early: if no node has ever responded, a restart is the less likely cause.

        A peer that accepts the request and then closes the connection still gets a few retries.
        """
        return not self._has_received_response and (
            not maybe_applied
            or failure_count >= _MAX_INITIAL_ATTEMPTS
            or time.monotonic() - start_time > _INITIAL_RETRY_TIMEOUT_SECONDS
        )


def _is_final_response(request: Request, response: Response) -> bool:
    return (
        response.status < 400
        or response.status in request.allowed_statuses
        # A retry would open and discard contexts on every other shard again.
        or response.exceeds_scroll_limit()
        or not is_retryable(response.status, get_error_types(response.parse_error()))
    )


def _is_maybe_applied(result: AttemptResult) -> bool:
    """Return whether the server may have acted on a failed attempt."""
    if isinstance(result, ConnectionFailure):
        return result.maybe_applied
    error_types = get_error_types(result.parse_error())
    # A 503 without an error type comes from a gateway, which may have forwarded the request.
    is_rejected = result.status == 429 or (result.status == 503 and bool(error_types))
    # A search can fail after some shards have advanced their scroll position.
    return not is_rejected or "search_phase_execution_exception" in error_types


def _build_unreachable_error(url: str, result: AttemptResult) -> UnreachableError:
    if isinstance(result, ConnectionFailure):
        return UnreachableError(f"no response from {url}: {result.reason}")
    error = result.build_exception()
    return UnreachableError(f"{url} is overloaded or unavailable: {error}", error.status, error.error_type)
