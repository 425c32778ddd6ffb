"""Requests and plans: descriptions of server calls that do no I/O themselves."""

from collections.abc import Collection, Generator, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any
from urllib.parse import quote, urlencode

import msgspec

from esdupe.errors import InputError

_encoder = msgspec.json.Encoder()


@dataclass(frozen=True, slots=True)
class Request:
    """An HTTP request, to pass to `Engine.send` or to yield from a `Plan`.

    Its result is the decoded JSON response, or `{}` if the response has no body.

    Attributes:
        method: The HTTP method.
        path: The percent-encoded URL path. Build it with `path()`.
        body: Bytes, which are sent unchanged, or any value that msgspec encodes as JSON.
        params: The query parameters. None values are omitted, and lists are joined with commas.
        ndjson: Whether `body` is newline-delimited JSON: bytes, or a list with one value for each line.
        raw: Whether the result is the response body as bytes, not decoded.
        allowed_statuses: HTTP statuses that give the result None instead of an error.
        resend: Whether to retry after a failure in which the server may have applied the request. Pass
            False if the request is not idempotent.
        timeout: Seconds that each attempt may take. None uses the engine's `request_timeout`.
    """

    method: str
    path: str
    body: Any = None
    params: Mapping[str, Any] | None = None
    _: KW_ONLY
    ndjson: bool = False
    raw: bool = False
    allowed_statuses: Collection[int] = ()
    resend: bool = True
    timeout: float | None = None

    def build_target(self) -> str:
        """Return the HTTP request target: the path and the query string."""
        params = {
            name: _format_param(value) for name, value in (self.params or {}).items() if value is not None
        }
        return f"{self.path}?{urlencode(params, safe=',*:')}" if params else self.path

    def encode_body(self) -> bytes | None:
        """Return the encoded body, or None if the request has none.

        Raises:
            InputError: `body` cannot be encoded as JSON.
        """
        if self.body is None or isinstance(self.body, bytes):
            return self.body
        try:
            return _encoder.encode_lines(self.body) if self.ndjson else _encoder.encode(self.body)
        except (TypeError, ValueError) as error:
            raise InputError(f"the request body cannot be encoded as JSON: {error}") from error


type Plan[T] = Generator[Request, Any, T]
"""A generator that yields requests and returns a `T`.

Each `yield` evaluates to the request's result, or raises its error. A plan does no I/O, so the same plan runs
under `Engine.run` and `AsyncEngine.run`. One plan calls another with `yield from`.
"""


def path(*segments: str) -> str:
    """Build a URL path in which no segment can address another endpoint, whatever it contains.

    Args:
        *segments: Index names, document ids and endpoint names. Each is percent-encoded, except for the
            `,` and `*` of index lists and patterns.

    Returns:
        The path: `path("posts", "_doc", "a/b")` is "/posts/_doc/a%2Fb".

    Raises:
        InputError: A segment is empty, "." or "..", or contains a lone surrogate.
    """
    for segment in segments:
        if segment in ("", ".", ".."):
            raise InputError(f"{segment!r} is not a valid index name or document id")
    try:
        return "/" + "/".join(quote(segment, safe=",*") for segment in segments)
    except UnicodeEncodeError as error:
        raise InputError(f"the index name or document id {error.object!r} is not valid Unicode") from error


def _format_param(value: Any) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
