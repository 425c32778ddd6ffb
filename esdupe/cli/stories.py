"""The option and the output of `esdupe top --by story`."""

from dataclasses import replace
from typing import Annotated

from typer import Option

from esdupe.cli.output import print_notice
from esdupe.query.results import Ranking, Shared
from esdupe.query.story_results import Story, StoryRanking

MAX_LISTED_CLUSTERS = 5

StoryDepth = Annotated[int, Option(min=1, help="How many of the leading clusters --by story groups.")]


def expand_stories(ranking: Ranking) -> Ranking:
    """Follow each story of several clusters with its largest ones, as rows of the table."""
    rows: list[Shared] = []
    for row in ranking.clusters:
        if isinstance(row, Story) and len(row.clusters) > 1:
            rows.append(replace(row, cluster=f"{len(row.clusters):,} clusters", members=[]))
            rows += (replace(own, text=f"└ {own.text}") for own in row.clusters[:MAX_LISTED_CLUSTERS])
        else:
            rows.append(row.clusters[0] if isinstance(row, Story) else row)
    return replace(ranking, clusters=rows)


def print_story_summary(ranking: Ranking, as_json: bool) -> None:
    if not (isinstance(ranking, StoryRanking) and ranking.considered):
        return
    if ranking.complete:
        print_notice(f"all {ranking.considered:,} clusters were considered")
    else:
        print_notice(f"the {ranking.considered:,} leading clusters were considered (--depth)")
    sizes = (len(row.clusters) for row in ranking.clusters if isinstance(row, Story))
    if not as_json and max(sizes, default=0) > MAX_LISTED_CLUSTERS:
        print_notice(f"the {MAX_LISTED_CLUSTERS} largest clusters of each story are shown: --json has all")
