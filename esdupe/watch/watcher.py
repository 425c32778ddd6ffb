"""The loop of a watch: reads the change feed, updates the events, stores them, and only then delivers."""

import logging
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from datetime import UTC, datetime
from threading import Event

from esdupe.common.time import datetime_to_millis
from esdupe.engine import Engine, api
from esdupe.errors import InputError, ServerError
from esdupe.indices.change_feed import ChangeFeed
from esdupe.indices.checkpoints import SAVE_INTERVAL_SECONDS, fetch_global_checkpoints
from esdupe.query.clauses import convert_to_dict
from esdupe.query.context import IndexRef, SearchContext, create_context
from esdupe.query.curation.store import fetch_overlay
from esdupe.query.filters import Filter
from esdupe.watch import searches
from esdupe.watch.alerts import Alert, WatchStatus, build_row_url
from esdupe.watch.events import EventTracker
from esdupe.watch.retries import RetrySchedule
from esdupe.watch.rule import Rule
from esdupe.watch.state import PendingAlert, StateStore, compute_id
from esdupe.watch.webhook import DeliveryError, Webhook, parse_http_url

POLL_SECONDS = 1.0
MAX_PENDING_ALERTS = 10_000
MAX_FUTURE_MILLIS = 86_400_000  # covers a source that labels its local times as UTC

_logger = logging.getLogger(__name__)


class Watcher:
    """One run of a watch. `Index.watch` documents the arguments."""

    def __init__(
        self,
        engine: Engine,
        index_name: str,
        rule: Rule,
        *,
        on_alert: Callable[[Alert], None] | None,
        webhook: str | None,
        where: Filter | None,
        page_url: str,
        name: str | None,
        stop: Event | None,
    ) -> None:
        self._deliver_alert: Callable[[Alert], None]
        if webhook is not None and on_alert is None:
            self._deliver_alert = Webhook(webhook).post_alert
        elif webhook is None and on_alert is not None:
            self._deliver_alert = on_alert
        else:
            raise InputError("pass exactly one of `on_alert` and `webhook`")
        if "@" in parse_http_url("page_url", page_url).netloc:
            raise InputError("`page_url` is shown in every alert, so it must not hold credentials")
        self._engine, self._index_ref, self._rule = engine, IndexRef(index_name), rule
        self._where, self._page_url, self._name = where or Filter(), page_url, name
        self._stop = stop or Event()
        context = engine.run(create_context(self._index_ref))
        engine.run(searches.check_index(context, rule))
        engine.run(context.with_filter(self._where).search({"size": 0, "terminate_after": 1}))

        watch_key = compute_id(index_name, rule.by, name or _describe_watch(rule, self._where, webhook))
        self._store = StateStore(engine, index_name, watch_key)
        self._state = self._store.state
        self._tracker = EventTracker(self._state, rule, watch_key)
        self._retries = RetrySchedule()
        self._saved_at, self._saved_checkpoints = time.monotonic(), dict(self._state.checkpoints)
        self.status = WatchStatus()

    def run(self, once: bool, on_poll: Callable[[WatchStatus], None] | None) -> WatchStatus:
        """A `ServerError` ends the run only in the first poll."""
        is_first_poll = True
        while True:
            started_at = time.monotonic()
            try:
                self.poll()
            except ServerError as error:
                if is_first_poll:
                    raise
                if not self._stop.is_set():
                    _logger.warning("the poll failed, and will be repeated: %s", error)
            else:
                self.status.poll_seconds = time.monotonic() - started_at
                if on_poll:
                    on_poll(replace(self.status))
            is_first_poll = False
            next_poll_at = min(started_at + POLL_SECONDS, self._retries.get_next_time(after=started_at))
            if once or self._stop.wait(max(next_poll_at - time.monotonic(), 0)):
                self._save_state()
                return self.status

    def poll(self) -> None:
        """Check the writes since the last poll, and deliver the alerts that are due."""
        engine, state = self._engine, self._state
        context = engine.run(create_context(self._index_ref, self._where))
        context = context.with_overlay(engine.run(fetch_overlay(context, self._rule.by)))
        indices = context.layout.enriched_indices
        ends = fetch_global_checkpoints(engine, indices).seq_nos
        state.checkpoints = {uuid: state.checkpoints.get(uuid, [-1] * len(end)) for uuid, end in ends.items()}
        changed_indices = [index for index in indices if state.checkpoints[index.uuid] != ends[index.uuid]]
        # A bulk load raises the refresh interval, and the feed must see every write up to `ends`.
        api.refresh_indices(engine, (index.name for index in changed_indices))

        now = datetime_to_millis(datetime.now(UTC))
        oldest_time = now - self._rule.max_age_millis
        engine.run(self._tracker.expire_events(context, oldest_time))
        self._deliver_due_alerts(context)
        recent_context = searches.limit_period(context, oldest_time, now + MAX_FUTURE_MILLIS)
        feed = ChangeFeed(engine, searches.build_feed_body(recent_context, self._rule), layout=context.layout)
        for index in changed_indices:
            for page in feed.iter_pages(index, state.checkpoints[index.uuid], ends[index.uuid]):
                engine.run(self._tracker.check_posts(recent_context, page.hits))
                seq_nos = enumerate(state.checkpoints[index.uuid])
                state.checkpoints[index.uuid] = [page.last_seq_nos.get(shard, old) for shard, old in seq_nos]
                self.status.posts += len(page.hits)
                self._deliver_due_alerts(context)
                if self._stop.is_set():
                    return
        is_save_due = time.monotonic() - self._saved_at > SAVE_INTERVAL_SECONDS
        if is_save_due and state.checkpoints != self._saved_checkpoints:
            self._save_state()

    def _deliver_due_alerts(self, context: SearchContext) -> None:
        pending_alerts = self._state.pending_alerts
        while len(pending_alerts) > MAX_PENDING_ALERTS:
            dropped_id = pending_alerts.pop(0).id
            self._retries.forget_alert(dropped_id)
            _logger.error("alert %s is dropped: more than %d are pending", dropped_id, MAX_PENDING_ALERTS)
        if due_alerts := self._retries.select_due_alerts(pending_alerts):
            self._save_state()  # so that the next run neither loses these alerts nor raises them anew
        for pending in due_alerts:
            is_muted = pending.key in context.overlay.muted
            if self._stop.is_set() or not (is_muted or self._try_delivery(context, pending)):
                break
            pending_alerts.remove(pending)
            self._retries.forget_alert(pending.id)
            self._save_state()
            _logger.info("alert %s is %s", pending.id, "muted" if is_muted else "delivered")
        self.status.pending = len(pending_alerts)

    def _try_delivery(self, context: SearchContext, pending: PendingAlert) -> bool:
        try:
            self._deliver_alert(self._build_alert(context, pending))
        except DeliveryError as error:
            self._retries.record_failure(pending.id, error.retry_after)
            self.status.failed_deliveries += 1
            _logger.warning("alert %s is not delivered, and will be retried: %s", pending.id, error)
            return False
        self.status.delivered += 1
        return True

    def _build_alert(self, context: SearchContext, pending: PendingAlert) -> Alert:
        key, by = context.overlay.get_row_key(pending.key), self._rule.by
        first_time, last_time = (
            datetime.fromtimestamp(millis / 1000, UTC) for millis in (pending.first_time, pending.last_time)
        )
        return Alert(
            id=pending.id,
            watch=self._name,
            index=self._index_ref.name,
            by=by,
            cluster=key,
            count=pending.post_count,
            authors=pending.author_count,
            first_time=first_time,
            last_time=last_time,
            text=self._engine.run(searches.fetch_post_text(context, pending.post_index, pending.post_id)),
            label=context.overlay.get_label(key),
            url=build_row_url(self._page_url, by, key, self._where, first_time),
        )

    def _save_state(self) -> None:
        self._store.save_state()
        self._saved_at, self._saved_checkpoints = time.monotonic(), dict(self._state.checkpoints)


def _describe_watch(rule: Rule, where: Filter, webhook: str | None) -> list[object]:
    """Return what distinguishes two watches that have no name."""
    query = None if where.query is None else convert_to_dict(where.query)
    minimums = rule.min_post_count, rule.min_authors, rule.min_words
    return [*minimums, rule.window_millis, asdict(replace(where, query=query)), webhook]
