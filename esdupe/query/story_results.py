"""The result types of a ranking by story, and the format of a story's id."""

from dataclasses import dataclass

from esdupe.query.results import Ranking, Shared

DEFAULT_STORY_DEPTH = 2000
STORY_ID_SEPARATOR = ","


@dataclass(frozen=True, kw_only=True)
class Story(Shared):
    """One row of a ranking by story. It has all attributes of `Shared`, counted over its `clusters`.

    `members` has their ids, and `cluster` the same ids joined with commas. `text` and `sample` are those of
    the first cluster, and `label` is that of the first cluster that has one.

    Attributes:
        clusters: The clusters that tell the story, the one with the most posts first.
    """

    clusters: list[Shared]


@dataclass(frozen=True, kw_only=True)
class StoryRanking(Ranking):
    """The most shared stories. It has all attributes of `Ranking`, and each row is a `Story`.

    Attributes:
        considered: How many of the leading clusters were grouped into stories.
        complete: True if fewer than `depth` clusters could be ranked, so that none was left out.
    """

    considered: int
    complete: bool
