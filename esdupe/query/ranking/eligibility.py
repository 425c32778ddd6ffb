"""The conditions that a bucket must meet to be ranked.

They apply to entire buckets, never to single posts, so a row has the same count in the ranking, in its
details and in its list of posts. A bucket of texts needs `min_words` words in at least half of its posts:
a few longer variants neither promote a short text or a placeholder, nor do a few shorter ones hide a text.
"""

from dataclasses import dataclass
from typing import NamedTuple

from esdupe.engine import Plan
from esdupe.errors import InputError
from esdupe.indices.metadata import Layout
from esdupe.query.arguments import check_range
from esdupe.query.clauses import (
    Json,
    match_all_of,
    match_any_of,
    match_exists,
    match_format_1_posts,
    match_none_of,
    match_terms,
)
from esdupe.query.context import SearchContext
from esdupe.query.hits import get_total_hits
from esdupe.query.ranking.bucket_stats import BucketStats
from esdupe.query.results import MAX_MIN_WORDS, By
from esdupe.schema.fields import CLUSTER, KEY, WORD_COUNT


@dataclass(frozen=True)
class Minimums:
    """The minimum numbers of posts, words and authors of a row. `words` and `authors` are 0 if unchecked."""

    posts: int
    words: int = 0
    authors: int = 0

    def are_met_by(self, stats: BucketStats) -> bool:
        return (
            stats.post_count >= self.posts
            and 2 * stats.short_post_count <= stats.post_count
            and stats.author_count >= self.authors
        )


class PostCounts(NamedTuple):
    """The numbers of matching posts. `short` and `unmigrated` are 0 unless words are checked."""

    total: int
    unenriched: int
    short: int
    unmigrated: int


def resolve_minimums(by: By, min_count: int, min_words: int, min_authors: int) -> Minimums:
    """Validate the arguments of a ranking. Texts always need one word, which placeholders do not have."""
    check_range("min_words", min_words, 0, MAX_MIN_WORDS)
    for parameter, value in (("min_count", min_count), ("min_authors", min_authors)):
        if value < 1:
            raise InputError(f"`{parameter}` must be at least 1, not {value}")
    return Minimums(
        posts=max(min_count, min_authors),
        words=0 if by in ("link", "image") else max(min_words, 1),
        authors=min_authors if min_authors > 1 else 0,
    )


def match_long_posts(min_words: int, layout: Layout | None = None) -> Json:
    """Match the posts with at least `min_words` words, and those of format 1, which have no word count."""
    word_query = {"range": {WORD_COUNT: {"gte": min_words}}}
    if layout and layout.is_current_format:
        return word_query
    return match_any_of([word_query, match_format_1_posts()])


def fetch_post_counts(context: SearchContext, min_words: int) -> Plan[PostCounts]:
    """Count only the rare kinds of posts: with a filter or with deletions, the server visits each match.

    The unenriched posts need their own request, as a negation in an aggregation visits every post.
    """
    unenriched_count = yield from context.with_queries(match_none_of(match_exists(CLUSTER))).count_posts()
    filters: Json = {}
    if min_words:
        filters["short"] = {"range": {WORD_COUNT: {"lt": min_words}}}
        if not context.layout.is_current_format:
            filters["unmigrated"] = match_format_1_posts()
            has_no_content = match_all_of(match_exists(CLUSTER), match_none_of(match_exists(KEY)))
            filters["short"] = match_any_of([filters["short"], has_no_content])
    aggs = {name: {"filters": {"filters": [query]}} for name, query in filters.items()}
    # Even an empty `aggs` makes the server visit every post.
    response = yield from context.search(
        {"size": 0, "track_total_hits": True} | ({"aggs": aggs} if aggs else {})
    )
    counts = {name: response["aggregations"][name]["buckets"][0]["doc_count"] for name in filters}
    total, short_count = get_total_hits(response), counts.get("short", 0)
    # A write between the requests can enrich or delete a post that was counted as unenriched.
    return PostCounts(
        total, min(unenriched_count, total - short_count), short_count, counts.get("unmigrated", 0)
    )


def count_muted_posts(context: SearchContext, field: str) -> Plan[int]:
    if not context.overlay.muted:
        return 0
    return (yield from context.with_queries(match_terms(field, context.overlay.muted)).count_posts())
