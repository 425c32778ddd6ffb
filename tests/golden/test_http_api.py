"""The replies of `esdupe serve`. A route shares its expected file with the equivalent command."""

import json
import os
import re
import subprocess
import sys
import time

import httpx
import pytest

from tests.golden.helpers import (
    CZECH_CLUSTER,
    CZECH_TEXT,
    CZECH_VARIANT,
    MASKED_INDEX,
    assert_expected_json,
    assert_expected_text,
    mask_arrival,
    mask_matches,
    mask_message,
    replace_cursor_index,
    sort_lines,
)

TOKEN = "golden-test-token-0123456789"
TIMEOUT_SECONDS = 300  # the first request may compile the kernels

GET_ROUTES = {
    "top/by_cluster": "/api/most-shared",
    "top/by_image": "/api/most-shared?by=image",
    "top/rank_engagement": "/api/most-shared?rank=engagement&engagement=likes",
    "http/most_shared_filtered": (
        "/api/most-shared?q=most&facet=source=twitter&since=2024-03-04T07:00:00Z&until=2024-03-05&min_count=1"
    ),
    "queries/cluster": f"/api/cluster?id={CZECH_CLUSTER}",
    "http/facets": "/api/facets",
    "http/facets_filtered": f"/api/facets?field=author&size=1&cluster={CZECH_CLUSTER}",
    "http/post": "/api/post?id=p13",
    "http/mark": "/api/mark",
    "http/new_posts": "/api/new-posts?mark=k6VfTWFya88ABhM84CjOAAM",
    "http/about": "/api/about",
}
SIMILAR_BODIES = {
    "near": {"text": CZECH_VARIANT, "distinct": True},
    "simhash": {"id": "p10", "radius": 12},
    "mlt": {"text": "library open until midnight this spring", "size": 1},
    "fuzzy": {"text": "librery midnight sprink", "size": 1},
}
ERROR_CASES = {
    "unknown_parameter": (400, "GET", "/api/most-shared?unknown=1", {}),
    "size_over_limit": (400, "GET", "/api/most-shared?size=1001", {}),
    "invalid_cursor": (400, "GET", "/api/posts?cursor=invalid", {}),
    "missing_body_field": (400, "POST", "/api/compare", {"json": {"a": "text"}}),
    "wrong_token": (401, "GET", "/api/about", {"headers": {"Authorization": "Bearer wrong"}}),
    "cross_origin": (403, "GET", "/api/about", {"headers": {"Origin": "https://example.org"}}),
    "unknown_cluster": (404, "GET", "/api/cluster?id=0000000000000000", {}),
    "unknown_post": (404, "GET", "/api/post?id=unknown", {}),
    "unknown_export": (404, "GET", "/api/exports/unknown", {}),
    "too_many_documents": (413, "POST", "/api/enrich", {"json": [{}] * 10_001}),
}


def wait_until(get_result):
    """Poll `get_result` and return its first truthy result."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (result := get_result()):
        assert time.monotonic() < deadline, f"{get_result.__name__} timed out after {TIMEOUT_SECONDS} s"
        time.sleep(0.05)
    return result


@pytest.fixture(scope="module")
def export_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("exports")


@pytest.fixture(scope="module")
def client(url, restored_index_name, export_directory, tmp_path_factory):
    """An authenticated client of an `esdupe serve` process."""
    directory = tmp_path_factory.mktemp("serve")
    log_path = directory / "stderr.log"
    command = [sys.executable, "-m", "esdupe", "serve", "--index", restored_index_name, "--url", url]
    command += ["--port", "0", "--export-dir", export_directory, "--image-root", directory]
    with log_path.open("wb") as log:
        process = subprocess.Popen(command, stderr=log, env=os.environ | {"ESDUPE_TOKEN": TOKEN})

    def find_address():
        output = log_path.read_text(errors="replace")
        assert process.poll() is None, output
        addresses = re.findall(r"http://127\.0\.0\.1:\d+(?=\D)", output)
        return next((address for address in addresses if address != url.rstrip("/")), None)

    try:
        with httpx.Client(
            base_url=wait_until(find_address),
            headers={"Authorization": f"Bearer {TOKEN}"},
            timeout=TIMEOUT_SECONDS,
            trust_env=False,
        ) as client:
            yield client
    finally:
        process.kill()
        process.wait()


@pytest.fixture
def parse_reply(restored_index_name):
    """Check the status and the content type, and return the body with the index name and `arrival` masked."""

    def parse_body(response, status=200):
        assert response.status_code == status, response.text
        assert response.headers["Content-Type"] == "application/json"
        return json.loads(mask_arrival(response.text.replace(restored_index_name, MASKED_INDEX)))

    return parse_body


def assert_error_reply(response, status):
    assert response.status_code == status, response.text
    assert response.headers["Content-Type"] == "application/json"
    assert mask_message(response.json(), "error") == {"error": "<message>"}


def mask_job(job):
    """Mask the id and the creation time, which is also part of the file name."""
    assert re.fullmatch(r"[0-9a-f]{16}", job["id"])
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z", job["created"])
    return job | {"id": "<id>", "created": "<time>", "file": re.sub(r"\d{8}-\d{6}", "<time>", job["file"])}


@pytest.mark.parametrize("name", GET_ROUTES)
def test_get_route(client, parse_reply, name):
    assert_expected_json(parse_reply(client.get(GET_ROUTES[name])), f"{name}.json")


def test_posts_route(client, parse_reply, restored_index_name):
    parameters = {"cluster": CZECH_CLUSTER, "size": 3}
    first_page = parse_reply(client.get("/api/posts", params=parameters))
    last_page = parse_reply(client.get("/api/posts", params=parameters | {"cursor": first_page["cursor"]}))
    first_page["cursor"] = replace_cursor_index(first_page["cursor"], restored_index_name, MASKED_INDEX)
    assert_expected_json([first_page, last_page], "http/posts.json")


@pytest.mark.parametrize("method", SIMILAR_BODIES)
def test_similar_route(client, parse_reply, method):
    matches = parse_reply(client.post("/api/similar", json=SIMILAR_BODIES[method] | {"method": method}))
    assert_expected_json(mask_matches(matches, method), f"similar/{method}.json")


def test_compare_route(client, parse_reply):
    comparison = parse_reply(client.post("/api/compare", json={"a": CZECH_TEXT, "b": CZECH_VARIANT}))
    assert_expected_json(comparison, "queries/compare.json")


def test_enrich_route_with_object(client, parse_reply):
    document = {"id": "n1", "text": CZECH_VARIANT, "author": "ota", "created_at": "2024-03-06T06:00:00Z"}
    assert_expected_json(parse_reply(client.post("/api/enrich", json=document)), "http/enrich_object.json")


def test_enrich_route_with_array(client, parse_reply):
    documents = [{"text": "Zajtra bude na horách snežiť"}, {"text": "ZAJTRA bude na horach snezit!"}]
    assert_expected_json(parse_reply(client.post("/api/enrich", json=documents)), "http/enrich_array.json")


def test_thumbnail_route(client, parse_reply):
    [image_cluster] = parse_reply(client.get("/api/post?id=p12"))["image_clusters"]
    response = client.get("/api/thumbnail", params={"post": "p12", "cluster": image_cluster})
    assert response.status_code == 200
    assert response.headers["Content-Type"] == "image/jpeg"
    assert response.content.startswith(b"\xff\xd8\xff")


@pytest.mark.parametrize("what", ["posts", "clusters"])
def test_export_routes(client, parse_reply, export_directory, what):
    created_job = parse_reply(client.post("/api/exports", json={"what": what, "format": "jsonl"}), 202)
    job_path = f"/api/exports/{created_job['id']}"

    def get_finished_job():
        job = parse_reply(client.get(job_path))
        return job if job["state"] not in ("queued", "running") else None

    finished_job = wait_until(get_finished_job)
    listed_jobs = parse_reply(client.get("/api/exports"))
    [job_file] = export_directory.rglob(f"{created_job['id']}/job.json")
    saved_job = json.loads(job_file.read_bytes())
    download = client.get(f"{job_path}/file")
    deletion = client.delete(job_path)

    assert_expected_json(mask_job(created_job), f"http/export_{what}_queued.json")
    [listed_job] = listed_jobs
    for job in (finished_job, listed_job, saved_job):
        assert_expected_json(mask_job(job), f"http/export_{what}_done.json")

    assert download.status_code == 200
    assert download.headers["Content-Type"] == "application/octet-stream"
    assert download.headers["Content-Disposition"] == f'attachment; filename="{created_job["file"]}"'
    if what == "posts":
        assert_expected_text(sort_lines(mask_arrival(download.content.decode())), "source/index.jsonl")
    else:
        assert_expected_text(download.content.decode(), "queries/export_clusters.jsonl")

    assert (deletion.status_code, deletion.content) == (204, b"")
    assert_error_reply(client.get(job_path), 404)
    assert parse_reply(client.get("/api/exports")) == []


@pytest.mark.parametrize("case", ERROR_CASES)
def test_error_reply(client, case):
    status, method, path, options = ERROR_CASES[case]
    assert_error_reply(client.request(method, path, **options), status)
