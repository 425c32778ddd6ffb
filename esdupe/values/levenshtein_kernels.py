"""The numba kernels of PassJoin. `levenshtein_join` describes the algorithm."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.extending import intrinsic
from numpy.typing import NDArray

from esdupe.common.jit import compile_inline, compile_kernel

CodePoints = NDArray[np.uint32]
Int64Array = NDArray[np.int64]

_to_uint = np.uint64  # an unsigned index avoids numba's negative-index check in the innermost loops


class PackedStrings(NamedTuple):
    """Strings sorted by length and concatenated. A string's id is its index in this order."""

    code_points: CodePoints
    offsets: Int64Array  # the start of each string, then the end of the last
    char_masks: Int64Array  # see `compute_char_masks`


class SegmentIndex(NamedTuple):
    """An inverted index from the hash bucket of a segment to the strings that contain it, sorted by id."""

    base_id: int
    bucket_offsets: Int64Array
    postings: Int64Array  # string ids, relative to `base_id`
    char_masks: Int64Array  # parallel to `postings`, so that a bucket scan reads memory sequentially


@compile_kernel
def compute_char_masks(code_points: CodePoints, offsets: Int64Array) -> Int64Array:
    """Hash each string's characters into a 64-bit mask, with a bit for the first `a`, second `a` and so on.

    One edit sets at most one bit and clears at most one, so two masks give a lower bound on the distance.
    """
    masks = np.empty(len(offsets) - 1, np.int64)
    char_counts = np.empty(64, np.int64)
    for string_id in range(len(masks)):
        for char in range(64):
            char_counts[char] = 0
        mask = 0
        for offset in range(offsets[string_id], offsets[string_id + 1]):
            char = code_points[offset] & 63
            mask |= 1 << ((char + 31 * char_counts[char]) & 63)
            char_counts[char] += 1
        masks[string_id] = mask
    return masks


@intrinsic  # type: ignore[untyped-decorator]
def _ctpop(_context: Any, bits: Any) -> Any:
    return bits(bits), lambda _context, builder, _signature, arguments: builder.ctpop(arguments[0])


_popcount: Callable[[int], int] = _ctpop  # one instruction on current processors


@compile_inline
def _hash_segment(code_points: CodePoints, start: int, end: int, segment: int, bucket_count: int) -> int:
    state = segment + 1
    for offset in range(start, end):
        state = (state ^ (state >> 29) ^ (code_points[offset] << 8)) * 0x2545F4914F6CDD1D
    return (state ^ (state >> 32)) & (bucket_count - 1)


@compile_kernel
def hash_segments(
    strings: PackedStrings, start_id: int, end_id: int, boundaries: Int64Array, bucket_count: int
) -> Int64Array:
    """Return the bucket of every segment of the strings from `start_id` to `end_id`, string by string."""
    segment_count = len(boundaries) - 1
    buckets = np.empty((end_id - start_id) * segment_count, np.int64)
    for string_id in range(start_id, end_id):
        offset = strings.offsets[string_id]
        for i in range(segment_count):
            buckets[(string_id - start_id) * segment_count + i] = _hash_segment(
                strings.code_points, offset + boundaries[i], offset + boundaries[i + 1], i, bucket_count
            )
    return buckets


@compile_inline
def _compute_distance(
    code_points: CodePoints,
    short_start: int,
    length: int,
    long_start: int,
    length_diff: int,
    radius: int,
    furthest_rows: Int64Array,
) -> int:
    """Return the distance by Ukkonen's diagonal algorithm, or `radius + 1` if it exceeds `radius`.

    The strings have `length` and `length + length_diff` characters. `furthest_rows` is scratch space for
    the last row that each diagonal reaches with the current number of edits.
    """
    origin = radius + 1
    for diagonal in range(2 * origin + 1):
        furthest_rows[diagonal] = -2
    furthest_rows[origin] = -1
    for edits in range(radius + 1):
        min_diagonal = max(-edits, length_diff - radius + edits)
        left = furthest_rows[_to_uint(origin + min_diagonal - 1)]
        for diagonal in range(min_diagonal, min(edits, length_diff + radius - edits) + 1):
            current = furthest_rows[_to_uint(origin + diagonal)]
            max_row = min(length, length + length_diff - diagonal)
            row = min(max(left, current + 1, furthest_rows[_to_uint(origin + diagonal + 1)] + 1), max_row)
            while (
                row < max_row
                and code_points[_to_uint(short_start + row)]
                == code_points[_to_uint(long_start + row + diagonal)]
            ):
                row += 1
            left = current
            furthest_rows[_to_uint(origin + diagonal)] = row
        if furthest_rows[_to_uint(origin + length_diff)] >= length:
            return edits
    return radius + 1


@compile_kernel
def probe_index(
    strings: PackedStrings,
    start_id: int,
    end_id: int,
    boundaries: Int64Array,
    index: SegmentIndex,
    last_probes: Int64Array,
    out: NDArray[np.int32],
) -> tuple[int, int]:
    """Match the strings from `start_id` to `end_id` against those in `index`, which must not be longer.

    Write rows of (shorter id, longer id, distance) to `out`, and stop early if the pairs of the next string
    might not fit. Return the id of that string and the number of rows. `last_probes` holds, for each
    indexed string, the id that it was last compared with, so that no pair is verified twice.
    """
    code_points, offsets, masks = strings
    base_id, bucket_offsets, postings, posting_masks = index
    radius, length = len(boundaries) - 2, boundaries[-1]
    furthest_rows = np.empty(2 * radius + 3, np.int64)
    pair_count = 0
    probe_id = start_id
    while probe_id < end_id and pair_count + len(last_probes) <= len(out):
        probe_start, probe_mask = offsets[probe_id], masks[probe_id]
        length_diff = offsets[probe_id + 1] - probe_start - length
        for segment in range(radius + 1):
            # Multi-match-aware selection: some intact segment has at most `segment` edits before it and
            # `radius - segment` after it.
            min_shift = max(-segment, length_diff - radius + segment, -boundaries[segment])
            max_shift = min(
                segment, length_diff + radius - segment, length + length_diff - boundaries[segment + 1]
            )
            for shift in range(min_shift, max_shift + 1):
                offset = probe_start + shift
                bucket = _hash_segment(
                    code_points,
                    offset + boundaries[segment],
                    offset + boundaries[segment + 1],
                    segment,
                    len(bucket_offsets) - 1,
                )
                for i in range(_to_uint(bucket_offsets[bucket]), _to_uint(bucket_offsets[bucket + 1])):
                    candidate_mask = posting_masks[i]
                    if (
                        _popcount(candidate_mask & ~probe_mask) > radius - length_diff
                        or _popcount(probe_mask & ~candidate_mask) > radius
                    ):
                        continue
                    posting = postings[i]
                    candidate_id = base_id + posting
                    if candidate_id >= probe_id:
                        break
                    if last_probes[posting] == probe_id:
                        continue
                    last_probes[posting] = probe_id
                    distance = _compute_distance(
                        code_points,
                        offsets[candidate_id],
                        length,
                        probe_start,
                        length_diff,
                        radius,
                        furthest_rows,
                    )
                    if distance <= radius:
                        out[pair_count, 0], out[pair_count, 1], out[pair_count, 2] = (
                            candidate_id,
                            probe_id,
                            distance,
                        )
                        pair_count += 1
        probe_id += 1
    return probe_id, pair_count
