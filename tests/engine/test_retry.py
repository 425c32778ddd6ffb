import threading

import pytest

from esdupe.engine import Request, connect
from esdupe.errors import ServerError, UnreachableError
from tests.support.proxy import drop_response, respond_with_error, run_before

HEALTH_REQUEST = Request("GET", "/_cluster/health")
NO_RESEND_REQUEST = Request("GET", "/_cluster/health", resend=False)


@pytest.mark.parametrize("fault", [*map(respond_with_error, (429, 502, 503, 504)), drop_response])
def test_transient_failure_is_retried(request_sender, proxy, fault):
    proxy.inject(fault, times=2)
    assert "status" in request_sender(proxy.url, HEALTH_REQUEST)
    assert len(proxy.requests) == 3


@pytest.mark.parametrize("status", [400, 401, 403, 413, 500])
def test_permanent_failure_is_not_retried(proxy, proxied_engine, status):
    proxy.inject(respond_with_error(status))
    with pytest.raises(ServerError) as raised:
        proxied_engine.send(HEALTH_REQUEST)
    assert (raised.value.status, len(proxy.requests)) == (status, 1)


@pytest.mark.parametrize(("timeout", "options"), [(0.5, {}), (None, {"request_timeout": 0.5})])
def test_timed_out_request_is_retried(request_sender, proxy, timeout, options):
    finished = threading.Event()
    proxy.inject(run_before(lambda _: finished.wait(30)))
    request = Request("GET", "/_cluster/health", timeout=timeout)
    assert "status" in request_sender(proxy.url, request, **options)
    finished.set()
    assert len(proxy.requests) >= 2


@pytest.mark.parametrize(
    "fault", [drop_response, respond_with_error(504), lambda *_: (503, b"upstream reset")]
)
def test_no_resend_request_is_retried_only_if_not_applied(request_sender, proxy, fault):
    proxy.inject(respond_with_error(429))
    proxy.inject(fault)
    with pytest.raises(UnreachableError):
        request_sender(proxy.url, NO_RESEND_REQUEST)
    assert len(proxy.requests) == 2


@pytest.mark.parametrize("retry_timeout", [0, 0.2])
def test_retries_stop_at_retry_timeout(request_sender, proxy, retry_timeout):
    proxy.inject(respond_with_error(429), times=None)
    with pytest.raises(UnreachableError, match="injected 429"):
        request_sender(proxy.url, HEALTH_REQUEST, retry_timeout=retry_timeout)
    assert (len(proxy.requests) > 1) == (retry_timeout > 0)


def test_retry_timeout_is_settable(proxy, proxied_engine):
    assert proxied_engine.patience == 120
    proxied_engine.patience = 0
    proxy.inject(respond_with_error(429))
    with pytest.raises(UnreachableError, match="injected 429"):
        proxied_engine.send(HEALTH_REQUEST)
    assert len(list(proxied_engine.iter_attempts())) == 1


def test_server_that_never_responded_fails_without_delay(request_sender, closed_port, monkeypatch):
    for name in ("esdupe.engine.interruption.Interrupter.sleep", "asyncio.sleep"):
        monkeypatch.setattr(name, lambda *_: pytest.fail("slept before a retry"))
    address = f"127.0.0.1:{closed_port}"
    with pytest.raises(UnreachableError, match=f"^no response from http://{address}: cannot connect"):
        request_sender(f"http://u:secret@{address}", HEALTH_REQUEST)


def test_unreachable_node_is_skipped(url, closed_port):
    engine = connect([f"http://127.0.0.1:{closed_port}", url])
    assert engine.send(NO_RESEND_REQUEST)["number_of_nodes"] >= 1
