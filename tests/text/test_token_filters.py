import pytest

from esdupe import Profile
from esdupe.errors import InputError
from esdupe.text.signatures import compute_signatures


def test_stop_words_and_lemmas():
    def compute_key(text, **options):
        return compute_signatures([text], Profile(**options)).hashes.key[0]

    assert compute_key("most a řeka") != compute_key("most řeka")
    assert compute_key("most a řeka", stopwords=True) == compute_key("most řeka", stopwords=True)
    assert compute_key("the and", stopwords=True) != compute_key("of or", stopwords=True)
    for language, a, b in (("cs", "mostem", "MOSTY"), ("sk", "dažďom", "dazda"), ("en", "bridges", "bridge")):
        assert compute_key(a, lemmas=True, languages=(language,)) == compute_key(
            b, lemmas=True, languages=(language,)
        )
    with pytest.raises(InputError, match="'xx'"):
        compute_key("a", lemmas=True, languages=("xx",))
