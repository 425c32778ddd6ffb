"""The metrics and the readiness of one process."""

import time
from collections.abc import Callable
from functools import partial
from importlib.metadata import version

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

from esdupe import Index
from esdupe.ingest import Report
from esdupe.monitoring.readiness import ReadinessProbe, check_index

_HTTP_METHODS = frozenset({"DELETE", "GET", "HEAD", "OPTIONS", "PATCH", "POST", "PUT"})
_DURATION_BUCKETS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
_REPORT_OUTCOMES = ("created", "updated", "unchanged", "failed", "merged")


class Monitor:
    """The metrics and the readiness of one process. It is thread-safe.

    Args:
        command: What the process does, such as "backfill".
        index: The index that it works on.
        check_ready: Raises `EsdupeError` if the process is not ready. The default requires `index` to exist.

    Attributes:
        registry: The Prometheus registry, to which a command may add metrics of its own.
    """

    def __init__(self, command: str, index: Index, check_ready: Callable[[], None] | None = None) -> None:
        self.registry = registry = CollectorRegistry()
        self._probe = ReadinessProbe(check_ready or partial(check_index, index.engine, index.name))
        self._created_at = time.monotonic()
        self._caught_up_at: float | None = None
        self._report_totals = dict.fromkeys(_REPORT_OUTCOMES, 0)
        ProcessCollector(registry=registry)
        info = Gauge("esdupe_info", "Always 1.", ["command", "index", "version"], registry=registry)
        info.labels(command, index.name, version("esdupe")).set(1)
        ready = Gauge("esdupe_ready", "1 if the readiness check passes.", registry=registry)
        ready.set_function(lambda: self.find_problem() is None)
        self._documents = Counter(
            "esdupe_documents", "Documents, by outcome.", ["outcome"], registry=registry
        )
        self._requests = Counter(
            "esdupe_http_requests", "HTTP requests.", ["method", "route", "status"], registry=registry
        )
        self._durations = Histogram(
            "esdupe_http_request_duration_seconds",
            "The time until a response is complete.",
            ["route"],
            buckets=_DURATION_BUCKETS,
            registry=registry,
        )

    def find_problem(self) -> str | None:
        """Return why the process is not ready, or None. It blocks for less than a second."""
        return self._probe.find_problem()

    def render_metrics(self) -> bytes:
        """Return the metrics in Prometheus's text format."""
        return generate_latest(self.registry)

    def record_request(self, method: str, route: str, status: int, seconds: float) -> None:
        """Count an HTTP request. `route` must come from a fixed set: a name, never the path."""
        self._requests.labels(method if method in _HTTP_METHODS else "other", route, status).inc()
        self._durations.labels(route).observe(seconds)

    def record_documents(self, outcome: str, count: int = 1) -> None:
        """Count documents. `outcome` must come from a fixed set. A `count` of 0 declares the series."""
        self._documents.labels(outcome).inc(count)

    def record_progress(self, report: Report) -> None:
        """Count what a running job's cumulative `report` has gained since the last call."""
        for outcome, previous_total in self._report_totals.items():
            total = self._report_totals[outcome] = getattr(report, outcome)
            self.record_documents(outcome, total - previous_total)

    def start_job(self) -> None:
        """Export the lag of a job that calls `record_pass`. Until the first pass, it is the job's age."""
        lag = Gauge(
            "esdupe_job_lag_seconds", "The time since the last complete pass began.", registry=self.registry
        )
        lag.set_function(lambda: time.monotonic() - (self._caught_up_at or self._created_at))

    def record_pass(self, seconds: float) -> None:
        """Note that a pass of `seconds` has just processed every write that preceded its start."""
        self._caught_up_at = time.monotonic() - seconds
