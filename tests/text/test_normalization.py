import itertools
import unicodedata

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from esdupe.text import boilerplate
from esdupe.text.normalization import clean_texts

# Fragments that start or complete each kind of markup, so that a batch splits markup between two texts.
FRAGMENTS = [
    *"ab1 ž.:/@#&;<>_-…[=\n\x1e\x00\u200b\ufe0f😀字ﷺⓂ\ud83dожΝ",
    *(
        "http",
        "://",
        "www",
        "www.",
        "t.co/",
        "a.bc",
        "RT",
        "RT ",
        "via ",
        "@a.b",
        "&amp;",
        "&qu",
        "ot;",
        "&#64",
    ),
    *("..", "...", " more", "zobrazit", " více", "Forwarded", " from a", "<a ", "href=", "</a>", "<b", "<p>"),
    '<a href="https://a.bc/d">',
]
MARKUP_TEXTS = st.lists(st.sampled_from(FRAGMENTS), max_size=12).map("".join)


def clean_text(text):
    return clean_texts([text])[0].to_strings()[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Příliš ŽLUŤOUČKÝ kůň, ľad a Straße!", "prilis zlutoucky kun lad a strasse"),
        (unicodedata.normalize("NFD", "Příliš Київ"), "prilis киів"),
        ("𝐀𝐡𝐨𝐣 ⓢⓥⓔⓣⓔ ＪＡＫ sᴇ 🅼🅰🆂", "ahoj svete jak se mas"),
        ("ne\u200bvi\u00addi\ufeffteln\U000e0041é", "neviditelne"),
        ("a&nbsp;b &amp;amp; &scaron;&#237;&#x159;e &QUOT;x&bogus; R&D", "a b sire x bogus r d"),
        ('<p>Ahoj<br/>všem <a href="https://example.org">tady</a></p> 1 <b 2> 3', "ahoj vsem tady 1 b 2 3"),
        ("Nový most prostřednictvím @YouTube", "novy most"),
        ("Platí se prostřednictvím karty", "plati se prostrednictvim karty"),
        ("RT @a: RT @b_2: díky @c.bsky.social, @d@example.org a @žofie via @e", "diky a"),
        ("RT ucet: ahoj", "ahoj"),
        ("pište na info@example.org", "piste na info example org"),
        ("viz https://example.org/a?b=1, www.example.org a bit.ly/x http:", "viz a"),
        ("50 km/h a/nebo 2:1", "50 km h a nebo 2 1"),
        ("don't won’t", "dont wont"),
        ("👍🏽ano❤️ne Ⓜ️ ™", "ano ne"),
        ("//@用户: 你好，世界 http://example.org/a很好", "你好 世界 很好"),
        ("नमस्ते مُحَمَّد", "नमस्ते محمد"),
        ("konec vě… https://example.org/a #tag", "konec ve\ttag"),
        ("konec vě...", "konec ve\t"),
        ("no... tak nevím", "no tak nevim"),
        ("@ucet 😀 !!", "😀"),
        ("😀 https://example.org/a", "example.org/a"),
        ("@ucet ?!", ""),
        ("@my-name.bsky.social @a@my-host.social @b._c ahoj", "ahoj"),
        ("@ucet-ahoj", "ahoj"),
        ("cop сор HP и ΜΗΝΥΜΑ 5 μg", "cop сор hp и μηνυμα 5 μg"),
        ("новый Googleом", "новыи googleom"),
        ("ΜΟΝΕΥ fοr ΝΟTHING, lονe", "money for nothing love"),
        ("Kαλημέpα φίλε", "καλημερα φιλε"),
        ("пuшuте в Telegram space", "пишите в telegram space"),
        ("كتـــاب ۱۲٣ علي مدرسة", "كتاب 123 علي مدرسه"),
        ("کتاب\u200cها علی", "كتابها علي"),
        ("konec vě... More", "konec ve\t"),
        ("konec vě...Více", "konec ve\t"),
        ("konec vě… See more", "konec ve\t"),
        ("konec vě Zobraziť viac", "konec ve\t"),
        ("конец… Ещё", "конец\t"),
        ("we want to see more", "we want to see more"),
        ("wait... no more", "wait no more"),
        ("Zobrazit více", "zobrazit vice"),
        ("[Forwarded from Town]\nahoj", "ahoj"),
        ("Forwarded from a friend, ahoj", "forwarded from a friend ahoj"),
        ("<blockquote><b>A</b>hoj</blockquote>ty", "ahoj ty"),
        ('<a href="https://example.org/tags/x">#<span>most</span></a>', "most"),
        ('viz <a href="https://example.org/a">example.org</a>', "viz"),
        ("viz https://example.org/.../most-uzavren…/12", "viz"),
    ],
)
def test_cleaned_text(text, expected):
    assert clean_text(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("https://www.example.org/a?id=7&utm_source=x", ["example.org/a?id=7"]),
        ("(HTTP://EXAMPLE.org:80/a/?id=7&amp;fbclid=1#top).", ["example.org/a?id=7"]),
        (
            "https://example.org/A https://example.org/a, https://example.org/a/",
            ["example.org/A", "example.org/a"],
        ),
        ("https://example.org/wiki/Most_(m%C4%9Bsto)", ["example.org/wiki/Most_(město)"]),
        ("https://user:secret@example.org/a", ["example.org/a"]),
        ("https://youtu.be/abc?si=1 https://m.youtube.com/watch?v=abc", ["youtube.com/watch?v=abc"]),
        ("&quot;https://example.org/a&quot;", ["example.org/a"]),
        ("https://example.org/cu…", []),
        ("word " * 25 + "http://t.co/Ab1 ...", []),
        ("https://t.co/Ab12345678... https://t.co/Cd12345...", ["t.co/Ab12345678"]),
        (
            "www.example.org/cu... https://example.org/…/a example.org/.../a https://t.c https://t.co/ http://ex",
            [],
        ),
        ("https://ja.wikipedia.org/wiki/東京、", ["ja.wikipedia.org/wiki/東京"]),
        ("<a class=x href='https://example.org/a?b=1&amp;c=2'>the report</a>", ["example.org/a?b=1&c=2"]),
        (
            '<a href="https://example.org/@a">@<span>a</span></a> <a href="https://example.org/tags/b">#b</a>',
            [],
        ),
    ],
)
def test_links_are_extracted_and_canonicalized(text, expected):
    assert clean_texts([text])[1].to_lists() == [expected]


@settings(max_examples=500, deadline=None)
@example(["a", "@user1.bsky.social please share"])
@given(st.lists(MARKUP_TEXTS | st.text(max_size=20), max_size=6))
def test_batch_equals_texts_cleaned_individually(texts):
    cleaned, links = clean_texts(texts)
    assert cleaned.to_strings() == [clean_text(text) for text in texts]
    assert links.to_lists() == [clean_texts([text])[1].get_row(0) for text in texts]


def test_markup_does_not_continue_across_texts():
    texts = [first + second for first, second in itertools.product(["", *FRAGMENTS], FRAGMENTS)]
    expected = {text: clean_text(text) for text in (*texts, *FRAGMENTS)}
    for neighbour in FRAGMENTS:
        batch = [item for text in texts for item in (text, neighbour)]
        assert clean_texts(batch)[0].to_strings() == [expected[text] for text in batch]


def test_boilerplate_phrases_are_cleaned_texts():
    phrases = [*boilerplate.FORWARD_HEADERS, *boilerplate.READ_MORE_LABELS]
    assert clean_texts(phrases)[0].to_strings() == phrases


@given(st.text(st.characters(max_codepoint=0x17F, categories=["L", "Zs"]), max_size=30))
def test_case_and_unicode_form_are_ignored(text):
    forms = (text, text.upper(), unicodedata.normalize("NFD", text))
    assert len({clean_text(f"x {form}") for form in forms}) == 1 or "ŉ" in text or "µ" in text
