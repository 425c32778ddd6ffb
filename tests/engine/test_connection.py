import asyncio
import math
import subprocess
import sys

import pytest
from elasticsearch import AsyncElasticsearch, Elasticsearch
from opensearchpy import OpenSearch

from esdupe.engine import BulkAction, connect, connect_async, search_hits, send_bulk
from esdupe.errors import InputError, ServerError
from tests.support.proxy import drop_response

UNUSED_URL = "http://127.0.0.1:1"  # connecting sends no request


@pytest.mark.parametrize("connect_function", [connect, connect_async])
def test_existing_engine_is_returned_unchanged(connect_function):
    engine = connect_function(UNUSED_URL)
    assert connect_function(engine) is engine
    with pytest.raises(InputError, match="`retry_timeout` cannot be applied"):
        connect_function(engine, retry_timeout=5)
    for name in ("api_key", "password", "ca_file", "cloud_id", "aws_region"):
        with pytest.raises(InputError, match=f"`{name}` cannot be applied"):
            connect_function(engine, **{name: "value"})


@pytest.mark.parametrize("connect_function", [connect, connect_async])
@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("retry_timeout", value) for value in (-1, math.nan, "5", None, True)),
        *(("request_timeout", value) for value in (0, math.nan, math.inf, "5")),
    ],
)
def test_invalid_timeout_is_rejected(connect_function, name, value):
    with pytest.raises(InputError, match=f"`{name}` must be .* not {value!r}"):
        connect_function(UNUSED_URL, **{name: value})


@pytest.mark.parametrize("value", [0, 1.5, "10mb", True])
def test_invalid_max_bulk_bytes_is_rejected(value):
    with pytest.raises(InputError, match=f"`max_bulk_bytes` must be .* not {value!r}"):
        connect(UNUSED_URL, max_bulk_bytes=value)


def test_client_libraries_are_imported_lazily():
    code = (
        "import sys, esdupe.engine; assert 'elastic_transport' not in sys.modules;"
        f"esdupe.engine.connect({UNUSED_URL!r}); assert 'elasticsearch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    "create_client",
    [
        lambda url: Elasticsearch(url, basic_auth=("u", "p")),
        lambda url: OpenSearch(url, http_auth=("u", "p")),
    ],
    ids=["elasticsearch", "opensearch"],
)
def test_client_supplies_nodes_and_credentials(proxy, index_name, create_client):
    client = create_client(proxy.url)
    proxy.inject(drop_response, "_bulk")
    with connect(client) as engine:
        action = BulkAction(b'{"index":{"_id":"1"}}', '{"text":"kůň"}'.encode())
        [result] = send_bulk(engine, [action], index=index_name, params={"refresh": True})
        assert (result.result, len(proxy.requests)) == ("updated", 2)
        with pytest.raises(ServerError, match=f"{index_name}-none"):
            engine.run(search_hits(f"{index_name}-none", {}))
    [hit] = connect(client).run(search_hits(index_name, {}))
    assert bytes(hit.source) == action.body
    assert {request.headers["authorization"] for request in proxy.requests} == {"Basic dTpw"}  # u:p
    with pytest.raises(InputError, match="own credentials"):
        connect(client, api_key="k")
    with pytest.raises(InputError, match="AsyncElasticsearch"):
        connect_async(client)


def test_async_client_supplies_nodes_and_credentials(proxy, posts_index):
    async def fetch_hits():
        async with AsyncElasticsearch(proxy.url, api_key="k", node_class="httpxasync") as client:
            with pytest.raises(InputError, match="not AsyncElasticsearch"):
                connect(client)
            return await connect_async(client).run(search_hits(posts_index, {}))

    assert len(asyncio.run(fetch_hits())) == 1
    assert proxy.requests[0].headers["authorization"] == "ApiKey k"
