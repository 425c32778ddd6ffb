"""A write block that is set between a job's read of the settings and its next request."""

import threading

import pytest

from esdupe import Index
from esdupe.errors import ServerError
from tests.stateful.faulty_client import FIELDS
from tests.stateful.owner import Owner
from tests.support.proxy import run_before


@pytest.mark.parametrize("is_at_start", [True, False])
def test_follow_survives_a_write_block_during_the_access_probe(
    engine, proxy, index_name, is_at_start, monkeypatch
):
    monkeypatch.setattr("esdupe.ingest.jobs.backfill.OUTAGE_DELAY_SECONDS", 0)
    owner, stop = Owner(engine, index_name, 0, print), threading.Event()
    owner.create_documents()
    probed_index = f"{index_name}-00000{1 if is_at_start else 2}"

    def block_during_request(request, forward):
        owner.set_write_block(probed_index, True)
        response = forward()
        owner.remove_write_blocks()
        return response

    def roll_over_once_then_stop(report):
        if report.updated == len(owner.documents):
            if probed_index in owner.indices:
                stop.set()
            else:
                owner.roll_over_alias()
                owner.create_documents()

    proxy.inject(block_during_request, f"{probed_index}/_update/")
    timer = threading.Timer(60, stop.set)
    timer.start()
    try:
        Index(proxy.url, index_name, fields=FIELDS).backfill(
            follow=True, stop=stop, on_progress=roll_over_once_then_stop
        )
    finally:
        timer.cancel()
    assert all("dupe" in hit["_source"] for hit in owner.fetch_hits())


@pytest.mark.parametrize("guard", ["version", "seq_no"])
def test_backfill_does_not_retry_a_write_that_a_block_rejects(engine, proxy, index_name, guard):
    owner = Owner(engine, index_name, 0, print)
    owner.create_documents()
    proxy.inject(run_before(lambda request: owner.toggle_write_block()), "_bulk")
    with pytest.raises(ServerError, match="blocked by"):
        Index(proxy.url, index_name, fields=FIELDS).backfill(guard=guard)
    assert sum("_bulk" in request.target for request in proxy.requests) == 1
