import random
from itertools import combinations

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from esdupe.errors import InputError
from esdupe.values import levenshtein_join, levenshtein_pairs


@settings(derandomize=True, max_examples=400, deadline=None)
@given(
    st.lists(
        st.text("ab", max_size=12) | st.text("aáя北😀\0 ", max_size=6) | st.text(max_size=3), max_size=30
    ),
    st.integers(0, 6),
)
@example(["", "a", "я", "北京", "", "\ud800"], 1)
def test_pairs_equal_brute_force(values, radius):
    all_pairs = [[i, j, Levenshtein.distance(a, b)] for (i, a), (j, b) in combinations(enumerate(values), 2)]
    assert levenshtein_pairs(values, radius).tolist() == [row for row in all_pairs if row[2] <= radius]


@pytest.mark.parametrize("radius", [1, 2, 3, 5])
@pytest.mark.parametrize("template", ["{}", "{} s.r.o.", "Základní škola {}", "{}" + "-" * 70 + "{}"])
def test_pairs_equal_brute_force_with_common_substring(template, radius):
    rng = random.Random(radius)
    values = [
        template.format(*("".join(rng.choices("abcč", k=rng.randint(4, 7))) for _ in range(2)))
        for _ in range(1500)
    ]
    distances = cdist(values, values, scorer=Levenshtein.distance, score_cutoff=radius)
    expected = np.argwhere(np.triu(distances <= radius, 1))
    assert np.array_equal(levenshtein_pairs(values, radius), np.c_[expected, distances[*expected.T]])


def test_common_suffix_is_not_a_separate_segment():
    rows = np.random.default_rng(1).integers(97, 123, (1000, 20), np.uint32)
    rows[::2, 12:] = 46
    assert levenshtein_join._choose_boundaries(rows, 4)[-2] < 12


@pytest.mark.parametrize("radius", [-1, 1.5, 17, float("nan")])
def test_invalid_radius_is_rejected(radius):
    with pytest.raises(InputError, match="must be an integer"):
        levenshtein_pairs(["a"], radius)


def test_pair_limit_is_enforced(monkeypatch):
    monkeypatch.setattr(levenshtein_join, "MAX_PAIRS", 1000)
    with pytest.raises(InputError, match="smaller"):
        levenshtein_pairs([str(number) for number in range(1000)], 3)
