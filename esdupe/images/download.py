"""Image downloads, restricted to an allowlist of hosts and limited in size, time and redirects."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import anyio
import httpx
from anyio.from_thread import start_blocking_portal

from esdupe.errors import InputError

MAX_BYTES = 50_000_000
MAX_REDIRECTS = 5
TIMEOUT_SECONDS = 30.0  # for one image in total: connection, redirects, headers and body
SIZE_LIMIT_MESSAGE = f"the image has more than {MAX_BYTES:,} bytes; scale it down"


class _HostPattern(NamedTuple):
    is_wildcard: bool
    host: bytes
    port: int | None


class HostAllowlist:
    """The hosts that may be contacted: `host` (any port), `host:port` or `*.domain` (subdomains only)."""

    def __init__(self, entries: Sequence[str]) -> None:
        self._patterns = [_parse_host_pattern(entry) for entry in entries]

    def check_url(self, url: httpx.URL) -> None:
        """Raise `InputError` unless `url` is an HTTP or HTTPS URL of an allowed host."""
        if url.scheme not in ("http", "https"):
            raise InputError("an image URL must start with http:// or https://")
        port = url.port or (443 if url.scheme == "https" else 80)
        for is_wildcard, host, allowed_port in self._patterns:
            is_host_match = url.raw_host.endswith(b"." + host) if is_wildcard else url.raw_host == host
            if is_host_match and allowed_port in (None, port):
                return
        raise InputError(f"the host {url.netloc.decode()[:100]!r} is not allowed; add it to `image_hosts`")


def _parse_host_pattern(entry: str) -> _HostPattern:
    authority = entry.removeprefix("*.")
    try:
        url = httpx.URL(f"//{authority.lower()}")
        if url.raw_host and not set(authority) & set("/@?#*, "):
            return _HostPattern(authority != entry, url.raw_host, url.port)
    except httpx.InvalidURL:
        pass
    label = "a URL" if set(entry) & set("@?") else repr(entry)  # a URL may contain credentials
    raise InputError(f"`image_hosts` takes example.org, example.org:8080 or *.example.org, not {label}")


@contextmanager
def open_downloader(allowlist: HostAllowlist) -> Iterator[Callable[[str], bytes]]:
    """Yield a thread-safe function that downloads a URL.

    It runs on its own event loop, because only cancellation can time out a server that sends its headers
    byte by byte.
    """
    client = httpx.AsyncClient(headers={"Accept-Encoding": "identity", "User-Agent": "esdupe"}, timeout=None)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(client):
        yield partial(portal.call, _download_image, client, allowlist)


async def _download_image(client: httpx.AsyncClient, allowlist: HostAllowlist, image_url: str) -> bytes:
    try:
        with anyio.fail_after(TIMEOUT_SECONDS):
            request = client.build_request("GET", image_url)
            for _ in range(MAX_REDIRECTS + 1):
                url = request.url
                allowlist.check_url(url)
                request.url = url.copy_with(userinfo=b"")  # httpx logs the URL
                auth = (url.username, url.password) if url.userinfo else None
                response = await client.send(request, stream=True, auth=auth)
                try:
                    if response.next_request is None:
                        return await _read_body(response)
                    request = response.next_request
                finally:
                    await response.aclose()
    except InputError:
        raise
    except TimeoutError:
        raise InputError(f"the image download timed out after {TIMEOUT_SECONDS:g} seconds") from None
    except Exception as error:  # malformed URLs fail in many layers, whose messages may quote credentials
        raise InputError(f"the image download failed with {type(error).__name__}; check the URL") from None
    raise InputError(f"the image URL redirects more than {MAX_REDIRECTS} times; use the final URL")


async def _read_body(response: httpx.Response) -> bytes:
    if response.status_code != httpx.codes.OK:
        raise InputError(f"the image download failed with HTTP status {response.status_code}; check the URL")
    if int(response.headers.get("Content-Length", 0)) > MAX_BYTES:
        raise InputError(SIZE_LIMIT_MESSAGE)
    body = bytearray()
    async for chunk in response.aiter_raw():  # never decompressed, which rules out a decompression bomb
        body += chunk
        if len(body) > MAX_BYTES:
            raise InputError(SIZE_LIMIT_MESSAGE)
    return bytes(body)
