"""JSON responses for results and errors."""

from dataclasses import dataclass
from typing import Any

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from esdupe.errors import EsdupeError, InputError, ServerError, UnreachableError

# These bound the size of an error message, which quotes parameter names from the request.
_MAX_VALIDATION_ERRORS = 3
_MAX_LOCATION_LENGTH = 80


@dataclass(frozen=True)
class ErrorBody:
    """The body of every error response.

    Attributes:
        error: A one-line description of the cause.
    """

    error: str


class JsonResponse(Response):
    """A response encoded by msgspec. Returning one bypasses FastAPI's slow validation and encoding."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return msgspec.json.encode(content)


def build_error_response(status: int, message: str, headers: dict[str, str] | None = None) -> JsonResponse:
    return JsonResponse(ErrorBody(message), status, headers)


def install_error_handlers(app: FastAPI) -> None:
    """Convert library, HTTP and validation errors to responses with an `ErrorBody`."""

    @app.exception_handler(EsdupeError)
    async def handle_library_error(_: Request, error: EsdupeError) -> JsonResponse:
        return build_error_response(_get_http_status(error), str(error))

    @app.exception_handler(HTTPException)
    async def handle_http_error(_: Request, error: HTTPException) -> JsonResponse:
        return build_error_response(error.status_code, error.detail, dict(error.headers or {}))

    @app.exception_handler(RequestValidationError)
    async def handle_validation_error(_: Request, error: RequestValidationError) -> JsonResponse:
        messages = [
            f"{'.'.join(map(str, detail['loc']))[:_MAX_LOCATION_LENGTH]}: {detail['msg']}"
            for detail in error.errors()[:_MAX_VALIDATION_ERRORS]
        ]
        return build_error_response(400, "; ".join(messages))


def _get_http_status(error: EsdupeError) -> int:
    if isinstance(error, InputError):
        return 400
    if isinstance(error, UnreachableError):
        return 503
    return 502 if isinstance(error, ServerError) else 409
