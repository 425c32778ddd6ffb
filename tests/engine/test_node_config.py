import base64
import logging
import traceback

import pytest
from elasticsearch import Elasticsearch
from opensearchpy import OpenSearch

from esdupe.engine import Request, connect
from esdupe.errors import InputError


def encode_basic_auth(credentials):
    return "Basic " + base64.b64encode(credentials.encode()).decode()


def test_url_comes_from_environment_or_default(monkeypatch):
    assert connect().urls == ("http://localhost:9200",)
    monkeypatch.setenv("ESDUPE_URL", "http://127.0.0.1:1, http://u:se,cret@127.0.0.1:2/es/")
    engine = connect()
    assert engine.urls == ("http://127.0.0.1:1", "http://127.0.0.1:2/es")
    assert "cret" not in repr(engine)


@pytest.mark.parametrize(
    "target",
    [
        "",
        [],
        "u:secret@127.0.0.1:1",
        "http://u:1/secret@127.0.0.1",
        "http://u:secret#@127.0.0.1",
        7,
        "http://127.0.0.1:1/,u:secret",
        "http://127.0.0.1:1/u:secret",
        "http://127.0.0.1:1/u%3Asecret",
        "http://127.0.0.1:1/;key=secret",
        "http://127.0.0.1:1/ secret",
        "http://127.0.0.1:1,u:secret",
        "http://127.0.0.1:1?key=secret",
        Elasticsearch("http://127.0.0.1:1/,u:secret"),
        OpenSearch("http://127.0.0.1:1/,u:secret"),
    ],
)
def test_invalid_target_is_rejected_without_quoting_it(target):
    with pytest.raises(InputError) as raised:
        connect(target)
    assert "secret" not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize(
    "options",
    [
        {"api_key": "secret\nkey"},
        {"password": "secret"},
        {"api_key": "secret", "username": "u"},
        {"ca_file": "missing.pem"},
        {"ca_fingerprint": "secret"},
        {"ca_fingerprint": "ab" * 32, "ca_file": "ca.pem"},
        {"client_key": "secret"},
        {"client_cert": "missing.pem", "client_key": "secret"},
        {"cloud_id": "name:secret"},
        {"aws_region": "eu-west-1", "api_key": "secret"},
        {"aws_region": "Secret/secret"},
        {"aws_service": "aoss"},
    ],
)
def test_invalid_credentials_are_rejected(options):
    with pytest.raises(InputError) as raised:
        connect("https://127.0.0.1:1", **options)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("userinfo", "options", "environment", "expected"),
    [
        ("", {}, {}, None),
        ("u:p%40ss@", {}, {"API_KEY": "k"}, encode_basic_auth("u:p@ss")),
        ("u:p@", {"api_key": "k"}, {}, "ApiKey k"),
        ("", {"username": "u"}, {"PASSWORD": "žluť"}, encode_basic_auth("u:žluť")),
        ("", {}, {"API_KEY": "id:key"}, "ApiKey aWQ6a2V5"),
    ],
)
def test_credential_precedence(proxy, monkeypatch, caplog, userinfo, options, environment, expected):
    caplog.set_level(logging.DEBUG)
    for name, value in environment.items():
        monkeypatch.setenv(f"ESDUPE_{name}", value)
    connect(proxy.url.replace("//", f"//{userinfo}"), **options).send(Request("GET", "/_cluster/health"))
    assert proxy.requests[0].headers.get("authorization") == expected
    assert str(expected) not in caplog.text.replace("None", "")
