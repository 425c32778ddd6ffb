"""AWS SigV4, against a gateway that verifies each signature without botocore and forwards to the server."""

import hashlib
import hmac
import os
import re
from urllib.parse import quote, unquote

import pytest

from esdupe.engine import BulkAction, Request, connect, path, search_hits, send_bulk
from esdupe.errors import InputError, ServerError

SECRET_KEY = "static-secret"
AUTHORIZATION_PATTERN = r"AWS4-HMAC-SHA256 Credential=TESTKEY/(\S+), SignedHeaders=(\S+), Signature=(\w+)"


def is_signature_valid(request, host):
    headers = {name.lower(): value for name, value in request.headers.items()} | {"host": host}
    scope, signed_names, signature = re.fullmatch(AUTHORIZATION_PATTERN, headers["authorization"]).groups()
    url_path, _, query = request.target.partition("?")
    parameters = sorted(
        [quote(unquote(part), safe="") for part in pair.split("=")] for pair in query.split("&") if pair
    )
    body_digest = hashlib.sha256(request.body).hexdigest()
    canonical_request = [
        request.method,
        quote(url_path),
        "&".join(map("=".join, parameters)),
        "".join(f"{name}:{headers[name]}\n" for name in signed_names.split(";")),
        signed_names,
        body_digest,
    ]
    request_digest = hashlib.sha256("\n".join(canonical_request).encode()).hexdigest()
    key = f"AWS4{SECRET_KEY}".encode()
    for part in scope.split("/"):
        key = hmac.digest(key, part.encode(), "sha256")
    message = "\n".join(["AWS4-HMAC-SHA256", headers["x-amz-date"], scope, request_digest])
    return (
        hmac.digest(key, message.encode(), "sha256").hex() == signature
        and {"host", "x-amz-security-token"} <= set(signed_names.split(";"))
        and headers["x-amz-content-sha256"] == body_digest
    )


@pytest.fixture(autouse=True)
def static_credentials(monkeypatch, tmp_path):
    """Leave botocore no source of credentials but these variables."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "missing"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "TESTKEY")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET_KEY)
    monkeypatch.setenv("AWS_SESSION_TOKEN", "session-secret")


@pytest.fixture
def gateway(proxy):
    # AWS quotes the canonical request, with the session token.
    refusal = 403, b'{"message":"The signature does not match: x-amz-security-token:session-secret"}'
    host = proxy.url.removeprefix("http://")  # the proxy does not record the Host header
    proxy.inject(
        lambda request, forward: forward() if is_signature_valid(request, host) else refusal, times=None
    )
    return proxy


def test_signature_covers_path_query_and_body(gateway, plan_runner, posts_index):
    def read_document():
        params = {"routing": "r", "_source_includes": ["te*", "a b", "č:+"]}
        document = yield Request("GET", path(posts_index, "_doc", "a/b?č"), params=params)
        hits = yield from search_hits(f"{posts_index}*,{posts_index}", {"query": {"match": {"text": "kun"}}})
        return document["_source"], len(hits)

    assert plan_runner(gateway.url, read_document(), aws_region="eu-west-1") == ({"text": "kun"}, 1)
    assert "/eu-west-1/es/aws4_request" in str(gateway.requests[0].headers)


def test_region_and_service_come_from_environment(gateway, index_name, monkeypatch):
    monkeypatch.setenv("ESDUPE_AWS_REGION", "us-east-2")
    monkeypatch.setenv("ESDUPE_AWS_SERVICE", "aoss")
    [result] = send_bulk(connect(gateway.url), [BulkAction(b'{"index":{}}', b"{}")], index=index_name)
    assert result.result == "created"
    assert "/us-east-2/aoss/aws4_request" in str(gateway.requests[0].headers)


def test_wrong_secret_key_is_refused_without_quoting_credentials(gateway, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret")
    with pytest.raises(ServerError, match=r"HTTP 403.*credentials") as raised:
        connect(gateway.url, aws_region="eu-west-1").send(Request("GET", "/_count"))
    assert "secret" not in str(raised.value)


def test_missing_credentials_are_reported(proxy, request_sender, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(InputError, match="found no AWS credentials"):
        request_sender(proxy.url, Request("GET", "/_count"), aws_region="eu-west-1")
