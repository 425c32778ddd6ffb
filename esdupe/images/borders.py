"""Detection of uniform borders: letterbox bars, frames and margins."""

import numpy as np
from numpy.typing import NDArray

from esdupe.common.jit import compile_kernel

_MAX_RINGING_ROWS = 8  # compression causes ringing in the rows of a border next to the content
_MAX_ASPECT_RATIO = 5  # of the content box, width to height
_MAX_NESTED_BORDERS = 3  # such as a bar around a frame around a margin


@compile_kernel
def _count_border_rows(rows: NDArray[np.uint8]) -> int:
    """Count the leading rows that have the uniform gray level of the first row."""
    height, width = rows.shape
    border_level = np.int64(rows[0].sum()) // width
    inner_level = np.int64(rows[min(4, height - 1)].sum()) // width
    if abs(inner_level - border_level) <= 4:  # the first row may be ringing from an outer border
        border_level = inner_level
    smooth_rows = ringing_rows = 0
    for y in range(height):
        total_deviation = max_deviation = 0
        for x in range(width):
            deviation = abs(int(rows[y, x] - border_level))
            total_deviation += deviation
            max_deviation = max(max_deviation, deviation)
        if max_deviation > 30 or total_deviation > 5 * width:
            # Many noisy rows that end in no sharp edge are content, such as a sky or a wall.
            return y if ringing_rows <= _MAX_RINGING_ROWS or total_deviation > 20 * width else smooth_rows
        ringing_rows += max_deviation > 8 or total_deviation > width
        if not ringing_rows:
            smooth_rows = y + 1
    return len(rows)


def find_content_box(pixels: NDArray[np.uint8]) -> tuple[int, int, int, int]:
    """Return the left, top, right and bottom of a grayscale image without its borders."""
    top, bottom, left, right = 0, pixels.shape[0], 0, pixels.shape[1]
    for _ in range(_MAX_NESTED_BORDERS):
        previous_box = left, top, right, bottom
        top, bottom = _trim_borders(pixels[:, left:right], top, bottom)
        left, right = _trim_borders(pixels[top:bottom].T, left, right)
        if previous_box == (left, top, right, bottom):
            break
    # In a tight crop of a single line of text, an error of one pixel would change the hash too much.
    margin = max((right - left) // _MAX_ASPECT_RATIO - (bottom - top), 0) // 2
    return left, max(top - margin, 0), right, min(bottom + margin, pixels.shape[0])


def _trim_borders(rows: NDArray[np.uint8], start: int, end: int) -> tuple[int, int]:
    leading, trailing = _count_border_rows(rows[start:end]), _count_border_rows(rows[start:end][::-1])
    # The row next to a border blends border and content, so it is removed too.
    new_start, new_end = start + leading + (leading > 0), end - trailing - (trailing > 0)
    return (new_start, new_end) if new_end - new_start >= 4 else (start, end)
