"""The network of the collected shares, and the posts behind one of its edges."""

from typing import NamedTuple

import numpy as np

from esdupe.common.time import millis_to_datetime
from esdupe.coordination import pairing
from esdupe.coordination.criteria import MAX_EDGES, Criteria
from esdupe.coordination.groups import ObjectSummary, build_groups, describe_objects
from esdupe.coordination.pairing import POST_PAIRS, SOURCE, TARGET, WEIGHT, Integers
from esdupe.coordination.results import Coordination, Edge, EdgePosts, Excluded, PairedPosts
from esdupe.coordination.shares import ShareCollector, Shares
from esdupe.coordination.time_precision import DAY_MILLIS, check_times_of_day
from esdupe.errors import InputError
from esdupe.query.arguments import MAX_RESULT_WINDOW, check_range
from esdupe.query.results import Post

MAX_LISTED_VIRAL_OBJECTS = 20


class _Screening(NamedTuple):
    shares: Shares  # those of the objects that are shared and not viral
    viral_objects: list[ObjectSummary]
    viral_post_count: int


def build_network(collector: ShareCollector, size: int | None, timezone: str | None) -> Coordination:
    """List at most `size` edges and `size` groups. `timezone` is the zone of times that named none."""
    shares, total, excluded_counts = collector.build_shares()
    if collector.criteria.window_millis < DAY_MILLIS:
        check_times_of_day(shares.times, timezone)
    shares, viral_objects, viral_post_count = _screen_objects(shares, collector)
    shares, names = _renumber_accounts(shares, list(collector.account_numbers))
    edges, paired_shares = _pair_accounts(
        shares, len(names), collector.criteria, collector.criteria.min_weight
    )
    groups, group_ids = build_groups(edges, paired_shares, names, collector, size)
    order = np.lexsort((edges[:, TARGET], edges[:, SOURCE], -edges[:, POST_PAIRS], -edges[:, WEIGHT]))[:size]
    rows = zip(*edges[order].T.tolist(), group_ids[edges[order, SOURCE]].tolist(), strict=True)
    return Coordination(
        total=total,
        account_count=int(np.count_nonzero(group_ids)),
        edge_count=len(edges),
        group_count=int(group_ids.max(initial=0)),
        viral_count=len(viral_objects),
        excluded=Excluded(**excluded_counts, viral=viral_post_count),
        edges=[
            Edge(names[source], names[target], weight, pairs, group, *map(millis_to_datetime, (first, last)))
            for source, target, weight, pairs, first, last, group in rows
        ],
        groups=groups,
        viral=describe_objects(viral_objects[:MAX_LISTED_VIRAL_OBJECTS], collector),
        corrections_unreadable=not collector.overlay.is_readable,
    )


def check_network_size(size: int | None) -> None:
    if size is not None:
        check_range("size", size, 1, MAX_EDGES)


def check_edge_arguments(source: str, target: str, size: int) -> None:
    check_range("size", size, 1, MAX_RESULT_WINDOW)
    if source == target:
        raise InputError(f"an edge needs two different accounts, not {source[:80]!r} twice")


def build_edge_posts(collector: ShareCollector, source: str, target: str, size: int) -> EdgePosts:
    """List at most `size` posts, regardless of `min_weight`."""
    edges, shares = _pair_two_accounts(collector, source, target)
    _, starts, counts = np.unique(shares.objects, return_index=True, return_counts=True)
    listed = shares.select(np.argsort(np.repeat(shares.times[starts], counts), kind="stable")[:size])
    records = collector.read_records(listed.posts.tolist())
    posts = dict(zip(records, collector.load_posts(list(records.values())), strict=True))
    posts_by_object: dict[str, list[Post]] = {}
    for object_hash, position in zip(listed.objects.tolist(), listed.posts.tolist(), strict=True):
        if post := posts[position]:
            posts_by_object.setdefault(records[position].find_object(object_hash), []).append(post)
    return EdgePosts(
        min(source, target),
        max(source, target),
        weight=int(edges[:, WEIGHT].sum()),
        post_pairs=int(edges[:, POST_PAIRS].sum()),
        post_count=len(shares),
        objects=[PairedPosts(name, object_posts) for name, object_posts in posts_by_object.items()],
    )


def list_paired_objects(collector: ShareCollector, source: str, target: str) -> list[str]:
    _, shares = _pair_two_accounts(collector, source, target)
    object_hashes, starts = np.unique(shares.objects, return_index=True)
    positions = shares.posts[starts].tolist()
    records = collector.read_records(positions)
    return [records[at].find_object(name) for at, name in zip(positions, object_hashes.tolist(), strict=True)]


def _pair_two_accounts(collector: ShareCollector, source: str, target: str) -> tuple[Integers, Shares]:
    shares = _screen_objects(collector.build_shares()[0], collector).shares
    numbers = [collector.account_numbers.get(name, -1) for name in (source, target)]
    shares = shares.select(np.isin(shares.accounts, numbers))
    return _pair_accounts(shares, len(collector.account_numbers), collector.criteria, min_weight=1)


def _screen_objects(shares: Shares, collector: ShareCollector) -> _Screening:
    starts, _ = pairing.find_windows(shares.objects, shares.times, collector.criteria.window_millis)
    account_counts = pairing.count_window_accounts(shares.accounts, starts, len(collector.account_numbers))
    _, first_shares, share_counts = np.unique(shares.objects, return_index=True, return_counts=True)
    peaks = np.maximum.reduceat(account_counts, first_shares)
    is_viral = peaks > collector.criteria.max_accounts
    viral_objects = [
        ObjectSummary.from_share(shares, int(first), int(peak), int(count))
        for first, peak, count in zip(
            first_shares[is_viral], peaks[is_viral], share_counts[is_viral], strict=True
        )
    ]
    is_viral_share = np.repeat(is_viral, share_counts)
    is_viral_post = np.zeros(shares.posts.max(initial=-1) + 1, np.bool_)
    is_viral_post[shares.posts] = True
    is_viral_post[shares.posts[~is_viral_share]] = False
    return _Screening(
        shares.select(np.repeat(peaks > 1, share_counts) & ~is_viral_share),
        sorted(viral_objects, key=ObjectSummary.get_sort_key),
        int(is_viral_post.sum()),
    )


def _renumber_accounts(shares: Shares, all_names: list[str]) -> tuple[Shares, list[str]]:
    """Number the accounts of `shares` by name, so that no result depends on the order of the input."""
    numbers = sorted(np.unique(shares.accounts).tolist(), key=all_names.__getitem__)
    new_numbers = np.zeros(len(all_names), np.int64)
    new_numbers[numbers] = np.arange(len(numbers))
    renumbered = Shares(shares.objects, shares.times, new_numbers[shares.accounts], shares.posts)
    return renumbered, [all_names[number] for number in numbers]


def _pair_accounts(
    shares: Shares, account_count: int, criteria: Criteria, min_weight: int
) -> tuple[Integers, Shares]:
    """Return the table of edges, and the shares behind them."""
    starts, ends = pairing.find_windows(shares.objects, shares.times, criteria.window_millis)
    order = np.argsort(shares.accounts, kind="stable")
    offsets = np.searchsorted(shares.accounts[order], np.arange(account_count + 1))
    columns = shares.objects, shares.times, shares.accounts, shares.posts
    edges, is_paired = pairing.pair_shares(*columns, starts, ends, order, offsets, min_weight, MAX_EDGES)
    if len(edges) > MAX_EDGES:
        raise InputError(
            f"the network has more than {MAX_EDGES:,} edges: raise `min_weight`, "
            "or lower `time_window` or `max_accounts`"
        )
    return edges, shares.select(is_paired)
