"""Alerts for a cluster, link or image that starts to spread."""

lazy from esdupe.watch.alerts import Alert, WatchStatus
lazy from esdupe.watch.rule import Rule

__all__ = ["Alert", "Rule", "WatchStatus"]
