"""Greedy star clustering of similar pairs, which avoids the chaining of connected components."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Pairs = NDArray[np.int32]  # rows of (index of a value, index of another value, distance)


def assign_centers(counts: Sequence[int], pairs: Pairs) -> list[int]:
    """Return the index of each value's group center, which is at most two edges of `pairs` away.

    Connected components would chain Jan, Jana, Dana, Dan and eventually most short names. Instead, the
    values with the highest `counts` become centers, and every other value joins its nearest center. A
    center without members joins the group of its nearest neighbor, so every value with a neighbor is grouped.
    """
    value_count = len(counts)
    sources, targets = np.r_[pairs[:, 0], pairs[:, 1]], np.r_[pairs[:, 1], pairs[:, 0]]
    degrees = np.bincount(sources, minlength=value_count)
    order = np.lexsort((-degrees, -np.array(counts, np.int64)))
    ranks = np.argsort(order).astype(np.int32)
    # Adjacency lists in CSR layout, each sorted by distance and then by rank.
    neighbors = targets[np.lexsort((ranks[targets], np.tile(pairs[:, 2], 2), sources))]
    offsets = np.r_[0, np.cumsum(degrees)]

    is_center = np.ones(value_count, np.bool_)
    for index in order[degrees[order] > 0].tolist():
        if is_center[index]:
            is_center[neighbors[offsets[index] : offsets[index + 1]]] = False

    centers = np.arange(value_count)
    center_edges = np.flatnonzero(is_center[neighbors])
    centers[~is_center] = neighbors[center_edges[np.searchsorted(center_edges, offsets[:-1][~is_center])]]
    is_singleton = is_center & (np.bincount(centers, minlength=value_count) == 1) & (degrees > 0)
    centers[is_singleton] = centers[neighbors[offsets[:-1][is_singleton]]]
    return list(centers.tolist())
