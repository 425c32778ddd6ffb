import pytest

from esdupe.engine import Request, fetch_server_info


@pytest.mark.parametrize("is_root_forbidden", [False, True])
def test_server_info_has_product_and_version(engine, proxy, proxied_engine, is_root_forbidden):
    node, *_ = engine.send(Request("GET", "/_nodes/_local"))["nodes"].values()
    if is_root_forbidden:
        proxy.inject(lambda *_: (403, b"{}"), lambda request: request.target == "/")
    info = proxied_engine.run(fetch_server_info())
    assert ".".join(map(str, info.version)) == node["version"]
    assert info.is_opensearch == ("opensearch" in node["modules"][0]["classname"])
