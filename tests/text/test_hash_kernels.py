import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import esdupe
from esdupe.text import hash_kernels
from esdupe.text.common_words import COMMON_WORDS

UINT64_MASK = 2**64 - 1
ALL_COMMON_WORDS = set(" ".join(COMMON_WORDS.values()).split())
WORD_LISTS = st.lists(
    st.sampled_from(["a", "the", "na", "что"])
    | st.text("abc1", min_size=1, max_size=5)
    | st.text("дж1", min_size=1, max_size=5),
    min_size=1,
    max_size=150,
)


def mix_bits(value):
    for _ in range(2):
        value = (value ^ value >> 32) * 0xD6E8FEB86659FD93 & UINT64_MASK
    return value ^ value >> 32


def hash_word(word):
    value = 0x243F6A8885A308D3
    for character in word:
        value = (value ^ ord(character)) * 0x9E3779B97F4A7C15 & UINT64_MASK
    return mix_bits(mix_bits(value) | 1)


@given(WORD_LISTS)
def test_simhash_and_key_equal_reference_implementation(words):
    hashes = {word: hash_word(word) for word in words}
    expected = 0
    for bit in range(64):
        source_bit = 8 * (bit % 8) + bit // 8
        votes = sum(
            (1 if word in ALL_COMMON_WORDS else 3) * (1 if hashes[word] >> source_bit & 1 else -1)
            for word in hashes
        )
        expected |= (votes > 0) << bit
    signatures = esdupe.signatures([" ".join(words)])
    assert signatures.simhash[0] == expected == esdupe.simhash(" ".join(words))
    assert signatures.key[0] == mix_bits(sum(hashes.values()) & UINT64_MASK)


@given(
    st.lists(
        (st.text("abc ", min_size=2, max_size=6) | st.text("дл ", min_size=2, max_size=6)).filter(
            lambda text: len(text.replace(" ", "")) > 1
        ),
        max_size=40,
    )
)
def test_keys_are_equal_if_and_only_if_fingerprints_are_equal(texts):
    signatures = esdupe.signatures(texts)
    for digests, fingerprint in (
        (signatures.key, esdupe.fingerprint),
        (signatures.ngram_key, esdupe.ngram_fingerprint),
    ):
        fingerprints = [fingerprint(text) for text in texts]
        assert (
            len(set(zip(digests.tolist(), fingerprints, strict=True)))
            == len(set(fingerprints))
            == len(set(digests.tolist()))
        )


def test_common_word_table_has_every_word():
    assert np.count_nonzero(hash_kernels._build_common_word_table()) == len(ALL_COMMON_WORDS)


def test_simhash_features_are_words_not_letters():
    assert esdupe.simhash("aaaaaahhhhh!") != esdupe.simhash("hahahaha!")


def test_common_words_have_lower_simhash_weight():
    original, unrelated, paraphrase = map(
        esdupe.simhash,
        ["the cat in the tree is white", "the man in the suit is happy", "a white cat is in a tree"],
    )
    assert esdupe.hamming(original, paraphrase) < esdupe.hamming(original, unrelated)


def test_words_with_equal_transliteration_have_distinct_keys():
    signatures = esdupe.signatures(["是", "市", "事", "брат", "брать"])
    assert len(set(signatures.key.tolist())) == len(set(signatures.ngram_key.tolist())) == 5
