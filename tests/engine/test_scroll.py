"""The limit on scroll contexts, scaled down to a tenth on a server that this module starts."""

import pytest

from esdupe.engine import BulkAction, Request, connect, path, scroll, send_bulk
from esdupe.errors import ServerError, UnreachableError
from tests.support.distributions import get_server_kind
from tests.support.servers import Server

pytestmark = pytest.mark.cluster
INDEX_COUNT = 15
MATCH_ALL = {"match_all": {}}


@pytest.fixture(scope="module")
def limited_engine():
    """An engine for 15 indices of 4 shards. The alias `test-even` matches half of their documents."""
    settings = {"search.max_open_scroll_context": 50}
    with Server(get_server_kind(), heap="512m", settings=settings) as server, connect(server.url) as engine:
        actions = [BulkAction(b'{"index":{"_id":"%d"}}' % n, b'{"parity":%d}' % (n % 2)) for n in range(10)]
        body = {
            "settings": {"number_of_shards": 4, "number_of_replicas": 0},
            "mappings": {"properties": {"parity": {"type": "long"}}},
            "aliases": {"test-even": {"filter": {"term": {"parity": 0}}}},
        }
        for number in range(INDEX_COUNT):
            engine.send(Request("PUT", path(f"test-posts-{number:02}"), body))
            send_bulk(engine, actions, index=f"test-posts-{number:02}", params={"refresh": True})
        yield engine


@pytest.mark.parametrize(("index", "expected_count"), [("test-posts-0*", 100), ("test-even", 75)])
def test_scroll_stays_under_context_limit(limited_engine, monkeypatch, index, expected_count):
    monkeypatch.setattr(scroll, "MAX_SNAPSHOT_SHARDS", 40)
    monkeypatch.setattr(scroll, "_MAX_GROUP_CONTEXTS", 12)
    with scroll.SlicedScroll(limited_engine, index, MATCH_ALL, page_size=7, slice_count=16) as pages:
        assert pages.total == expected_count
        addresses = [(hit.index, hit.id) for page in pages for hit in page]
    assert len(addresses) == len(set(addresses)) == pages.total == expected_count


def test_context_limit_error_is_not_retried(limited_engine):
    with pytest.raises(ServerError, match="too many open scroll contexts") as raised:
        scroll.SlicedScroll(limited_engine, "test-even", MATCH_ALL, page_size=1).__enter__()
    assert not isinstance(raised.value, UnreachableError)
