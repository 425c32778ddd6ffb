from hypothesis import given
from hypothesis import strategies as st

from esdupe.schema.tokens import decode_tokens, encode_tokens, split_tokens


@given(st.text("ab_. \t\nд東京のภา😀"))
def test_tokens_are_prefixed_and_reversible(text):
    tokens = encode_tokens(text)
    assert decode_tokens(tokens) == text
    assert all(token.startswith("_") for token in tokens.split())


def test_each_ideograph_and_each_thai_run_is_one_token():
    assert split_tokens("most 東京5のภาษาok\t") == ["_most", "_東", "_京", "_5", "_の", "_ภาษา", "_ok"]
