import pytest
import urllib3

from tests.support.proxy import Proxy, respond_with_error


def test_unfired_fault_fails_on_exit(url):
    with pytest.raises(AssertionError, match="never fired"), Proxy(url) as proxy:
        proxy.inject(respond_with_error(429), "_bulk")
        assert urllib3.request("GET", f"{proxy.url}/_cluster/health").status == 200


def test_fired_fault_passes_on_exit(url):
    with Proxy(url) as proxy:
        proxy.inject(respond_with_error(429), "_cluster/health")
        assert urllib3.request("GET", f"{proxy.url}/_cluster/health").status == 429
