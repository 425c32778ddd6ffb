import pytest

from esdupe import Index
from esdupe.errors import ServerError
from tests.support.posts import EDITED_TEXT, ORIGINAL_TEXT, UNRELATED_TEXT
from tests.support.proxy import reject_items, respond_with_error


@pytest.mark.parametrize("fault", [reject_items({"rejected"}, 400), respond_with_error(403)])
def test_aborted_write_leaves_no_cluster_to_join(proxy, index_name, fault):
    index = Index(proxy.url, index_name)
    stored = index.add({"text": UNRELATED_TEXT})
    proxy.inject(fault, "_bulk")
    with pytest.raises(ServerError):
        index.add({"text": ORIGINAL_TEXT}, id="rejected")
    assert not index.add({"text": EDITED_TEXT}).is_repeat
    assert index.add({"text": f"{UNRELATED_TEXT} #knihovna"}).cluster == stored.cluster


def test_batch_size_bounds_each_bulk_request(proxy, index_name):
    with Index(proxy.url, index_name, batch_size=4) as index:
        assert index.ingest([{"text": f"{ORIGINAL_TEXT} {number}"} for number in range(10)]).created == 10
    bodies = [request.body for request in proxy.requests if "_bulk" in request.target]
    assert sorted(body.count(b"\n") // 2 for body in bodies) == [2, 4, 4]
