"""Origin checks, token authentication, the request size limit and security headers."""

import hmac
import ipaddress
import re

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from esdupe.errors import InputError
from esdupe.web.responses import JsonResponse, build_error_response
from esdupe.web.sessions import SESSION_SECONDS, SessionStore

SESSION_PATH = "/api/session"
MAX_BODY_BYTES = 16 * 2**20
MIN_TOKEN_LENGTH = 16

_BODY_TOO_LARGE_MESSAGE = f"the request body exceeds {MAX_BODY_BYTES // 2**20} MiB; send smaller requests"
_CHALLENGE_HEADERS = {"www-authenticate": "Bearer"}
_SECURITY_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def validate_token(token: str) -> None:
    if len(token) < MIN_TOKEN_LENGTH or not re.fullmatch(r"[!-~]+", token):
        raise InputError(
            f"the token must be at least {MIN_TOKEN_LENGTH} ASCII characters without spaces; "
            "generate one with `openssl rand -hex 16`"
        )


class SecurityMiddleware:
    """ASGI middleware that requires `token` or, if there is none, a loopback `Host` header.

    Each check returns the response that ends the request, or None to continue.
    """

    def __init__(self, app: ASGIApp, token: str | None, login_page: bytes) -> None:
        self._app = app
        self._token = token
        self._login_page = login_page
        self._sessions = SessionStore()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _SECURITY_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        request = Request(scope)
        handler = (
            self._check_host(request)
            or _check_origin(request)
            or self._authenticate_request(request)
            or _check_content_length(request)
            or self._app
        )
        await handler(scope, _limit_body_size(receive), send_with_headers)

    def _check_host(self, request: Request) -> Response | None:
        # DNS rebinding: a site can resolve its own name to 127.0.0.1, but it cannot know the token.
        hostname = re.sub(r":\d+$", "", request.headers.get("host", "")).strip("[]")
        if self._token or is_loopback(hostname):
            return None
        return build_error_response(
            403, "the Host header must be localhost or a loopback address; set ESDUPE_TOKEN to allow others"
        )

    def _authenticate_request(self, request: Request) -> Response | None:
        """Reject a request without credentials, and answer those to `SESSION_PATH`."""
        path = request.scope["path"]
        if not self._token:
            return JsonResponse({"signed_in": False}) if path == SESSION_PATH else None
        if path.startswith("/static/"):
            return None
        # All ports of a host share cookies, so each token and `Host` header has its own cookie name.
        cookie_name = f"esdupe-{_derive_key(self._token, request.headers.get('host', ''))[:8]}"
        session_id = request.cookies.get(cookie_name, "")
        has_session = self._sessions.is_valid(session_id)
        scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
        has_token = scheme.lower() == "bearer" and _is_same_secret(credentials.strip(), self._token)
        if path == SESSION_PATH:
            response = Response(status_code=204)
            if request.method == "POST" and has_token:
                is_https = request.scope["scheme"] == "https"
                session_id = self._sessions.create_session()
                response.set_cookie(cookie_name, session_id, SESSION_SECONDS, httponly=True, secure=is_https)
                return response
            if request.method == "DELETE":
                self._sessions.delete_session(session_id)
                response.delete_cookie(cookie_name)
                return response
            if request.method == "GET" and (has_token or has_session):
                return JsonResponse({"signed_in": has_session})
        elif has_token or has_session:
            return None
        if path in ("/", "/docs"):
            return HTMLResponse(self._login_page, 401, _CHALLENGE_HEADERS)
        return build_error_response(
            401, "the token is missing or invalid; send `Authorization: Bearer TOKEN`", _CHALLENGE_HEADERS
        )


def _check_origin(request: Request) -> Response | None:
    host = request.headers.get("host", "").lower()
    origin = request.headers.get("origin")
    has_other_origin = origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}")
    # Browsers send no Origin header when a page embeds or links to a URL.
    is_from_other_site = request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
    if has_other_origin or (is_from_other_site and request.scope["path"].startswith("/api/")):
        return build_error_response(
            403, "cross-origin requests are not allowed; call the API from your back end"
        )
    return None


def _derive_key(token: str, purpose: str) -> str:
    return hmac.new(token.encode(), purpose.encode(), "sha256").hexdigest()


def _is_same_secret(actual: str, expected: str) -> bool:
    return hmac.compare_digest(actual.encode(), expected.encode())


def _check_content_length(request: Request) -> Response | None:
    content_length = int(request.headers.get("content-length", 0))
    return build_error_response(413, _BODY_TOO_LARGE_MESSAGE) if content_length > MAX_BODY_BYTES else None


def _limit_body_size(receive: Receive) -> Receive:
    """Enforce `MAX_BODY_BYTES` while the body is read, because a chunked body has no Content-Length."""
    received_bytes = 0

    async def receive_within_limit() -> Message:
        nonlocal received_bytes
        message = await receive()
        received_bytes += len(message.get("body", b""))
        if received_bytes > MAX_BODY_BYTES:
            raise HTTPException(413, _BODY_TOO_LARGE_MESSAGE)
        return message

    return receive_within_limit
