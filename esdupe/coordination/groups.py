"""The groups of a network, with their objects and timelines."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from esdupe.coordination.pairing import SOURCE, TARGET, WEIGHT, Integers, label_components
from esdupe.coordination.results import Group, SharedObject
from esdupe.coordination.shares import ShareCollector, Shares
from esdupe.query.ranking.bucket_stats import BucketStats
from esdupe.query.ranking.timeline import choose_time_axis
from esdupe.query.results import Timeline

MAX_DESCRIBED_GROUPS = 200
MAX_GROUP_OBJECTS = 5


class ObjectSummary(NamedTuple):
    """A `SharedObject` before its name and text are read. `first_post` is a position in the input."""

    object_hash: int
    first_time: int
    first_post: int
    account_count: int
    post_count: int

    @classmethod
    def from_share(cls, shares: Shares, first: int, account_count: int, post_count: int) -> ObjectSummary:
        values = (int(column[first]) for column in (shares.objects, shares.times, shares.posts))
        return cls._make([*values, account_count, post_count])

    def get_sort_key(self) -> tuple[int, int, int, int]:
        return -self.account_count, -self.post_count, self.first_time, self.first_post


def describe_objects(summaries: Sequence[ObjectSummary], collector: ShareCollector) -> list[SharedObject]:
    records = collector.read_records([summary.first_post for summary in summaries])
    posts = collector.load_posts(list(records.values()))
    texts = {position: post.get_display_text() for position, post in zip(records, posts, strict=True) if post}
    return [
        SharedObject(records[post].find_object(object_hash), account_count, post_count, texts.get(post, ""))
        for object_hash, _, post, account_count, post_count in summaries
    ]


def build_groups(
    edges: Integers, shares: Shares, names: list[str], collector: ShareCollector, size: int | None
) -> tuple[list[Group], Integers]:
    """Return the first `size` groups, and each account's group id or 0. `shares` are those behind `edges`."""
    group_ids, post_counts = _assign_group_ids(edges, shares, len(names))
    group_count = len(post_counts)
    strengths = np.bincount(edges[:, :WEIGHT].ravel(), np.repeat(edges[:, WEIGHT], 2), len(names))
    ordered_accounts = np.lexsort((-strengths, group_ids))
    account_offsets = np.cumsum(np.bincount(group_ids, minlength=1)).tolist()
    ordered_names = [names[account] for account in ordered_accounts.tolist()]
    edge_counts = np.bincount(group_ids[edges[:, SOURCE]])[1:].tolist()
    share_groups = group_ids[shares.accounts]
    object_counts = _count_distinct(share_groups, shares.objects, group_count + 1)[1:].tolist()
    listed_count = min(group_count, size or group_count)
    details = _describe_groups(shares, share_groups, min(listed_count, MAX_DESCRIBED_GROUPS), collector)
    groups = [
        Group(
            index + 1,
            ordered_names[account_offsets[index] : account_offsets[index + 1]],
            edge_counts[index],
            object_counts[index],
            post_counts[index],
            *(details[index] if index < len(details) else (None, [])),
        )
        for index in range(listed_count)
    ]
    return groups, group_ids


def _assign_group_ids(edges: Integers, shares: Shares, account_count: int) -> tuple[Integers, list[int]]:
    """Return each account's group id, or 0 if it has no edge, and the number of posts of each group."""
    labels = label_components(edges[:, SOURCE].copy(), edges[:, TARGET].copy(), account_count)
    account_counts = np.bincount(labels, minlength=account_count)
    post_counts = _count_distinct(labels[shares.accounts], shares.posts, account_count)
    ordered_labels = np.lexsort((-post_counts, -account_counts))[: np.count_nonzero(account_counts > 1)]
    ids_by_label = np.zeros(account_count, np.int64)
    ids_by_label[ordered_labels] = np.arange(1, len(ordered_labels) + 1)
    return ids_by_label[labels], post_counts[ordered_labels].tolist()


def _count_distinct(keys: Integers, values: Integers, key_count: int) -> Integers:
    """Count the distinct `values` for each of the `keys`, which are below `key_count`."""
    order = np.lexsort((values, keys))
    keys, values = keys[order], values[order]
    is_first = np.ones(len(keys), np.bool_)
    is_first[1:] = (keys[1:] != keys[:-1]) | (values[1:] != values[:-1])
    return np.bincount(keys[is_first], minlength=key_count)


def _describe_groups(
    shares: Shares, share_groups: Integers, group_count: int, collector: ShareCollector
) -> list[tuple[Timeline | None, list[SharedObject]]]:
    """Return the timeline and the leading objects of each of the first `group_count` groups."""
    order = np.argsort(share_groups, kind="stable")
    offsets = np.searchsorted(share_groups[order], np.arange(1, group_count + 2))
    group_shares = [shares.select(order[offsets[index] : offsets[index + 1]]) for index in range(group_count)]
    axis = choose_time_axis(
        BucketStats("", len(group), int(group.times.min()), int(group.times.max())) for group in group_shares
    )
    summaries = list(map(_summarize_leading_objects, group_shares))
    objects = iter(describe_objects([summary for group in summaries for summary in group], collector))
    details = []
    for group, group_summaries in zip(group_shares, summaries, strict=True):
        post_times = group.times[np.unique(group.posts, return_index=True)[1]]
        timeline = axis and axis.build_timeline((time, 1) for time in post_times.tolist())
        details.append((timeline, list(islice(objects, len(group_summaries)))))
    return details


def _summarize_leading_objects(shares: Shares) -> list[ObjectSummary]:
    _, first_shares, post_counts = np.unique(shares.objects, return_index=True, return_counts=True)
    object_numbers = np.repeat(np.arange(len(post_counts)), post_counts)
    account_counts = _count_distinct(object_numbers, shares.accounts, len(post_counts))
    keys = shares.posts[first_shares], shares.times[first_shares], -post_counts, -account_counts
    return [
        ObjectSummary.from_share(shares, first_shares[row], int(account_counts[row]), int(post_counts[row]))
        for row in np.lexsort(keys)[:MAX_GROUP_OBJECTS]
    ]
