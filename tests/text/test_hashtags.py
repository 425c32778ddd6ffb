import pytest

from esdupe.text.hashtags import extract_hashtags


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Jdeme spolu", []),
        ("#Spolu a (#SPOLU), #Piráti!", ["#spolu", "#pirati"]),
        ("#Žluťý_kůň #stop-war", ["#zluty_kun", "#stop"]),
        ("#one#two #ok😀 #😀", ["#one", "#two", "#ok"]),
        ("#ΕΛΛΗΝΕΣ", extract_hashtags("#Έλληνες")),
        ("C# is number #1, see issue#top # alone", []),
        ("it&#39;s &#35;escaped", ["#escaped"]),
        ('<a href="https://example.org/tags/x#y">#<span>Tag</span></a>', ["#tag"]),
        ("https://example.org/#top example.org/page#part #real", ["#real"]),
    ],
)
def test_hashtags_are_extracted_and_folded(text, expected):
    assert extract_hashtags(text) == expected
