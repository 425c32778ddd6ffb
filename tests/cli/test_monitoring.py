"""The commands that keep running, as a real Prometheus and a log collector see them."""

import json
import re
import sys

from esdupe import Index
from tests.monitoring.processes import parse_samples, run_esdupe, run_process, send_get, wait_until
from tests.support.posts import EDITED_TEXT, ORIGINAL_TEXT, index_documents
from tests.support.proxy import respond_with_error

TOKEN = "0123456789abcdef"
PASSWORD = "password-of-the-test"


def write_prometheus_config(file_path, targets):
    jobs = [
        {
            "job_name": name,
            "static_configs": [{"targets": [url.removeprefix("http://")]}],
            "authorization": {"credentials": TOKEN},
        }
        for name, url in targets.items()
    ]
    file_path.write_text(json.dumps({"global": {"scrape_interval": "1s"}, "scrape_configs": jobs}))
    return file_path


def test_prometheus_scrapes_serve_and_backfill(url, engine, index_name, tmp_path):
    Index(engine, index_name).ingest([{"text": ORIGINAL_TEXT, "author": "eva"}])
    options = ["--url", url, "--index", index_name, "--log-format", "json"]
    env = {"ESDUPE_TOKEN": TOKEN, "ESDUPE_USERNAME": "user", "ESDUPE_PASSWORD": PASSWORD}
    with (
        run_esdupe("serve", *options, "--port", 0, "--export-dir", ".", directory=tmp_path, env=env) as serve,
        run_esdupe("backfill", *options, "--follow", "--metrics-port", 0, directory=tmp_path, env=env) as job,
    ):
        targets = {"serve": serve.wait_for_url("Serving"), "backfill": job.wait_for_url("Metrics")}
        command = [
            "prometheus",
            f"--config.file={write_prometheus_config(tmp_path / 'prometheus.yml', targets)}",
            f"--storage.tsdb.path={tmp_path / 'data'}",
            "--scrape.discovery-reload-interval=100ms",
            "--web.listen-address=127.0.0.1:0",
        ]
        with run_process(command, tmp_path / "prometheus.log") as prometheus:
            index_documents(engine, index_name, {2: {"text": EDITED_TEXT}})
            wait_until(lambda: send_get(f"{targets['serve']}/readyz").status_code == 200)
            statuses = [send_get(targets["serve"] + path).status_code for path in ("/healthz", "/metrics")]
            assert statuses == [200, 401]
            headers = {"authorization": f"Bearer {TOKEN}"}
            for path in ("/api/posts?q=průmyslovou", "/api/průmyslovou", "/api/exports/průmyslovou"):
                send_get(targets["serve"] + path, headers=headers)
            assert send_get(f"{targets['serve']}/api/status", headers=headers).json()["indices"] == [
                index_name
            ]
            address = prometheus.wait_for_log(r'Listening on" address=(\S+)')[1]

            def query_values(expression):
                response = send_get(f"http://{address}/api/v1/query", params={"query": expression})
                rows = response.json()["data"]["result"] if response.is_success else []
                return [float(row["value"][1]) for row in rows]

            wait_until(lambda: query_values("esdupe_ready") == [1, 1])
            wait_until(lambda: query_values('esdupe_documents_total{outcome="updated"}') == [1])
            wait_until(lambda: query_values('esdupe_http_requests_total{route="posts",status="200"}') == [1])
            assert query_values("up") == [1, 1]
            assert len(query_values("esdupe_job_lag_seconds")) == 1
        output = "".join(send_get(f"{target}/metrics", headers=headers).text for target in targets.values())
        log = serve.read_log() + job.read_log()
    assert {tuple(json.loads(line)) for line in log.splitlines()} == {("time", "level", "message")}
    assert not re.search(f"myslovou|{TOKEN}|{PASSWORD}", output + log)


def test_reconcile_survives_an_outage_and_reports_it(proxy, engine, index_name, tmp_path):
    Index(engine, index_name).ingest([{"text": ORIGINAL_TEXT}])
    options = ["--url", proxy.url, "--index", index_name, "--follow", "--metrics-port", 0, "--json"]
    with run_esdupe("reconcile", *options, directory=tmp_path) as job:
        url = job.wait_for_url("Metrics")
        wait_until(
            lambda: ("esdupe_documents_total", "merged") in parse_samples(send_get(f"{url}/metrics").text)
        )
        proxy.inject(respond_with_error(500), index_name, times=None)
        job.wait_for_log("retrying")
        wait_until(lambda: send_get(f"{url}/readyz").status_code == 503)
        assert send_get(f"{url}/healthz").status_code == 200
        proxy.clear()
        wait_until(lambda: send_get(f"{url}/readyz").status_code == 200)
        job.popen.terminate()
        assert job.popen.wait() == 0


def test_service_log_gets_no_value_from_failures_or_crashes(tmp_path):
    program = """
import tempfile, threading
from pathlib import Path
from esdupe import Failure
from esdupe.cli.failures import FailureLog
from esdupe.cli.output import start_service_log

start_service_log("json")
tempfile.tempdir = "missing"
with FailureLog(Path("missing/rejects.jsonl")) as failures:
    failures.add_failure(Failure("posts/1", "cannot parse 'secret'", {"text": "secret"}))
    thread = threading.Thread(target=int, args=["secret"])
    thread.start()
    thread.join()
    int("secret")
"""
    with run_process([sys.executable, "-c", program], tmp_path / "log") as process:
        process.popen.wait()
    lines = [json.loads(line) for line in process.read_log().splitlines()]
    assert (lines[0]["message"], lines[1]["level"]) == ("posts/1: cannot parse …", "critical")
    assert lines[-1]["message"].startswith("unexpected error: ValueError; traceback: ")
    assert "secret" not in process.read_log()
