"""Prints the results of queries as tables."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any
lazy from zoneinfo import ZoneInfo

from esdupe.cli.output import highlight_differences, print_notice, print_table
from esdupe.query.results import Cluster, Correction, Facet, Matches, Ranking, Shared

MAX_TEXT_CHARACTERS = 280


def print_ranking(ranking: Ranking, timezone: str | None) -> None:
    """Omit the columns that are blank in every row."""
    getters: dict[str, Callable[[Shared], Any]] = {
        "Posts": lambda row: row.count,
        "Growth": lambda row: row.growth,
        "Authors": _format_authors,
        "Engagement": lambda row: _narrow_to_int(row.engagement),
        f"First ({timezone or UTC})": lambda row: _format_time(row.first_time, timezone),
    }
    if ranking.by == "link":
        getters["Link"] = lambda row: _format_subject(row, row.cluster)
    else:
        getters["Id"] = lambda row: row.cluster
        getters["Sample"] = lambda row: _format_subject(row, _truncate_text(row.text) or row.sample.id)
    columns = {header: list(map(getter, ranking.clusters)) for header, getter in getters.items()}
    if columns := {header: cells for header, cells in columns.items() if set(cells) - {None}}:
        print_table(list(columns), zip(*columns.values(), strict=True))


def print_ranking_summary(
    ranking: Ranking, min_count: int, min_words: int, min_authors: int, timezone: str | None
) -> None:
    summary, empty_reason = f"{ranking.total:,} posts", f"nothing is shared {min_count} times or more"
    if ranking.rank == "growth":
        since, until = _format_time(ranking.since, timezone), _format_time(ranking.until, timezone)
        summary, empty_reason = f"{summary} from {since} to {until} {timezone or UTC}", "nothing is growing"
    if min_authors > 1:
        empty_reason += f" among {min_authors:,} authors or more"
    if ranking.muted:
        empty_reason += ", except for what is muted"
    print_notice(summary if ranking.clusters else f"{summary}; {empty_reason}")
    if ranking.too_short:
        reason = f"fewer than {min_words} words (--min-words)" if min_words > 1 else "no words"
        print_notice(f"{ranking.too_short:,} of them are not ranked: placeholders, or texts with {reason}")
    if ranking.muted:
        print_notice(f"{ranking.muted:,} of them belong to muted rows: see `esdupe curate list`")
    if ranking.corrections_unreadable:
        print_notice("any mutes, labels and merges are not applied: this user may not read esdupe-state")
    if ranking.unmigrated:
        print_notice(
            f"{ranking.unmigrated:,} of them are in stored format 1, so short texts and placeholders "
            "among them are ranked: run `esdupe migrate`"
        )
    if ranking.unenriched:
        print_notice(
            f"{ranking.unenriched:,} of them are not enriched and not counted: run `esdupe backfill`"
        )
    if error := max((row.authors_error for row in ranking.clusters), default=0):
        order = "" if ranking.exact else "; their order is not certain"
        print_notice(f"numbers of authors marked ~ are estimates, within {error:,}{order}")


def print_cluster(cluster: Cluster, timezone: str | None) -> None:
    print_table(
        ["Posts", "Similarity", f"Time ({timezone or UTC})", "Author", "Text"],
        [
            (
                variant.count,
                variant.similarity,
                _format_time(variant.post.time, timezone),
                variant.post.author,
                highlight_differences(variant.spans),
            )
            for variant in cluster.variants
        ],
    )
    unlisted = f", {cluster.other_posts:,} of them in other variants" if cluster.other_posts else ""
    print_notice(f"{cluster.summary.count:,} posts{unlisted}")


def print_corrections(corrections: list[Correction]) -> None:
    rows = [
        (row.by, "yes" if row.muted else "no", row.count, _describe_correction(row)) for row in corrections
    ]
    print_table(["By", "Muted", "Posts", "Row"], rows)


def print_facets(facets: list[Facet]) -> None:
    rows = [(facet.field, entry.count, entry.value) for facet in facets for entry in facet.values]
    print_table(["Field", "Posts", "Value"], rows)


def print_matches(matches: Matches, timezone: str | None) -> None:
    if rows := [
        (
            hit.score,
            hit.copies,
            hit.id,
            _format_time(hit.post.time, timezone),
            _truncate_text(hit.post.get_display_text()),
        )
        for hit in matches.hits
    ]:
        print_table(["Score", "Posts", "Id", f"Time ({timezone or UTC})", "Text"], rows)


def _describe_correction(row: Correction) -> str:
    label = f" [{row.label}]" if row.label else ""
    return f"{' + '.join(row.members or [row.cluster])}{label} {_truncate_text(row.text)}"


def _format_subject(row: Shared, subject: str) -> str:
    """Only the last column wraps, so a label has no column of its own."""
    label = f"[{row.label}] " if row.label else ""
    return f"{label}{subject}" + (f" ({len(row.members)} merged)" if row.members else "")


def _format_authors(row: Shared) -> int | str | None:
    if row.single_author and row.count > 1:
        return "one account"
    return f"~{row.authors:,}" if row.authors_error else row.authors or None


def _format_time(time: datetime | None, timezone: str | None) -> str | None:
    if time is None:
        return None
    zone = ZoneInfo(timezone) if timezone else UTC
    # Converting a time at the edge of the years 1 to 9999 would overflow.
    return f"{time.astimezone(zone) if 1 < time.year < 9999 else time:%Y-%m-%d %H:%M}"


def _truncate_text(text: str) -> str:
    return text if len(text) <= MAX_TEXT_CHARACTERS else f"{text[:MAX_TEXT_CHARACTERS]}…"


def _narrow_to_int(number: float | None) -> float | None:
    return int(number) if number is not None and number.is_integer() else number
