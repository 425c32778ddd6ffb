import pytest
from hypothesis import given
from hypothesis import strategies as st

import esdupe
from esdupe.text.dice import compute_similarity_bound, compute_word_mask
from esdupe.text.signatures import compute_signatures
from tests.support.posts import ORIGINAL_TEXT

SHORT_WORD_LISTS = st.lists(
    st.sampled_from(["ab", "cd", "ef", "gh", "ij", "kl", "mn", "op"]), min_size=1, max_size=10
)


@given(SHORT_WORD_LISTS, SHORT_WORD_LISTS)
def test_similarity_equals_reference_implementation(a, b):
    first, second = list(dict.fromkeys(a)), list(dict.fromkeys(b))
    shared = [word for word in first if word in second]
    order = [shared.index(word) for word in second if word in shared]
    break_count = sum(after != before + 1 for before, after in zip(order, order[1:], strict=False))  # noqa: RUF007
    expected = 2 * (len(shared) - break_count / 4) / (len(first) + len(second))
    assert esdupe.similarity(" ".join(a), " ".join(b)) == pytest.approx(expected)
    assert esdupe.similarity(" ".join(b), " ".join(a)) == pytest.approx(expected)


@pytest.mark.parametrize(
    "other",
    [
        ORIGINAL_TEXT.upper(),
        f"RT @ucet: {ORIGINAL_TEXT} 😀 https://example.org/a via @x",
        ORIGINAL_TEXT[:70] + "…",
        ORIGINAL_TEXT.replace("starý", "sta-rý"),
    ],
)
def test_similarity_ignores_case_markup_truncation_and_spacing(other):
    assert esdupe.similarity(ORIGINAL_TEXT, other) == esdupe.similarity(other, ORIGINAL_TEXT) == 1


def test_similarity_of_edited_reordered_and_empty_texts():
    ten_words = "jedna dva tři čtyři pět šest sedm osm devět deset"
    assert esdupe.similarity(ten_words, ten_words.replace("pět", "sto")) == pytest.approx(0.9)
    assert 0.9 < esdupe.similarity(ORIGINAL_TEXT, " ".join(reversed(ORIGINAL_TEXT.split(", ")))) < 1
    assert esdupe.similarity("", "") == esdupe.similarity("!!!", ORIGINAL_TEXT) == 0


@pytest.mark.parametrize(
    ("text", "edit"),
    [
        ("市政府将从周一起关闭河上的旧桥，司机必须绕道工业区行驶，施工将持续到春天", ("周一", "周三")),
        ("เมืองจะปิดสะพานเก่าข้ามแม่น้ำตั้งแต่วันจันทร์ ผู้ขับขี่ต้องใช้ทางอ้อมผ่านเขตอุตสาหกรรม", ("จันทร์", "พุธ")),
    ],
)
def test_similarity_in_scripts_without_spaces(text, edit):
    assert 0.8 < esdupe.similarity(text, text.replace(*edit)) < 1
    assert esdupe.similarity(text, text[::-1]) < 0.2


@given(st.lists(SHORT_WORD_LISTS, min_size=2, max_size=2), st.lists(st.booleans(), min_size=2, max_size=2))
def test_similarity_bound_is_never_below_similarity(word_lists, truncations):
    texts = [
        " ".join(word * 5 for word in words) + "…" * is_truncated
        for words, is_truncated in zip(word_lists, truncations, strict=True)
    ]
    hashes, arguments = compute_signatures(texts).hashes, []
    for row in range(2):
        start, end = hashes.feature_offsets[row : row + 2]
        mask = compute_word_mask(hashes.features, start, end)
        arguments += [mask, end - start, hashes.truncation_offsets[row]]
    assert compute_similarity_bound(*arguments) >= esdupe.similarity(*texts)
