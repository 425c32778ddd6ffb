import asyncio
import inspect
from unittest.mock import AsyncMock, patch

import pytest
from elasticsearch import Elasticsearch

from esdupe import AsyncIndex, Index
from esdupe.engine import connect, connect_async, fetch_server_info
from esdupe.query import QueryClient


def get_public_signatures(client_class):
    return {name: inspect.signature(method) for name, method in vars(client_class).items() if name[0] != "_"}


QUERY_METHODS = sorted(get_public_signatures(QueryClient).keys() - {"close"})


def test_sync_and_async_signatures_are_equal():
    assert get_public_signatures(QueryClient).items() <= get_public_signatures(AsyncIndex).items()
    assert inspect.signature(Index) == inspect.signature(AsyncIndex)


@pytest.mark.parametrize("name", QUERY_METHODS)
def test_methods_pass_every_argument_to_the_same_plan(url, name):
    sync_index, async_index = QueryClient(url, "posts"), AsyncIndex(url, "posts")
    arguments = {parameter: object() for parameter in inspect.signature(getattr(sync_index, name)).parameters}
    with (
        patch.object(sync_index.engine, "run", lambda plan: plan),
        patch.object(async_index.engine, "run", AsyncMock(side_effect=lambda plan: plan)),
    ):
        sync_plan = getattr(sync_index, name)(**arguments)
        async_plan = asyncio.run(getattr(async_index, name)(**arguments))
    assert sync_plan.gi_code is async_plan.gi_code
    for plan in (sync_plan, async_plan):
        assert arguments.items() <= dict(inspect.getgeneratorlocals(plan)).items()


@pytest.mark.parametrize("name", QUERY_METHODS)
def test_docstring_describes_every_parameter(name):
    method = getattr(QueryClient, name)
    _, *parameters = inspect.signature(method).parameters
    assert all(
        f" {label}:" in method.__doc__.replace("\n", " ") for label in [*parameters, "Returns", "Raises"]
    )


@pytest.mark.parametrize("is_owner", [True, False])
def test_exit_closes_only_an_owned_engine(url, is_owner):
    index = QueryClient(url if is_owner else connect(url), "posts")
    with patch.object(index.engine, "close") as close, index as entered_index:
        assert entered_index is index
    assert close.call_count == is_owner


@pytest.mark.parametrize("is_owner", [True, False])
def test_async_exit_closes_only_an_owned_engine(url, is_owner):
    async def count_close_calls():
        index = AsyncIndex(url if is_owner else connect_async(url), "posts")
        with patch.object(index.engine, "close") as close:
            async with index as entered_index:
                assert entered_index is index
        return close.await_count

    assert asyncio.run(count_close_calls()) == is_owner


def test_close_leaves_the_callers_client_usable(url):
    with Elasticsearch(url) as client:
        QueryClient(client, "posts").close()
        assert connect(client).run(fetch_server_info())
