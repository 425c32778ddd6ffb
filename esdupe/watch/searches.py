"""The searches of a watch. Each is limited to given keys or sequence numbers, and to a time range."""

from collections.abc import Sequence

from esdupe.engine import Hit, Plan
from esdupe.errors import InputError
from esdupe.query.arguments import get_group_field
from esdupe.query.clauses import Json, build_sort, match_documents, match_exists, match_terms
from esdupe.query.context import SearchContext
from esdupe.query.hits import build_post, get_doc_value, get_hits
from esdupe.query.ranking.bucket_stats import AUTHORS_PRECISION, estimate_author_error, fetch_bucket_stats
from esdupe.query.ranking.eligibility import match_long_posts, resolve_minimums
from esdupe.schema.fields import AUTHOR, CLUSTER, KEY, TIME
from esdupe.watch.bursts import TimedPost
from esdupe.watch.rule import MAX_WINDOW_POSTS, Rule

_TIME_DOC_VALUE = {"field": TIME, "format": "epoch_millis"}


def check_index(context: SearchContext, rule: Rule) -> Plan[None]:
    """Refuse an index in which `rule` could never alert. `context` must have no filter."""
    name = context.layout.name
    if not all(index.has_seq_nos for index in context.layout.enriched_indices):
        raise InputError(f"{name!r} has no sequence numbers, by which a watch finds the new posts")
    if rule.by == "image" and not context.config.image_checksum:
        raise InputError(f"{name!r} has no image hashes: index the posts with `fields.image`")
    if not (yield from context.has_post_with(CLUSTER)):
        return
    if not (yield from context.has_post_with(TIME)):
        raise InputError(f"no post in {name!r} has a time: index the posts with `fields.time`")
    if rule.min_authors > 1 and not (yield from context.has_post_with(AUTHOR)):
        raise InputError(f"no post in {name!r} has an author: index the posts with `fields.author`")


def limit_period(context: SearchContext, first_time: int, last_time: int) -> SearchContext:
    """Both bounds are inclusive epoch milliseconds."""
    bounds = {"gte": first_time, "lte": last_time, "format": "epoch_millis"}
    return context.with_queries({"range": {TIME: bounds}})


def build_feed_body(context: SearchContext, rule: Rule) -> Json:
    """Select the keys and the time of each changed post."""
    field = get_group_field(rule.by)
    query = context.with_queries(match_exists(field)).filter_query
    return {"query": query, "_source": False, "docvalue_fields": [field, _TIME_DOC_VALUE]}


def get_hit_time(hit: Hit) -> int:
    return int(hit.fields[TIME][0])


def select_candidates(context: SearchContext, rule: Rule, row_keys: Sequence[str]) -> Plan[list[str]]:
    """Keep the rows that reach the minimums in the entire period of `context`, as any burst in it must."""
    field, minimums = get_group_field(rule.by), resolve_minimums(rule.by, 1, rule.min_words, rule.min_authors)
    buckets = yield from fetch_bucket_stats(context, field, row_keys)
    # Most rows have one post, so authors and words are counted in a second request.
    buckets = yield from fetch_bucket_stats(
        context,
        field,
        [stats.key for stats in buckets if stats.post_count >= rule.min_post_count],
        authors_precision=AUTHORS_PRECISION if minimums.authors else 0,
        long_post_query=match_long_posts(minimums.words, context.layout) if minimums.words else None,
    )
    for stats in buckets:
        stats.author_count += estimate_author_error(stats.author_count)
    return [stats.key for stats in buckets if minimums.are_met_by(stats)]


def fetch_timed_posts(context: SearchContext, rule: Rule, keys: Sequence[str]) -> Plan[list[TimedPost]]:
    """Return the newest posts that have any of `keys`, oldest first."""
    field = get_group_field(rule.by)
    body = {
        "size": MAX_WINDOW_POSTS,
        "sort": [build_sort(TIME, "desc")],
        "_source": False,
        "docvalue_fields": [AUTHOR, KEY, field],
    }
    response = yield from context.with_queries(match_terms(field, keys)).search(body)
    return [
        TimedPost(
            hit["sort"][0],
            get_doc_value(hit, AUTHOR),
            hit["fields"][field],
            _get_anchor(hit, rule),
            hit["_index"],
            hit["_id"],
        )
        for hit in reversed(get_hits(response))
    ]


def fetch_post_text(context: SearchContext, index: str, id: str) -> Plan[str]:
    """Return "" if the post no longer matches."""
    hits = get_hits((yield from context.with_queries(match_documents(index, [id])).search({"size": 1})))
    return build_post(hits[0], context.config.fields).get_display_text() if hits else ""


def _get_anchor(hit: Json, rule: Rule) -> str | None:
    """A link never changes, and so needs none."""
    return {"cluster": get_doc_value(hit, KEY), "image": hit["_id"]}.get(rule.by)
