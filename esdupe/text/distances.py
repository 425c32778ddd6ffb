"""Distances between two hashes or two texts. The texts are not cleaned first."""

import operator
import zlib
from collections.abc import Callable
from compression.zstd import CompressionParameter, compress
from functools import lru_cache
from typing import SupportsIndex

from rapidfuzz.distance import Hamming, Levenshtein

from esdupe.errors import InputError

Hash = SupportsIndex | str

_DEFAULT_HASH_BITS = 64
_COMPRESSION_LEVEL = 9
# The compressor's window must span both texts, or the second could not refer to the first.
_MAX_SHORT_TEXT_BYTES = 120  # two fit in Deflate's smallest window, which is the fastest to initialise
_MAX_MEDIUM_TEXT_BYTES = 16_000  # two fit in Deflate's largest window; longer texts use Zstandard


def hamming(a: Hash, b: Hash) -> int:
    """Compute the Hamming distance of two hashes, or of two strings of equal length.

    Args:
        a: A Python or NumPy integer, or a string. A negative integer is read as a signed 64-bit hash.
        b: A value of the same kind as `a`.

    Returns:
        The number of bits in which the integers differ, or of positions in which the strings differ.

    Raises:
        InputError: The arguments are not two integers or two strings, the strings differ in length, or a
            negative integer does not fit in 64 bits.
    """
    if isinstance(a, str) and isinstance(b, str):
        if len(a) != len(b):
            raise InputError(
                f"the Hamming distance needs strings of equal length, not {len(a)} and {len(b)}; "
                "use `levenshtein()`"
            )
        return Hamming.distance(a, b)
    return (_to_unsigned(a, _DEFAULT_HASH_BITS) ^ _to_unsigned(b, _DEFAULT_HASH_BITS)).bit_count()


def hamming_similarity(a: Hash, b: Hash, bits: int = _DEFAULT_HASH_BITS) -> float:
    """Compute the fraction of equal bits in two hashes, or of equal positions in two strings.

    Args:
        a: A Python or NumPy integer, or a string. A negative integer is read as a signed hash.
        b: A value of the same kind as `a`.
        bits: The width of the hashes. Ignored for strings.

    Returns:
        A score from 0 to 1, where 1 means equal.

    Raises:
        InputError: The arguments are not two integers or two strings, the strings differ in length, or an
            integer does not fit in `bits` bits.
    """
    if isinstance(a, str) and isinstance(b, str):
        return 1 - hamming(a, b) / max(len(a), 1)
    if bits < 1 or ((first := _to_unsigned(a, bits)) | (second := _to_unsigned(b, bits))) >> bits:
        raise InputError(f"the hashes do not fit in {bits} bits; pass their width as `bits`")
    return 1 - hamming(first, second) / bits


def _to_unsigned(value: Hash, bits: int) -> int:
    """Reinterpret a two's complement hash as unsigned: Java and many databases store hashes signed."""
    try:
        number = operator.index(value)  # type: ignore[arg-type]
    except TypeError:
        raise InputError(
            f"the Hamming distance needs two integers or two strings, but one is {type(value).__name__}"
        ) from None
    if number < -(1 << bits - 1):
        raise InputError(f"the negative hash {number:#x} does not fit in {bits} bits; pass it unsigned")
    return number + (1 << bits) if number < 0 else number


def levenshtein(a: str, b: str) -> int:
    """Compute the Levenshtein (edit) distance of two texts, without cleaning them.

    Args:
        a: One text.
        b: The other text.

    Returns:
        The minimum number of character insertions, deletions and substitutions that turn `a` into `b`.
    """
    return Levenshtein.distance(a, b)


def compute_levenshtein_similarity(a: str, b: str) -> float:
    """Return 1 - the Levenshtein distance / the length of the longer text."""
    return Levenshtein.normalized_similarity(a, b)


def ncd(a: str, b: str) -> float:
    """Compute the normalised compression distance (NCD) of two texts, without cleaning them.

    Unlike the textbook formula, this subtracts the compressor's fixed overhead (its framing, and the cost
    of encoding a repetition) from numerator and denominator. The overhead would dominate for short texts.

    Args:
        a: One text.
        b: The other text.

    Returns:
        A symmetric distance from 0 to 1: 0 only for equal texts, and near 1 if neither text helps to
        compress the other.
    """
    if a == b:
        return 0.0
    a_bytes, b_bytes = a.encode(errors="surrogatepass"), b.encode(errors="surrogatepass")
    max_length = max(len(a_bytes), len(b_bytes))
    if max_length <= _MAX_SHORT_TEXT_BYTES:
        measure_size: Callable[[bytes], int] = _measure_short_text
    elif max_length <= _MAX_MEDIUM_TEXT_BYTES:
        measure_size = _measure_medium_text
    else:
        measure_size = _measure_long_text
    a_size, b_size = measure_size(a_bytes), measure_size(b_bytes)
    a_repeat_size, b_repeat_size = measure_size(a_bytes * 2) - a_size, measure_size(b_bytes * 2) - b_size
    unshared_size = max(
        measure_size(a_bytes + b_bytes) - a_size - b_repeat_size,
        measure_size(b_bytes + a_bytes) - b_size - a_repeat_size,
    )
    content_size = max(a_size - a_repeat_size, b_size - b_repeat_size) - measure_size(b"")
    return min(max(unshared_size, 1) / max(content_size, 1), 1.0)


@lru_cache(maxsize=4096)  # a nearest-neighbour search compares one value with many
def _measure_short_text(data: bytes) -> int:
    return _measure_deflate_size(data, window_bits=9, memory_level=3)


def _measure_medium_text(data: bytes) -> int:
    return _measure_deflate_size(data, window_bits=15, memory_level=8)


def _measure_long_text(data: bytes) -> int:
    min_window_log, max_window_log = CompressionParameter.window_log.bounds()
    options: dict[int, int] = {
        CompressionParameter.compression_level: _COMPRESSION_LEVEL,
        CompressionParameter.window_log: min(max(len(data).bit_length(), min_window_log), max_window_log),
        CompressionParameter.enable_long_distance_matching: True,
    }
    return len(compress(data, options=options))


def _measure_deflate_size(data: bytes, window_bits: int, memory_level: int) -> int:
    compressor = zlib.compressobj(_COMPRESSION_LEVEL, zlib.DEFLATED, -window_bits, memory_level)
    # Prepend one byte, because zlib never emits a match that refers to the first byte.
    return len(compressor.compress(b"\0" + data) + compressor.flush())
