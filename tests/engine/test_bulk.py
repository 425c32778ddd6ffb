import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from esdupe.engine import BulkAction, Request, connect, path, search_hits, send_bulk
from esdupe.errors import ServerError, UnreachableError
from tests.support.proxy import drop_response, reject_items, respond_with_error


def build_action(document_id, body=None, operation="index"):
    header = json.dumps({operation: {"_id": str(document_id)}}).encode()
    return BulkAction(header, None if operation == "delete" else json.dumps(body or {"n": 1}).encode())


def fetch_sources(engine, index):
    engine.send(Request("POST", path(index, "_refresh")))
    return {hit.id: json.loads(bytes(hit.source)) for hit in engine.run(search_hits(index, {"size": 1000}))}


def test_results_match_actions(engine, index_name):
    actions = [
        build_action(1),
        build_action(1, {"doc": {"n": 1}}, "update"),
        build_action(1, {"doc": {"n": 2}}, "update"),
        build_action(1, operation="create"),
        build_action(1, operation="delete"),
        build_action(1, operation="delete"),
    ]
    results = send_bulk(engine, iter(actions), index=index_name)
    assert [(result.status, result.result, result.error_type) for result in results] == [
        (201, "created", ""),
        (200, "noop", ""),
        (200, "updated", ""),
        (409, "", "version_conflict_engine_exception"),
        (200, "deleted", ""),
        (404, "", ""),
    ]
    assert results[2].index == index_name
    assert [bool(result.error) for result in results] == [False, False, False, True, False, False]
    assert not any(result.retryable for result in results)
    assert send_bulk(engine, []) == []


@pytest.mark.parametrize("status", [429, 503])
def test_transient_item_failure_is_retried_and_permanent_is_not(proxy, proxied_engine, index_name, status):
    proxy.inject(reject_items({"1"}, status))
    results = send_bulk(
        proxied_engine,
        [build_action(number, {"n": "x" if number == 3 else number}) for number in range(5)],
        index=index_name,
    )
    assert [result.status for result in results] == [201, 201, 201, 400, 201]
    assert "[n]" in results[3].error
    assert proxy.requests[1].body.count(b"\n") == 2
    assert set(fetch_sources(proxied_engine, index_name)) == {"0", "1", "2", "4"}


@pytest.mark.parametrize(("fault", "expected_status"), [(drop_response, 409), (respond_with_error(429), 201)])
def test_resent_create_conflicts_only_if_already_applied(
    proxy, proxied_engine, index_name, fault, expected_status
):
    proxy.inject(fault)
    [result] = send_bulk(proxied_engine, [build_action(1, operation="create")], index=index_name)
    assert (result.status, len(proxy.requests)) == (expected_status, 2)


def test_invalid_action_fails_only_itself(engine, index_name):
    actions = [
        build_action(0),
        build_action("x" * 513),
        build_action(2),
        BulkAction(b"{nonsense", b"{}"),
        build_action(4),
    ]
    results = send_bulk(engine, actions, index=index_name)
    assert [result.status for result in results] == [201, 400, 201, 400, 201]
    assert "too long" in results[1].error or "512" in results[1].error
    assert set(fetch_sources(engine, index_name)) == {"0", "2", "4"}


def test_oversized_request_is_bisected(proxy, proxied_engine, index_name):
    proxy.inject(respond_with_error(413), lambda request: len(request.body) > 200, times=None)
    results = send_bulk(
        proxied_engine,
        [build_action(number, {"t": "x" * (300 if number == 7 else 1)}) for number in range(20)],
        index=index_name,
    )
    assert [result.status for result in results] == [413 if number == 7 else 201 for number in range(20)]
    assert len(fetch_sources(proxied_engine, index_name)) == 19


def test_requests_respect_max_bulk_bytes(proxy, engine, index_name):
    with connect(proxy.url, max_bulk_bytes=200) as limited_engine:
        results = send_bulk(
            limited_engine, map(build_action, range(20)), index=index_name, params={"refresh": True}
        )
    assert [result.status for result in results] == [201] * 20
    hits = engine.run(search_hits(index_name, {"size": 20, "seq_no_primary_term": True}))
    assert {hit.id: hit.seq_no for hit in hits} == {str(number): number for number in range(20)}
    assert 150 < max(len(request.body) for request in proxy.requests) <= 200


def test_pretty_printed_document_stays_one_action(engine, index_name):
    send_bulk(
        engine, [BulkAction(build_action(1).header, b'{\n"n": 5\n}'), build_action(2)], index=index_name
    )
    assert fetch_sources(engine, index_name) == {"1": {"n": 5}, "2": {"n": 1}}


def test_retries_stop_at_retry_timeout(proxy, proxied_engine, index_name):
    proxy.inject(reject_items({"1"}), times=None)
    results = send_bulk(
        proxied_engine, [build_action(0), build_action(1)], index=index_name, retry_timeout=0.2
    )
    assert [(result.status, result.error) for result in results] == [(201, ""), (429, "injected 429")]
    assert [result.retryable for result in results] == [False, True]
    proxy.clear()
    proxy.inject(lambda *_: None, times=None)
    with pytest.raises(UnreachableError):
        send_bulk(proxied_engine, [build_action(2)], index=index_name, retry_timeout=0.2)


def test_forbidden_request_is_an_error(proxy, proxied_engine, index_name):
    proxy.inject(respond_with_error(403))
    with pytest.raises(ServerError, match="403"):
        send_bulk(proxied_engine, [build_action(0), build_action(1)], index=index_name)


def test_retry_does_not_turn_success_into_conflict(proxy, proxied_engine, index_name):
    proxy.inject(reject_items(lambda position, _: position == 0))
    results = send_bulk(proxied_engine, [build_action(1, operation="create")] * 2, index=index_name)
    assert sorted(result.status for result in results) == [201, 409]


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.booleans()), min_size=4, max_size=12), st.integers(0, 999)
)
def test_last_write_wins_despite_rejections(proxy, proxied_engine, index_name, writes, seed):
    writes = [(document_id, True) for document_id in "abc"] + writes
    proxy.clear()
    proxy.inject(drop_response, "_bulk", skip=seed % 3)
    proxy.inject(reject_items(0.4, seed=seed), "_bulk", times=2)
    actions = [
        build_action(document_id, {"n": number}, "index" if is_index else "delete")
        for number, (document_id, is_index) in enumerate(writes)
    ]
    assert not any(result.error for result in send_bulk(proxied_engine, actions, index=index_name))
    final_sources = {
        document_id: {"n": number} if is_index else None
        for number, (document_id, is_index) in enumerate(writes)
    }
    assert fetch_sources(proxied_engine, index_name) == {
        document_id: body for document_id, body in final_sources.items() if body
    }


def test_document_in_failure_store_is_failed_item(proxy, proxied_engine):
    body = (
        b'{"errors":false,"items":[{"create":{"_index":".ds-logs","result":"created","status":201}},'
        b'{"create":{"_index":".fs-logs","result":"created","status":201,"failure_store":"used"}}]}'
    )
    proxy.inject(lambda *_: (200, body), "items.*.failure_store")
    stored, failed = send_bulk(proxied_engine, [BulkAction(b'{"create":{}}', b"{}")] * 2, index="test-logs")
    assert (stored.result, stored.error) == ("created", "")
    assert (failed.status, failed.result, failed.retryable) == (400, "", False)
    assert "failure store (.fs-logs)" in failed.error
