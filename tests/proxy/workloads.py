"""Writers that the tests and the benchmark run against proxies."""

import http.client
import math
import random
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from queue import SimpleQueue

from tests.proxy.helpers import NDJSON_HEADERS, encode_bulk, send_request, start_proxy_process


def encode_bulk_bodies(name, posts, batch_size, start=0):
    """Return the bodies that write `posts`, each under its position from `start` as its id."""
    return [
        encode_bulk(name, {str(id): post for id, post in batch})
        for batch in batched(enumerate(posts, start), batch_size)
    ]


def send_bulk_body(url, body):
    """Return the ids that the reply acknowledges, which must be all."""
    response = send_request(url, "POST", "/_bulk", body, NDJSON_HEADERS)
    reply = response.decode_json()
    assert response.status == 200 and not reply["errors"], response.body[:500]
    return [item["index"]["_id"] for item in reply["items"]]


def send_concurrently(urls, bodies):
    """Send `bodies` in order, from a thread for each of `urls`."""
    queue = iter(bodies)
    with ThreadPoolExecutor(len(urls)) as pool:
        list(pool.map(lambda url: [send_bulk_body(url, body) for body in queue], urls))


def write_through_kills(upstream, name, bodies, surviving_url, directory, kill_count, seed=0):
    """Send `bodies` through two proxies at once, of which one is killed and restarted `kill_count` times.

    A body without a reply is not sent again. Return the acknowledged ids and the number of such bodies.
    """
    rng, acknowledged_ids, interrupted_count = random.Random(seed), [], 0

    def send_until_killed(url, queue, durations):
        try:
            for body in queue:
                started_at = time.monotonic()
                acknowledged_ids.extend(send_bulk_body(url, body))
                durations.put(time.monotonic() - started_at)
        except OSError, http.client.HTTPException:
            return 1
        finally:
            durations.put(0)
        return 0

    with ThreadPoolExecutor() as pool:
        for run, group in enumerate(batched(bodies, math.ceil(len(bodies) / kill_count))):
            with start_proxy_process(upstream, name, directory / f"killed-{run}.log") as process:
                url, queue, durations = process.wait_for_url("Proxying"), iter(group), SimpleQueue()
                killed = pool.submit(send_until_killed, url, queue, durations)
                first_duration = durations.get()
                surviving = pool.submit(send_until_killed, surviving_url, queue, SimpleQueue())
                time.sleep(rng.uniform(0, first_duration))
            interrupted_count += killed.result()
            assert not surviving.result()
    return acknowledged_ids, interrupted_count
