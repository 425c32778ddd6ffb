"""The result types of queries. `msgspec.json.encode` converts each to its JSON form. Ids are strings."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from esdupe.text.comparison_results import Comparison as Comparison
from esdupe.text.comparison_results import Span as Span

By = Literal["cluster", "key", "ngram_key", "link", "image", "story"]
CorrectionBy = Literal["cluster", "key", "ngram_key", "link", "image"]
Rank = Literal["posts", "authors", "engagement", "growth"]
Method = Literal["near", "simhash", "mlt", "fuzzy"]
Rerank = Literal["levenshtein", "ncd"]
Order = Literal["newest", "oldest"]

DEFAULT_MIN_WORDS = 4
MAX_MIN_WORDS = 100  # the stored word count is capped at this value
MAX_LABEL_LENGTH = 200
MAX_CORRECTED_KEYS = 1_000  # for each queried name and each `by`


@dataclass(frozen=True)
class Post:
    """One document.

    Attributes:
        id: The document id.
        index: The concrete index, or the file.
        text: The original text. Several text fields are joined with a newline.
        time: The publication time in UTC, if the post has one.
        author: The author, if the post has one.
        cluster: The cluster id, or None if the document is not enriched.
        links: The canonical form of each link in the text.
        image_clusters: The cluster ids of the post's images.
        document: The user's fields, without `dupe`.
        decoded_text: `text` without HTML tags and with its entities decoded, or None if that is the same.
    """

    id: str
    index: str
    text: str
    time: datetime | None
    author: str | None
    cluster: str | None
    links: list[str]
    image_clusters: list[str]
    document: dict[str, Any]
    decoded_text: str | None = None

    def get_display_text(self) -> str:
        """Return the plain text to show to a reader. Escape it before inserting it into HTML."""
        return self.text if self.decoded_text is None else self.decoded_text


@dataclass(frozen=True)
class Timeline:
    """A histogram of publication times.

    Attributes:
        start: The start of the first interval.
        step_seconds: The length of each interval.
        counts: The number of posts in each interval. Interval `i` starts at `start + i * step_seconds`.
    """

    start: datetime
    step_seconds: int
    counts: list[int]


@dataclass(frozen=True)
class Shared:
    """One row of a ranking: a text, key, link or image, and the matching posts that share it.

    Attributes:
        cluster: The cluster id, the key or the link.
        count: The number of posts.
        text: The text of `sample`, without HTML tags and with its entities decoded.
        authors: The number of distinct authors.
        authors_error: The maximum error of `authors`, which the server estimates if it is large.
        engagement: The sum of the `engagement` fields, or None if the query named none.
        growth: `count` minus the count in the previous period, or None unless ranked by growth.
        first_time: The earliest publication time, or None if no post has one.
        last_time: The latest publication time, or None if no post has one.
        timeline: The posts over time, with the same start and step in all rows of a ranking. None if no
            post in any row has a time.
        first: The earliest matching post.
        sample: The representative post: if possible, of a frequent variant, untruncated and not a retweet.
        single_author: Whether every post has an author, and it is the same one.
        origin: The post that started the row: its earliest post in the index or alias, whatever the filter.
        label: The label that an analyst gave the row, if any.
        members: All ids, keys or links of a merged row, starting with `cluster`. Empty for any other row.
    """

    cluster: str
    count: int
    text: str
    authors: int
    authors_error: int
    engagement: float | None
    growth: int | None
    first_time: datetime | None
    last_time: datetime | None
    timeline: Timeline | None
    first: Post
    sample: Post
    single_author: bool = False
    origin: Post | None = None
    label: str | None = None
    members: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Ranking:
    """The most shared content.

    Attributes:
        total: The number of matching posts, shared or not.
        exact: False if the order depends on estimated author counts whose error ranges overlap.
        clusters: The rows, highest ranked first.
        by: What the posts of a row share.
        rank: The metric that orders the rows.
        unenriched: How many of the `total` posts are not enriched, and so are in no row.
        since: The start of the counted period. Ranking by growth sets it if the filter does not.
        until: The end of the counted period. Ranking by growth sets it if the filter does not.
        too_short: How many of the `total` posts are in no row and have fewer than `min_words` words.
            Placeholders, and texts of only links or emoji, have none. 0 in a ranking of links or images.
        unmigrated: How many of the `total` posts are in stored format 1, to which `min_words` does not apply.
        muted: How many of the `total` posts belong to a muted row.
        corrections_unreadable: True if this user may not read the state index. Any mutes, labels and merges
            are then not applied.
    """

    total: int
    exact: bool
    clusters: list[Shared]
    by: By = "cluster"
    rank: Rank = "posts"
    unenriched: int = 0
    since: datetime | None = None
    until: datetime | None = None
    too_short: int = 0
    unmigrated: int = 0
    muted: int = 0
    corrections_unreadable: bool = False


@dataclass(frozen=True)
class Correction:
    """A row with what an analyst has done to it.

    Attributes:
        by: What the posts of the row share.
        cluster: The row's cluster id, key or link.
        muted: Whether rankings leave the row out.
        label: The row's label, if any.
        members: All ids, keys or links of a merged row, starting with `cluster`. Empty for any other row.
        count: The number of its posts in the index or alias.
        text: As `Shared.text`, or "" if all its posts are deleted.
    """

    by: CorrectionBy
    cluster: str
    muted: bool
    label: str | None
    members: list[str]
    count: int
    text: str


@dataclass(frozen=True)
class Variant:
    """The posts of a cluster whose normalised texts are equal.

    Attributes:
        variant: The variant id, for `Filter.within`.
        count: The number of posts.
        similarity: The similarity to the cluster's sample, from 0 to 1.
        spans: The decoded text of `post`, split so as to mark the words that the sample lacks.
        post: The earliest post that is not a retweet, or else the earliest post.
    """

    variant: str
    count: int
    similarity: float
    spans: list[Span]
    post: Post


@dataclass(frozen=True)
class Cluster:
    """One row of a ranking, with its variants.

    Attributes:
        summary: The row.
        variants: The most frequent variants, in descending order of count.
        other_posts: The number of posts that are in none of `variants`.
        muted: Whether an analyst has muted the row, so that rankings leave it out.
    """

    summary: Shared
    variants: list[Variant]
    other_posts: int
    muted: bool = False


@dataclass(frozen=True)
class Page:
    """One page of posts.

    Attributes:
        total: The number of matching posts on all pages.
        posts: The posts on this page.
        cursor: The cursor of the next page, or None on the last page.
    """

    total: int
    posts: list[Post]
    cursor: str | None


@dataclass(frozen=True)
class FacetValue:
    """One value of a field.

    Attributes:
        value: The value, as a string.
        count: The number of matching posts that have it.
    """

    value: str
    count: int


@dataclass(frozen=True)
class Facet:
    """The most frequent values of one field.

    Attributes:
        field: The field name.
        values: The values, in descending order of count.
        other: The number of occurrences of all unlisted values.
        error: The maximum amount by which a count is too low.
    """

    field: str
    values: list[FacetValue]
    other: int
    error: int


@dataclass(frozen=True)
class Match:
    """One hit of a search.

    Attributes:
        id: The id of `post`.
        text: The text of `post`.
        score: The similarity from 0 to 1, or Lucene's unbounded score for "mlt" and collapsed searches.
        post: The post.
        copies: The number of matching posts that this hit represents.
        distance: The Hamming distance in bits for "simhash", otherwise None.
    """

    id: str
    text: str
    score: float
    post: Post
    copies: int = 1
    distance: int | None = None


@dataclass(frozen=True)
class Matches:
    """The result of a search.

    Attributes:
        total: The number of matching posts, listed or not.
        complete: False if the search reached a limit, so that `total` is a lower bound.
        hits: The best matches, best first.
        note: Which limit was reached and how to avoid it, or why nothing could match.
    """

    total: int
    complete: bool
    hits: list[Match]
    note: str | None = None
