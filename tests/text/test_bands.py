import random
import string

from hypothesis import given
from hypothesis import strategies as st

import esdupe

WORDS = st.text(string.ascii_lowercase, min_size=4, max_size=9) | st.sampled_from(["the", "a", "of", "2027"])


def share_band(a, b):
    a_bands, b_bands = esdupe.signatures([" ".join(a), " ".join(b)]).bands.tolist()
    return bool(set(a_bands) & set(b_bands) - {0})


@given(st.lists(WORDS, min_size=6, max_size=14, unique=True), st.randoms())
def test_short_texts_share_band_after_two_replacements_in_any_order(words, rng):
    original, edited = words[:-2], words[2:] if len(words) > 6 else words[1:-1]
    rng.shuffle(edited)
    assert share_band(original, edited)


@given(st.lists(WORDS, min_size=5, max_size=80, unique=True), st.randoms())
def test_texts_of_any_length_share_band_after_one_replacement_in_any_order(words, rng):
    assert share_band(words[:-1], rng.sample(words[1:], len(words) - 1))


@given(st.lists(WORDS, min_size=3, max_size=30, unique=True))
def test_texts_share_band_after_one_deletion(words):
    assert share_band(words, [words[0], *words[2:]])


@given(st.lists(WORDS, min_size=9, max_size=30, unique=True), st.integers(0, 3))
def test_texts_share_band_with_three_own_hashtags_each(words, prepended_count):
    first, second, body = words[:3], words[3:6], words[6:]
    assert share_band([*first[:prepended_count], *body, *first[prepended_count:]], [*body, *second])


def test_unrelated_texts_with_same_common_words_seldom_share_band():
    rng, common_words = random.Random(1), ["the", "of", "and", "to", "in"]

    def generate_words():
        rare_words = ["".join(rng.choices(string.ascii_lowercase, k=6)) for _ in range(12)]
        return rng.sample(common_words + rare_words, 17)

    assert sum(share_band(generate_words(), generate_words()) for _ in range(500)) <= 5
