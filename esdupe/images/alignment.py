"""Alignment of two detail maps, and the measures of their difference."""

import numpy as np
from numpy.typing import NDArray

from esdupe.common.jit import compile_kernel
from esdupe.images.hashing import CELLS_PER_WORD, COLUMNS, DCT_WORDS, LEVEL_COUNT, ROWS

DetailMap = NDArray[np.float64]

_WINDOW_WIDTH = 32  # in cells: two or three words of a caption
_MIN_WINDOW_CORRELATION = 0.63  # a copy keeps this correlation within every window


@compile_kernel
def unpack_detail_map(words: NDArray[np.uint32], mirrored: bool) -> DetailMap:
    """Return the gradient levels of a hash, transposed: one row for each column of the image."""
    levels = np.empty((COLUMNS, ROWS))
    digits = 0
    for cell in range(ROWS * COLUMNS):
        if cell % CELLS_PER_WORD == 0:
            digits = int(np.int64(words[DCT_WORDS + cell // CELLS_PER_WORD]))
        y, x = divmod(cell, COLUMNS)
        digits, digit = divmod(digits, LEVEL_COUNT)
        if mirrored:
            levels[COLUMNS - 1 - x, y] = LEVEL_COUNT // 2 - digit
        else:
            levels[x, y] = digit - LEVEL_COUNT // 2
    return levels


@compile_kernel
def _estimate_shifts(fixed: DetailMap, moving: DetailMap) -> tuple[float, float]:
    """Return the shifts of the first and last row of `moving` that maximise its correlation with `fixed`."""
    height, width = fixed.shape
    max_shift = height // 12  # the distance by which a slight crop moves an edge
    products = np.zeros((height, 2 * max_shift + 4))
    for y in range(height):
        for moving_y in range(max(y - max_shift - 1, 0), min(y + max_shift + 2, height)):
            total = 0.0
            for x in range(width):
                total += fixed[y, x] * moving[moving_y, x]
            products[y, moving_y - y + max_shift + 1] = total

    # A coarse grid search, then a fine one around its optimum.
    best_total, best_first, best_last = 0.0, 0.0, 0.0
    for step_count, step in ((2 * max_shift, 0.5), (2, 1 / 6)):
        center_first, center_last = best_first, best_last
        for i in range(-step_count, step_count + 1):
            for j in range(-step_count, step_count + 1):
                first_shift, last_shift = center_first + i * step, center_last + j * step
                shift_per_row, total = (last_shift - first_shift) / (height - 1), 0.0
                for y in range(height):
                    shift = max_shift + 1 + first_shift + shift_per_row * y
                    index = int(shift)
                    fraction = shift - index
                    product = products[y, index] * (1 - fraction) + products[y, index + 1] * fraction
                    # Compensate for linear interpolation, which flattens a peak.
                    total += product * (1 + 0.8 * fraction * (1 - fraction))
                if total > best_total:
                    best_total, best_first, best_last = total, first_shift, last_shift
    return best_first, best_last


@compile_kernel
def _shift_and_transpose(rows: DetailMap, first_shift: float, last_shift: float) -> DetailMap:
    """Shift `rows` by `first_shift` at the top to `last_shift` at the bottom, pad with 0, and transpose."""
    height, width = rows.shape
    out = np.zeros((width, height))
    for y in range(height):
        source_y = y + first_shift + (last_shift - first_shift) * y / (height - 1)
        if -0.5 <= source_y <= height - 0.5:
            source_y = min(max(source_y, 0.0), height - 1.0)
            index = min(int(source_y), height - 2)
            fraction = source_y - index
            for x in range(width):
                out[x, y] = rows[index, x] * (1 - fraction) + rows[index + 1, x] * fraction
    return out


@compile_kernel
def align_maps(fixed: DetailMap, moving: DetailMap) -> tuple[DetailMap, DetailMap]:
    """Return both maps as `ROWS` by `COLUMNS`, with `moving` translated and scaled to undo a crop."""
    fixed_upright = _shift_and_transpose(fixed, 0.0, 0.0)
    left, right = _estimate_shifts(fixed, moving)
    top, bottom = _estimate_shifts(fixed_upright, _shift_and_transpose(moving, left, right))
    vertically_aligned = _shift_and_transpose(_shift_and_transpose(moving, 0.0, 0.0), top, bottom)
    if max(abs(top), abs(bottom)) > 0.25:  # the first estimate compared misaligned rows
        left, right = _estimate_shifts(fixed, vertically_aligned)
    return fixed_upright, _shift_and_transpose(vertically_aligned, left, right)


@compile_kernel
def compare_maps(a: DetailMap, b: DetailMap) -> tuple[float, float]:
    """Return the correlation and the conflict of two aligned maps.

    Conflict measures the windows in which both maps have gradients and these differ, as with different
    captions at the same position. A watermark adds gradients to one map only and blurring removes them
    from one map only, so neither counts.
    """
    aa = bb = ab = 1.0  # not 0, so that two all-zero maps have a correlation of 1
    for y in range(ROWS):
        for x in range(COLUMNS):
            aa, bb, ab = aa + a[y, x] ** 2, bb + b[y, x] ** 2, ab + a[y, x] * b[y, x]
    correlation = ab / np.sqrt(aa * bb)
    # Resampling thin strokes lowers the correlation everywhere, so a window conflicts only if it is far
    # below the global correlation.
    min_correlation = min(_MIN_WINDOW_CORRELATION, 0.7 * correlation)

    # Prefix sums along each pair of adjacent rows give the sums of any window by one subtraction.
    sums = np.zeros((3, COLUMNS + 1))
    conflict = 0.0
    for y in range(ROWS + 1):
        for x in range(COLUMNS):
            a_lower, b_lower = (a[y, x], b[y, x]) if y < ROWS else (0.0, 0.0)
            a_upper, b_upper = (a[y - 1, x], b[y - 1, x]) if y else (0.0, 0.0)
            sums[0, x + 1] = sums[0, x] + a_lower * a_lower + a_upper * a_upper
            sums[1, x + 1] = sums[1, x] + b_lower * b_lower + b_upper * b_upper
            sums[2, x + 1] = sums[2, x] + a_lower * b_lower + a_upper * b_upper
        weight = 3 if ROWS // 4 <= y <= ROWS - ROWS // 4 else 1  # watermarks are usually at the top or bottom
        for x in range(COLUMNS):
            start, end = max(x - _WINDOW_WIDTH // 2, 0), min(x + _WINDOW_WIDTH // 2, COLUMNS)
            shared_energy = min(sums[0, end] - sums[0, start], sums[1, end] - sums[1, start])
            conflict += weight * max(min_correlation * shared_energy - (sums[2, end] - sums[2, start]), 0.0)
    # Dividing by the density gives more weight to the few gradients of a mostly blank image.
    density = min(max(min(aa, bb) / (ROWS * COLUMNS), 0.1), 1.0)
    return correlation, conflict / (2 * _WINDOW_WIDTH * ROWS * COLUMNS * density)
