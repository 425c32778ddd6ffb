"""An exact Levenshtein similarity self-join: PassJoin (Li, Deng, Wang and Feng, 2011).

If a string is partitioned into radius + 1 segments, `radius` edits leave at least one segment intact and
near its original offset. The strings of each length are indexed by segment, and the index is probed with
the strings that are 0 to `radius` characters longer. A character-count filter rejects most candidates,
and Ukkonen's algorithm verifies the rest.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from esdupe.errors import InputError
from esdupe.values.centers import Pairs
from esdupe.values.levenshtein_kernels import (
    CodePoints,
    Int64Array,
    PackedStrings,
    SegmentIndex,
    compute_char_masks,
    hash_segments,
    probe_index,
)

MAX_RADIUS = 16
MAX_PAIRS = 50_000_000

_MIN_STRINGS_TO_OPTIMIZE = 256  # with fewer, optimising the partition takes longer than it saves
_MAX_SAMPLE_PAIRS = 1024
_MAX_BOUNDARY_CANDIDATES = 48
_PAIRS_PER_CALL = 1 << 16


def validate_radius(radius: float) -> int:
    """Return `radius` as an int, or raise `InputError` if it is not a supported number of edits."""
    if radius not in range(MAX_RADIUS + 1):
        raise InputError(f"`radius` must be an integer from 0 to {MAX_RADIUS} for levenshtein, not {radius}")
    return int(radius)


def find_levenshtein_pairs(values: Sequence[str], get_radius: Callable[[int], int]) -> Pairs:
    """Return sorted rows of `(i, j, distance)` with `i < j`.

    `get_radius` maps the length of the shorter value of a pair to the maximum distance.
    """
    lengths = np.fromiter(map(len, values), np.int64, len(values))
    order = np.argsort(lengths, kind="stable").astype(np.int32)
    lengths = lengths[order]
    concatenation = "".join([values[index] for index in order.tolist()])
    code_points = np.frombuffer(concatenation.encode("utf-32-le", "surrogatepass"), np.uint32)
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    strings = PackedStrings(code_points, offsets, compute_char_masks(code_points, offsets))
    chunks = [np.empty((0, 3), np.int32)]
    pair_counts: list[int] = []

    def collect_pairs(length: int) -> None:
        """Add to `chunks` the pairs whose shorter string has this length."""
        radius = get_radius(length)
        start, end, probe_end = np.searchsorted(lengths, [length, length + 1, length + radius + 1]).tolist()
        rows = code_points[offsets[start] : offsets[end]].reshape(end - start, length)
        boundaries = _choose_boundaries(rows, radius + 1)
        index = _build_segment_index(strings, start, end, boundaries)
        last_probes = np.full(end - start, -1)
        out = np.empty((end - start + _PAIRS_PER_CALL, 3), np.int32)
        while start < probe_end and sum(pair_counts) <= MAX_PAIRS:
            start, pair_count = probe_index(strings, start, probe_end, boundaries, index, last_probes, out)
            i, j = order[out[:pair_count, 0]], order[out[:pair_count, 1]]
            chunks.append(np.column_stack([np.minimum(i, j), np.maximum(i, j), out[:pair_count, 2]]))
            pair_counts.append(pair_count)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(collect_pairs, np.unique(lengths).tolist()))
    if sum(pair_counts) > MAX_PAIRS:
        raise InputError(f"more than {MAX_PAIRS:,} pairs of values match; set a smaller `radius`")
    pairs = np.concatenate(chunks)
    chunks.clear()
    return pairs[np.argsort(pairs[:, 0].astype(np.int64) * len(values) + pairs[:, 1])]


def _build_segment_index(
    strings: PackedStrings, start: int, end: int, boundaries: Int64Array
) -> SegmentIndex:
    segment_count = len(boundaries) - 1
    bucket_count = 2 << ((end - start) * segment_count).bit_length()
    buckets = hash_segments(strings, start, end, boundaries, bucket_count)
    postings = np.argsort(buckets, kind="stable") // segment_count
    bucket_offsets = np.concatenate([[0], np.cumsum(np.bincount(buckets, minlength=bucket_count))])
    return SegmentIndex(start, bucket_offsets, postings, strings.char_masks[start + postings])


def _choose_boundaries(rows: CodePoints, segment_count: int) -> Int64Array:
    """Choose segment boundaries for strings of one length, so that few strings share a segment.

    The boundaries affect only the speed, not the result. An even partition could make a common suffix such
    as `s.r.o.` a segment, and every company name a candidate for every other.
    """
    row_count, length = rows.shape
    if row_count < _MIN_STRINGS_TO_OPTIMIZE or length <= segment_count:
        return np.array([length * i // segment_count for i in range(segment_count + 1)], np.int64)
    left, right = np.random.default_rng(0).integers(row_count, size=(2, min(row_count, _MAX_SAMPLE_PAIRS)))
    mismatches = rows[left] != rows[right]
    varying_columns = np.flatnonzero(mismatches.any(axis=0))
    stride = len(varying_columns) // _MAX_BOUNDARY_CANDIDATES + 1
    candidates = np.unique(np.r_[0, varying_columns[::stride], length])
    mismatch_counts = np.add.reduceat(mismatches, candidates[:-1], axis=1, dtype=np.int32).cumsum(axis=1)
    prefix_sums = np.vstack([np.zeros(len(left), np.int64), mismatch_counts.T])
    # costs[i, j] counts the sample pairs that are equal from candidates[i] to candidates[j]. The wider
    # segment wins a tie.
    widths = candidates - candidates[:, None]
    collisions = (prefix_sums == prefix_sums[:, None]).sum(axis=2)
    costs = np.where(widths >= 0, collisions + 0.5 ** np.abs(widths), np.inf)
    # Dynamic programming finds the partition with the minimum total cost.
    min_costs, backpointers = costs[0], []
    for _ in range(segment_count - 1):
        path_costs = min_costs[:, None] + costs
        min_costs = path_costs.min(axis=0)
        backpointers.append(path_costs.argmin(axis=0))
    path = [len(candidates) - 1]
    for predecessors in reversed(backpointers):
        path.append(predecessors[path[-1]])
    return np.array(candidates[[0, *reversed(path)]], np.int64)
