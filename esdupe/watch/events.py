"""Turns changed posts into events, of which each raises one alert.

An event lasts while its row keeps reaching the minimums, and ends after a pause longer than the rule's
maximum age. By then its posts are too old to count, so they cannot start another.
"""

from collections import Counter
from collections.abc import Sequence

from esdupe.engine import Hit, Plan
from esdupe.query.arguments import get_group_field
from esdupe.query.context import SearchContext
from esdupe.watch import searches
from esdupe.watch.bursts import Burst, TimedPost, find_burst
from esdupe.watch.rule import Rule
from esdupe.watch.state import Event, PendingAlert, WatchState, compute_id

MAX_EVENT_ANCHORS = 100


class EventTracker:
    """Updates the events and pending alerts in `state`. Each `context` carries the filter and the overlay."""

    def __init__(self, state: WatchState, rule: Rule, watch_key: str) -> None:
        self._state, self._rule, self._watch_key = state, rule, watch_key

    def expire_events(self, context: SearchContext, oldest_time: int) -> Plan[None]:
        """Extend or end each event whose known end is before `oldest_time`. Until then it costs no search."""
        rule = self._rule
        for event in list(self._state.events):
            while event.end_time < oldest_time:
                period = event.end_time - rule.window_millis, event.end_time + rule.max_age_millis
                keys = {member for key in event.keys for member in context.overlay.get_members(key)}
                period_context = searches.limit_period(context, *period)
                posts = yield from searches.fetch_timed_posts(period_context, rule, sorted(keys))
                burst = find_burst(posts, rule)
                if burst is None or burst.end_time <= event.end_time:
                    self._state.events.remove(event)
                    break
                _extend_event(event, [], posts, burst)

    def check_posts(self, context: SearchContext, hits: Sequence[Hit]) -> Plan[None]:
        """Look for bursts in the rows of `hits`. A new burst must have a window with one of them."""
        overlay, field = context.overlay, get_group_field(self._rule.by)
        alerted_rows = {overlay.get_row_key(key) for event in self._state.events for key in event.keys}
        changed_rows = {overlay.get_row_key(key) for hit in hits for key in hit.fields.get(field, ())}
        if not (row_keys := sorted(changed_rows - alerted_rows - overlay.muted)):
            return
        times, window_millis = list(map(searches.get_hit_time, hits)), self._rule.window_millis
        context = searches.limit_period(context, min(times) - window_millis, max(times) + window_millis)
        for row_key in (yield from searches.select_candidates(context, self._rule, row_keys)):
            members = overlay.get_members(row_key)
            posts = yield from searches.fetch_timed_posts(context, self._rule, members)
            if burst := find_burst(posts, self._rule):
                event = self._find_event(posts) or self._start_event(row_key, burst)
                _extend_event(event, members, posts, burst)

    def _find_event(self, posts: Sequence[TimedPost]) -> Event | None:
        """Return the event that some of `posts` had under another cluster id."""
        posts_by_anchor = {post.anchor: post for post in posts}
        for event in self._state.events:
            shared_posts = (posts_by_anchor[anchor] for anchor in event.anchors if anchor in posts_by_anchor)
            # A post that still has a key of the event has not moved: it has two images.
            if any(set(post.keys).isdisjoint(event.keys) for post in shared_posts):
                return event
        return None

    def _start_event(self, row_key: str, burst: Burst) -> Event:
        first, last = burst.posts[0], burst.posts[-1]
        alert_id = compute_id(self._watch_key, row_key, burst.start_time)
        self._state.pending_alerts.append(
            PendingAlert(
                alert_id,
                row_key,
                len(burst.posts),
                burst.author_count,
                first.time,
                last.time,
                first.index_name,
                first.id,
            )
        )
        self._state.events.append(Event([], [], burst.end_time))
        return self._state.events[-1]


def _extend_event(event: Event, keys: Sequence[str], posts: Sequence[TimedPost], burst: Burst) -> None:
    counts = Counter(post.anchor for post in reversed(posts) if post.anchor)  # ties keep the newest first
    frequent_anchors = [anchor for anchor, _ in counts.most_common(MAX_EVENT_ANCHORS // 2)]
    event.anchors = list(dict.fromkeys(frequent_anchors + event.anchors))[:MAX_EVENT_ANCHORS]
    event.keys = list(dict.fromkeys([*event.keys, *keys]))
    event.end_time = max(event.end_time, burst.end_time)
