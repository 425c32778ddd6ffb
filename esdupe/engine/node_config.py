"""Conversion of URLs or a cloud id, credentials and TLS options to the configuration of each node."""

import base64
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import SplitResult, quote, unquote, urlsplit

lazy from elastic_transport.client_utils import parse_cloud_id

from esdupe.engine.options import ConnectionOptions
from esdupe.errors import InputError
lazy from esdupe.engine.aws import AwsSigner
lazy from esdupe.engine.tls import TlsSettings

_DEFAULT_URL = "http://localhost:9200"
_DEFAULT_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True, repr=False)  # a repr would show the credentials
class NodeConfig:
    host: str
    port: int
    origin: str
    path_prefix: str
    headers: dict[str, str]
    tls: TlsSettings | None
    signer: AwsSigner | None


def build_node_configs(target: str | Sequence[str] | None, options: ConnectionOptions) -> list[NodeConfig]:
    urls = [_parse_url(url) for url in _list_urls(target, options.cloud_id)]
    has_url_credentials = any(url.username or url.password for url in urls)
    options = options.resolve_tls().resolve_aws(has_url_credentials=has_url_credentials)
    for name in ("ca_fingerprint", "client_cert"):
        if getattr(options, name) and any(url.scheme == "http" for url in urls):
            raise InputError(f"`{name}` (ESDUPE_{name.upper()}) requires an https:// URL")
    tls = TlsSettings(options) if any(url.scheme == "https" for url in urls) else None
    signer = AwsSigner(options.aws_region, options.aws_service or "es") if options.aws_region else None
    return [_build_node_config(url, options, tls, signer) for url in urls]


def format_origin(scheme: str, host: str, port: int) -> str:
    host = f"[{host}]" if ":" in host else host
    return f"{scheme}://{host}" + ("" if port == _DEFAULT_PORTS[scheme] else f":{port}")


def check_path_prefix(path_prefix: str) -> None:
    """Refuse a path that may hold misplaced credentials, which servers and HTTP libraries would quote."""
    # The Kubernetes API proxy addresses a service as /services/name:port/proxy.
    text = re.sub(r"/services/[\w.:-]+/proxy", "", unquote(path_prefix))
    if re.search(r"[,:;=@\s]", text):
        raise InputError(
            "the path of the server URL looks like credentials or a second URL: "
            "write https://user:password@host:9200, and start each URL of a list with http:// or https://"
        )


def _list_urls(target: str | Sequence[str] | None, cloud_id: str | None) -> Sequence[str]:
    if target is None and not cloud_id:
        target, cloud_id = os.environ.get("ESDUPE_URL") or None, os.environ.get("ESDUPE_CLOUD_ID")
    if cloud_id:
        if target is not None:
            raise InputError("pass either a URL (ESDUPE_URL) or `cloud_id` (ESDUPE_CLOUD_ID), not both")
        return [_decode_cloud_id(cloud_id)]
    if target is None:
        return [_DEFAULT_URL]
    if isinstance(target, str):
        return re.split(r",(?=\s*https?://)", target)  # not at every comma, as a password may contain one
    if not target:
        raise InputError("the list of server URLs is empty: pass at least one")
    return target


def _decode_cloud_id(cloud_id: str) -> str:
    try:
        address = parse_cloud_id(cloud_id.strip()).es_address
    except ValueError:
        address = None
    if not (address and re.fullmatch(r"[\w.-]+", address[0])):
        raise InputError("`cloud_id` must have the form name:base64, as the Elastic Cloud console shows it")
    return format_origin("https", *address)


def _build_node_config(
    url: SplitResult, options: ConnectionOptions, tls: TlsSettings | None, signer: AwsSigner | None
) -> NodeConfig:
    check_path_prefix(url.path)
    headers = {"user-agent": "esdupe"}
    if not signer and (authorization := _build_authorization_header(url, options)):
        headers["authorization"] = authorization
    host, port = url.hostname or "", url.port or _DEFAULT_PORTS[url.scheme]
    origin, path_prefix = format_origin(url.scheme, host, port), quote(url.path.rstrip("/"), safe="/%:")
    return NodeConfig(
        host, port, origin, path_prefix, headers, tls if url.scheme == "https" else None, signer
    )


def _parse_url(text: object) -> SplitResult:
    try:
        url = urlsplit(str(text).strip())
        has_valid_scheme_and_port = url.scheme in ("http", "https") and url.port != 0
        has_host = re.fullmatch(r"[\w.:%-]+", url.hostname or "")
        if has_valid_scheme_and_port and has_host and not (url.query or url.fragment or "@" in url.path):
            return url
    except ValueError:
        pass
    # The URL and the parser's exception are both omitted, because either may contain a password.
    raise InputError(
        "the server URL must have the form http://host:9200 or https://user:password@host:9200, "
        "with special characters in the password percent-encoded"
    )


def _build_authorization_header(url: SplitResult, options: ConnectionOptions) -> str | None:
    api_key = options.api_key
    if api_key and (options.username or options.password):
        raise InputError("pass either an API key or a username and password, not both")
    username = options.username or unquote(url.username or "")
    password = options.password or unquote(url.password or "")
    if not (api_key or username or password):
        api_key = os.environ.get("ESDUPE_API_KEY")
    if api_key:
        encoded_key = _encode_base64(api_key.strip()) if ":" in api_key else api_key.strip()
        if not re.fullmatch(r"[\w+/=-]+", encoded_key, re.ASCII):
            raise InputError("the API key must be base64-encoded or have the form id:key")
        return f"ApiKey {encoded_key}"
    username = username or os.environ.get("ESDUPE_USERNAME", "")
    password = password or os.environ.get("ESDUPE_PASSWORD", "")
    if bool(username) != bool(password):
        raise InputError(
            "basic authentication needs both a username and a password: "
            "set ESDUPE_USERNAME and ESDUPE_PASSWORD"
        )
    return f"Basic {_encode_base64(f'{username}:{password}')}" if username else None


def _encode_base64(text: str) -> str:
    return base64.b64encode(text.encode(errors="surrogateescape")).decode()
