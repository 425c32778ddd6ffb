"""Upper bounds on post counts from the summaries plus their tail, which spare a ranking a full scan."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import batched

from esdupe.engine import Plan
from esdupe.indices.alias_filters import is_filtered
from esdupe.indices.metadata import IndexMetadata, build_read_params
from esdupe.indices.summaries import builder
from esdupe.indices.summaries.bounds import (
    Bounds,
    add_bounds,
    build_terms_agg,
    compute_count_bounds,
    tune_terms_agg,
)
from esdupe.indices.summaries.summary import compute_link_digest
from esdupe.query.clauses import Json, match_all_of, match_any_of, match_none_of, match_terms
from esdupe.query.context import SearchContext
from esdupe.query.hits import get_total_hits
from esdupe.query.ranking.upper_bounds import find_by_post_count
from esdupe.query.summary_cache import Snapshot
from esdupe.schema.fields import LINKS

MAX_WITNESSES_PER_REQUEST = 2_000
MAX_LINKS_PER_REQUEST = 30_000


@dataclass(frozen=True)
class SummaryBounds:
    """The bounds of one ranking. `summarized` is in descending order, and has digests in place of links."""

    context: SearchContext
    field: str
    snapshot: Snapshot
    summarized: Bounds
    tail: Bounds

    @property
    def min_unlisted_bound(self) -> float:
        """The bound that remains for the other keys, however many are listed."""
        return self.summarized.unlisted + self.tail.unlisted

    @property
    def post_count(self) -> int:
        """The number of summarised posts, whatever the filter."""
        return sum(part.post_count for summary in self.snapshot.summaries.values() for part in summary.parts)

    def list_leaders(self, size: int) -> Plan[Bounds]:
        """List the leading `size` keys of the summaries, and those of the tail."""
        leaders = self.summarized.truncate(size)
        all_bounds, unlisted = self.summarized
        if self.field == LINKS:
            leaders = yield from self._resolve_digests(leaders)
        # A key of the tail keeps its own summarised bound, which may be far below those of the leaders.
        tail_keys = {
            key: all_bounds.get(compute_link_digest(key) if self.field == LINKS else key, unlisted)
            for key in self.tail.listed
        }
        return add_bounds([Bounds(tail_keys | leaders.listed, leaders.unlisted), self.tail])

    def _resolve_digests(self, leaders: Bounds) -> Plan[Bounds]:
        """Read the links from their witnesses. A link that this user cannot read counts as unlisted."""
        links = self.snapshot.links
        known_links = {compute_link_digest(link): link for link in self.tail.listed}
        if digests := leaders.listed.keys() - links.keys():
            known_links |= yield from self._fetch_links(digests)
            links |= {digest: known_links.get(digest) for digest in digests}
        listed, unlisted = {}, leaders.unlisted
        for digest, bound in leaders.listed.items():
            if link := links[digest] or known_links.get(digest):
                listed[link] = bound
            else:
                unlisted = max(unlisted, bound)
        return Bounds(listed, unlisted)

    def _fetch_links(self, digests: set[str]) -> Plan[dict[str, str]]:
        seq_nos = {
            seq_no
            for summary in self.snapshot.summaries.values()
            for part in summary.parts
            for digest in digests & part.witnesses.keys()
            for seq_no in part.witnesses[digest]
        }
        # A sequence number matches a post in every shard. The digests select the right links.
        indices = [
            index.name for index in self.context.layout.indices if index.uuid in self.snapshot.summaries
        ]
        aggs = {"links": {"terms": {"field": LINKS, "size": MAX_LINKS_PER_REQUEST, "execution_hint": "map"}}}
        links: dict[str, str] = {}
        for batch in batched(seq_nos, MAX_WITNESSES_PER_REQUEST):
            query = match_all_of(match_terms("_index", indices), match_terms("_seq_no", batch))
            results = yield from replace(self.context, filter_query=query).aggregate(aggs)
            links |= {compute_link_digest(item["key"]): item["key"] for item in results["links"]["buckets"]}
        return links


def fetch_summary_bounds(
    context: SearchContext, field: str, size: int, post_count: int
) -> Plan[SummaryBounds | None]:
    """Return None if no summary applies, or the `post_count` matching posts are as cheap as a tail."""
    layout = context.layout
    # The requests that recount a summary's keys would show a tenant those of the other tenants.
    indices = [
        index for index in builder.select_indices(layout.indices, field) if not is_filtered(layout, index)
    ]
    if not indices or post_count <= builder.MAX_TAIL_POSTS:
        return None
    cache = context.index_ref.get_summary_cache(field)
    snapshot = yield from cache.load_snapshot(indices)
    tail = yield from _aggregate_short_tail(context, field, size, indices, snapshot)
    if tail is None and cache.is_renewal_due():
        snapshot = yield from cache.renew_snapshot(indices, (yield from context.index_ref.is_opensearch()))
        tail = yield from _aggregate_short_tail(context, field, size, indices, snapshot)
    if tail is None:
        tail_query = _match_tail(indices, snapshot)
        tail_context = context.with_queries(tail_query)
        tail_count = (yield from tail_context.count_posts()) if tail_query else post_count
        cache.record_long_tail(tail_count)
        if not tail_query:
            return None
        tail = yield from find_by_post_count(tail_context, field, size, tail_count)
    return SummaryBounds(context, field, snapshot, snapshot.sum_bounds(context.period), tail)


def _aggregate_short_tail(
    context: SearchContext, field: str, size: int, indices: Sequence[IndexMetadata], snapshot: Snapshot
) -> Plan[Bounds | None]:
    """Return None if a shard's tail is long. `terminate_after` also makes each shard truncate only once."""
    if not (tail_query := _match_tail(indices, snapshot)):
        return None
    body = {
        "size": 0,
        "aggs": {"keys": tune_terms_agg(build_terms_agg(field, size), 0)},
        "terminate_after": builder.MAX_TAIL_POSTS,
        "track_total_hits": True,
    }
    response = yield from context.with_queries(tail_query).search(body, build_read_params(indices))
    if get_total_hits(response) >= builder.MAX_TAIL_POSTS:
        return None
    return compute_count_bounds(response["aggregations"]["keys"])


def _match_tail(indices: Sequence[IndexMetadata], snapshot: Snapshot) -> Json | None:
    """Match the posts after each checkpoint, and all posts of other indices. None stands for all posts."""
    checkpoints = {
        index.name: summary.checkpoint
        for index in indices
        if (summary := snapshot.summaries[index.uuid]).parts
    }
    if not checkpoints:
        return None
    index_queries = [
        match_all_of({"term": {"_index": name}}, {"range": {"_seq_no": {"gt": checkpoint}}})
        for name, checkpoint in checkpoints.items()
    ]
    return match_any_of([*index_queries, match_none_of(match_terms("_index", checkpoints))])
