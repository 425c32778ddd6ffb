import json
import signal

from tests.monitoring.processes import parse_samples, run_esdupe, send_get
from tests.query.corpus import create_index
from tests.support.posts import ORIGINAL_TEXT
from tests.watch.receiver import Receiver, build_posts
from tests.watch.stream import run_scenario, select_attempts


def test_burst_in_a_stream_reaches_the_webhook_once_through_kills_and_failures(url, index_name, tmp_path):
    with Receiver() as receiver:
        latencies, _, log = run_scenario(url, index_name, receiver, tmp_path)
    assert len(receiver.accepted) == len(latencies) == 3
    for name in latencies:
        attempts = select_attempts(receiver.attempts, name)
        assert [attempt.status for attempt in attempts] == [503, 503, 200]
        assert len({attempt.message["id"] for attempt in attempts}) == 1
    assert "HTTP status 503" in log
    assert "secret-token" not in log


def test_single_poll_prints_json_lines_or_reports_a_failed_delivery(run_cli, engine, url, index_name):
    text = f"{ORIGINAL_TEXT} \x1b[31m\u2028\n"
    create_index(engine, index_name, build_posts(text, 3), shards=1)
    command = "watch", "--url", url, "--index", index_name, "--min-authors", 3, "--once"
    [line] = run_cli(*command).stdout.splitlines()
    assert (json.loads(line)["count"], json.loads(line)["text"]) == (3, text.rstrip("\n"))
    assert "\x1b" not in line
    with Receiver() as receiver:
        receiver.choose_status = lambda message: 404
        result = run_cli(*command, "--webhook", receiver.url)
    assert (result.returncode, result.stdout) == (1, "")
    assert "HTTP status 404" in result.stderr
    assert "secret-token" not in result.stderr


def test_watch_serves_metrics_and_stops_on_a_signal(engine, url, index_name, tmp_path):
    create_index(engine, index_name, build_posts(ORIGINAL_TEXT, 3), shards=1)
    options = (
        "--url",
        url,
        "--index",
        index_name,
        "--min-count",
        3,
        "--metrics-port",
        0,
        "--log-format",
        "json",
    )
    with run_esdupe("watch", *options, directory=tmp_path) as process:
        process.wait_for_log("Watching")
        samples = parse_samples(send_get(f"{process.wait_for_url('Metrics')}/metrics").text)
        process.popen.send_signal(signal.SIGTERM)
        assert process.popen.wait() == 0
    assert samples["esdupe_alert_deliveries_total", "delivered"] == 1
    assert samples["esdupe_documents_total", "checked"] == 3
    assert samples["esdupe_alerts_pending",] == 0
    assert {json.loads(line)["level"] for line in process.read_log().splitlines()} == {"info"}
