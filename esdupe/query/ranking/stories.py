"""Ranking by story: groups the leading clusters, and combines their statistics and their rows.

Each post is in one cluster, so all statistics of a story are sums, except the number of distinct authors.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from esdupe.config import Profile
from esdupe.query.arguments import MAX_RESULT_WINDOW, check_range
from esdupe.query.curation.overlay import Overlay
from esdupe.query.ranking.bucket_stats import BucketStats
from esdupe.query.ranking.eligibility import Minimums
from esdupe.query.results import Post, Rank, Ranking, Shared
from esdupe.query.story_results import STORY_ID_SEPARATOR, Story, StoryRanking
lazy from esdupe.clusters.stories import assign_story_labels


@dataclass
class StoryStats(BucketStats):
    """`key` is the story's id."""

    clusters: list[BucketStats] = field(default_factory=list)
    author_error: int = 0

    @property
    def members(self) -> list[str]:
        return self.key.split(STORY_ID_SEPARATOR)


@dataclass
class StorySelection:
    """The state of one ranking by story. After `select_top_stories`, `stories` holds the rows."""

    rank: Rank
    size: int
    depth: int
    minimums: Minimums
    stories: list[StoryStats] = field(default_factory=list)
    considered_count: int = 0
    is_complete: bool = True
    is_exact: bool = True

    def __post_init__(self) -> None:
        check_range("depth", self.depth, 1, MAX_RESULT_WINDOW)
        self.depth = max(self.depth, self.size)

    @property
    def cluster_rank(self) -> Rank:
        """Choosing by growth would hide the shrinking clusters of a story, and so overstate its growth."""
        return "engagement" if self.rank == "engagement" else "posts"

    @property
    def cluster_minimums(self) -> Minimums:
        """A campaign may reword every post, so only entire stories need the minimum posts and authors."""
        return Minimums(1, self.minimums.words)

    @property
    def needs_all_author_counts(self) -> bool:
        return self.rank == "authors" or bool(self.minimums.authors)

    @property
    def cluster_buckets(self) -> list[BucketStats]:
        return [stats for story in self.stories for stats in story.clusters]

    def select_clusters(self, top_buckets: Sequence[BucketStats]) -> Sequence[BucketStats]:
        self.is_complete = len(top_buckets) < self.depth
        self.considered_count = min(len(top_buckets), self.depth)
        return top_buckets[: self.depth]

    def group_clusters(
        self, buckets: Sequence[BucketStats], texts: Sequence[str], profile: Profile, overlay: Overlay
    ) -> None:
        groups = defaultdict(list)
        for label, stats in zip(assign_story_labels(texts, profile), buckets, strict=True):
            groups[label].append(stats)
        stories = (combine_stats(group, overlay) for group in groups.values())
        self.stories = [story for story in stories if story.post_count >= self.minimums.posts]

    def select_top_stories(self) -> None:
        stories = [story for story in self.stories if self.minimums.are_met_by(story)]
        if self.rank == "growth":
            stories = [story for story in stories if story.get_score("growth") > 0]
        stories.sort(key=lambda story: story.get_sort_key(self.rank))
        self.stories = stories[: self.size]
        self.is_exact = self.rank != "authors" or all(
            higher.author_count - higher.author_error >= lower.author_count + lower.author_error
            for higher, lower in zip(self.stories, stories[1:], strict=False)
        )

    def build_ranking(self, ranking: Ranking) -> StoryRanking:
        """`ranking` has a row for each of `cluster_buckets`."""
        rows_by_key = {row.cluster: row for row in ranking.clusters}
        stories: list[Shared] = [row for story in self.stories if (row := build_story(story, rows_by_key))]
        attributes = vars(replace(ranking, clusters=stories, exact=self.is_exact))
        return StoryRanking(**attributes, considered=self.considered_count, complete=self.is_complete)


def combine_stats(buckets: Iterable[BucketStats], overlay: Overlay) -> StoryStats:
    """The result has no author count and no times."""
    clusters = sorted(buckets, key=lambda stats: stats.get_sort_key("posts"))
    return StoryStats(
        STORY_ID_SEPARATOR.join(member for stats in clusters for member in overlay.get_members(stats.key)),
        sum(stats.post_count for stats in clusters),
        None,
        None,
        engagement=_sum_optional(stats.engagement for stats in clusters),
        growth=_sum_optional(stats.growth for stats in clusters),
        clusters=clusters,
    )


def build_story(story: StoryStats, rows_by_key: Mapping[str, Shared]) -> Story | None:
    """Return None if all posts of the story have been deleted meanwhile."""
    rows = [rows_by_key[stats.key] for stats in story.clusters if stats.key in rows_by_key]
    if not rows:
        return None
    if len(story.clusters) == 1 and not story.author_count:  # only its row has counted the authors
        story = replace(story, author_count=rows[0].authors, author_error=rows[0].authors_error)
    timeline = rows[0].timeline
    step_counts = zip(*(row.timeline.counts for row in rows if row.timeline), strict=True)
    summary = replace(
        rows[0],
        cluster=story.key,
        count=sum(row.count for row in rows),
        authors=story.author_count,
        authors_error=story.author_error,
        engagement=_sum_optional(row.engagement for row in rows),
        growth=_sum_optional(row.growth for row in rows),
        first_time=min((row.first_time for row in rows if row.first_time), default=None),
        last_time=max((row.last_time for row in rows if row.last_time), default=None),
        timeline=timeline and replace(timeline, counts=list(map(sum, step_counts))),
        first=min((row.first for row in rows), key=_get_sort_time),
        single_author=story.author_count == 1 and all(row.single_author for row in rows),
        origin=min((row.origin or row.first for row in rows), key=_get_sort_time),
        label=next((row.label for row in rows if row.label), None),
        members=story.members,
    )
    return Story(**vars(summary), clusters=rows)


def _sum_optional[Number: (int, float)](values: Iterable[Number | None]) -> Number | None:
    numbers = [value for value in values if value is not None]
    return sum(numbers) if numbers else None


def _get_sort_time(post: Post) -> datetime:
    return post.time or datetime.max.replace(tzinfo=UTC)
