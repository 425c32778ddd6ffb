"""Runs a long-running command, or Prometheus, for the duration of a test."""

import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx
from prometheus_client.parser import text_string_to_metric_families

TIMEOUT_SECONDS = 120


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition did not become true"
        time.sleep(0.05)
    return result


class Process:
    def __init__(self, popen, log_path):
        self.popen, self.read_log = popen, log_path.read_text

    def wait_for_log(self, pattern):
        wait_until(lambda: re.search(pattern, self.read_log()) or self.popen.poll() is not None)
        match = re.search(pattern, self.read_log())
        assert match, self.read_log()
        return match

    def wait_for_url(self, label):
        return self.wait_for_log(label + r".*?(http://127\.0\.0\.1:\d+)")[1]


@contextmanager
def run_process(command, log_path, env=None):
    with (
        log_path.open("w") as log_file,
        subprocess.Popen(
            list(map(str, command)), stderr=log_file, cwd=log_path.parent, env=os.environ | (env or {})
        ) as popen,
    ):
        try:
            yield Process(popen, log_path)
        finally:
            popen.kill()


def run_esdupe(command, *arguments, directory, env=None):
    return run_process(
        [sys.executable, "-m", "esdupe", command, *arguments], directory / f"{command}.log", env
    )


def send_get(url, **options):
    return httpx.get(url, trust_env=False, timeout=TIMEOUT_SECONDS, **options)


def parse_samples(text):
    """Return each sample's value by its name and label values."""
    families = text_string_to_metric_families(text)
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }
