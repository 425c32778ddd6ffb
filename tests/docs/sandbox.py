"""Runs the examples of one page, with its index names, URLs and ports mapped to those of the test."""

import io
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, redirect_stdout
from pathlib import Path

from tests.docs.pages import ROOT
from tests.support.proxy import Proxy

TIMEOUT_SECONDS = 300  # the first command may compile the kernels
INDEX_OPTION = re.compile(r"(--(?:index|into|write-to|pattern) '?|localhost:9200/)")
INDEX_LITERAL = re.compile(r'"((?:posts|mentions)(?:-[\w.*]+)?)"')


def wait_until(predicate, process):
    """Poll until `predicate()` is true or `process` has exited."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not predicate() and process.poll() is None:
        assert time.monotonic() < deadline, f"timeout: {process.args}"
        time.sleep(0.05)


class Sandbox(ExitStack):
    """A shell environment and a Python namespace. On exit it stops the commands that are still running."""

    def __init__(self, url, index_prefix, image_host):
        super().__init__()
        self.url = url
        self.index_prefix = index_prefix
        self.image_host = image_host
        self._hosts = {"cdn.example.org": image_host}
        self._namespace = {"__name__": "__main__"}
        bin_directory = Path(self.enter_context(tempfile.TemporaryDirectory()))
        launcher = bin_directory / "esdupe"
        launcher.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m esdupe "$@"\n')
        launcher.chmod(0o755)
        self._environment = os.environ | {
            "PATH": os.pathsep.join(
                [str(bin_directory), str(Path(sys.executable).parent), os.environ["PATH"]]
            ),
            "PYTHONPATH": str(ROOT),
            "PYTHONUNBUFFERED": "1",  # keeps stdout and stderr in order
            "COLUMNS": "100",
            "ESDUPE_URL": url,
        }

    def run_example(self, example):
        """Run the example and return its output, with the page's own names restored."""
        output = self._run_command(example) if example.is_shell else self._run_python(example)
        output = output.replace(self.index_prefix, "").replace(self.url, "http://localhost:9200")
        if web_host := self._hosts.get("localhost:8000"):
            output = output.replace(web_host, "127.0.0.1:8000")
        return "".join(f"{line.rstrip()}\n" for line in output.splitlines())

    def _map_hosts(self, source):
        source = re.sub(r"(http://)?localhost:9200", self.url, source)
        for documented_host, test_host in self._hosts.items():
            source = source.replace(documented_host, test_host)
        assert not re.search(r"localhost|:8000|example\.(org|com)", source), f"unmapped host in {source}"
        return source

    def _run_python(self, example):
        source = self._map_hosts(INDEX_LITERAL.sub(rf'"{self.index_prefix}\1"', example.source))
        with redirect_stdout(io.StringIO()) as output:
            mode = "single" if example.language == "pycon" else "exec"
            exec(compile(source, "<example>", mode), self._namespace)
        return output.getvalue()

    def _run_command(self, example):
        command = self._map_hosts(INDEX_OPTION.sub(rf"\g<1>{self.index_prefix}", example.source))
        if command.startswith("esdupe serve"):
            return self._start_server(command)
        if "--follow" in command:
            return self._run_follower(command)
        process, read_output = self._start_process(command)
        process.wait(TIMEOUT_SECONDS)
        shows_failure = re.search(r"^esdupe: |^\d+ failed", example.expected_output or "", re.MULTILINE)
        assert bool(process.returncode) == bool(shows_failure), f"{command}{read_output()}"
        return read_output()

    def _start_process(self, command, **variables):
        log = self.enter_context(tempfile.NamedTemporaryFile())  # noqa: SIM115
        process = subprocess.Popen(
            ["bash", "-o", "pipefail", "-c", command],
            env=self._environment | variables,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=subprocess.STDOUT,
        )
        self.callback(process.wait)
        self.callback(process.kill)
        return process, lambda: Path(log.name).read_text(encoding="utf-8")

    def _start_server(self, command):
        """Start `esdupe serve` on a free port, and leave it running for the rest of the page."""
        command = command.replace("esdupe serve", "exec esdupe serve --port 0 --export-dir exports")
        process, read_output = self._start_process(command)
        wait_until(lambda: re.search(r"http://.*\n", read_output()), process)
        assert process.poll() is None, read_output()
        self._hosts["localhost:8000"] = re.search(r"http://([\d.:]+)", read_output())[1]
        return read_output()

    def _run_follower(self, command):
        """Run a `--follow` command until it has polled the server repeatedly, then send SIGTERM."""
        with Proxy(self.url) as proxy:
            process, read_output = self._start_process(f"exec {command}", ESDUPE_URL=proxy.url)
            wait_until(lambda: sum("/_stats" in request.target for request in proxy.requests) > 2, process)
            assert process.poll() is None, read_output()
            process.terminate()
            assert process.wait(TIMEOUT_SECONDS) == 0, read_output()
        return read_output()
