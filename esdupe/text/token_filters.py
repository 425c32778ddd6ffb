"""Stop-word removal and lemmatisation. Both apply to cleaned words, so diacritics do not affect them."""

import re
from functools import cache
from itertools import batched

lazy import stopwordsiso
lazy from simplemma.strategies.dictionaries import DefaultDictionaryFactory

from esdupe.config import Profile
from esdupe.errors import InputError
from esdupe.text.normalization import CleanedTexts, clean_texts

_WORD = re.compile(r"[^ \t\n]+")
_LEMMA_BATCH_SIZE = 50_000


def apply_token_filters(cleaned: CleanedTexts, profile: Profile) -> CleanedTexts:
    """Drop stop words and replace words with lemmas, if `profile` enables that."""
    if not (profile.stopwords or profile.lemmas):
        return cleaned
    get_replacement = load_token_replacements(profile.languages, profile.stopwords, profile.lemmas).get
    texts = []
    for text in cleaned.to_strings():
        filtered = _WORD.sub(lambda word: get_replacement(word[0], word[0]), text)
        filtered = re.sub(r" *([ \t\n]) *", r"\1", filtered).strip(" \n")
        texts.append(filtered if filtered.strip() else text)  # a text of only stop words keeps them
    return CleanedTexts.from_strings(texts)


@cache
def load_token_replacements(languages: tuple[str, ...], stopwords: bool, lemmas: bool) -> dict[str, str]:
    """Map cleaned words to their lemmas, and stop words to the empty string."""
    replacements: dict[str, str] = {}
    for language in languages if lemmas else ():
        for form, lemma in _load_lemmas(language):
            # Folding gives some forms several lemmas; any deterministic choice is sufficient.
            previous = replacements.get(form)
            if form and lemma and (previous is None or (len(lemma), lemma) < (len(previous), previous)):
                replacements[form] = lemma
    for language in languages if stopwords else ():
        replacements.update(dict.fromkeys(_load_stopwords(language), ""))
    return replacements


def _load_lemmas(language: str) -> list[tuple[str, str]]:
    try:
        entries = DefaultDictionaryFactory(cache_max_size=0).get_dictionary(language).items()
    except ValueError:
        raise InputError(
            f"no lemmas are available for the language {language!r}; remove it from `languages`"
        ) from None
    pairs: list[tuple[str, str]] = []
    for batch in batched(entries, _LEMMA_BATCH_SIZE):
        forms, lemmas = (clean_texts(words)[0].to_strings() for words in zip(*batch, strict=True))
        pairs.extend(zip(forms, lemmas, strict=True))
    return pairs


def _load_stopwords(language: str) -> list[str]:
    if not stopwordsiso.has_lang(language):
        raise InputError(
            f"no stop words are available for the language {language!r}; remove it from `languages`"
        )
    return clean_texts(sorted(stopwordsiso.stopwords(language)))[0].to_strings()
