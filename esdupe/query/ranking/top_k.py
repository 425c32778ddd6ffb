"""Exact top-k ranking of the most shared content in an index.

Bounds are recounted in descending order of their upper bounds, until no other bucket can outrank the last
row. If one strategy cannot prove that, the next and slower one continues. A bucket's post count is also an
upper bound on its author count and its growth.
"""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import Any

from esdupe.common.time import millis_to_datetime
from esdupe.engine import Plan
from esdupe.errors import InputError
from esdupe.indices.mapped_fields import resolve_numeric_field
from esdupe.indices.summaries.bounds import Bounds
from esdupe.query.arguments import check_ranking_arguments, get_group_field, normalize_names
from esdupe.query.clauses import match_exists
from esdupe.query.context import IndexRef, SearchContext, create_context
from esdupe.query.curation.store import fetch_overlay
from esdupe.query.filters import Filter
from esdupe.query.ranking import upper_bounds
from esdupe.query.ranking.bucket_details import add_origins, fetch_rows
from esdupe.query.ranking.bucket_stats import (
    AUTHORS_PRECISION,
    BucketStats,
    estimate_author_error,
    fetch_author_counts,
    fetch_bucket_stats,
)
from esdupe.query.ranking.eligibility import (
    Minimums,
    count_muted_posts,
    fetch_post_counts,
    match_long_posts,
    resolve_minimums,
)
from esdupe.query.ranking.stories import StorySelection
from esdupe.query.ranking.story_sources import select_index_stories
from esdupe.query.ranking.summary_bounds import fetch_summary_bounds
from esdupe.query.results import By, Rank, Ranking
from esdupe.query.story_results import DEFAULT_STORY_DEPTH
from esdupe.schema.fields import AUTHOR, CLUSTER, KEY, TIME

DEFAULT_GROWTH_PERIOD = timedelta(days=1)
MIN_CANDIDATES = 200
MAX_CANDIDATES = 15_000
MAX_RECOUNT_BATCH_SIZE = 2_000
MIN_AUTHORS_PRECISION = 100
MAX_UNSCREENED_KEYS = 200


def rank_most_shared(
    index_ref: IndexRef,
    size: int,
    by: By,
    rank: Rank,
    engagement: str | Sequence[str] | None,
    min_count: int,
    min_words: int,
    min_authors: int,
    where: Filter | None,
    query: Any,
    depth: int = DEFAULT_STORY_DEPTH,
) -> Plan[Ranking]:
    engagement_names = normalize_names(engagement)
    check_ranking_arguments(size, by, rank, engagement_names)
    minimums = resolve_minimums(by, min_count, min_words, min_authors)
    stories = StorySelection(rank, size, depth, minimums) if by == "story" else None
    where = (where or Filter()).with_query(query)
    unfiltered_context = yield from create_context(index_ref)
    overlay = yield from fetch_overlay(unfiltered_context, "cluster" if stories else by)
    unfiltered_context = unfiltered_context.with_overlay(overlay)
    since, until = where.resolve_period()
    previous_context = None
    if rank == "growth":
        since, until = yield from _resolve_growth_period(unfiltered_context.with_filter(where), since, until)
        previous_since = since - min(until - since, since - datetime.min.replace(tzinfo=UTC))
        previous_context = unfiltered_context.with_filter(replace(where, since=previous_since, until=since))
    context = unfiltered_context.with_filter(replace(where, since=since, until=until))
    sum_fields = [resolve_numeric_field(context.layout, name) for name in engagement_names]

    counts = yield from fetch_post_counts(context, minimums.words)
    if counts.total and (rank == "authors" or minimums.authors):
        yield from _check_authors_exist(unfiltered_context)
    search = TopKSearch(context, get_group_field(by), rank, size, minimums, sum_fields, previous_context)
    if stories:
        search = TopKSearch(
            context, CLUSTER, stories.cluster_rank, stories.depth, stories.cluster_minimums, sum_fields, None
        )
    if counts.total > counts.short:
        yield from search.run(counts.total)
    top_buckets = search.top_buckets[:size]
    if stories:
        top_buckets = yield from select_index_stories(stories, search.top_buckets, context, previous_context)
    rows = yield from fetch_rows(context, search.field, top_buckets)
    rows = yield from add_origins(unfiltered_context, context, search.field, rows)
    ranking = Ranking(
        counts.total,
        search.is_exact(),
        rows,
        by,
        rank,
        counts.unenriched,
        since,
        until,
        too_short=max(counts.short - sum(stats.short_post_count for stats in top_buckets), 0),
        unmigrated=counts.unmigrated,
        muted=(yield from count_muted_posts(context, search.field)),
        corrections_unreadable=not context.overlay.is_readable,
    )
    return stories.build_ranking(ranking) if stories else ranking


def _check_authors_exist(context: SearchContext) -> Plan[None]:
    if not (yield from context.has_post_with(AUTHOR)):
        raise InputError(
            f"no post in {context.layout.name!r} has an author: index the posts with `fields.author`"
        )


def _resolve_growth_period(
    context: SearchContext, since: datetime | None, until: datetime | None
) -> Plan[tuple[datetime, datetime]]:
    """Default to the day before `until`, or if both are unset, to the day up to the newest matching post."""
    now = datetime.now(UTC)
    if until is None and since is None:
        results = yield from context.with_filter(Filter(until=now)).aggregate(
            {"time": {"max": {"field": TIME}}}
        )
        newest_time = results["time"]["value"]
        until = millis_to_datetime(None if newest_time is None else int(newest_time) + 1)
    until = until or max(now, since or now)
    return since or until - DEFAULT_GROWTH_PERIOD, until


@dataclass
class TopKSearch:
    """The state of one ranking. `top_buckets` holds the best `size` buckets so far, and the runner-up."""

    context: SearchContext
    field: str
    rank: Rank
    size: int
    minimums: Minimums
    sum_fields: Sequence[str]
    previous_context: SearchContext | None  # the previous period, if `rank` is "growth"
    top_buckets: list[BucketStats] = dataclasses.field(default_factory=list)
    recounted_keys: set[str] = dataclasses.field(default_factory=set)

    def run(self, post_count: int) -> Plan[None]:
        # A post without content has a cluster but no key, and shares nothing.
        context = self.context.with_queries(match_exists(KEY)) if self.field == CLUSTER else self.context
        score_fields = self.sum_fields if self.rank == "engagement" else ()
        sizes = sorted({min(max(MIN_CANDIDATES, 5 * self.size), MAX_CANDIDATES), MAX_CANDIDATES})
        if not score_fields and (yield from self._prove_by_summaries(context, sizes, post_count)):
            return
        for size in sizes:
            candidates = yield from (
                upper_bounds.find_by_sum(context, self.field, size, post_count, score_fields)
                if score_fields
                else upper_bounds.find_by_post_count(context, self.field, size, post_count)
            )
            if candidates and (yield from self._prove_ranking(candidates)):
                return
        after_key = None
        while True:
            scores, after_key = yield from upper_bounds.scan_buckets(
                context, self.field, self.minimums.posts, score_fields, after_key
            )
            yield from self._recount_candidates(Bounds(scores, math.inf))
            if after_key is None:
                return

    def is_exact(self) -> bool:
        if self.rank != "authors":
            return True
        return all(
            higher - estimate_author_error(higher) >= lower + estimate_author_error(lower)
            for higher, lower in pairwise(stats.author_count for stats in self.top_buckets)
        )

    @property
    def _max_excluded_score(self) -> float:
        """The upper bound at or below which a bucket cannot have `minimums.posts` posts."""
        return -math.inf if self.rank == "engagement" else self.minimums.posts - 1

    @property
    def _authors_precision(self) -> int:
        """A comparison with `minimums.authors` needs only a small sketch for each bucket, which is faster."""
        if self.rank == "authors":
            return AUTHORS_PRECISION
        precision = min(max(2 * self.minimums.authors, MIN_AUTHORS_PRECISION), AUTHORS_PRECISION)
        return precision if self.minimums.authors else 0

    def _prove_by_summaries(
        self, context: SearchContext, sizes: Sequence[int], post_count: int
    ) -> Plan[bool]:
        bounds = yield from fetch_summary_bounds(context, self.field, sizes[0], post_count)
        if bounds is None:
            return False
        for size in sizes:
            if (yield from self._prove_ranking((yield from bounds.list_leaders(size)))):
                return True
            # A narrow filter leaves the bounds far above the counts, and makes its own posts cheap to read.
            if self._can_enter_ranking(bounds.min_unlisted_bound) and 2 * post_count < bounds.post_count:
                break
        return False

    def _prove_ranking(self, candidates: Bounds) -> Plan[bool]:
        """Recount `candidates` unless that is futile. Return whether no other key can enter the ranking."""
        if self._can_prove_ranking(candidates):
            yield from self._recount_candidates(candidates)
            return not self._can_enter_ranking(candidates.unlisted)
        return False

    def _can_enter_ranking(self, upper_bound: float) -> bool:
        if upper_bound <= self._max_excluded_score:
            return False
        if len(self.top_buckets) < self.size:
            return True
        last_bucket = self.top_buckets[self.size - 1]
        error = estimate_author_error(last_bucket.author_count) if self.rank == "authors" else 0
        return upper_bound > last_bucket.get_score(self.rank) - error

    def _can_prove_ranking(self, candidates: Bounds) -> bool:
        unlisted_bound = candidates.unlisted
        higher_count = sum(bound >= unlisted_bound for bound in candidates.listed.values())
        return higher_count >= self.size or unlisted_bound <= self._max_excluded_score

    def _bound_rows(self, candidates: Bounds) -> dict[str, float]:
        """Convert the upper bounds of keys to those of the overlay's rows."""
        overlay, (key_bounds, unlisted_bound) = self.context.overlay, candidates
        bounds = {key: bound for key, bound in key_bounds.items() if key not in overlay.excluded_keys}
        for row_key, members in overlay.unmuted_merged.items():
            bounds[row_key] = sum(key_bounds.get(key, unlisted_bound) for key in members)
            # A post with two of the links counts once, so a negative value makes the sum too low.
            if self.rank == "engagement":
                bounds[row_key] = math.inf
        return bounds

    def _recount_candidates(self, candidates: Bounds) -> Plan[None]:
        bounds = self._bound_rows(candidates)
        pending_keys = sorted(bounds.keys() - self.recounted_keys, key=lambda key: (-bounds[key], key))
        batch_size = max(self.size + 4, 2 * len(self.recounted_keys))
        while keys := [
            key
            for key in pending_keys[: min(batch_size, MAX_RECOUNT_BATCH_SIZE)]
            if self._can_enter_ranking(bounds[key])
        ]:
            self.recounted_keys.update(keys)
            buckets = self.top_buckets + (yield from self._fetch_eligible_buckets(keys))
            self.top_buckets = sorted(buckets, key=lambda stats: stats.get_sort_key(self.rank))[
                : self.size + 1
            ]
            pending_keys, batch_size = pending_keys[len(keys) :], 3 * batch_size

    def _fetch_eligible_buckets(self, keys: list[str]) -> Plan[list[BucketStats]]:
        if self.minimums.authors and len(keys) > MAX_UNSCREENED_KEYS:
            # So many candidates mean that most of them have too few authors, and need no other statistics.
            counts = yield from fetch_author_counts(self.context, self.field, keys, self._authors_precision)
            keys = [key for key, count in counts.items() if count >= self.minimums.authors]
        min_words = self.minimums.words
        buckets = yield from fetch_bucket_stats(
            self.context,
            self.field,
            keys,
            authors_precision=self._authors_precision,
            long_post_query=match_long_posts(min_words, self.context.layout) if min_words else None,
            sum_fields=self.sum_fields,
        )
        buckets = list(filter(self.minimums.are_met_by, buckets))
        if self._authors_precision < AUTHORS_PRECISION:
            for stats in buckets:
                stats.author_count = 0  # `fetch_rows` counts them at full precision
        if self.previous_context is None or not buckets:
            return buckets
        keys = [stats.key for stats in buckets]
        previous_buckets = yield from fetch_bucket_stats(self.previous_context, self.field, keys)
        previous_counts = {stats.key: stats.post_count for stats in previous_buckets}
        for stats in buckets:
            stats.growth = stats.post_count - previous_counts.get(stats.key, 0)
        return [stats for stats in buckets if stats.get_score("growth") > 0]
