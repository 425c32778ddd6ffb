import esdupe
from tests.support.posts import ORIGINAL_TEXT


def test_truncated_word_matches_as_prefix():
    assert esdupe.compare(ORIGINAL_TEXT[:70] + "…", ORIGINAL_TEXT).only_a == []
    assert esdupe.compare(ORIGINAL_TEXT[:67] + " xy…", ORIGINAL_TEXT).only_a == ["xy"]
