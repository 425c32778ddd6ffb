"""Two proxies side by side, and one that is killed."""

from esdupe import Fields, Index
from tests.monitoring.processes import wait_until
from tests.proxy.helpers import run_proxy
from tests.proxy.workloads import encode_bulk_bodies, send_concurrently, write_through_kills
from tests.support.generator import generate_posts
from tests.support.posts import compute_bcubed, fetch_sources

POSTS = list(generate_posts(2000))
MAX_ERROR_DIFFERENCE = 0.002


def compute_error(sources):
    """Return the B-cubed error, in which a document without `dupe` is a cluster of its own."""
    clusters = [source.get("dupe", {}).get("cluster", id) for id, source in sources.items()]
    return compute_bcubed([source["group"] for source in sources.values()], clusters)[2]


def test_two_proxies_are_as_accurate_as_one_writer(url, engine, index_name):
    Index(engine, f"{index_name}-alone", fields=Fields("text")).ingest(POSTS)
    max_error = compute_error(fetch_sources(engine, f"{index_name}-alone")) + MAX_ERROR_DIFFERENCE
    with run_proxy(url, index_name) as first_url, run_proxy(url, index_name) as second_url:
        send_concurrently([first_url, second_url], encode_bulk_bodies(index_name, POSTS, 50))
        wait_until(lambda: compute_error(fetch_sources(engine, index_name)) <= max_error)
    assert len(fetch_sources(engine, index_name)) == len(POSTS)


def test_killed_proxy_loses_no_acknowledged_write(url, engine, index_name, tmp_path):
    bodies = encode_bulk_bodies(index_name, POSTS, 25)
    with run_proxy(url, index_name) as surviving_url:
        ids, _ = write_through_kills(url, index_name, bodies, surviving_url, tmp_path, kill_count=2)
        wait_until(lambda: all("dupe" in source for source in fetch_sources(engine, index_name).values()))
    sources = fetch_sources(engine, index_name)
    assert len(ids) >= len(POSTS) - 2 * 25
    assert [sources[id] | {"dupe": None} for id in ids] == [POSTS[int(id)] | {"dupe": None} for id in ids]
