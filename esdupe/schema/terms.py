"""Hashes as the strings that are indexed. A `_lines` function returns one line of ASCII for each row."""

import base64

import numpy as np

from esdupe.text.hash_kernels import Hashes
from esdupe.text.signatures import compute_simhash_bands

_NEWLINE = ord("\n")


def encode_hex_strings(hashes: np.ndarray) -> list[str]:
    """Return 16 hex digits for each 64-bit number."""
    return _join_hex_lines(hashes).split()


def encode_hex_lines(hashes: np.ndarray) -> bytes:
    return _join_hex_lines(hashes).encode()


def encode_key_lines(keys: Hashes) -> bytes:
    """Encode 64 bits as 11 characters of URL-safe base64, zero-padded so that none starts with a dash."""
    padded = np.zeros((len(keys), 9), np.uint8)
    padded[:, 1:] = _to_big_endian_bytes(keys)
    characters = np.frombuffer(base64.urlsafe_b64encode(padded.data), np.uint8).reshape(-1, 12)
    return np.column_stack((characters[:, 1:], np.full(len(keys), _NEWLINE, np.uint8))).tobytes()


def encode_simhash_band_lines(simhashes: Hashes) -> list[bytes]:
    """Return the terms of `dupe.simhash_bands`, one column for each band."""
    bands = compute_simhash_bands(simhashes)
    digits = np.frombuffer(encode_hex_lines(bands), np.uint8).reshape(*bands.shape, 17)
    return [digits[:, band, -6:].tobytes() for band in range(bands.shape[1])]


def encode_band_terms(bands: Hashes) -> list[str]:
    """Return the terms to search for in `dupe.bands`: the top 42 bits of each distinct non-zero band."""
    return _encode_bands(np.unique(bands[bands != 0])).tobytes().decode().split()


def encode_band_lines(bands: Hashes) -> bytes:
    """Return the values of `dupe.bands`: each row's terms, separated by spaces."""
    is_present = bands != 0
    is_present[:, 0] = True
    characters = _encode_bands(bands[is_present])
    characters[is_present.sum(axis=1).cumsum() - 1, 7] = _NEWLINE
    return characters.tobytes()


def _join_hex_lines(hashes: np.ndarray) -> str:
    return hashes.astype(">u8").tobytes().hex("\n", 8) + "\n" * bool(hashes.size)


def _to_big_endian_bytes(hashes: Hashes) -> np.ndarray:
    return hashes.astype(">u8").view(np.uint8).reshape(-1, 8)


def _encode_bands(bands: Hashes) -> np.ndarray:
    """Return a row of seven base64 characters and a space for each band."""
    encoded = base64.b64encode(_to_big_endian_bytes(bands)[:, :6].tobytes())
    characters = np.frombuffer(bytearray(encoded), np.uint8).reshape(-1, 8)
    characters[:, 7] = ord(" ")
    return characters
