"""The perceptual hash that is stored for each image.

It is a DCT hash (as in pHash, but with 8 bits per coefficient), which finds copies, followed by a detail
map of quantised horizontal gradients, which distinguishes different captions on one template.

The hash is a stored format. All arithmetic after decoding uses integers, so every CPU gives the same bits.
"""

import io
from functools import cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from esdupe.common.jit import compile_kernel
from esdupe.images.borders import find_content_box
from esdupe.images.decoding import decode_grayscale

Grid = NDArray[np.int32]

# The DCT hash is the 8 by 8 lowest-frequency coefficients, as signed bytes. A word has 32 bits.
DCT_SIZE = 8
DCT_BYTES = DCT_SIZE * DCT_SIZE
DCT_WORDS = DCT_BYTES // 4

# The detail map has horizontal gradients only. Lines of text have the same vertical positions whatever
# their words, so vertical gradients would make different captions look similar.
ROWS, COLUMNS = 24, 80
LEVEL_COUNT = 7  # quantisation levels of a gradient, from -3 to 3
CELLS_PER_WORD = 11  # packed as digits in base LEVEL_COUNT
DETAIL_WORDS = -(-ROWS * COLUMNS // CELLS_PER_WORD)
HASH_WORDS = DCT_WORDS + DETAIL_WORDS

_MIN_DECODE_WIDTH = 176  # with fewer pixels, the strokes of letters alias into the detail map
_GRID_SCALE = 16  # a grid is fixed-point: this is the value of one gray level


def _build_dct_basis(cell_count: int) -> NDArray[np.int64]:
    angles = np.outer(np.arange(DCT_SIZE), np.arange(cell_count) + 0.5) * np.pi / cell_count
    return np.array(np.rint(np.cos(angles) * 125), np.int64)


_Y_BASIS, _X_BASIS = _build_dct_basis(ROWS), _build_dct_basis(COLUMNS + 1)


def picture_hash(data: bytes) -> str | None:
    """Compute the perceptual hash of an image, as it is stored with a document.

    The EXIF orientation is applied, uniform borders are removed, color is ignored and transparent areas
    count as white. Of an animation, the first frame is used. To compare hashes, use `features` and
    `picture_similarity` from `esdupe.images.matching`.

    Args:
        data: The content of a JPEG, PNG, GIF, WebP, BMP, TIFF or AVIF file.

    Returns:
        764 bytes as a hexadecimal string, or None if the image has too little detail to compare: a solid
        color, a linear gradient, or horizontal or vertical stripes.

    Raises:
        InputError: `data` is in another format, is corrupt, or has more than 64 million pixels.
    """
    grid = _decode_grid(data)
    if not _has_detail(grid):
        return None
    dct_hash = _compute_dct_hash(grid, _Y_BASIS, _X_BASIS)
    return (dct_hash.tobytes() + _compute_detail_words(grid).astype("<u4").tobytes()).hex()


@cache
def compute_checksum() -> str:
    """Hash a fixed test image, to detect an installation that would hash images differently."""
    y, x = np.mgrid[:800, :900]
    pixels = np.stack([(x * x + 3 * y * y) // 900, x * y // 350, (x // 37 + y // 23) * 40], axis=-1) % 256
    pixels[:30] = pixels[-30:] = 0
    file = io.BytesIO()
    Image.fromarray(pixels.astype(np.uint8)).save(file, "BMP")  # lossless, so no encoder affects the result
    return str(picture_hash(file.getvalue()))


def _decode_grid(data: bytes) -> Grid:
    """Decode an image, remove its borders, and resample it to `ROWS` by `COLUMNS + 1` cells."""
    for min_width in (_MIN_DECODE_WIDTH, 4 * _MIN_DECODE_WIDTH):
        pixels = np.asarray(decode_grayscale(data, min_width))
        left, top, right, bottom = find_content_box(pixels)
        # If wide borders leave too few pixels, decode again at a higher resolution.
        if 4 * (right - left) >= 3 * _MIN_DECODE_WIDTH or pixels.shape[1] < _MIN_DECODE_WIDTH:
            break
    content = pixels[top:bottom, left:right].copy()  # contiguous, so that the kernel is vectorised
    return _resample_and_transpose(_resample_and_transpose(content, ROWS, _GRID_SCALE), COLUMNS + 1, 1)


@compile_kernel
def _resample_and_transpose(rows: NDArray[np.uint8] | Grid, row_count: int, gain: int) -> Grid:
    """Resample `rows` to `row_count` rows with a triangle filter, multiply by `gain`, and transpose."""
    height, width = rows.shape
    out = np.empty((width, row_count), np.int32)
    sums = np.empty(width, np.int32)
    # In the units of `radius` and `center`, an input row spans 2 * row_count and an output row 2 * height.
    radius = 2 * max(height, row_count)
    for out_y in range(row_count):
        center = (2 * out_y + 1) * height
        sums[:] = 0
        total_weight = 0
        for y in range(max((center - radius) // (2 * row_count), 0), height):
            offset = (2 * y + 1) * row_count - center
            if offset >= radius:
                break
            weight = np.int32(256 * max(radius - abs(offset), 0) // radius)
            total_weight += int(weight)
            row = rows[y]
            for x in range(width):
                sums[x] += weight * np.int32(row[x])
        scale = (gain << 32) // total_weight
        for x in range(width):
            out[x, out_y] = (sums[x] * scale + (1 << 31)) >> 32
    return out


@compile_kernel
def _has_detail(grid: Grid) -> bool:
    """Return False if `grid` has the form f(x) + g(y), as solid colors, linear gradients and stripes do."""
    for y in range(1, ROWS):
        for x in range(1, COLUMNS + 1):
            if abs(grid[y, x] - grid[y, 0] - grid[0, x] + grid[0, 0]) > 5 * _GRID_SCALE:
                return True
    return False


@compile_kernel
def _compute_dct_hash(grid: Grid, y_basis: NDArray[np.int64], x_basis: NDArray[np.int64]) -> NDArray[np.int8]:
    mean = grid.sum() // grid.size
    coefficients = np.zeros(DCT_BYTES, np.int64)
    for y in range(ROWS):
        for u in range(DCT_SIZE):
            row_coefficient = 0
            for x in range(COLUMNS + 1):
                row_coefficient += (grid[y, x] - mean) * x_basis[u, x]
            for v in range(DCT_SIZE):
                coefficients[v * DCT_SIZE + u] += row_coefficient * y_basis[v, y]
    max_magnitude = 1
    for i in range(DCT_BYTES):
        # Whiten the spectrum: in photographs, coefficients decay with frequency and are larger on the axes.
        v, u = divmod(i, DCT_SIZE)
        coefficients[i] *= (u + v) * (2 if u and v else 1)
        max_magnitude = max(max_magnitude, abs(coefficients[i]))
    dct_hash = np.empty(DCT_BYTES, np.int8)
    for i in range(DCT_BYTES):
        dct_hash[i] = (254 * coefficients[i] + max_magnitude) // (2 * max_magnitude)
    return dct_hash


@compile_kernel
def _compute_detail_words(grid: Grid) -> NDArray[np.uint32]:
    """Quantise the horizontal gradients of `grid`, and pack them into words."""
    mean_square = 0
    for y in range(ROWS):
        for x in range(COLUMNS):
            mean_square += (grid[y, x + 1] - grid[y, x]) ** 2
    mean_square //= ROWS * COLUMNS
    words = np.zeros(DETAIL_WORDS, np.uint32)
    for cell in range(ROWS * COLUMNS - 1, -1, -1):
        y, x = divmod(cell, COLUMNS)
        gradient = grid[y, x + 1] - grid[y, x]
        square = 16 * max(abs(gradient) - _GRID_SCALE, 0) ** 2  # one gray level is noise
        # Levels 1, 2 and 3 start at 0.25, 0.87 and 1.8 times the root mean square gradient.
        level = (square > mean_square) + (square > 12 * mean_square) + (square > 52 * mean_square)
        index = cell // CELLS_PER_WORD
        words[index] = words[index] * LEVEL_COUNT + LEVEL_COUNT // 2 + (level if gradient > 0 else -level)
    return words
