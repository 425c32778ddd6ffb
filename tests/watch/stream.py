"""Plants bursts in a stream of posts, while `esdupe watch` is killed and its receiver fails."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from queue import SimpleQueue

from esdupe import Index
from esdupe.engine import api
from tests.monitoring.processes import run_esdupe, wait_until
from tests.query.corpus import FIELDS, generate_sentence
from tests.watch.receiver import build_posts, build_unique_posts

MIN_COUNT = 20
STEP_SECONDS = 0.05
FAILURES_PER_ALERT = 2


class Stream:
    def __init__(self, index, posts_per_second):
        self.index, self.posts_per_second = index, posts_per_second
        self.stop, self.planted_posts = threading.Event(), SimpleQueue()

    def write_posts(self):
        """Return the number of posts per second that was reached."""
        started_at = time.monotonic()
        return self.index.ingest(self._iter_posts(started_at)).created / (time.monotonic() - started_at)

    def _iter_posts(self, started_at):
        for step in itertools.count(1):
            yield from build_unique_posts(round(self.posts_per_second * STEP_SECONDS))
            while not self.planted_posts.empty():
                yield from self.planted_posts.get()
            if self.stop.wait(max(started_at + step * STEP_SECONDS - time.monotonic(), 0)):
                return

    def enqueue_burst(self, name):
        posts = build_posts(f"{name} {generate_sentence(name)}", MIN_COUNT)
        self.planted_posts.put(posts)
        return posts

    def plant_burst(self, name):
        """Return the time at which the server holds all its posts, whether or not a search sees them."""
        ids, engine = [post["id"] for post in self.enqueue_burst(name)], self.index.engine
        wait_until(lambda: all(item.source for item in engine.run(api.get_sources(self.index.name, ids))))
        return time.time()


def select_attempts(attempts, name):
    return [attempt for attempt in attempts if f"\n{name} " in attempt.message["text"]]


def run_scenario(url, index_name, receiver, directory, posts_per_second=1000, lead_seconds=0):
    """Return the seconds from storage to acceptance by burst name, the stream's rate, and the last log."""

    def choose_status(message):
        failure_count = sum(attempt.message["id"] == message["id"] for attempt in receiver.attempts)
        return 200 if failure_count >= FAILURES_PER_ALERT else 503

    def start_watch():
        options = "--url", url, "--index", index_name, "--min-count", MIN_COUNT, "--time-window", "60s"
        command = run_esdupe("watch", *options, directory=directory, env={"ESDUPE_WEBHOOK": receiver.url})
        return processes.enter_context(command)

    def wait_for_acceptance(name, planted_at):
        latencies[name] = wait_until(lambda: select_attempts(receiver.accepted, name))[0].time - planted_at

    receiver.choose_status, latencies = choose_status, {}
    with (
        Index(url, index_name, fields=FIELDS) as index,
        ThreadPoolExecutor() as pool,
        ExitStack() as processes,
    ):
        index.ingest(build_unique_posts(2))
        process = start_watch()
        process.wait_for_log("Watching")
        stream = Stream(index, posts_per_second)
        rate = pool.submit(stream.write_posts)
        try:
            time.sleep(lead_seconds)
            planted_at = stream.plant_burst("killed")
            wait_until(lambda: receiver.attempts)
            processes.close()
            process = start_watch()
            wait_for_acceptance("killed", planted_at)
            stream.enqueue_burst("killed")
            wait_for_acceptance("running", stream.plant_burst("running"))
            process.wait_for_log(f"alert {receiver.accepted[-1].message['id']} is delivered")
            processes.close()
            stream.enqueue_burst("running")
            planted_at = stream.plant_burst("stopped")
            process = start_watch()
            wait_for_acceptance("stopped", planted_at)
        finally:
            stream.stop.set()
        return latencies, rate.result(), process.read_log()
