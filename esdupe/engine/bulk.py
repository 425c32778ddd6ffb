"""Bulk requests that return one result for each action."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from esdupe.engine.request import Request, path
from esdupe.engine.response import Response, decode_response, get_error_types, summarize_error
from esdupe.engine.retry import is_retryable
from esdupe.engine.transport import Engine
from esdupe.errors import ServerError

# An overloaded gateway may return 413 for any request, so a single action is resent before it counts as
# too large.
_MAX_TOO_LARGE_RETRIES = 4
_ITEM_MEMBERS = ("status", "result", "error", "_index", "_seq_no", "failure_store")
_FILTER_PATH = "errors," + ",".join(f"items.*.{name}" for name in _ITEM_MEMBERS)


class BulkAction(NamedTuple):
    """One action of a bulk request.

    Attributes:
        header: The JSON action line, such as `{"index": {"_id": "1"}}`.
        body: The JSON document or update, or None for a delete.
    """

    header: bytes
    body: bytes | None = None


class BulkItemResult(msgspec.Struct, gc=False):
    """The result of one bulk action.

    Attributes:
        status: The item's HTTP status, or 400 if the document went to a data stream's failure store.
        result: "created", "updated", "noop", "deleted", or "" if `status` is 300 or above.
        error: The reason if the action failed, else "". Deleting a missing document is a 404 with no error.
        error_type: The server's error type, or "".
        retryable: Whether the action failed and may succeed later.
        index: The concrete index that the action addressed.
        seq_no: The sequence number of the write in its shard, or -1 if it failed.
    """

    status: int
    result: str = ""
    # The server's "error" is an object. A different serialised name makes the decoder skip it.
    error: str = msgspec.field(name="reason", default="")
    error_type: str = ""
    retryable: bool = False
    index: str = msgspec.field(name="_index", default="")
    seq_no: int = msgspec.field(name="_seq_no", default=-1)


class _BulkItemError(msgspec.Struct, gc=False):
    error: Any = None
    failure_store: str = ""


class _BulkItem[T](msgspec.Struct, gc=False):
    index: T | None = None
    create: T | None = None
    update: T | None = None
    delete: T | None = None


class _BulkResponse[T](msgspec.Struct):
    errors: bool
    items: list[_BulkItem[T]]

    def unwrap_items(self) -> list[Any]:
        return [item.index or item.create or item.update or item.delete for item in self.items]


def send_bulk(
    engine: Engine,
    actions: Iterable[BulkAction],
    *,
    index: str | None = None,
    params: Mapping[str, Any] | None = None,
    retry_timeout: float | None = None,
) -> list[BulkItemResult]:
    """Apply actions in requests of at most `engine.max_bulk_bytes`, and retry transient item failures.

    Args:
        engine: The engine that sends the requests.
        actions: The actions. For each document, the last write wins, even after retries.
        index: The index for actions whose header names none.
        params: Query parameters of each request.
        retry_timeout: Seconds to retry for. None uses the engine's retry timeout.

    Returns:
        The result of each action, in order. An item that still fails when the retry timeout expires is
        returned with `retryable` set.

    Raises:
        UnreachableError: The server was unreachable or overloaded, and no retry succeeded.
        ServerError: The server rejected a request for a reason other than its actions or its size.
    """
    sender = _BulkSender(engine, index, {**(params or {}), "filter_path": _FILTER_PATH}, retry_timeout)
    results: list[BulkItemResult] = []
    for chunk in _chunk_actions(actions, engine.max_bulk_bytes):
        results += sender.send_chunk(chunk)
    return results


@dataclass(frozen=True)
class _BulkSender:
    engine: Engine
    index: str | None
    params: Mapping[str, Any]
    retry_timeout: float | None

    def send_chunk(self, actions: Sequence[BulkAction]) -> list[BulkItemResult]:
        """Send `actions`, then resend the retryable failures until none remains or the timeout expires."""
        results: list[BulkItemResult] = []
        for _ in self.engine.iter_attempts(self.retry_timeout):
            if results:
                self._retry_failures(actions, results)
            else:
                results = self._send_actions(actions)
            if not any(result.retryable for result in results):
                break
        return results

    def _retry_failures(self, actions: Sequence[BulkAction], results: list[BulkItemResult]) -> None:
        """Resend the retryable actions once, and update `results` in place."""
        positions = self._select_retry_positions(actions, results)
        new_results = self._send_actions([actions[position] for position in positions])
        for position, new_result in zip(positions, new_results, strict=True):
            # A conditional write that succeeded conflicts with itself when it is repeated.
            if results[position].error or new_result.status != 409:
                results[position] = new_result

    def _send_actions(self, actions: Sequence[BulkAction]) -> list[BulkItemResult]:
        """Send one request, and bisect it if it is too large (413) or contains an invalid action (400)."""
        url_path = path("_bulk") if self.index is None else path(self.index, "_bulk")
        request = Request("POST", url_path, _encode_actions(actions), self.params, ndjson=True)
        response = self.engine.fetch_response(request, self.retry_timeout)
        for _ in range(_MAX_TOO_LARGE_RETRIES):
            if response.status == 413 and len(actions) == 1:
                response = self.engine.fetch_response(request, self.retry_timeout)
        if response.status < 300:
            return _parse_results(response, len(actions))
        error = response.build_exception()
        if response.status not in (400, 413) or response.exceeds_request_line_limit():
            raise error
        if len(actions) == 1:
            return [BulkItemResult(response.status, error=str(error), error_type=error.error_type)]
        middle = len(actions) // 2
        return self._send_actions(actions[:middle]) + self._send_actions(actions[middle:])

    def _select_retry_positions(
        self, actions: Sequence[BulkAction], results: Sequence[BulkItemResult]
    ) -> list[int]:
        """Select retryable actions and later ones on the same documents, so no retry undoes a newer write."""
        positions: list[int] = []
        document_keys: set[tuple[str, str] | None] = set()
        for position, (action, result) in enumerate(zip(actions, results, strict=True)):
            if not (result.retryable or positions):
                continue
            document_key = self._parse_document_key(action)
            if result.retryable or (document_key and document_key in document_keys):
                document_keys.add(document_key)
                positions.append(position)
        return positions

    def _parse_document_key(self, action: BulkAction) -> tuple[str, str] | None:
        """Return the index and id that `action` addresses."""
        try:
            [address] = msgspec.json.decode(action.header, type=dict[str, dict[str, Any]]).values()
            return str(address.get("_index", self.index)), str(address["_id"])
        except ValueError, KeyError:  # no id, or an invalid header that the server has already rejected
            return None


def _chunk_actions(actions: Iterable[BulkAction], max_bytes: int) -> Iterator[list[BulkAction]]:
    chunk: list[BulkAction] = []
    chunk_bytes = 0
    for action in actions:
        header, body = action
        action_bytes = len(header) + len(body or b"") + 2
        if chunk_bytes + action_bytes > max_bytes and chunk:
            yield chunk
            chunk, chunk_bytes = [], 0
        chunk.append(action)
        chunk_bytes += action_bytes
    if chunk:
        yield chunk


def _encode_actions(actions: Sequence[BulkAction]) -> bytes:
    lines = [line for action in actions for line in action if line is not None]
    lines.append(b"")
    payload = b"\n".join(lines)
    if payload.count(b"\n") >= len(lines):  # a pretty-printed document would be parsed as several actions
        return b"\n".join(line.replace(b"\n", b" ") for line in lines)
    return payload


def _parse_results(response: Response, action_count: int) -> list[BulkItemResult]:
    bulk_response = decode_response(response.body, _BulkResponse[BulkItemResult])
    results: list[BulkItemResult] = bulk_response.unwrap_items()
    if len(results) != action_count:
        raise ServerError(
            f"the bulk response has {len(results)} items for {action_count} actions", response.status
        )
    # Deleting a missing document returns 404 and the failure store returns 201, but neither sets `errors`.
    if bulk_response.errors or b'"not_found"' in response.body or b'"used"' in response.body:
        item_errors = decode_response(response.body, _BulkResponse[_BulkItemError]).unwrap_items()
        for result, item in zip(results, item_errors, strict=True):
            if result.status >= 300:
                result.result = ""
                result.error_type, result.error = summarize_error(item.error)
                result.retryable = is_retryable(result.status, get_error_types(item.error))
            elif item.failure_store == "used":
                result.status, result.result, result.error_type = 400, "", "failure_store"
                result.error = (
                    "the data stream rejected the document and put it in its failure store "
                    f"({result.index}), which holds the reason"
                )
    return results
