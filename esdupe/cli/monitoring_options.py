"""The options of the commands that keep running."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Annotated, Literal

from esdupe.cli.options import create_option_factory
from esdupe.cli.output import print_notice, start_service_log
lazy from esdupe import Index
lazy from esdupe.monitoring import Monitor, serve_endpoints

_monitoring_option = create_option_factory("Monitoring")


@dataclass(frozen=True)
class MonitoringOptions:
    metrics_port: Annotated[
        int | None,
        _monitoring_option(min=0, max=65535, help="A port for /healthz, /readyz and /metrics."),
    ] = None
    metrics_host: Annotated[
        str, _monitoring_option(help="The address of that port, which has no token. Default: 127.0.0.1.")
    ] = "127.0.0.1"
    log_format: Annotated[
        Literal["text", "json"], _monitoring_option(help="The format of the lines on stderr. Default: text.")
    ] = "text"

    def start_log(self, *, is_service: bool = True) -> None:
        """Call it first, so that errors at start-up have the format too. A single run keeps its details."""
        if is_service or self.log_format == "json":
            start_service_log(self.log_format)

    @contextmanager
    def open_monitor(
        self, command: str, index: Index, check_ready: Callable[[], None] | None = None
    ) -> Iterator[Monitor]:
        """Yield the process's monitor, which is served meanwhile if there is a `metrics_port`."""
        monitor = Monitor(command, index, check_ready)
        with ExitStack() as stack:
            if self.metrics_port is not None:
                url = stack.enter_context(serve_endpoints(monitor, self.metrics_host, self.metrics_port))
                print_notice(f"Metrics are on {url}/metrics")
            yield monitor
