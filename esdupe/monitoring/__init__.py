"""Health checks, Prometheus metrics and logs for the processes that keep running.

Neither metrics nor logs hold post text, query text or credentials, and every label has a fixed set of values.
"""

from esdupe.monitoring.endpoints import MonitoringMiddleware, serve_endpoints
from esdupe.monitoring.monitor import Monitor

__all__ = ["Monitor", "MonitoringMiddleware", "serve_endpoints"]
