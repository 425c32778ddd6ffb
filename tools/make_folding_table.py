"""Write esdupe/text/folding.npz.

The shipped table was built from Unicode 17. Any change to it needs a new format version.
"""

import re
import unicodedata

import numpy as np
from unidecode import unidecode

from esdupe.text.char_folding import (
    CASED_GREEK_LETTERS,
    EXPANSION,
    EXPANSION_LENGTH_BITS,
    INVISIBLE,
    MAX_EXPANSION_LENGTH,
    SPACE,
    SYMBOL,
    SYNTAX,
    TABLE_FILE,
    TABLE_SIZE,
    FoldingTable,
)

SYNTAX_CHARACTERS = "@#&:./<…\x1e\ufe0f"
APOSTROPHES = "'’‘`´ʼ′＇"
BLANK_LETTERS = "\u115f\u1160\u3164\uffa0\u0640"  # Hangul fillers and the Arabic tatweel
BLANK_SYMBOLS = "\u2800\ufffc\ufffd"  # the blank Braille pattern and the replacement characters
# Letters that Arabic, Persian and Urdu keyboards type differently: yeh, kaf, heh and alef.
ARABIC_LETTER_FORMS = {
    "\u06cc": "\u064a", "\u0649": "\u064a", "\u06a9": "\u0643", "\u06aa": "\u0643",
    "\u0629": "\u0647", "\u06c1": "\u0647", "\u06c3": "\u0647", "\u06d5": "\u0647", "\u0671": "\u0627",
}  # fmt: skip
ENCLOSED_LETTER = re.compile(r"(?:CIRCLED|SQUARED|PARENTHESIZED) LATIN \w+ LETTER (\w)$")

INDIC_AND_SOUTHEAST_ASIAN_BLOCKS = (range(0x900, 0x1AB0), range(0xA800, 0xAC00))
KANA_VOICING_MARKS = (0x3099, 0x309A)
MONGOLIAN_VARIATION_SELECTORS = range(0x180B, 0x1810)
EMOJI_BLOCKS = range(0x1F000, 0x1FB00)
SKIN_TONE_MODIFIERS = range(0x1F3FB, 0x1F400)
IDEOGRAPHIC_PLANES_START = 0x20000


def is_optional_mark(character: str) -> bool:
    """Return True for accents and vowel points, which writers omit. Indic and Thai vowels are required."""
    code = ord(character)
    is_required = any(code in block for block in (*INDIC_AND_SOUTHEAST_ASIAN_BLOCKS, KANA_VOICING_MARKS))
    return not is_required or code in MONGOLIAN_VARIATION_SELECTORS


def fold_decomposed_character(character: str) -> str:
    """Fold one character of an NFKD decomposition."""
    category = unicodedata.category(character)
    if category[0] == "M":
        return "" if is_optional_mark(character) else character
    if category == "Nd":
        return str(unicodedata.digit(character))
    if character in APOSTROPHES + BLANK_LETTERS:
        return ""
    if category[0] not in "LN":
        return " "
    if "LATIN" in unicodedata.name(character, ""):
        return re.sub("[^a-z0-9]", "", unidecode(character).lower()) or character
    return ARABIC_LETTER_FORMS.get(character, character)


def fold_character(character: str) -> str | int:
    """Return the folded text of `character`, or a special table entry."""
    code, category = ord(character), unicodedata.category(character)
    normalized = unicodedata.normalize("NFKC", character)
    if character in SYNTAX_CHARACTERS:
        return SYNTAX + code
    if len(normalized) == 1 and normalized in SYNTAX_CHARACTERS:
        return SYNTAX + ord(normalized)
    if normalized in tuple(CASED_GREEK_LETTERS):
        return normalized
    if category == "Cf" or character in APOSTROPHES + BLANK_LETTERS or code in SKIN_TONE_MODIFIERS:
        return INVISIBLE
    if match := ENCLOSED_LETTER.search(unicodedata.name(character, "")):
        return match[1].lower()
    if category == "So" or character == "ℹ" or code in EMOJI_BLOCKS:
        return SPACE if character in BLANK_SYMBOLS else SYMBOL
    if code >= IDEOGRAPHIC_PLANES_START and category == "Cn":
        return character  # reserved for ideographs of later Unicode versions
    if category[0] not in "LNM":
        return SPACE
    decomposed = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold())
    folded = "".join(map(fold_decomposed_character, decomposed))
    return folded.replace(" ", "")[:MAX_EXPANSION_LENGTH] or (SPACE if folded else INVISIBLE)


def build_folding_table() -> FoldingTable:
    table, expansions = [], []
    for code in range(TABLE_SIZE - 1):
        folded = fold_character(chr(code))
        if isinstance(folded, int):
            table.append(folded)
        elif len(folded) == 1:
            table.append(ord(folded))
        else:
            table.append(EXPANSION + (len(expansions) << EXPANSION_LENGTH_BITS) + len(folded))
            expansions.extend(map(ord, folded))
    table.append(INVISIBLE)  # for all higher code points: tags, variation selectors and private use
    return FoldingTable(np.array(table, np.uint32), np.array(expansions, np.uint32))


if __name__ == "__main__":
    folding = build_folding_table()
    deltas = np.diff(folding.table, prepend=np.uint32(0))
    np.savez_compressed(TABLE_FILE, steps=deltas, expansions=folding.expansions)
