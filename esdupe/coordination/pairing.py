"""The kernels that pair shares. Their input is sorted by object and then by time.

No pair of posts is ever stored. Each account visits the shares near its own once, so the time is at most the
number of shares times twice `max_accounts`, however often an account repeats an object.
"""

import numpy as np
from numpy.typing import NDArray

from esdupe.common.jit import compile_kernel

type Integers = NDArray[np.int64]
type Booleans = NDArray[np.bool_]

# The columns of the table of edges.
SOURCE, TARGET, WEIGHT, POST_PAIRS, FIRST_TIME, LAST_TIME = range(6)


@compile_kernel
def find_windows(objects: Integers, times: Integers, window: int) -> tuple[Integers, Integers]:
    """Return the start and the exclusive end of the shares within `window` of each share of an object."""
    starts, ends = np.empty(len(times), np.int64), np.empty(len(times), np.int64)
    start = end = 0
    for share in range(len(times)):
        while objects[start] != objects[share] or times[share] - times[start] > window:
            start += 1
        while end < len(times) and objects[end] == objects[share] and times[end] - times[share] <= window:
            end += 1
        starts[share], ends[share] = start, end
    return starts, ends


@compile_kernel
def count_window_accounts(accounts: Integers, starts: Integers, account_count: int) -> Integers:
    """Count the distinct accounts from the start of each share's window up to that share."""
    counts = np.empty(len(accounts), np.int64)
    share_counts = np.zeros(account_count, np.int64)
    start = distinct_count = 0
    for share in range(len(accounts)):
        distinct_count += share_counts[accounts[share]] == 0
        share_counts[accounts[share]] += 1
        while start < starts[share]:
            share_counts[accounts[start]] -= 1
            distinct_count -= share_counts[accounts[start]] == 0
            start += 1
        counts[share] = distinct_count
    return counts


@compile_kernel
def _list_neighbors(own_shares: Integers, starts: Integers, ends: Integers, neighbors: Integers) -> Integers:
    """Return the shares in the window of any of `own_shares`, each once, in the buffer `neighbors`."""
    count = visited_end = 0
    for own_share in own_shares:
        for share in range(max(visited_end, starts[own_share]), ends[own_share]):
            neighbors[count] = share
            count += 1
        visited_end = ends[own_share]
    return neighbors[:count]


@compile_kernel
def pair_shares(
    objects: Integers,
    times: Integers,
    accounts: Integers,
    posts: Integers,
    starts: Integers,
    ends: Integers,
    account_order: Integers,
    account_offsets: Integers,
    min_weight: int,
    max_edges: int,
) -> tuple[Integers, Booleans]:
    """Return the table of edges, and whether each share is behind one. Stop at `max_edges` + 1 edges.

    The shares of account `a` are `account_order[account_offsets[a] : account_offsets[a + 1]]`, ascending.
    Above a `min_weight` of 1 an edge also needs two posts of each account, because one pair of posts with
    several links is not a repetition.
    """
    account_count = len(account_offsets) - 1
    edges, edge_count = np.empty((max_edges + 1, 6), np.int64), 0  # only the written pages take memory
    is_paired = np.zeros(len(times), np.bool_)
    buffer = np.empty(len(times), np.int64)
    # The edge from the current account to each other one. It is stale unless its SOURCE is that account.
    totals = np.full((account_count, 6), -1, np.int64)
    last_objects = np.empty(account_count, np.int64)
    # For each other account: the current account's only paired post, and its own. -1 if there are several.
    sole_posts = np.empty((account_count, 2), np.int64)
    for account in range(account_count):
        own_shares = account_order[account_offsets[account] : account_offsets[account + 1]]
        if len(own_shares) < min_weight:
            continue
        neighbors = _list_neighbors(own_shares, starts, ends, buffer)
        first = end = 0  # the range of `own_shares` in the window of `share`
        for share in neighbors:
            other = accounts[share]
            while own_shares[first] < starts[share]:
                first += 1
            while end < len(own_shares) and own_shares[end] < ends[share]:
                end += 1
            first_time = min(times[share], times[own_shares[first]])
            last_time = max(times[share], times[own_shares[end - 1]])
            own_post = posts[own_shares[first]] if end - first == 1 else -1
            if totals[other, SOURCE] != account:
                totals[other, SOURCE], totals[other, TARGET] = account, -1
                totals[other, WEIGHT], totals[other, POST_PAIRS] = 1, 0
                totals[other, FIRST_TIME], totals[other, LAST_TIME] = first_time, last_time
                sole_posts[other, 0], sole_posts[other, 1] = own_post, posts[share]
            elif last_objects[other] != objects[share]:
                totals[other, WEIGHT] += 1
            last_objects[other] = objects[share]
            if sole_posts[other, 0] != own_post:
                sole_posts[other, 0] = -1
            if sole_posts[other, 1] != posts[share]:
                sole_posts[other, 1] = -1
            totals[other, POST_PAIRS] += end - first
            totals[other, FIRST_TIME] = min(totals[other, FIRST_TIME], first_time)
            totals[other, LAST_TIME] = max(totals[other, LAST_TIME], last_time)
        for share in neighbors:
            other = accounts[share]
            if other == account or totals[other, WEIGHT] < min_weight:
                continue
            if min_weight > 1 and max(sole_posts[other, 0], sole_posts[other, 1]) >= 0:
                continue
            is_paired[share] = True
            if other > account and totals[other, TARGET] < 0:
                totals[other, TARGET] = other
                for column in range(6):
                    edges[edge_count, column] = totals[other, column]
                edge_count += 1
                if edge_count > max_edges:
                    return edges, is_paired
    return edges[:edge_count], is_paired


@compile_kernel
def label_components(sources: Integers, targets: Integers, account_count: int) -> Integers:
    """Return the lowest account of each account's connected component, by union-find."""
    parents = np.arange(account_count)
    for edge in range(len(sources)):
        source, target = sources[edge], targets[edge]
        while parents[source] != source:
            parents[source] = parents[parents[source]]
            source = parents[source]
        while parents[target] != target:
            parents[target] = parents[parents[target]]
            target = parents[target]
        parents[max(source, target)] = min(source, target)
    for account in range(account_count):
        parents[account] = parents[parents[account]]
    return parents
