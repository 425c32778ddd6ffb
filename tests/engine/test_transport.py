from concurrent.futures import ThreadPoolExecutor

import pytest

from esdupe.engine import Request, path, search
from esdupe.errors import ServerError


def test_plan_receives_results_and_errors(plan_runner, url, posts_index):
    def capture_search_error():
        assert (yield Request("HEAD", path(posts_index))) == {}
        assert (yield Request("HEAD", path(f"{posts_index}-none"), allowed_statuses=(404,))) is None
        try:
            yield from search(posts_index, {"query": {"term": {"n": "kůň"}}})
        except ServerError as error:
            return error

    error = plan_runner(url, capture_search_error())
    assert (error.status, error.error_type) == (400, "query_shard_exception")
    assert "kůň" in str(error)


def test_threads_receive_their_own_responses(engine, posts_index):
    def echo_id(document_id):
        response = engine.send(Request("GET", path(posts_index, "_mget"), {"ids": [document_id]}))
        return response["docs"][0]["_id"]

    document_ids = [str(number) for number in range(120)]
    with ThreadPoolExecutor(40) as pool:
        assert list(pool.map(echo_id, document_ids)) == document_ids


def test_non_json_response_is_an_error(proxy, proxied_engine):
    proxy.inject(lambda *_: (200, b"<html>"))
    with pytest.raises(ServerError, match="check the URL"):
        proxied_engine.send(Request("GET", "/_cluster/health"))
