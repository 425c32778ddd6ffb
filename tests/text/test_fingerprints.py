import subprocess
import sys
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from esdupe.errors import InputError
from esdupe.text.fingerprints import fingerprint, ngram_fingerprint


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ("Kůň, kůň a HŘÍBĚ", "a hribe kun"),
        ("Ľad, ľad a LAD", "a lad"),
        ("  Novák,\tJan\u00a0", "jan novak"),
        ("Pekárna s.r.o.", "pekarna sro"),
        ("O’Neill — „O'Neill“", "oneill"),
        ("Tromsø STRAẞE Łódź Əliyev", "eliyev lodz strasse tromsoe"),
        ("𝐁𝐫𝐧𝐨 Ｂｒｎｏ Br\u200bno Brno🎉", "brno"),
        ("Москва ΑΘΉΝΑ", "athena moskva"),
        ("٢٠٢٠", "2020"),
        ("مُحَمَّد", "محمد"),
        ("北京。", "北京"),
        ("a\ud800b\x00", "ab"),
        ("?!", ""),
    ],
)
def test_fingerprint(text, key):
    assert fingerprint(text) == key


@pytest.mark.parametrize(
    ("a", "b"),
    [("山西", "陕西"), ("买", "卖"), ("かき", "かぎ"), ("कम", "काम"), ("ข้าว", "ขาว"), ("سيف", "صيف")],
)
def test_words_with_equal_transliteration_stay_distinct(a, b):
    assert fingerprint(a) != fingerprint(b)
    assert ngram_fingerprint(a) != ngram_fingerprint(b)


@settings(derandomize=True, max_examples=300)
@given(st.text() | st.text("ёйǿ한がﬁ½ᾴड़ \u0301\u0323\u3099"), st.sampled_from(["NFC", "NFD", "NFKC", "NFKD"]))
def test_unicode_form_is_ignored(text, form):
    assert fingerprint(unicodedata.normalize(form, text)) == fingerprint(text)


@settings(derandomize=True)
@given(st.text(st.characters(max_codepoint=127)))
def test_ascii_path_equals_unicode_path(text):
    assert fingerprint(text) == fingerprint(text + "\u00a0")


def test_ngram_fingerprint():
    assert ngram_fingerprint("bratislava", n=1) == "abilrstv"
    assert ngram_fingerprint("Br no!") == "brnorn"
    assert len({ngram_fingerprint(name, 1) for name in ("Krzysztof", "Kryzysztof", "Krzystof")}) == 1


def test_text_shorter_than_n_is_its_own_key():
    assert ngram_fingerprint("Aš", 3) == "as"
    assert ngram_fingerprint("") == ""


def test_ngram_size_must_be_positive():
    with pytest.raises(InputError, match="at least 1"):
        ngram_fingerprint("Brno", 0)


def test_import_does_not_load_numpy():
    program = "import sys, esdupe.text.fingerprints; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
