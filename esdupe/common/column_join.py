"""Joins columns of lines into one line for each row, without a Python object for each value."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from esdupe.common.jit import compile_inline, compile_unmanaged_kernel

Bytes = NDArray[np.uint8]
Sizes = NDArray[np.uint64]
U64 = np.uint64

_NEWLINE = ord("\n")


class LineColumn(NamedTuple):
    prefix: bytes
    lines: bytes  # one newline-terminated line for each row
    suffix: bytes = b""
    mask: NDArray[np.bool_] | bool = True  # the rows that include this column
    trimmed_bytes: int = 0  # removed from the end of each line


def join_columns(columns: Sequence[LineColumn], row_count: int) -> bytes:
    """Return `row_count` newline-terminated lines, each the concatenation of its columns."""
    segments = [
        segment
        for column in columns
        for segment in (column.prefix + b"\n", column.lines, column.suffix + b"\n")
    ]
    offsets = np.array(list(accumulate(map(len, segments), initial=0)), np.uint64)
    masks = np.empty((len(columns), row_count), np.bool_)
    for index, column in enumerate(columns):
        masks[index] = column.mask
    capacity = sum(len(column.lines) + row_count * len(column.prefix + column.suffix) for column in columns)
    output = np.empty(capacity + 1, np.uint8)
    trimmed_bytes = np.array([column.trimmed_bytes for column in columns], np.uint64)
    size = _join_rows(np.frombuffer(b"".join(segments), np.uint8), offsets, trimmed_bytes, masks, output)
    assert (offsets[1::3] == offsets[2::3]).all(), "a column has more lines than there are rows"
    return output[:size].tobytes()


@compile_inline
def _copy_line(source: Bytes, offset: np.uint64, output: Bytes, size: np.uint64) -> np.uint64:
    """Return the line's length. Its newline is copied too, and overwritten by whatever follows."""
    length = U64(0)
    while True:
        byte = output[size + length] = source[offset + length]
        if byte == _NEWLINE:
            return length
        length += U64(1)


@compile_unmanaged_kernel
def _join_rows(
    source: Bytes, offsets: Sizes, trimmed_bytes: Sizes, masks: NDArray[np.bool_], output: Bytes
) -> int:
    """`offsets` has each column's prefix, next line and suffix in `source`; the second is advanced."""
    size = U64(0)
    for row in range(masks.shape[1]):
        for column in range(masks.shape[0]):
            end = size + _copy_line(source, offsets[3 * column], output, size)
            length = _copy_line(source, offsets[3 * column + 1], output, end)
            offsets[3 * column + 1] += length + U64(1)
            end += length - trimmed_bytes[column]
            end += _copy_line(source, offsets[3 * column + 2], output, end)
            if masks[column, row]:
                size = end
        output[size] = _NEWLINE
        size += U64(1)
    return int(size)
