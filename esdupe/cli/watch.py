"""The `esdupe watch` command."""

import os
from collections.abc import Callable
from typing import Annotated

import msgspec
from typer import Option
lazy from prometheus_client import Counter, Gauge

from esdupe.cli.monitoring_options import MonitoringOptions
from esdupe.cli.options import FilterOptions, IndexName, Timezone, create_option_factory
from esdupe.cli.output import format_json, print_notice, write_stdout
from esdupe.cli.query_commands import MinWords
from esdupe.cli.server_options import ServerOptions
from esdupe.cli.stop_signals import install_stop_handlers
from esdupe.errors import EsdupeError
from esdupe.query.results import DEFAULT_MIN_WORDS
from esdupe.watch.alerts import DEFAULT_PAGE_URL, Alert, WatchStatus
from esdupe.watch.rule import DEFAULT_MAX_DELAY, DEFAULT_TIME_WINDOW, Rule, WatchBy
lazy from esdupe.monitoring import Monitor

_delivery_option = create_option_factory("Delivery")


def run_watch(
    index: IndexName,
    server: ServerOptions,
    filtering: FilterOptions,
    monitoring: MonitoringOptions,
    by: Annotated[WatchBy, Option(help="What the posts share.")] = "cluster",
    min_count: Annotated[
        int | None, Option(help="The number of posts that raises an alert. Default: --min-authors, or 50.")
    ] = None,
    min_authors: Annotated[int, Option(help="The number of distinct authors that an alert needs.")] = 1,
    min_words: MinWords = DEFAULT_MIN_WORDS,
    time_window: Annotated[
        str, Option(help="The time within which those posts are published, such as 90s, 10m or 2h.")
    ] = DEFAULT_TIME_WINDOW,
    max_delay: Annotated[
        str, Option(help="How long ago that window may have ended. Older posts raise no alert.")
    ] = DEFAULT_MAX_DELAY,
    name: Annotated[
        str | None, Option(help="Identifies the watch across restarts, so that its options can change.")
    ] = None,
    once: Annotated[bool, Option("--once", help="Poll once and exit, as for cron.")] = False,
    timezone: Timezone = None,
    webhook: Annotated[
        str | None,
        _delivery_option(
            metavar="URL",
            help="Post alerts to this Slack-compatible webhook instead of printing them. "
            "Prefer ESDUPE_WEBHOOK, which other users cannot see.",
        ),
    ] = None,
    page_url: Annotated[
        str,
        _delivery_option(
            metavar="URL", help=f"Where `esdupe serve` shows the index. Default: {DEFAULT_PAGE_URL}"
        ),
    ] = DEFAULT_PAGE_URL,
) -> None:
    """Alert when a text, link or image starts to spread. Prints JSON Lines, or posts to a webhook.

    Example: esdupe watch --index posts --min-authors 20 --time-window 10m
    """
    monitoring.start_log()
    rule = Rule(by, min_count, min_authors, min_words, time_window, max_delay)
    webhook = (os.environ.get("ESDUPE_WEBHOOK") or None) if webhook is None else webhook
    authors = f" by {min_authors:,} authors" if min_authors > 1 else ""
    notice = f"Watching {index} for {rule.min_post_count:,} posts{authors} of one {by} within {time_window}"
    with server.open_index(index) as client, monitoring.open_monitor("watch", client) as monitor:
        status = client.watch(
            rule,
            on_alert=_print_alert if webhook is None else None,
            webhook=webhook,
            where=filtering.build_filter(timezone),
            page_url=page_url,
            name=name,
            once=once,
            stop=install_stop_handlers(client.engine),
            on_poll=_create_poll_recorder(monitor, None if once else notice),
        )
    if once and status.pending:
        raise EsdupeError(f"{status.pending:,} of the alerts are not delivered: the next run retries them")


def _print_alert(alert: Alert) -> None:
    write_stdout(f"{format_json(msgspec.json.encode(alert), indent=-1)}\n".encode())


def _create_poll_recorder(monitor: Monitor, notice: str | None) -> Callable[[WatchStatus], None]:
    """Return a callback that updates the metrics, and prints `notice` after the first poll."""
    monitor.start_job()
    registry, previous = monitor.registry, WatchStatus()
    pending = Gauge("esdupe_alerts_pending", "Alerts that wait for delivery.", registry=registry)
    attempts = Counter("esdupe_alert_deliveries", "Delivery attempts.", ["outcome"], registry=registry)

    def record_poll(status: WatchStatus) -> None:
        nonlocal previous
        monitor.record_pass(status.poll_seconds)
        monitor.record_documents("checked", status.posts - previous.posts)
        pending.set(status.pending)
        attempts.labels("delivered").inc(status.delivered - previous.delivered)
        attempts.labels("failed").inc(status.failed_deliveries - previous.failed_deliveries)
        if notice and not previous.poll_seconds:
            print_notice(notice)
        previous = status

    return record_poll
