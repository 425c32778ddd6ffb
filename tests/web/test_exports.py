import threading

import msgspec
import pytest

from tests.support.proxy import fail_shard, run_before


def is_scroll_request(request):
    return b'"pit"' in request.body or "scroll" in request.target


@pytest.fixture
def export_blocker(proxy):
    """A proxy rule that blocks every export at its first page, and the event that releases them."""
    release = threading.Event()
    rule = proxy.inject(run_before(lambda _: release.wait(120)), is_scroll_request, times=None)
    yield rule, release
    release.set()


def test_export_contains_matching_posts(web_server):
    job = web_server.run_export({"format": "jsonl", "facet": ["source=forum"]})
    response = web_server.client.get(f"/api/exports/{job['id']}/file")
    assert {post["id"] for post in map(msgspec.json.decode, response.content.splitlines())} == {
        "p30",
        "p31",
        "p32",
        "p48",
    }
    assert (job["rows"], job["total"], job["bytes"]) == (4, 4, len(response.content))
    assert response.headers["content-disposition"].startswith("attachment")

    assert web_server.client.delete(f"/api/exports/{job['id']}").status_code == 204
    assert not list(web_server.directory.rglob(job["id"]))


@pytest.mark.parametrize(("format", "magic_bytes"), [("xlsx", b"PK"), ("parquet", b"PAR1")])
def test_cluster_export_in_binary_formats(web_server, format, magic_bytes):
    job = web_server.run_export({"what": "clusters", "format": format, "q": "most"})
    assert (job["rows"], job["posts"]) == (1, 33)
    assert web_server.client.get(f"/api/exports/{job['id']}/file").content.startswith(magic_bytes)


def test_restart_keeps_finished_job_and_fails_running_job(web_server_factory, proxy, request, wait_until):
    web_server = web_server_factory(url=proxy.url)
    finished_job = web_server.run_export({})
    content = web_server.client.get(f"/api/exports/{finished_job['id']}/file").content
    rule, _ = request.getfixturevalue("export_blocker")
    running_job = web_server.post_json("exports", {})
    wait_until(lambda: rule.fire_count)
    assert web_server.client.get(f"/api/exports/{running_job['id']}/file").status_code == 409

    web_server.kill()
    web_server.start()
    assert [job["state"] for job in web_server.get_json("exports")] == ["failed", "done"]
    assert "stopped" in web_server.client.get(f"/api/exports/{running_job['id']}/file").json()["error"]
    assert [file.name for file in web_server.directory.glob(f"**/{running_job['id']}/*")] == ["job.json"]
    assert web_server.client.get(f"/api/exports/{finished_job['id']}/file").content == content
    web_server.terminate()
    assert "Traceback" not in web_server.read_log()


def test_jobs_are_limited_and_can_be_cancelled(web_server_factory, proxy, export_blocker, wait_until):
    rule, release = export_blocker
    web_server = web_server_factory(url=proxy.url)
    jobs = [web_server.post_json("exports", {}) for _ in range(10)]
    wait_until(lambda: rule.fire_count >= 2)
    assert sorted(job["state"] for job in web_server.get_json("exports")) == ["queued"] * 8 + ["running"] * 2
    assert web_server.client.post("/api/exports", json={}).status_code == 429

    for job in jobs:
        web_server.client.delete(f"/api/exports/{job['id']}").raise_for_status()
    release.set()
    assert web_server.get_json("exports") == []
    wait_until(lambda: not list(web_server.directory.glob("*/*/*/job.json")))

    proxy.clear()
    proxy.inject(fail_shard, is_scroll_request, times=None)
    failed_job = web_server.run_export({})
    assert failed_job["state"] == "failed"
    assert "shard" in failed_job["error"]
