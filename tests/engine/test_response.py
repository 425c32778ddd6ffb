import pytest

from esdupe.engine import BulkAction, Request, path, search, send_bulk
from esdupe.errors import ServerError


def test_closed_index_behind_alias_is_named(engine, posts_index):
    engine.send(Request("PUT", path(f"{posts_index}-old")))
    engine.send(Request("PUT", path(f"{posts_index}*", "_alias", f"{posts_index}-alias")))
    engine.send(Request("POST", path(f"{posts_index}-old", "_close")))
    with pytest.raises(ServerError, match=f"the index {posts_index}-old is closed"):
        engine.run(search(f"{posts_index}-alias", {}))


@pytest.mark.parametrize("name_count", [300, 5000])
def test_long_request_line_is_explained(plan_runner, url, name_count):
    names = ",".join(f"test-posts-{number:05}" for number in range(name_count))
    with pytest.raises(ServerError, match=r"request line is longer .* use an alias"):
        plan_runner(url, search(names, {}))


def test_bulk_request_with_long_request_line_is_not_bisected(engine):
    with pytest.raises(ServerError, match="request line is longer"):
        send_bulk(engine, [BulkAction(b'{"index":{}}', b"{}")] * 2, index="test-" + "x" * 5000)


def test_serverless_refusal_is_explained(proxy, proxied_engine):
    body = b'{"error":{"type":"api_not_available_exception","reason":"Request for uri [/_stats]"}}'
    proxy.inject(lambda *_: (410, body))
    with pytest.raises(ServerError, match=r"does not provide this API.*Serverless.*/_stats"):
        proxied_engine.send(Request("GET", "/_stats"))
