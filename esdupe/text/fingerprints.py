"""The word and n-gram fingerprints of OpenRefine's key collision clustering."""

import unicodedata

from unidecode import unidecode

from esdupe.errors import InputError

# Scripts are identified by the prefix of a character's Unicode name. Only alphabets are transliterated:
# in other scripts it would make different words equal (Chinese homophones, Hindi vowel lengths).
_TRANSLITERATED_SCRIPTS = ("LATIN", "GREEK", "CYRILLIC", "MODIFIER", "CARON")
# Accents and optional vowel points. Other marks, such as Thai vowels, are part of the spelling.
_OPTIONAL_MARK_PREFIXES = ("COMBINING", "ARABIC", "HEBREW", "VARIATION")
_KANA_VOICING_MARKS = "\u3099\u309a"
# Characters for which Unidecode differs from OpenRefine or returns no letter.
_TRANSLITERATION_OVERRIDES = {"ø": "oe", "ŋ": "n", "ƿ": "w", "ẜ": "s", "ẝ": "s", "ə": "e", "ә": "a"}


def _fold_decomposed_character(character: str) -> str:
    """Fold one character of an NFKD decomposition."""
    if character.isspace():
        return " "
    category, name = unicodedata.category(character), unicodedata.name(character, "")
    if category[0] in "PC":  # punctuation and control characters
        return ""
    if category[0] == "M":
        is_optional = name.startswith(_OPTIONAL_MARK_PREFIXES) and character not in _KANA_VOICING_MARKS
        return "" if is_optional else character
    if category == "Nd":
        return str(unicodedata.digit(character))
    casefolded = character.casefold()
    if category[0] == "S" or name.startswith(_TRANSLITERATED_SCRIPTS):
        override = _TRANSLITERATION_OVERRIDES.get(casefolded)
        return override or "".join(filter(str.isalnum, unidecode(casefolded))).lower()
    return casefolded


class _LazyTranslationTable(dict[int, str | None]):
    """A table for `str.translate` that computes and caches each entry on its first lookup."""

    def __missing__(self, code: int) -> str | None:
        folded = "".join(map(_fold_decomposed_character, unicodedata.normalize("NFKD", chr(code)))) or None
        self[code] = folded
        return folded


_TRANSLATION_TABLE = _LazyTranslationTable()
# The arguments of `bytes.translate`, for the ASCII fast path.
_ASCII_TRANSLATION_TABLE = bytes(ord(_TRANSLATION_TABLE[code] or "\0") for code in range(128)).ljust(256)
_ASCII_DELETIONS = bytes(code for code in range(128) if not _TRANSLATION_TABLE[code])


def fold_text(text: str) -> str:
    """Convert `text` to lower case, remove accents and punctuation, and turn all whitespace into spaces."""
    if text.isascii():
        return text.encode().translate(_ASCII_TRANSLATION_TABLE, _ASCII_DELETIONS).decode()
    return unicodedata.normalize("NFC", text.translate(_TRANSLATION_TABLE))


def fingerprint(text: str) -> str:
    """Compute OpenRefine's fingerprint, which ignores case, accents, punctuation and word order.

    Latin, Greek and Cyrillic letters are transliterated to ASCII. Links and mentions are not removed.

    Args:
        text: The text, typically a name or another short value.

    Returns:
        The distinct folded words, sorted and joined by spaces: "Kůň, kůň a HŘÍBĚ" gives "a hribe kun".
    """
    return " ".join(sorted(set(fold_text(text).split())))


def ngram_fingerprint(text: str, n: int = 2) -> str:
    """Compute OpenRefine's n-gram fingerprint, which folds like `fingerprint` and also ignores spaces.

    Args:
        text: The text, typically a name or another short value.
        n: The number of characters in an n-gram. A smaller value makes more texts equal.

    Returns:
        The distinct character n-grams, sorted and concatenated: "Br no!" gives "brnorn". If the folded
        text is shorter than `n`, that text itself.

    Raises:
        InputError: `n` is less than 1.
    """
    if n < 1:
        raise InputError(f"the n-gram size `n` must be at least 1, not {n}")
    letters = fold_text(text).replace(" ", "")
    return "".join(sorted({letters[start : start + n] for start in range(len(letters) - n + 1)})) or letters
