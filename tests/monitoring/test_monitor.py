"""Readiness, labels and redaction, within one process."""

import logging
import socket
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from esdupe import Index
from esdupe.cli.logs import RedactingHandler, redact_values
from esdupe.errors import InputError, ServerError
from esdupe.ingest import Report
from esdupe.monitoring import Monitor, readiness, serve_endpoints
from tests.monitoring.processes import parse_samples, send_get, wait_until
from tests.support.posts import index_documents
from tests.support.proxy import respond_with_error


def create_monitor(check_ready=lambda: None):
    return Monitor("test", Index("http://127.0.0.1:1", "posts"), check_ready)  # it sends no request


def test_readiness_follows_index_and_server(monkeypatch, proxy, engine, index_name):
    monkeypatch.setattr(readiness, "MAX_AGE_SECONDS", 0)
    monkeypatch.setattr(readiness, "TIMEOUT_SECONDS", 60)
    monitor = Monitor("test", Index(proxy.url, index_name))
    assert monitor.find_problem() == "the index is missing"
    index_documents(engine, index_name, {1: {"text": "a"}})
    assert monitor.find_problem() is None
    proxy.inject(respond_with_error(401), index_name)
    assert monitor.find_problem() == "the search server returned HTTP 401"
    assert monitor.find_problem() is None


def test_stalled_check_runs_once_and_leaves_health_intact():
    release, calls = threading.Event(), []
    with serve_endpoints(create_monitor(lambda: calls.append(1) or release.wait()), "127.0.0.1", 0) as url:
        statuses = [send_get(url + path).status_code for path in ("/readyz", "/readyz", "/healthz", "/x")]
        assert (statuses, calls) == ([503, 503, 200, 404], [1])
        assert parse_samples(send_get(f"{url}/metrics").text)["esdupe_ready",] == 0
        release.set()
        wait_until(lambda: send_get(f"{url}/readyz").status_code == 200)


def test_busy_port_is_an_input_error():
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        pytest.raises(InputError, match="`metrics_port`"),
        serve_endpoints(create_monitor(), *listener.getsockname()),
    ):
        pass


def test_cumulative_reports_count_once_and_unknown_methods_share_a_label():
    monitor = create_monitor()
    for updated in (2, 2, 5):
        monitor.record_progress(Report(updated=updated))
        monitor.record_request(f"METHOD{updated}", "other", 405, 0.1)
    samples = parse_samples(monitor.render_metrics().decode())
    assert samples["esdupe_documents_total", "updated"] == 5
    assert samples["esdupe_http_requests_total", "other", "other", "405"] == 3


@given(st.text("'\"[]{} \nX"), st.sampled_from(["{!r}", "'{}'", "[{}]"]))
def test_redaction_removes_any_quoted_value(value, quoting):
    assert redact_values(f"cannot parse {quoting.format(value)} as a date") == "cannot parse … as a date"


def test_log_records_lose_the_values_that_exceptions_quote():
    lines, logger = [], logging.Logger("test")
    logger.addHandler(RedactingHandler(lambda message, level: lines.append((level, message))))
    logger.warning("%s (retrying)", ServerError("cannot parse 'secret'", 400, "parse_exception"))
    try:
        int("secret")
    except ValueError:
        logger.exception("export failed")
    logger.warning("cannot load https://example.org/secret.png", extra={"quotes_post": True})
    assert lines[0] == ("warning", "cannot parse … (parse_exception) (retrying)")
    assert lines[1][1].startswith(f"export failed: ValueError; traceback: {__file__}:")
    assert "secret" not in str(lines)
