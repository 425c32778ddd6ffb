"""The request models of the routes. None accepts query DSL, which could read other indices."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from esdupe import Index
from esdupe.errors import InputError
from esdupe.query import Filter, parse_facets
from esdupe.query.arguments import MAX_RESULT_WINDOW
from esdupe.query.export import ExportKind
from esdupe.query.results import DEFAULT_MIN_WORDS, MAX_MIN_WORDS, By, Method, Order, Rank, Rerank
from esdupe.query.story_results import DEFAULT_STORY_DEPTH

MAX_RESULT_SIZE = 1_000
MAX_SIMILAR_TEXT_LENGTH = 2_000_000
MAX_COMPARE_TEXT_LENGTH = 100_000  # the edit distance takes quadratic time

ResultSize = Annotated[int, Field(ge=1, le=MAX_RESULT_SIZE, description="The maximum number of results.")]
GroupBy = Annotated[By, Field(description="Group posts by text cluster, story, link or image cluster.")]
EngagementFields = Annotated[
    list[str], Field(max_length=20, description="Numeric fields to sum for each row.")
]
CompareText = Annotated[str, Field(max_length=MAX_COMPARE_TEXT_LENGTH)]
_TIME_FORMATS = "ISO 8601, epoch milliseconds, or an age such as 24h or 7d."


class StrictModel(BaseModel):
    # Unknown parameters are errors: a misspelled filter must not return the unfiltered result.
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class FilterRequest(StrictModel):
    """The filter parameters that most routes accept."""

    q: str = Field("", description="Search words. A post must contain all of them.")
    syntax: bool = Field(False, description="Parse `q` as Lucene query string syntax.")
    since: str | None = Field(None, description=f"The start time, inclusive: {_TIME_FORMATS}")
    until: str | None = Field(None, description=f"The end time, exclusive: {_TIME_FORMATS}")
    facet: list[str] = Field(
        [], max_length=1_000, description="FIELD=VALUE. A post must match one of the values for each field."
    )
    as_of: str | None = Field(
        None,
        exclude_if=lambda mark: mark is None,
        description="A `mark` from /api/mark. Posts that arrived after it are left out.",
    )

    def build_filter(self) -> Filter:
        facets = parse_facets(self.facet)
        where = Filter(text=self.q, since=self.since, until=self.until, facets=facets, syntax=self.syntax)
        return where.as_of(self.as_of) if self.as_of else where


class ClusterFilterRequest(FilterRequest):
    """A filter that can also select one cluster or variant."""

    cluster: str | None = Field(None, description="Match only the posts of this cluster.")
    by: GroupBy = "cluster"
    variant: str | None = Field(None, description="Match only this variant of `cluster`.")

    def build_row_filter(self, index: Index) -> Filter:
        """Restrict `build_filter()` to the row, with every cluster that is merged into it."""
        if self.cluster is None:
            if self.variant is not None:
                raise InputError("`variant` requires `cluster`; pass both")
            return self.build_filter()
        keys = self.cluster if self.by == "story" else index.fetch_row_members(self.cluster, by=self.by)
        return self.build_filter().within(keys, by=self.by, variant=self.variant)


class MostSharedRequest(FilterRequest):
    size: ResultSize = 20
    by: GroupBy = "cluster"
    rank: Rank = Field("posts", description="The metric to sort the clusters by.")
    engagement: EngagementFields = []
    min_count: int = Field(2, ge=1, description="The minimum number of matching posts in a cluster.")
    min_words: int = Field(
        DEFAULT_MIN_WORDS,
        ge=0,
        le=MAX_MIN_WORDS,
        description="The number of distinct words that at least half of a text cluster's posts need.",
    )
    min_authors: int = Field(
        1, ge=1, description="The minimum number of authors in a cluster. 1 also keeps those without authors."
    )
    depth: int = Field(
        DEFAULT_STORY_DEPTH, ge=1, description="How many of the leading clusters are grouped into stories."
    )


class ClusterRequest(FilterRequest):
    id: str = Field(description="The `cluster` value of a ranking entry.")
    by: GroupBy = "cluster"
    variants: ResultSize = 20
    engagement: EngagementFields = []


class PostsRequest(ClusterFilterRequest):
    size: ResultSize = 20
    order: Order = "newest"
    cursor: str | None = Field(
        None, description="The `cursor` of the previous page. The other parameters must not change."
    )


class FacetsRequest(ClusterFilterRequest):
    field: list[str] = Field(
        [], max_length=100, description="The keyword fields to count. Defaults to the index's facet fields."
    )
    size: ResultSize = 10


class NewPostsRequest(ClusterFilterRequest):
    mark: str = Field(description="The `mark` returned by /api/mark.")


class SimilarOptions(StrictModel):
    """A similarity search."""

    text: str | None = Field(
        None, max_length=MAX_SIMILAR_TEXT_LENGTH, description="The query text. Pass either `text` or `id`."
    )
    id: str | None = Field(None, description="The id of a post whose text is the query.")
    method: Method = "near"
    threshold: float | None = Field(None, ge=0, le=1, description="The minimum similarity, for `near`.")
    radius: int = Field(3, ge=0, le=64, description="The maximum Hamming distance, for `simhash`.")


class SimilarRequest(SimilarOptions, FilterRequest):
    """A similarity search and its filter."""

    size: int = Field(20, ge=1, le=MAX_RESULT_WINDOW, description="The maximum number of hits.")
    rerank: Rerank | None = Field(None, description="Sort the hits by this measure instead.")
    distinct: bool = Field(False, description="Return one hit for posts with the same normalised text.")


class CompareRequest(StrictModel):
    """The two texts to compare."""

    a: CompareText
    b: CompareText


class ExportRequest(ClusterFilterRequest):
    """The filter, content and file format of an export."""

    what: ExportKind = "posts"
    format: Literal["csv", "xlsx", "jsonl", "parquet"] = "csv"
    timezone: str | None = Field(
        None,
        exclude_if=lambda name: name is None,
        description="The IANA time zone of the dates in xlsx, and of times that name none. Defaults to UTC.",
    )
    similar: SimilarOptions | None = Field(
        None,
        exclude_if=lambda options: options is None,
        description=f"Export only the hits of this search: the best {MAX_RESULT_WINDOW:,} at most.",
    )
