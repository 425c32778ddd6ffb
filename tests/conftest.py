import os
import subprocess
import sys
import uuid

import pytest
from hypothesis import HealthCheck, settings

from esdupe.engine import Request, connect, path
from tests.support.distributions import get_server_kind
from tests.support.proxy import Proxy
from tests.support.servers import Server, is_docker_running, run_container

settings.register_profile(
    "quick",
    max_examples=50,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")


def pytest_configure(config):
    config.addinivalue_line("markers", "server: uses the shared server (set on every test that uses `url`)")
    config.addinivalue_line("markers", "proxied: injects faults or counts requests (set on users of `proxy`)")
    config.addinivalue_line("markers", "cluster: starts servers of its own")
    config.addinivalue_line(
        "markers", "data_streams: runs only on OpenSearch, as Elastic's Maven build has none"
    )
    config.addinivalue_line("markers", "segment_replication: runs only on OpenSearch, with two nodes")
    config.addinivalue_line("markers", "vectors: runs only on Elasticsearch, whose vector field type it uses")
    config.addinivalue_line("markers", "browser: drives Chromium")


@pytest.hookimpl(tryfirst=True)  # must run before -m deselects
def pytest_collection_modifyitems(config, items):
    is_opensearch = get_server_kind().startswith("os")
    unsupported_markers = ["vectors"] if is_opensearch else ["data_streams", "segment_replication"]
    unsupported_items = [item for item in items if any(map(item.get_closest_marker, unsupported_markers))]
    config.hook.pytest_deselected(items=unsupported_items)
    items[:] = [item for item in items if item not in unsupported_items]
    for item in items:
        for fixture_name, marker in (("url", "server"), ("proxy", "proxied")):
            if fixture_name in getattr(item, "fixturenames", ()):
                item.add_marker(marker)


@pytest.fixture(scope="session", autouse=True)
def _isolated_environment():
    """An environment without the developer's own server URL and credentials."""
    with pytest.MonkeyPatch.context() as patch:
        for name in (
            "URL",
            "API_KEY",
            "USERNAME",
            "PASSWORD",
            "CA_FILE",
            "CLOUD_ID",
            "CA_FINGERPRINT",
            "CLIENT_CERT",
            "CLIENT_KEY",
            "AWS_REGION",
            "AWS_SERVICE",
            "WEBHOOK",
        ):
            patch.delenv(f"ESDUPE_{name}", raising=False)
        yield


@pytest.fixture(scope="session")
def server_kind():
    return get_server_kind()


@pytest.fixture(scope="session")
def url(server_kind):
    if os.environ.get("ESDUPE_TEST_URL"):
        yield os.environ["ESDUPE_TEST_URL"]
    elif is_docker_running():
        with run_container(server_kind) as container_url:
            yield container_url
    else:
        with Server(server_kind) as server:
            yield server.url


@pytest.fixture(scope="session")
def engine(url):
    with connect(url) as engine:
        yield engine


@pytest.fixture
def proxy(url):
    """The shared server behind a proxy that injects faults. A fault that never fires fails the test."""
    with Proxy(url) as proxy:
        yield proxy


@pytest.fixture
def index_name(engine):
    """A unique name. Indices, data streams and templates with this prefix are deleted after the test."""
    name = f"test-x{uuid.uuid4().hex[:11]}"  # digits alone could pass for a date or a rollover counter
    yield name
    resolved = engine.send(Request("GET", path("_resolve", "index", f"{name}*")))
    for stream in resolved["data_streams"]:
        engine.send(Request("DELETE", path("_data_stream", stream["name"])))
    for index in engine.send(Request("GET", path(f"{name}*", "_alias"), params={"expand_wildcards": "all"})):
        engine.send(Request("DELETE", path(index), allowed_statuses=(404,)))
    for template_api in ("_index_template", "_component_template", "_template"):
        engine.send(Request("DELETE", path(template_api, f"{name}*"), allowed_statuses=(404,)))


@pytest.fixture(scope="session")
def run_cli():
    """A function that runs `python -m esdupe` with `env` added. `input` is str or bytes; output is str."""

    def run_command(*args, input=None, env=None):
        result = subprocess.run(
            [sys.executable, "-m", "esdupe", *map(str, args)],
            input=input.encode() if isinstance(input, str) else input or b"",
            env=os.environ | (env or {}),
            capture_output=True,
            timeout=600,
        )
        return subprocess.CompletedProcess(
            result.args, result.returncode, result.stdout.decode(), result.stderr.decode()
        )

    return run_command
