"""Temporary Elasticsearch and OpenSearch servers on loopback.

python -m tests.support.servers KIND [--port P] [--heap 2g] [--nodes N] [-- COMMAND...]
"""

import argparse
import base64
import contextlib
import hashlib
import json
import os
import pwd
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import trustme
import urllib3

from tests.support.distributions import (
    CACHE_DIRECTORY,
    DISTRIBUTIONS,
    IS_ROOT,
    build_security_plugin,
    install_java,
    install_server,
)

START_TIMEOUT_SECONDS = 300
COMMON_SETTINGS = {"cluster.routing.allocation.disk.threshold_enabled": "false"}
# The defaults of OpenSearch 3 on eight cores, under which each slice truncates its own aggregation buckets.
OPENSEARCH_SETTINGS = {"search.concurrent_segment_search.mode": "all", "search.concurrent.max_slice_count": 4}


def find_free_ports(count):
    with contextlib.ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


class Server:
    """A cluster of one or more nodes. As a context manager, it starts on entry and deletes its data on exit.

    `password` (for the superuser `username`) and `tls` (clients must trust `ca_file`) need Elasticsearch.
    So do `trial_license`, which enables field-level and document-level security, and `client_auth`, with
    which clients must present `client_cert` and `client_key`.
    """

    username = "tester"

    def __init__(
        self,
        kind="es9",
        *,
        nodes=1,
        heap="1g",
        port=None,
        password=None,
        tls=False,
        client_auth=False,
        trial_license=False,
        settings=None,
        long_running=False,
    ):
        self.distribution = DISTRIBUTIONS[kind]
        if (password or tls) and self.distribution.product != "elasticsearch":
            raise ValueError(f"{kind} has no security plugin: omit `password` and `tls`")
        if tls and not password:
            raise ValueError("`tls` requires `password`")
        if trial_license and not password:
            raise ValueError("`trial_license` requires `password`")
        if client_auth and not tls:
            raise ValueError("`client_auth` requires `tls`")
        self.client_auth, self.trial_license = client_auth, trial_license
        self.kind, self.password, self.tls = kind, password, tls
        self.settings = settings or {}
        # In a short run, the optimising JIT compiler costs more CPU than it saves.
        self._java_options = f"-Xms{heap} -Xmx{heap}" + ("" if long_running else " -XX:TieredStopAtLevel=1")
        ports = find_free_ports(2 * nodes)
        self.ports = list(range(port, port + nodes)) if port else ports[:nodes]
        self.urls = [f"{'https' if tls else 'http'}://127.0.0.1:{port}" for port in self.ports]
        self.url = self.urls[0]
        self.ca_file = self.client_cert = self.client_key = None
        self.processes = {}
        self._transport_ports = ports[nodes:]
        self._directory = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self):
        """Start every stopped node with its previous port and data, and wait until the cluster is healthy."""
        try:
            if self._directory is None:
                self._create_node_directories()
            for node in range(len(self.ports)):
                if node not in self.processes:
                    self.processes[node] = self._launch_node(node)
            self._wait_until_healthy()
        except BaseException:
            self.stop()
            raise
        return self

    def kill(self, node=None):
        """Send SIGKILL to `node`, or to all nodes if it is None. Keep the data."""
        for number in list(self.processes) if node is None else [node]:
            process = self.processes.pop(number)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def restart(self, node=None):
        if node is None or node in self.processes:
            self.kill(node)
        self.start()

    def stop(self):
        """Kill all nodes and delete their data."""
        self.kill()
        if self._directory:
            shutil.rmtree(self._directory, ignore_errors=True)
            self._directory = None

    def _get_node_home(self, node):
        return self._directory / f"node-{node}"

    def _create_node_directories(self):
        distribution_home = install_server(self.distribution)
        self._directory = Path(tempfile.mkdtemp(prefix=f"run-{self.kind}-", dir=CACHE_DIRECTORY))
        authority = trustme.CA() if self.tls else None
        if authority:
            self.ca_file = str(self._directory / "ca.pem")
            authority.cert_pem.write_to_path(self.ca_file)
        if self.client_auth:
            self.client_cert, self.client_key = (
                str(self._directory / f"client.{end}") for end in ("pem", "key")
            )
            certificate = authority.issue_cert("client.invalid")
            certificate.cert_chain_pems[0].write_to_path(self.client_cert)
            certificate.private_key_pem.write_to_path(self.client_key)
        for node in range(len(self.ports)):
            home = self._get_node_home(node)
            shutil.copytree(
                distribution_home, home, copy_function=os.link, ignore=_build_config_filter(distribution_home)
            )
            shutil.copytree(distribution_home / "config", home / "config")
            for name in ("plugins", "logs", "tmp"):
                (home / name).mkdir(exist_ok=True)
            settings = (
                self._build_node_settings(node)
                | self._configure_security(home / "config", authority)
                | self.settings
            )
            lines = [f"{name}: {json.dumps(value)}\n" for name, value in settings.items()]
            (home / "config" / f"{self.distribution.product}.yml").write_text("".join(lines))
        if IS_ROOT:
            for path in [self._directory, *self._directory.rglob("*")]:
                if path.is_dir() or path.stat().st_nlink == 1:  # hard-linked files belong to the cache
                    shutil.chown(path, "nobody")

    def _build_node_settings(self, node):
        settings = COMMON_SETTINGS | {
            "cluster.name": self._directory.name,
            "node.name": f"node-{node}",
            "network.host": "127.0.0.1",
            "http.port": self.ports[node],
            "transport.port": self._transport_ports[node],
        }
        if self.distribution.product == "opensearch":
            settings |= OPENSEARCH_SETTINGS
        if len(self.ports) == 1:
            return settings | {"discovery.type": "single-node"}
        role = "master" if self.distribution.product == "elasticsearch" else "cluster_manager"
        return settings | {
            "discovery.seed_hosts": [f"127.0.0.1:{port}" for port in self._transport_ports],
            f"cluster.initial_{role}_nodes": [f"node-{number}" for number in range(len(self.ports))],
        }

    def _configure_security(self, config_directory, authority):
        if self.distribution.product != "elasticsearch":
            return {}
        settings = {"xpack.security.enabled": bool(self.password)}
        if self.password:
            shutil.copytree(
                build_security_plugin(self.distribution),
                config_directory.parent / "plugins/security-analysis",
            )
            salt = os.urandom(32)
            digest = hashlib.pbkdf2_hmac("sha512", self.password.encode(), salt, 10_000, 32)
            password_hash = b"$".join([b"{PBKDF2}10000", base64.b64encode(salt), base64.b64encode(digest)])
            (config_directory / "users").write_text(f"{self.username}:{password_hash.decode()}\n")
            (config_directory / "users_roles").write_text(f"superuser:{self.username}\n")
        if self.trial_license:
            settings["xpack.license.self_generated.type"] = "trial"
        if self.client_auth:
            shutil.copy(self.ca_file, config_directory / "ca.pem")
            settings |= {
                "xpack.security.http.ssl.client_authentication": "required",
                "xpack.security.http.ssl.certificate_authorities": "ca.pem",
            }
        if authority:
            certificate = authority.issue_cert("127.0.0.1")
            certificate.private_key_pem.write_to_path(config_directory / "http.key")
            # The chain includes the CA, as in Elasticsearch's automatic configuration.
            chain = certificate.cert_chain_pems[0].bytes() + authority.cert_pem.bytes()
            (config_directory / "http.pem").write_bytes(chain)
            settings |= {
                "xpack.security.http.ssl.enabled": True,
                "xpack.security.http.ssl.key": "http.key",
                "xpack.security.http.ssl.certificate": "http.pem",
            }
        return settings

    def _launch_node(self, node):
        home, product = self._get_node_home(node), self.distribution.product
        prefix = "ES" if product == "elasticsearch" else "OPENSEARCH"
        environment = {
            "PATH": os.defpath,
            f"{prefix}_JAVA_HOME": str(install_java(self.distribution)),
            f"{prefix}_JAVA_OPTS": self._java_options,
            f"{prefix}_TMPDIR": str(home / "tmp"),
        }
        user_options = {"user": "nobody", "group": pwd.getpwnam("nobody").pw_gid, "extra_groups": []}
        with open(home / "console.log", "ab") as log:
            return subprocess.Popen(
                [home / "bin" / product],
                cwd=home,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **(user_options if IS_ROOT else {}),
            )

    def _wait_until_healthy(self):
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        credentials = self.password and f"{self.username}:{self.password}"
        tls_options = {"ca_certs": self.ca_file, "cert_file": self.client_cert, "key_file": self.client_key}
        while not (
            all(_is_healthy(url, len(self.urls), credentials, **tls_options) for url in self.urls)
            # The licence is generated shortly after the cluster has formed.
            and (not self.trial_license or _is_status_ok(f"{self.url}/_license", credentials, **tls_options))
        ):
            for node, process in self.processes.items():
                if process.poll() is not None or time.monotonic() > deadline:
                    log = (self._get_node_home(node) / "console.log").read_text(errors="replace")
                    raise RuntimeError(f"{self.kind} did not start:\n{log[-4000:]}")
            time.sleep(0.25)


def _build_config_filter(home):
    """Return a `copytree` filter that skips the top-level config directory, which must not be hard-linked."""
    return lambda directory, _: ["config"] if Path(directory) == home else []


def _is_healthy(url, node_count=1, credentials=None, **tls_options):
    target = f"{url}/_cluster/health?wait_for_status=yellow&wait_for_nodes={node_count}&timeout=1s"
    return _is_status_ok(target, credentials, **tls_options)


def _is_status_ok(target, credentials, **tls_options):
    headers = urllib3.make_headers(basic_auth=credentials, accept_encoding=False)
    with urllib3.PoolManager(retries=False, timeout=5, **tls_options) as pool:
        try:
            return pool.request("GET", target, headers=headers).status == 200
        except urllib3.exceptions.HTTPError:
            return False


def is_docker_running():
    return bool(shutil.which("docker")) and not _run_docker("info", check=False).returncode


def _run_docker(*arguments, check=True):
    return subprocess.run(["docker", *arguments], capture_output=True, text=True, check=check)


@contextlib.contextmanager
def run_container(kind):
    """Run the official Docker image of the server, and yield its URL."""
    distribution, (port,) = DISTRIBUTIONS[kind], find_free_ports(1)
    settings = COMMON_SETTINGS | {"discovery.type": "single-node"}
    if distribution.product == "elasticsearch":
        image = "elasticsearch"
        settings |= {"xpack.security.enabled": "false", "ES_JAVA_OPTS": "-Xms1g -Xmx1g"}
    else:
        image = "opensearchproject/opensearch"
        settings |= OPENSEARCH_SETTINGS
        settings |= {"DISABLE_SECURITY_PLUGIN": "true", "DISABLE_INSTALL_DEMO_CONFIG": "true"}
    options = [
        f"--publish=127.0.0.1:{port}:9200",
        *(f"--env={name}={value}" for name, value in settings.items()),
    ]
    container_id = _run_docker("run", "--detach", *options, f"{image}:{distribution.version}").stdout.strip()
    url, deadline = f"http://127.0.0.1:{port}", time.monotonic() + START_TIMEOUT_SECONDS
    try:
        while not _is_healthy(url):
            if time.monotonic() > deadline:
                raise RuntimeError(
                    f"{kind} did not start:\n{_run_docker('logs', container_id).stdout[-4000:]}"
                )
            time.sleep(0.5)
        yield url
    finally:
        _run_docker("rm", "--force", "--volumes", container_id)


def main():
    separator = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    parser = argparse.ArgumentParser(usage=__doc__.splitlines()[-1])
    parser.add_argument("kind", choices=DISTRIBUTIONS)
    parser.add_argument("--port", type=int)
    parser.add_argument("--heap", default="1g")
    parser.add_argument("--nodes", type=int, default=1)
    options, command = parser.parse_args(sys.argv[1:separator]), sys.argv[separator + 1 :]
    for signal_number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(signal_number, lambda number, _: sys.exit(128 + number))
    with Server(**vars(options), long_running=not command) as server:
        if not command:
            print(server.url, flush=True)
            return server.processes[0].wait()
        return subprocess.call(
            command, env=os.environ | {"ESDUPE_TEST_URL": server.url, "ESDUPE_TEST_SERVER": server.kind}
        )


if __name__ == "__main__":
    sys.exit(main())
