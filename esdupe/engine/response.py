"""Decoding of responses into results and one-line errors."""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import msgspec

from esdupe.common.json_codec import decode_json
from esdupe.engine.request import Request
from esdupe.errors import ServerError

_MAX_REASON_LENGTH = 500


class _ErrorBody(msgspec.Struct):
    error: Any = None


class Response(NamedTuple):
    status: int
    body: bytes

    def decode_result(self, request: Request) -> Any:
        """Return the result of `request`, or raise `ServerError` for a status that it does not allow."""
        if self.status in request.allowed_statuses:
            return None
        if self.status >= 300:
            raise self.build_exception()
        return self.body if request.raw else decode_response(self.body or b"{}")

    def build_exception(self) -> ServerError:
        error_type, reason = summarize_error(self.parse_error())
        if self.status == 401:  # the server's reason contains the username
            message = (
                "authentication failed (HTTP 401): "
                "check ESDUPE_API_KEY, or ESDUPE_USERNAME and ESDUPE_PASSWORD"
            )
        elif self.status == 403 and not reason:  # from a gateway; AWS's text quotes the session token
            message = "access was denied (HTTP 403): check the credentials and the service's access policy"
        elif self.status == 413:
            message = "the request is larger than the server's http.max_content_length (HTTP 413)"
        elif self.exceeds_request_line_limit():
            message = (
                "the request line is longer than the server's http.max_initial_line_length (default 4 KB): "
                "use an alias or a pattern instead of a list of indices"
            )
        elif self.exceeds_scroll_limit():
            message = (
                "the server has too many open scroll contexts (search.max_open_scroll_context): "
                "try again when other exports have finished"
            )
        elif self.status == 410:
            message = "the server does not provide this API, as on Elastic Serverless (HTTP 410)" + (
                f": {reason}" if reason else ""
            )
        elif error_type == "index_not_found_exception":
            message = f"{reason}: check the index name"
        else:
            message = f"the server returned HTTP {self.status}" + (f": {reason}" if reason else "")
        return ServerError(message, self.status, error_type)

    def exceeds_request_line_limit(self) -> bool:
        return self.status == 414 or (self.status == 400 and b"An HTTP line is larger than" in self.body)

    def exceeds_scroll_limit(self) -> bool:
        """Match the reason, because the error type differs between servers."""
        return self.status >= 429 and b"Trying to create too many scroll contexts" in self.body

    def parse_error(self) -> Any:
        """Return the body's `error` member, or None if there is none, as in a gateway's HTML page."""
        try:
            return decode_response(self.body, _ErrorBody).error
        except ServerError:
            return None


def decode_response(body: bytes, response_type: Any = Any) -> Any:
    """Decode a JSON response body as the type `response_type`, or raise `ServerError`."""
    try:
        return decode_json(body, _get_decoder(response_type))
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise ServerError(
            f"the response is not in the format of Elasticsearch or OpenSearch ({error}): check the URL"
        ) from error


def summarize_error(error: Any) -> tuple[str, str]:
    """Return the type and a one-line reason of a server error, skipping an "all shards failed" wrapper."""
    causes = list(_iter_causes(error))
    causes = [cause for cause in causes if cause.get("type") != "search_phase_execution_exception"] or causes
    if not causes:
        return "", sanitize_reason(str(error or ""))
    reasons = dict.fromkeys(map(_describe_cause, (causes[0], causes[-1])))
    return str(causes[0].get("type", "")), sanitize_reason(": ".join(map(str, reasons)))


def get_error_types(error: Any) -> set[str]:
    """Return the types of a server error and of its causes."""
    return {cause["type"] for cause in _iter_causes(error) if "type" in cause}


def sanitize_reason(reason: str) -> str:
    """Truncate `reason` to one printable line. Reasons quote documents, which may hold terminal escapes."""
    if len(reason) > _MAX_REASON_LENGTH:  # the cause is often at the end, after a quoted value
        half_length = _MAX_REASON_LENGTH // 2
        reason = f"{reason[:half_length]}…{reason[-half_length:]}"
    printable = "".join(char if char.isprintable() else " " for char in reason)
    return " ".join(printable.split())


@cache
def _get_decoder(response_type: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(response_type)


def _describe_cause(cause: dict[str, Any]) -> Any:
    if cause.get("type") == "index_closed_exception" and "index" in cause:  # its reason is only "closed"
        return f"the index {cause['index']} is closed: open it, or leave it out of the alias or pattern"
    return cause.get("reason") or cause.get("type")


def _iter_causes(error: Any) -> Iterator[dict[str, Any]]:
    """Yield a server error and its nested causes, outermost first."""
    while isinstance(error, dict):
        yield error
        failed_shards = error.get("failed_shards")
        error = failed_shards[0].get("reason") if failed_shards else error.get("caused_by")
