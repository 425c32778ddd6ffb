"""Whatever `esdupe index` takes from a pipe is stored or in the rejects file."""

import json
import os
import signal
import subprocess
import sys
import threading
import time

import pytest

from esdupe.engine import Request, path, search
from tests.support.proxy import respond_with_error, run_before


def run_on_pipe(proxy, index_name, tmp_path, record_count, install_fault, *options):
    """Return the exit status, the standard error, and the ids of the records that left the pipe."""
    data = b"".join(b'{"id":"%d","text":"post number %d"}\n' % (id, id) for id in range(record_count))
    read_end, write_end = os.pipe()

    def write_records():
        with open(write_end, "wb") as pipe:
            pipe.write(data)

    command = [
        sys.executable,
        "-m",
        "esdupe",
        "index",
        "-",
        "--index",
        index_name,
        "--url",
        proxy.url,
        *options,
    ]
    processes = []
    install_fault(lambda number: processes[0].send_signal(number))
    threading.Thread(target=write_records, daemon=True).start()
    processes.append(
        subprocess.Popen(command, stdin=read_end, stderr=subprocess.PIPE, cwd=tmp_path, text=True)
    )
    try:
        stderr = processes[0].communicate(timeout=120)[1]
    finally:
        processes[0].kill()
    with open(read_end, "rb") as pipe:
        taken = data.removesuffix(pipe.read())
    return processes[0].returncode, stderr, {json.loads(line)["id"] for line in taken.splitlines()}


def list_accounted_ids(engine, index_name, tmp_path):
    rejects = tmp_path / "esdupe.rejects.jsonl"
    ids = (
        {json.loads(line)["record"]["id"] for line in rejects.read_text().splitlines()}
        if rejects.exists()
        else set()
    )
    engine.send(Request("POST", path(f"{index_name}*", "_refresh")))
    body = {"size": 10_000, "sort": ["id"], "_source": False}
    while hits := engine.run(search(f"{index_name}*", body, {"allow_no_indices": True}))["hits"]["hits"]:
        ids.update(hit["_id"] for hit in hits)
        body["search_after"] = hits[-1]["sort"]
    return ids


@pytest.mark.parametrize("cause", ["SIGTERM", 401])
@pytest.mark.parametrize(("match", "record_count"), [("_bulk", 60_000), ("PUT", 100)])
def test_backlog_is_stored_or_rejected(proxy, engine, index_name, tmp_path, cause, match, record_count):
    def install_fault(send_signal):
        if cause == "SIGTERM":
            proxy.inject(run_before(lambda _: send_signal(signal.SIGTERM)), match)
        else:
            proxy.inject(respond_with_error(cause), match, times=None)

    status, stderr, taken_ids = run_on_pipe(proxy, index_name, tmp_path, record_count, install_fault)
    assert (status, "Traceback" in stderr) == (1, False)
    assert len(taken_ids) >= 100
    assert list_accounted_ids(engine, index_name, tmp_path) == taken_ids


@pytest.mark.parametrize("record_count", [100, 60_000])
def test_wrong_text_field_leaves_the_records_in_the_rejects(
    proxy, engine, index_name, tmp_path, record_count
):
    status, stderr, taken_ids = run_on_pipe(
        proxy, index_name, tmp_path, record_count, lambda _: None, "--text-field", "body"
    )
    assert (status, "'body'" in stderr) == (1, True)
    assert len(taken_ids) >= 100
    assert list_accounted_ids(engine, index_name, tmp_path) == taken_ids


def test_one_interrupt_ends_a_load_whose_server_hangs(proxy, engine, index_name, tmp_path):
    finished = threading.Event()

    def install_fault(send_signal):
        def hang(request, forward):
            send_signal(signal.SIGINT)
            finished.wait(60)

        proxy.inject(hang, "_bulk")

    started_at = time.monotonic()
    status, stderr, taken_ids = run_on_pipe(proxy, index_name, tmp_path, 100, install_fault)
    finished.set()
    assert (status, "Traceback" in stderr, time.monotonic() - started_at < 55) == (1, False, True)
    assert list_accounted_ids(engine, index_name, tmp_path) == taken_ids == set(map(str, range(100)))
