import subprocess
import sys

import pytest

from esdupe.text.display import decode_display_text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("&gt; a &amp; b &amp;amp; &#269;&#x161; &amp;lt;3", "> a & b & čš <3"),
        ("<p>one<br />two</p><p>three</p>", "one\ntwo\nthree"),
        (
            '<a href="https://example.org/a"><span class="invisible">https://</span>example.org/a</a>',
            "https://example.org/a",
        ),
        ("s @[123456:274:Město Brno] a @[78:Kraj]", "s Město Brno a Kraj"),
        ("use &lt;b&gt; for bold", "use <b> for bold"),
    ],
)
def test_html_is_decoded(text, expected):
    assert decode_display_text(text) == expected


@pytest.mark.parametrize(
    "text",
    ["a < b", "<3 you >", "a <b or c> d", "<Media omitted>", "?a=1&copy=2", "R&D; &notable;", " a\n\nb "],
)
def test_plain_text_is_unchanged(text):
    assert decode_display_text(text) == text


def test_light_modules_do_not_import_numba():
    code = "import sys, esdupe.text.display, esdupe.text.placeholders; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
