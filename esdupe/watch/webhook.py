"""Delivery of an alert to a Slack-compatible webhook. Its URL is a credential, so no message quotes it."""

import base64
import html
import re
import urllib.request
from functools import partial
from http.client import HTTPException
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

import msgspec

from esdupe.engine.interruption import Interrupter
from esdupe.errors import EsdupeError, InputError
from esdupe.watch.alerts import Alert

TIMEOUT_SECONDS = 10.0  # for one attempt in total
MAX_TEXT_CHARACTERS = 500  # escaping makes a text up to 5 times as long, and a block holds at most 3,000
MAX_URL_CHARACTERS = 2500

_NOUNS = {"cluster": "A text", "link": "A link", "image": "An image"}
_WORD_JOINER = "\u2060"  # invisible


class DeliveryError(EsdupeError):
    """The webhook did not accept an alert. `retry_after` is the delay that it requested, in seconds."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Webhook:
    """Uses urllib, because httpx and urllib3 log the path of each request."""

    def __init__(self, url: str) -> None:
        parts = parse_http_url("webhook", url)
        self._url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        self._headers = {"Content-Type": "application/json", "User-Agent": "esdupe"}
        if parts.username is not None:
            credentials = unquote(f"{parts.username}:{parts.password or ''}").encode()
            self._headers["Authorization"] = f"Basic {base64.b64encode(credentials).decode()}"
        # Without the other default handlers, it returns a redirect like any other response.
        self._opener = urllib.request.OpenerDirector()
        self._opener.add_handler(urllib.request.ProxyHandler())
        self._opener.add_handler(urllib.request.HTTPHandler())
        self._opener.add_handler(urllib.request.HTTPSHandler())

    def post_alert(self, alert: Alert) -> None:
        """Make one attempt, and raise `DeliveryError` unless the status is 2xx."""
        body = msgspec.json.encode(build_message(alert))
        request = urllib.request.Request(self._url, body, self._headers | {"Idempotency-Key": alert.id})
        try:
            send_request = partial(self._send_request, request)
            status, retry_after = Interrupter().call_with_timeout(send_request, TIMEOUT_SECONDS)
        except (OSError, HTTPException, ValueError) as error:
            cause = getattr(error, "reason", error)
            cause = cause if isinstance(cause, OSError) else error
            raise DeliveryError(f"the request to the webhook failed with {type(cause).__name__}") from None
        if status // 100 != 2:
            advice = ", a redirect, which is not followed: use the final URL" if status // 100 == 3 else ""
            delay = float(retry_after) if re.fullmatch(r"[0-9]{1,6}", retry_after) else 0
            raise DeliveryError(f"the webhook returned HTTP status {status}{advice}", delay)

    def _send_request(self, request: urllib.request.Request) -> tuple[int, str]:
        with self._opener.open(request, timeout=TIMEOUT_SECONDS) as response:
            return response.status, response.headers.get("Retry-After", "")


def parse_http_url(parameter: str, url: str) -> SplitResult:
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not (is_valid and re.fullmatch(r"[!-~]+", url)):
        raise InputError(f"`{parameter}` must be an http:// or https:// URL, in ASCII and without spaces")
    return parts


def build_message(alert: Alert) -> dict[str, Any]:
    """Only the link to the page is markup. `text` is what notifications show in place of `blocks`."""
    authors = (
        f" by {alert.authors:,} {'author' if alert.authors == 1 else 'authors'}" if alert.authors else ""
    )
    summary = _escape_text(
        f"{_NOUNS[alert.by]} is spreading in {alert.watch or alert.index}: "
        f"{alert.count:,} {'post' if alert.count == 1 else 'posts'}{authors} "
        f"from {alert.first_time:%Y-%m-%d %H:%M:%S} to {alert.last_time:%H:%M:%S} UTC"
    )
    details = [alert.label, alert.cluster if alert.by == "link" else None, alert.text]
    lines = [summary, *(_escape_text(detail) for detail in details if detail and detail.strip())]
    blocks: list[dict[str, Any]] = [
        {"type": "section", "text": {"type": "plain_text", "text": line, "emoji": False}} for line in lines
    ]
    url = html.escape(alert.url, quote=False)
    if len(url) > MAX_URL_CHARACTERS:
        url = url.partition("#")[0]
    link = {"type": "mrkdwn", "text": f"<{url}|Open in esdupe> · alert {alert.id}", "verbatim": True}
    return {
        "id": alert.id,
        "text": "\n".join([*lines, url]),
        "blocks": [*blocks, {"type": "context", "elements": [link]}],
        "mrkdwn": False,
        "unfurl_links": False,
        "unfurl_media": False,
    }


def _escape_text(text: str) -> str:
    """Slack reads `<…>` as a mention or a link, and some of its imitators also a bare `@name`."""
    line = " ".join(text.split()).encode(errors="replace").decode()  # JSON cannot hold a lone surrogate
    line = line if len(line) <= MAX_TEXT_CHARACTERS else f"{line[:MAX_TEXT_CHARACTERS]}…"
    return html.escape(line, quote=False).replace("@", f"@{_WORD_JOINER}")
