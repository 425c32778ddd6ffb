"""What a report says, in words for a reader who does not know esdupe. All formats share it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any

from esdupe.query.filters import Filter
from esdupe.query.results import Ranking, Shared, Timeline
from esdupe.query.story_results import StoryRanking

_SUBJECTS = {"link": "links", "image": "images", "story": "stories"}
_RANK_DESCRIPTIONS = {
    "posts": "Number of posts",
    "authors": "Number of distinct authors",
    "engagement": "Engagement",
    "growth": "Growth: the number of posts minus that in the equally long period before",
}
_UNIT_SECONDS = {"week": 604_800, "day": 86_400, "hour": 3600, "minute": 60}


@dataclass(frozen=True)
class ReportRow:
    """One row, with its times in the reader's zone."""

    rank: int
    label: str | None
    link: str | None
    text: str
    posts: int
    growth: int | None
    authors: int | None
    engagement: float | None
    started_by: str | None
    started: datetime | None
    latest: datetime | None
    shared: Shared


COLUMN_HEADERS = {
    "rank": "Rank",
    "label": "Label",
    "link": "Link",
    "text": "Text",
    "posts": "Posts",
    "growth": "Growth",
    "authors": "Authors",
    "engagement": "Engagement",
    "started_by": "Started by",
    "started": "Started",
    "latest": "Latest post",
}


@dataclass(frozen=True)
class ReportContent:
    """`step_starts` has the start of each interval of the timelines, and is empty if no post has a time."""

    title: str
    ranking: Ranking
    rows: list[ReportRow]
    facts: dict[str, str]
    notes: list[str]
    zone: tzinfo
    step_starts: list[datetime]
    step_name: str

    def list_filled_columns(self) -> list[str]:
        """Return the keys of `COLUMN_HEADERS` that have a value in some row."""
        return [
            name
            for name in COLUMN_HEADERS
            if name in ("rank", "text", "posts") or any(getattr(row, name) is not None for row in self.rows)
        ]


def build_content(
    ranking: Ranking, title: str | None, source: str, where: Filter, engagement: Sequence[str], zone: tzinfo
) -> ReportContent:
    def localize_time(time: datetime | None) -> datetime | None:
        # Converting a time at the edge of the years 1 to 9999 would overflow.
        return time.astimezone(zone) if time and 1 < time.year < 9999 else time

    rows = [_build_row(rank, row, ranking, localize_time) for rank, row in enumerate(ranking.clusters, 1)]
    timeline = next((row.timeline for row in ranking.clusters if row.timeline), None)
    facts = {
        "Source": source,
        "Period": _describe_period(localize_time(ranking.since), localize_time(ranking.until)),
        "Search": where.text.strip(),
        "Filters": "; ".join(_describe_filters(where)),
        "Posts analysed": f"{ranking.total:,}",
        "Ranked by": _RANK_DESCRIPTIONS[ranking.rank],
        "Engagement": engagement and f"The sum of {', '.join(engagement)}",
        "Time zone": str(zone),
        "Created": format_time(datetime.now(zone)),
    }
    return ReportContent(
        title or f"Most shared {_SUBJECTS.get(ranking.by, 'texts')}",
        ranking,
        rows,
        {name: str(value) for name, value in facts.items() if value},
        list(_iter_notes(ranking)),
        zone,
        [localize_time(time) or time for time in _list_step_starts(timeline)] if timeline else [],
        _describe_step(timeline.step_seconds) if timeline else "",
    )


def format_time(time: datetime) -> str:
    return f"{time.date()} {time:%H:%M}"


def _build_row(
    rank: int, row: Shared, ranking: Ranking, localize_time: Callable[[datetime | None], datetime | None]
) -> ReportRow:
    origin, engagement = row.origin or row.first, row.engagement
    return ReportRow(
        rank=rank,
        label=row.label,
        link="\n".join(row.members or [row.cluster]) if ranking.by == "link" else None,
        text=row.text or (row.sample.id if ranking.by == "image" else ""),
        posts=row.count,
        growth=row.growth,
        authors=row.authors or None,
        engagement=int(engagement) if engagement is not None and engagement.is_integer() else engagement,
        # Without a time, the first post is only the first to be indexed.
        started_by=origin.author if origin.time else None,
        started=localize_time(origin.time),
        latest=localize_time(row.last_time),
        shared=row,
    )


def _list_step_starts(timeline: Timeline) -> list[datetime]:
    start, step = timeline.start.astimezone(UTC), timedelta(seconds=timeline.step_seconds)
    return [start + position * step for position in range(len(timeline.counts))]


def _describe_step(seconds: int) -> str:
    unit = next(unit for unit, unit_seconds in _UNIT_SECONDS.items() if seconds % unit_seconds == 0)
    count = seconds // _UNIT_SECONDS[unit]
    return f"{count:,} {unit}s" if count > 1 else f"1 {unit}"


def _describe_period(since: datetime | None, until: datetime | None) -> str:
    if since and until:
        return f"{format_time(since)} to {format_time(until)}"
    if since:
        return f"Since {format_time(since)}"
    return f"Before {format_time(until)}" if until else "All time"


def _describe_filters(where: Filter) -> Iterator[str]:
    for name, value in where.facets.items():
        values: Any = value if isinstance(value, list | tuple | set | frozenset) else [value]
        yield f"{name}: {' or '.join(map(str, values))}"
    if where.query:
        yield "a custom query"


def _iter_notes(ranking: Ranking) -> Iterator[str]:
    if ranking.corrections_unreadable:
        yield "Any mutes, labels and merges are not applied, because this user has no access to them."
    if any(row.first_time for row in ranking.clusters):
        yield "“Started” is the earliest post in the source, even if it is outside the period or the search."
    if ranking.by == "cluster" and ranking.clusters:
        yield "A row counts a text together with its lightly edited copies."
    if isinstance(ranking, StoryRanking):
        yield f"A row counts the texts that tell one story, among the {ranking.considered:,} leading texts."
    if error := max((row.authors_error for row in ranking.clusters), default=0):
        order = "" if ranking.exact else " The order of the rows is therefore not certain."
        yield f"Numbers of authors marked ~ are estimates, within {error:,}.{order}"
    omissions = {
        "too short or without text": ranking.too_short,
        "muted by an analyst": ranking.muted,
        "not yet processed": ranking.unenriched,
    }
    if counts := [f"{count:,} {reason}" for reason, count in omissions.items() if count]:
        yield f"Posts that are not ranked: {', '.join(counts)}."
