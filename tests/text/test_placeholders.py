import pytest

from esdupe.text.normalization import clean_texts
from esdupe.text.placeholders import PLACEHOLDER_TEXTS


def test_placeholders_are_cleaned_texts():
    placeholders = sorted(PLACEHOLDER_TEXTS)
    assert clean_texts(placeholders)[0].to_strings() == placeholders


@pytest.mark.parametrize(
    "text",
    [
        "[deleted]",
        "[removed]",
        "[ Removed by Reddit ]",
        "MediaMessage",
        "(Post with no description)",
        "<Media omitted>",
        "\u200eimage omitted",
        "This message was deleted.",
        "This content isn’t available right now",
        "{{product.brand}}",
        "[object Object]",
        "<Média vynechána>",
        "Tato zpráva byla odstraněna",
        "Táto správa bola odstránená",
        "Tento obsah teď není dostupný",
    ],
)
def test_platform_notice_is_cleaned_to_a_placeholder(text):
    assert clean_texts([text])[0].to_strings()[0] in PLACEHOLDER_TEXTS
