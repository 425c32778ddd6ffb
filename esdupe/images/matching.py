"""Matching of image hashes: LSH bands to find candidates, and a similarity to verify them.

Attributes:
    THRESHOLD: The minimum `picture_similarity` of a match.
"""

import hashlib
from collections.abc import Sequence
from functools import cache, reduce

import numpy as np
from numpy.typing import NDArray

from esdupe.common.jit import compile_inline, compile_kernel
from esdupe.errors import InputError
from esdupe.images.alignment import align_maps, compare_maps, unpack_detail_map
from esdupe.images.hashing import COLUMNS, DCT_BYTES, DCT_SIZE, DCT_WORDS, HASH_WORDS, ROWS

THRESHOLD = 0.9

# Reaching any one of these limits lowers the similarity to THRESHOLD.
_MIN_DCT_CORRELATION = 0.65
_MIN_DETAIL_CORRELATION = 0.6
_MAX_CONFLICT = 0.011

# The bands are cross-polytope LSH, and a stored format. One hash function projects the image hash onto ten
# random directions, and its code is the index and sign of the largest projection. A band combines five
# codes, so unrelated images share it with a probability of about one in a million.
_CODES_PER_BAND, _DIRECTION_COUNT = 5, 10
_DCT_BAND_COUNT = 17
# Images with one template share their DCT bands and overfill those buckets, so further bands take three of
# their codes from the detail map.
_DETAIL_BAND_COUNT, _DETAIL_CODES_PER_BAND = 6, 3
_BAND_COUNT = _DCT_BAND_COUNT + _DETAIL_BAND_COUNT
_CHUNK_SIZE = 1024

# The elements are small integers. Their sums are exact, so no CPU or BLAS can round them differently.
ProjectionMatrix = NDArray[np.float64]


def features(hashes: Sequence[str]) -> NDArray[np.uint32]:
    """Parse image hashes into the feature vectors that `picture_similarity` compares.

    Args:
        hashes: Hexadecimal hashes, from `picture_hash` or from stored documents. Leave out the None that
            `picture_hash` returns for an image with too little detail.

    Returns:
        An array with one row of 191 32-bit words for each hash.

    Raises:
        InputError: A hash is not hexadecimal or has the wrong length.
    """
    try:
        words = np.frombuffer(bytes.fromhex("".join(hashes)), "<u4").reshape(len(hashes), HASH_WORDS)
    except ValueError:
        raise InputError(
            f"an image hash is corrupt: expected {8 * HASH_WORDS} hexadecimal digits; "
            "enrich its document again"
        ) from None
    return words.astype(np.uint32)


def compute_bands(features: NDArray[np.uint32]) -> NDArray[np.uint64]:
    """Return one row of LSH bands for each row of `features`. The bands are invariant to mirroring."""
    out = np.empty((len(features), _BAND_COUNT), np.uint64)
    for start in range(0, len(features), _CHUNK_SIZE):
        codes = _compute_lsh_codes(features[start : start + _CHUNK_SIZE])
        packed_codes = codes @ (2 * _DIRECTION_COUNT) ** np.arange(_CODES_PER_BAND)
        bands = (packed_codes * _BAND_COUNT + np.arange(_BAND_COUNT) + 1).astype(np.uint64)
        # Mix into all 64 bits, so that any bit range of a band can serve as a key.
        bands *= np.uint64(0x9E3779B97F4A7C15)
        out[start : start + _CHUNK_SIZE] = bands ^ bands >> np.uint64(32)
    return out


def _compute_lsh_codes(features: NDArray[np.uint32]) -> NDArray[np.int64]:
    """Return the cross-polytope codes, indexed by image, band and hash function."""
    dct_matrix, detail_matrix = _build_projection_matrices()
    image_count = len(features)
    dct = features[:, :DCT_WORDS].astype("<u4").view(np.int8)
    projections = (dct @ dct_matrix).reshape(image_count, _BAND_COUNT, _CODES_PER_BAND, _DIRECTION_COUNT)
    detail = np.array([unpack_detail_map(words, False) for words in features])
    symmetric_detail = (detail - detail[:, ::-1])[:, : COLUMNS // 2].reshape(image_count, -1)
    projections[:, _DCT_BAND_COUNT:, -_DETAIL_CODES_PER_BAND:] = (symmetric_detail @ detail_matrix).reshape(
        image_count, _DETAIL_BAND_COUNT, _DETAIL_CODES_PER_BAND, _DIRECTION_COUNT
    )
    directions = np.abs(projections).argmax(axis=3)
    is_positive = np.take_along_axis(projections, directions[..., None], axis=3)[..., 0] > 0
    # Mirroring flips the signs of the last two codes, so only their XOR is kept.
    is_positive[:, :_DCT_BAND_COUNT, -2:] ^= is_positive[:, :_DCT_BAND_COUNT, -1:].copy()
    codes: NDArray[np.int64] = 2 * directions + is_positive
    return codes


@cache
def _build_projection_matrices() -> tuple[ProjectionMatrix, ProjectionMatrix]:
    """Return the random directions for the DCT hash and for the detail map.

    In each band, three hash functions use the even horizontal frequencies, which mirroring preserves, and
    two use the odd ones, which it negates. Three rounds of random signs and a Hadamard transform make a
    pseudo-random rotation. The seed strings are part of the stored format.
    """
    dimension = DCT_BYTES // 2
    hadamard = reduce(np.kron, [np.array([[1.0, 1.0], [1.0, -1.0]])] * 5)
    dct_matrix = np.zeros((DCT_BYTES, _BAND_COUNT, _CODES_PER_BAND * _DIRECTION_COUNT))
    for band in range(_BAND_COUNT):
        even_rotation, odd_rotation = (
            reduce(np.matmul, _generate_signs(f"outline {band} {parity}", (3, dimension, 1)) * hadamard)
            for parity in (0, 1)
        )
        dct_matrix[0::2, band, : 3 * _DIRECTION_COUNT] = even_rotation[:, : 3 * _DIRECTION_COUNT]
        dct_matrix[1::2, band, 3 * _DIRECTION_COUNT :] = odd_rotation[:, : 2 * _DIRECTION_COUNT]
    # High frequencies get less weight, because a crop changes them most.
    weights = 22 - np.add(*np.divmod(np.arange(DCT_BYTES), DCT_SIZE))
    detail_shape = (ROWS * COLUMNS // 2, _DETAIL_BAND_COUNT * _DETAIL_CODES_PER_BAND * _DIRECTION_COUNT)
    return dct_matrix.reshape(DCT_BYTES, -1) * weights[:, None], _generate_signs("detail", detail_shape)


def _generate_signs(seed: str, shape: tuple[int, ...]) -> ProjectionMatrix:
    """Generate random signs with SHAKE128, whose output, unlike NumPy's, cannot change between versions."""
    random_bytes = np.frombuffer(hashlib.shake_128(seed.encode()).digest(int(np.prod(shape))), np.uint8)
    return np.where(random_bytes & 1, 1.0, -1.0).reshape(shape)


@compile_inline
def _get_dct_coefficient(words: NDArray[np.uint32], index: int) -> int:
    return int((((np.int64(words[index // 4]) >> (8 * (index % 4))) & 255) ^ 128) - 128)


@compile_kernel
def picture_similarity(a: NDArray[np.uint32], b: NDArray[np.uint32]) -> float:
    """Compute the similarity of two images from their feature vectors.

    The worst of three measures decides: the correlation of the DCT hashes, the correlation of the aligned
    detail maps, and the conflict between those maps, which detects different captions. A mirrored image
    counts as a copy. This is a compiled function that does not validate its arguments.

    Args:
        a: A row of the array that `features` returns.
        b: Another such row. The order of `a` and `b` does not affect the result.

    Returns:
        A similarity from 0 to 1, which is 1 for equal hashes. `THRESHOLD` or more is a match.
    """
    index = 0
    while index < HASH_WORDS and a[index] == b[index]:
        index += 1
    if index == HASH_WORDS:
        return 1.0
    swap = a[index] > b[index]  # alignment is asymmetric, so a canonical order makes the result symmetric

    # Dot products over the even and the odd horizontal frequencies. Mirroring negates the odd ones.
    even_dot = odd_dot = norm_a = norm_b = 0
    for i in range(DCT_BYTES):
        p, q = _get_dct_coefficient(a, i), _get_dct_coefficient(b, i)
        norm_a, norm_b = norm_a + p * p, norm_b + q * q
        even_dot, odd_dot = (even_dot, odd_dot + p * q) if i % 2 else (even_dot + p * q, odd_dot)

    min_distance = np.inf  # distances are scaled to be 1 at THRESHOLD
    for mirrored in (odd_dot < 0, odd_dot >= 0):
        dct_correlation = (even_dot + (-odd_dot if mirrored else odd_dot)) / np.sqrt(max(norm_a * norm_b, 1))
        distance = (1 - dct_correlation) / (1 - _MIN_DCT_CORRELATION)
        if distance > 1:  # true of nearly all unrelated images, which then need no alignment
            distance *= 2
        elif min_distance > 1:
            map_a, map_b = (
                unpack_detail_map(a, mirrored and swap),
                unpack_detail_map(b, mirrored and not swap),
            )
            fixed, moving = align_maps(map_b, map_a) if swap else align_maps(map_a, map_b)
            correlation, conflict = compare_maps(fixed, moving)
            distance = max(
                distance, (1 - correlation) / (1 - _MIN_DETAIL_CORRELATION), conflict / _MAX_CONFLICT
            )
        else:
            break
        min_distance = min(min_distance, distance)
    return max(1 - min_distance * (1 - THRESHOLD), 0.0)
