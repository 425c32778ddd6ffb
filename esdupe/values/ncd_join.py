"""An approximate self-join by normalised compression distance (NCD), with n-gram blocking.

A compressor gains only from shared substrings, so each value is compared with the values that share most
of its rare n-grams. The work per value is bounded, so a pair can be missed among very many similar values.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain

import numpy as np

from esdupe.text.distances import ncd
from esdupe.values.centers import Pairs

_NGRAM_SIZE = 4
_PADDING = "\0" * (_NGRAM_SIZE - 1)  # so that even the shortest values have n-grams
_MAX_BLOCKS_PER_VALUE = 24
_WINDOW_RADIUS = 24  # in a large block, only this many neighbors on each side are candidates
_MAX_CANDIDATES = 48
_MAX_MISSES = 6  # the search for a value ends after this many candidates outside the radius


def find_ncd_pairs(values: Sequence[str], radius: float) -> Pairs:
    """Return rows of `(i, j, distance in thousandths)` with `i < j`. Sorted `values` give the best recall."""
    blocks: dict[str, list[int]] = defaultdict(list)
    for index, value in enumerate(values):
        for ngram in _extract_ngrams(value):
            blocks[ngram].append(index)
    distances: dict[tuple[int, int], int] = {}
    for index, value in enumerate(values):
        miss_count = 0
        for candidate in _find_candidates(index, [blocks[ngram] for ngram in _extract_ngrams(value)]):
            pair = (min(index, candidate), max(index, candidate))
            if pair in distances:
                continue
            if (distance := ncd(value, values[candidate])) <= radius:
                distances[pair] = round(distance * 1000)
            elif (miss_count := miss_count + 1) == _MAX_MISSES:
                break
    return np.array([(*pair, distance) for pair, distance in distances.items()], np.int32).reshape(-1, 3)


def _extract_ngrams(value: str) -> list[str]:
    padded = _PADDING + value + _PADDING
    return list(dict.fromkeys(padded[i : i + _NGRAM_SIZE] for i in range(len(padded) - _NGRAM_SIZE + 1)))


def _find_candidates(index: int, blocks: list[list[int]]) -> list[int]:
    """Return the indices that share the most `blocks` with `index`, best first."""
    windows = []
    for block in sorted((block for block in blocks if len(block) > 1), key=len)[:_MAX_BLOCKS_PER_VALUE]:
        position = bisect_left(block, index)
        windows.append(block[max(position - _WINDOW_RADIUS, 0) : position + _WINDOW_RADIUS + 1])
    block_counts = Counter(chain.from_iterable(windows))
    del block_counts[index]
    return sorted(block_counts, key=block_counts.__getitem__, reverse=True)[:_MAX_CANDIDATES]
