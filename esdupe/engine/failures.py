"""Classification of the exceptions of HTTP libraries, which are slow to import: import this lazily."""

import re
import ssl
from collections.abc import Iterator

import httpx
import urllib3
from urllib3.util.ssl_match_hostname import CertificateError as HostnameMismatchError

from esdupe.engine.response import sanitize_reason
from esdupe.engine.retry import TIMEOUT_FAILURE, ConnectionFailure
from esdupe.engine.tls import FingerprintMismatchError, ProbeError

_CONNECT_ERRORS = (
    urllib3.exceptions.ConnectTimeoutError,
    httpx.ConnectError,
    httpx.ConnectTimeout,
    ProbeError,
)
_TIMEOUT_ERRORS = (TimeoutError, urllib3.exceptions.TimeoutError, httpx.TimeoutException)
# OpenSSL's reasons for a handshake that receives plain HTTP. Which one it reports depends on its version.
_PLAIN_HTTP_REASONS = ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE")
_CLIENT_CERTIFICATE_ALERTS = r"ALERT_(CERTIFICATE_|BAD_CERTIFICATE|UNKNOWN_CA)"


def classify_failure(error: BaseException) -> ConnectionFailure:
    """Convert an HTTP library's exception to a reason, and to whether the request may have been applied."""
    if reason := _describe_handshake_error(error):
        return ConnectionFailure(reason, maybe_applied=False)
    if isinstance(error, _CONNECT_ERRORS):
        reason = "cannot connect; check that the server is running and that the URL (ESDUPE_URL) is correct"
        return ConnectionFailure(reason, maybe_applied=False)
    if isinstance(error, _TIMEOUT_ERRORS):
        return TIMEOUT_FAILURE
    reason = (
        "the connection was dropped; if this persists, check whether the URL needs http:// or https://, "
        "and whether the server requires a client certificate (ESDUPE_CLIENT_CERT)"
    )
    return ConnectionFailure(reason, maybe_applied=True)


def _describe_handshake_error(error: BaseException) -> str | None:
    """Return the reason for a failed TLS handshake, or None if `error` has another cause."""
    for cause in _iter_exception_chain(error):
        if isinstance(cause, FingerprintMismatchError):
            return str(cause)
        # Only instances that OpenSSL raised have `verify_message` and `reason`; aiohttp's wrappers do not.
        if isinstance(cause, ssl.SSLCertVerificationError | HostnameMismatchError):
            detail = sanitize_reason(getattr(cause, "verify_message", None) or str(cause)).rstrip(".")
            return f"the certificate is not trusted ({detail}); set ESDUPE_CA_FILE to the file of its CA"
        if isinstance(cause, ssl.SSLError) and getattr(cause, "reason", None) in _PLAIN_HTTP_REASONS:
            return "the server does not use TLS; try http:// in the URL"
        if isinstance(cause, ssl.SSLError) and re.search(_CLIENT_CERTIFICATE_ALERTS, str(cause)):
            return "the server requires a client certificate that it trusts; check ESDUPE_CLIENT_CERT"
    return None


def _iter_exception_chain(error: BaseException | None) -> Iterator[BaseException]:
    """Yield `error` and its causes. Each HTTP library wraps the `ssl` exception in several of its own."""
    seen_ids = set()  # re-raising can make the chain cyclic
    while error is not None and id(error) not in seen_ids:
        seen_ids.add(id(error))
        yield error
        error = error.__cause__ or error.__context__
