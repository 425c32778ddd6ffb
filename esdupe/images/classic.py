"""The 256-bit image fingerprint of the findimagedupes program. Clustering does not use it.

Attributes:
    THRESHOLD: The minimum `similarity` of a match.
    FINGERPRINT_BYTES: The length of a fingerprint.
"""

import numpy as np
from PIL import Image

from esdupe.errors import InputError
from esdupe.images.decoding import decode_grayscale

THRESHOLD = 0.9
FINGERPRINT_BYTES = 32

_IMAGE_SIZE, _CELL_SIZE, _BLUR_RADIUS = 160, 10, 3  # in pixels


def fingerprint(data: bytes) -> bytes:
    """Compute the findimagedupes fingerprint of an image.

    The result is close to that of findimagedupes, but not bit-identical. Borders and mirroring change it,
    and, as in findimagedupes, the EXIF orientation is ignored.

    Args:
        data: The content of a JPEG, PNG, GIF, WebP, BMP, TIFF or AVIF file.

    Returns:
        32 bytes: one bit for each cell of a 16 by 16 grid, set if the cell is lighter than the median.

    Raises:
        InputError: `data` is in another format, is corrupt, or has more than 64 million pixels.
    """
    image = decode_grayscale(data, apply_orientation=False)
    pixels = np.asarray(image.resize((_IMAGE_SIZE, _IMAGE_SIZE), Image.Resampling.NEAREST))
    window_shape = (2 * _BLUR_RADIUS + 1,) * 2
    padded = np.pad(pixels, _BLUR_RADIUS, mode="edge")
    blurred = np.lib.stride_tricks.sliding_window_view(padded, window_shape).sum(axis=(2, 3))
    cell_centers = blurred[_CELL_SIZE // 2 - 1 :: _CELL_SIZE, _CELL_SIZE // 2 - 1 :: _CELL_SIZE]
    # Normalising, equalising and thresholding at 50% are equivalent to a comparison with the median.
    return np.packbits(cell_centers > np.median(blurred)).tobytes()


def similarity(a: bytes, b: bytes) -> float:
    """Compare two fingerprints by their Hamming distance.

    Args:
        a: A result of `fingerprint`.
        b: Another result of `fingerprint`.

    Returns:
        The fraction of equal bits, from 0 to 1. `THRESHOLD` or more is a match.

    Raises:
        InputError: `a` or `b` is not 32 bytes long.
    """
    if not len(a) == len(b) == FINGERPRINT_BYTES:
        raise InputError(
            f"fingerprints must have {FINGERPRINT_BYTES} bytes, not {len(a)} and {len(b)}; "
            "pass results of `classic.fingerprint()`"
        )
    return 1 - (int.from_bytes(a) ^ int.from_bytes(b)).bit_count() / (8 * FINGERPRINT_BYTES)
