import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from esdupe.common import bloom_filter
from esdupe.common.bloom_filter import BloomFilter

KEYS = st.lists(st.integers(0, 2**64 - 1), max_size=30).map(lambda keys: np.array(keys, np.uint64))


@given(st.lists(KEYS, max_size=8))
def test_no_false_negatives_across_layers(batches):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bloom_filter, "LAYER_WORD_COUNTS", (2, 8))
        bloom = BloomFilter()
        for keys in batches:
            bloom.add(keys)
    assert all(bloom.contains(keys).all() for keys in batches)


def test_false_positive_rate_is_below_one_percent():
    added, absent = np.random.default_rng(0).integers(1, 2**64, (2, 250_000), np.uint64)
    bloom = BloomFilter()
    bloom.add(added)
    assert np.count_nonzero(bloom.contains(absent)) < 2500
