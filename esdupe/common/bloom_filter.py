"""A growing Bloom filter of 64-bit hashes, vectorised with NumPy."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

type Hashes = NDArray[np.uint64]

LAYER_WORD_COUNTS = (2**16, 2**19, 2**21, 2**22)  # 64-bit words; the last size repeats
KEYS_PER_WORD = 5  # gives a false positive rate of about 1% in each layer


class BloomFilter:
    """Each key sets five bits of one word in the last layer. A full layer never changes again."""

    def __init__(self, layers: Iterable[Hashes] = (), remaining_capacity: int = 0) -> None:
        self.layers = list(layers)
        self.remaining_capacity = remaining_capacity  # keys that still fit the last layer

    @property
    def size_in_bytes(self) -> int:
        return sum(words.nbytes for words in self.layers)

    def add(self, keys: Hashes) -> None:
        if self.remaining_capacity <= 0:
            word_count = LAYER_WORD_COUNTS[min(len(self.layers), len(LAYER_WORD_COUNTS) - 1)]
            self.layers.append(np.zeros(word_count, np.uint64))
            self.remaining_capacity = KEYS_PER_WORD * word_count
        words = self.layers[-1]
        indices, masks = _get_word_indices(keys, words), _get_bit_masks(keys)
        is_new = words[indices] & masks != masks
        self.remaining_capacity -= int(np.count_nonzero(is_new))
        np.bitwise_or.at(words, indices[is_new], masks[is_new])

    def contains(self, keys: Hashes) -> NDArray[np.bool_]:
        """Return False for each of `keys` that was certainly never added."""
        is_present = np.zeros(keys.shape, np.bool_)
        masks = _get_bit_masks(keys)
        for words in self.layers:
            is_present |= words[_get_word_indices(keys, words)] & masks == masks
        return is_present


def _get_word_indices(keys: Hashes, words: Hashes) -> NDArray[np.intp]:
    return (keys >> 32).astype(np.intp) & len(words) - 1


def _get_bit_masks(keys: Hashes) -> Hashes:
    masks = np.zeros(keys.shape, np.uint64)
    for shift in (0, 6, 12, 18, 24):
        masks |= np.uint64(1) << (keys >> shift & 63)
    return masks
