"""The summaries that one client keeps in memory. Threads may share it: a lost update only repeats work."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from esdupe.engine import Plan
from esdupe.errors import ServerError
from esdupe.indices.metadata import IndexMetadata
from esdupe.indices.summaries import builder
from esdupe.indices.summaries.bounds import Bounds, add_bounds
from esdupe.indices.summaries.store import fetch_summaries
from esdupe.indices.summaries.summary import Period, Summary

MIN_RENEWAL_SECONDS = 5
MAX_COST_RATIO = 4  # between the posts that a renewal summarises and those that queries have aggregated
MAX_CACHED_SUMS = 8


class Snapshot:
    """The summaries of one field at one moment, by index UUID, and the values that derive from them."""

    def __init__(self, summaries: Mapping[str, Summary]) -> None:
        self.summaries = summaries
        self.links: dict[str, str | None] = {}  # by digest; None if no witness is left
        self._sums: dict[tuple[tuple[str, int, int | None], ...], Bounds] = {}

    def sum_bounds(self, period: Period | None) -> Bounds:
        """Bound the summarised posts in `period`. The keys are in descending order."""
        terms = {
            (uuid, part.until, day): bounds
            for uuid, summary in self.summaries.items()
            for part in summary.parts
            for day, bounds in part.select_bounds(period).items()
        }
        if (total := self._sums.get(tuple(terms))) is None:
            if len(self._sums) >= MAX_CACHED_SUMS:
                self._sums = {}
            total = self._sums[tuple(terms)] = add_bounds(terms.values()).sort_descending()
        return total


class SummaryCache:
    """The summaries of one field. It advances them in memory if the writers do not, and never stores them."""

    def __init__(self, field: str) -> None:
        self._field = field
        self._snapshot = Snapshot({})
        self._aggregated_post_count = 0  # in long tails, since the summaries were last advanced
        self._renew_after = 0.0

    def load_snapshot(self, indices: Sequence[IndexMetadata]) -> Plan[Snapshot]:
        """Return the summaries of exactly `indices`. Only an index not seen before costs a request."""
        snapshot = self._snapshot
        if snapshot.summaries.keys() != {index.uuid for index in indices}:
            summaries = dict(snapshot.summaries)
            new_indices = [index for index in indices if index.uuid not in summaries]
            stored = yield from fetch_summaries(new_indices, self._field)
            summaries |= zip((index.uuid for index in new_indices), stored, strict=True)
            snapshot = self._snapshot = Snapshot({index.uuid: summaries[index.uuid] for index in indices})
        return snapshot

    def record_long_tail(self, post_count: int) -> None:
        self._aggregated_post_count += post_count

    def is_renewal_due(self) -> bool:
        """False until a query has aggregated a long tail, so that a single ranking builds nothing."""
        return self._aggregated_post_count > 0 and time.monotonic() >= self._renew_after

    def renew_snapshot(self, indices: Sequence[IndexMetadata], is_opensearch: bool) -> Plan[Snapshot]:
        """Adopt newer stored summaries, and advance them if this user may and the cost is justified."""
        self._renew_after = time.monotonic() + MIN_RENEWAL_SECONDS
        snapshot = yield from self.load_snapshot(indices)
        summaries = dict(snapshot.summaries)
        for index, stored in zip(indices, (yield from fetch_summaries(indices, self._field)), strict=True):
            if stored.checkpoint > summaries[index.uuid].checkpoint:
                summaries[index.uuid] = stored
        with suppress(ServerError):  # such as a missing privilege
            yield from self._advance_summaries(indices, summaries, is_opensearch)
        if any(summary is not snapshot.summaries[uuid] for uuid, summary in summaries.items()):
            snapshot = self._snapshot = Snapshot(summaries)
        self._renew_after = time.monotonic() + MIN_RENEWAL_SECONDS
        return snapshot

    def _advance_summaries(
        self, indices: Sequence[IndexMetadata], summaries: dict[str, Summary], is_opensearch: bool
    ) -> Plan[None]:
        checkpoints = yield from builder.fetch_checkpoints(indices)
        write_count = sum(
            builder.count_unsummarized_writes(index, summaries[index.uuid], checkpoints) for index in indices
        )
        if not builder.MAX_TAIL_POSTS // 2 <= write_count <= MAX_COST_RATIO * self._aggregated_post_count:
            return
        self._aggregated_post_count = 0
        for index in indices:
            summaries[index.uuid] = yield from builder.advance_summary(
                index, self._field, summaries[index.uuid], checkpoints.get(index.uuid, -1), is_opensearch
            )
