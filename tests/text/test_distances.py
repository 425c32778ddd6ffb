import random
import string

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from esdupe.errors import InputError
from esdupe.text.distances import (
    compute_levenshtein_similarity,
    hamming,
    hamming_similarity,
    levenshtein,
    ncd,
)


@pytest.mark.parametrize(
    ("a", "b", "distance"),
    [
        (0b1011, 0b0010, 2),
        (np.uint64(2**64 - 1), 0, 64),
        (np.int64(-1), np.uint64(2**64 - 1), 0),
        (-1, 0, 64),
        (2**255, 1, 2),
        ("kůň", "kun", 2),
        ("", "", 0),
    ],
)
def test_hamming(a, b, distance):
    assert hamming(a, b) == distance


@pytest.mark.parametrize(("a", "b"), [("ab", "abc"), ("12", 12), (1.0, 2), (None, None), (-(2**70), 0)])
@pytest.mark.parametrize("function", [hamming, hamming_similarity])
def test_hamming_rejects_incompatible_arguments(function, a, b):
    with pytest.raises(InputError):
        function(a, b)


def test_hamming_similarity():
    assert hamming_similarity(0b111, 0, bits=32) == 0.90625
    assert hamming_similarity(np.int32(-1), 0, bits=32) == 0
    assert hamming_similarity(2**64 - 1, 0) == 0
    assert hamming_similarity("most", "mast") == 0.75
    assert hamming_similarity("", "") == 1
    with pytest.raises(InputError, match="32 bits"):
        hamming_similarity(2**40, 0, bits=32)


def test_levenshtein():
    assert levenshtein("most", "mosty") == 1
    assert levenshtein("", "北京") == 2
    assert compute_levenshtein_similarity("most", "mosty") == 0.8
    assert compute_levenshtein_similarity("", "") == 1


@settings(derandomize=True)
@given(st.text(st.characters()), st.text(st.characters()))
def test_ncd_is_symmetric_bounded_and_zero_only_for_equal_texts(a, b):
    assert 0 <= ncd(a, b) == ncd(b, a) <= 1
    assert (ncd(a, b) == 0) == (a == b)
    assert ncd(a, a) == 0


@pytest.mark.parametrize(
    ("name", "variant", "unrelated"),
    [
        ("Praha", "Prahy", "Plzen"),
        ("Bratislava", "Bratislawa", "Pardubice"),
        ("Pekarna U Mostu", "U Mostu Pekarna", "Kavarna Na Rohu"),
        ("北京大学图书馆", "北京大学图书室", "上海市人民政府"),
    ],
)
def test_ncd_separates_variants_from_unrelated_short_names(name, variant, unrelated):
    assert ncd(name, variant) <= 0.4
    assert ncd(name, unrelated) >= 0.6


@pytest.mark.parametrize("word_count", [15, 200, 2_000, 8_000, 100_000])
def test_ncd_detects_edited_copy_at_any_length(word_count):
    rng = random.Random(word_count)
    words = ["".join(rng.choices(string.ascii_lowercase, k=6)) for _ in range(20_000)]
    article, other = rng.choices(words, k=word_count), rng.choices(words, k=word_count)
    copy = ["changed" if index % 50 == 7 else word for index, word in enumerate(article)]
    assert ncd(" ".join(article), " ".join(copy)) < 0.2
    assert ncd(" ".join(article), " ".join(other)) > 0.7
