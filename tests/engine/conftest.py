import asyncio
import socket

import pytest

from esdupe.engine import Request, connect, connect_async, path


@pytest.fixture
def proxied_engine(proxy):
    with connect(proxy.url) as engine:
        yield engine


@pytest.fixture
def posts_index(engine, index_name):
    """The name of an index with two shards and one routed document."""
    engine.send(Request("PUT", path(index_name), {"settings": {"number_of_shards": 2}}))
    params = {"routing": "r", "refresh": True}
    engine.send(Request("PUT", path(index_name, "_doc", "a/b?č"), b'{"text": "kun",  "n": 1.10}', params))
    return index_name


@pytest.fixture
def closed_port():
    """A loopback port that refuses connections. It stays bound, so no other process can take it."""
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        yield bound_socket.getsockname()[1]


@pytest.fixture
def silent_url():
    """The URL of a loopback listener that completes the TCP handshake and never responds."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"


@pytest.fixture(params=["sync", "async"])
def plan_runner(request):
    """A function that connects to a URL and runs a plan, once for each engine class."""

    def run_sync(url, plan, **options):
        with connect(url, **options) as engine:
            return engine.run(plan)

    async def run_async(url, plan, **options):
        async with connect_async(url, **options) as engine:
            return await engine.run(plan)

    if request.param == "sync":
        return run_sync
    return lambda url, plan, **options: asyncio.run(run_async(url, plan, **options))


@pytest.fixture
def request_sender(plan_runner):
    """A function that connects to a URL and sends a request, once for each engine class."""

    def yield_request(request):
        return (yield request)

    return lambda url, request, **options: plan_runner(url, yield_request(request), **options)
