import gzip
import json
import os
import re
import signal
import subprocess
import sys
import time

import pytest

from esdupe.engine import Request, path
from tests.cli.output import parse_json_lines
from tests.support.drawing import draw_scene, encode_image
from tests.support.posts import (
    EDITED_TEXT,
    ORIGINAL_TEXT,
    UNRELATED_TEXT,
    fetch_cluster_sizes,
    fetch_sources,
    index_documents,
    write_jsonl,
)
from tests.support.proxy import combine_faults, reject_items
from tests.support.servers import find_free_ports


@pytest.fixture(autouse=True)
def _temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_enrich_is_independent_of_hash_seed_and_key_order(run_cli):
    records = [
        {"text": text, "n": 1}
        for text in (
            ORIGINAL_TEXT,
            EDITED_TEXT,
            "",
            UNRELATED_TEXT + " https://a.example/1 https://a.example/2",
        )
    ]
    outputs = []
    for seed, step in ((1, 1), (2, -1)):
        input_text = "".join(json.dumps(dict(list(record.items())[::step])) + "\n" for record in records)
        outputs.append(
            parse_json_lines(
                run_cli("enrich", "-", input=input_text, env={"PYTHONHASHSEED": str(seed)}).stdout
            )
        )
    assert outputs[0] == outputs[1]
    assert [{key: document[key] for key in ("text", "n")} for document in outputs[0]] == records


def test_invalid_record_is_reported_and_written_to_rejects_file(run_cli, tmp_path):
    input_file = tmp_path / "posts.jsonl.gz"
    input_file.write_bytes(gzip.compress(b'{"text": "jedna"}\n{"text": \x1b[2Jbroken\n{"text": "dva"}\n'))
    result = run_cli("enrich", input_file.name)
    assert (result.returncode, [document["text"] for document in parse_json_lines(result.stdout)]) == (
        1,
        ["jedna", "dva"],
    )
    assert "posts.jsonl.gz:2" in result.stderr
    assert "\x1b" not in result.stderr
    [reject] = parse_json_lines((tmp_path / "esdupe.rejects.jsonl").read_text())
    assert "broken" in reject["record"]


def test_image_paths_are_relative_to_input_file(run_cli, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "a.jpg").write_bytes(encode_image(draw_scene(1)))
    input_file = write_jsonl(tmp_path / "data" / "posts.jsonl", [{"image": "a.jpg"}] * 2)
    first, second = (
        document["dupe"]
        for document in parse_json_lines(run_cli("enrich", input_file, "--image-field", "image").stdout)
    )
    assert first["image_cluster"] == second["image_cluster"]
    assert first["cluster"] != second["cluster"]


def test_index_is_idempotent_and_top_ranks_its_documents(run_cli, url, engine, index_name, tmp_path):
    input_file = write_jsonl(
        tmp_path / "posts.jsonl",
        [{"text": text} for text in (ORIGINAL_TEXT, ORIGINAL_TEXT, EDITED_TEXT, UNRELATED_TEXT)],
    )
    for expected in ("4 new", "4 unchanged"):
        result = run_cli("index", input_file, "--index", index_name, "--shards", 2, env={"ESDUPE_URL": url})
        assert (result.returncode, result.stdout) == (0, "")
        assert expected in result.stderr
    ranking = json.loads(run_cli("top", "--index", index_name, "--url", url, "--json").stdout)
    assert (ranking["total"], ranking["exact"], ranking["clusters"][0]["count"]) == (4, True, 3)


def test_rejected_record_sets_exit_status(run_cli, proxy, engine, index_name, tmp_path):
    proxy.inject(combine_faults(reject_items({"1"}, 429), reject_items({"3"}, 400)), "_bulk")
    proxy.inject(reject_items({"3"}, 400), "_bulk", times=None)
    input_file = write_jsonl(tmp_path / "posts.jsonl", [{"id": id, "text": ORIGINAL_TEXT} for id in range(5)])
    result = run_cli("index", input_file.name, "--index", index_name, "--url", proxy.url)
    assert (result.returncode, fetch_cluster_sizes(engine, index_name)) == (1, [4])
    assert "posts.jsonl:4: the server rejected it" in result.stderr


def test_connection_error_is_one_line_without_password(run_cli, tmp_path):
    input_file, [port] = write_jsonl(tmp_path / "posts.jsonl", [{"text": ORIGINAL_TEXT}]), find_free_ports(1)
    result = run_cli("index", input_file, "--index", "posts", "--url", f"http://user:secret@127.0.0.1:{port}")
    [line] = result.stderr.splitlines()
    assert (result.returncode, str(port) in line, "secret" in line) == (1, True, False)


def test_stdin_is_indexed_before_eof(url, engine, index_name):
    command = [sys.executable, "-m", "esdupe", "index", "-", "--index", index_name, "--url", url]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        for id, text in enumerate([ORIGINAL_TEXT, EDITED_TEXT]):
            process.stdin.write(json.dumps({"id": id, "text": text}).encode() + b"\n")
            process.stdin.flush()
            wait_until(
                lambda id=id: engine.send(
                    Request("GET", path(index_name, "_doc", str(id)), allowed_statuses=(404,))
                )
            )
    assert (process.returncode, fetch_cluster_sizes(engine, index_name)) == (0, [2])


def test_follow_logs_lag_and_exits_on_sigterm(url, engine, index_name):
    index_documents(engine, index_name, {1: {"text": ORIGINAL_TEXT}})
    command = [sys.executable, "-m", "esdupe", "backfill", "--follow", "--index", index_name]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, env=os.environ | {"ESDUPE_URL": url}
    ) as process:
        try:
            wait_until(lambda: "dupe" in fetch_sources(engine, index_name)["1"])
            # A later poll finds this document, so its lag cannot round to 0.
            index_documents(engine, index_name, {2: {"text": EDITED_TEXT}})
            wait_until(lambda: "dupe" in fetch_sources(engine, index_name)["2"])
        finally:
            process.send_signal(signal.SIGTERM)
        stderr = process.communicate()[1]
    assert process.returncode == 0
    # Each log line covers the interval since the previous one.
    intervals = re.findall(r"lag at most ([\d.]+) s; (\d+) enriched", stderr)
    assert max(float(lag) for lag, _ in intervals) > 0
    assert sum(int(enriched_count) for _, enriched_count in intervals) == 2


def test_index_commands_print_json_reports(run_cli, url, engine, index_name):
    def run_json_command(*args):
        return json.loads(run_cli(*args, "--index", index_name, "--url", url, "--json").stdout)

    index_documents(
        engine,
        index_name,
        {1: {"text": ORIGINAL_TEXT, "town": "Plzeň"}, 2: {"text": EDITED_TEXT, "town": "PLZEN"}},
    )
    assert run_json_command("backfill", "--dry-run")["unenriched"] == 2
    assert run_json_command("backfill")["updated"] == 2
    assert run_json_command("reconcile")["merged"] == 0
    assert run_json_command("values", "--field", "town")["groups"][0]["count"] == 2
