"""Conversion of words that mix Latin, Cyrillic and Greek look-alike letters to one script."""

from functools import cache

import numpy as np

from esdupe.common.jit import compile_inline, compile_unmanaged_kernel, to_int64
from esdupe.text.char_folding import CASED_GREEK_LETTERS, SPACE
from esdupe.text.markup import LETTER_A, LETTER_Z, Codes

FIRST_GREEK, _FIRST_CYRILLIC, _CYRILLIC_END = 0x370, 0x400, 0x530
_LATIN, _CYRILLIC, _GREEK = range(3)
_SCRIPT_COUNT = 3
_ALL_SCRIPTS = (1 << _SCRIPT_COUNT) - 1
# The rows of the table after those of the scripts: a letter's own script and its possible scripts, as bits.
_OWN_SCRIPT_ROW, _POSSIBLE_SCRIPTS_ROW = 3, 4
# The votes for the main script of a word that only one script can spell. Any other word has one vote.
_UNAMBIGUOUS_WORD_WEIGHT, _MIXED_WORD_WEIGHT = 2, 6
# Longer Latin words in a Cyrillic or Greek text are usually names, and are not converted.
MAX_CONVERTED_LATIN_WORD_LENGTH = 4

# For each script, pairs of a folded letter of another script and the letter that it imitates in either case.
_HOMOGLYPHS = {
    _LATIN: "аa вb еe кk мm нh оo рp сc тt уy хx іi јj ѕs һh ԁd ԛq ԝw ӏl үy ѵv пn "
    "αa βb εe ζz Ηh ηn ιi κk Μm Νn νv οo ρp τt Υy υu χx γy ωw",
    _CYRILLIC: "aа bв cс eе hн iі jј kк mм nп oо pр rг tт uи xх yу "
    "αа βв γг εе Ηн ιі κк λл Μм οо πп ρр τт Υу φф χх",
    _GREEK: "aα bβ eε hη iι kκ mμ nν oο pρ tτ uυ vν xχ yυ zζ аα вβ гγ еε іι кκ мμ нη оο пπ рρ тτ уυ фφ хχ",
}


@cache
def build_homoglyph_table() -> Codes:
    """Return a table by code point. Row `script` holds a letter's form in that script, else the letter."""
    table = np.zeros((_POSSIBLE_SCRIPTS_ROW + 1, _CYRILLIC_END + 1), np.uint32)
    table[:_SCRIPT_COUNT] = np.arange(_CYRILLIC_END + 1)
    for letter in CASED_GREEK_LETTERS:
        table[:_SCRIPT_COUNT, ord(letter)] = ord(letter.lower())
    own_scripts, possible_scripts = table[_OWN_SCRIPT_ROW], table[_POSSIBLE_SCRIPTS_ROW]
    own_scripts[LETTER_A : LETTER_Z + 1] = 1 << _LATIN
    own_scripts[FIRST_GREEK:_FIRST_CYRILLIC] = 1 << _GREEK
    own_scripts[_FIRST_CYRILLIC:_CYRILLIC_END] = 1 << _CYRILLIC
    possible_scripts[:] = np.where(own_scripts, own_scripts, _ALL_SCRIPTS)
    for script, pairs in _HOMOGLYPHS.items():
        for source, target in (map(ord, pair) for pair in pairs.split()):
            table[script, source] = target
            possible_scripts[source] |= 1 << script
    return table


@compile_inline
def _scan_word(codes: Codes, start: int, end: int, table: Codes) -> tuple[int, int, int]:
    """Return the end of the word at `start`, and bit sets of its own scripts and its possible scripts."""
    index, own_scripts, possible_scripts = start, 0, _ALL_SCRIPTS
    while index < end and codes[index] > SPACE:
        code = min(to_int64(codes[index]), _CYRILLIC_END)
        own_scripts |= to_int64(table[_OWN_SCRIPT_ROW, code])
        possible_scripts &= to_int64(table[_POSSIBLE_SCRIPTS_ROW, code])
        index += 1
    return index, own_scripts, possible_scripts


@compile_inline
def _has_several_scripts(scripts: int) -> bool:
    return scripts & (scripts - 1) != 0


@compile_unmanaged_kernel
def unify_scripts(codes: Codes, start: int, end: int, table: Codes) -> None:
    """Convert the mixed words of the cleaned text `codes[start:end]`, and lower `CASED_GREEK_LETTERS`.

    A mixed word takes the main script of the text if it can, else another script that can spell it.
    An unmixed word takes the main script only if the text also has a mixed word.
    """
    latin_count = cyrillic_count = greek_count = 0
    has_mixed_word, has_greek, index = False, False, start
    while index < end:
        word_end, own_scripts, possible_scripts = _scan_word(codes, index, end, table)
        has_mixed_word |= _has_several_scripts(own_scripts) and possible_scripts != 0
        has_greek |= own_scripts >> _GREEK != 0
        scripts = own_scripts & possible_scripts
        weight = 1
        if not _has_several_scripts(possible_scripts):
            weight = _MIXED_WORD_WEIGHT if _has_several_scripts(own_scripts) else _UNAMBIGUOUS_WORD_WEIGHT
        latin_count += weight * (scripts >> _LATIN & 1)
        cyrillic_count += weight * (scripts >> _CYRILLIC & 1)
        greek_count += weight * (scripts >> _GREEK & 1)
        index = word_end + 1
    if not (has_mixed_word or has_greek):
        return
    main_script = _CYRILLIC if cyrillic_count >= greek_count else _GREEK
    if latin_count >= max(cyrillic_count, greek_count):
        main_script = _LATIN

    index = start
    while index < end:
        word_end, own_scripts, possible_scripts = _scan_word(codes, index, end, table)
        is_name = own_scripts == 1 << _LATIN and word_end - index > MAX_CONVERTED_LATIN_WORD_LENGTH
        scripts = possible_scripts
        if is_name or not has_mixed_word or not scripts >> main_script & 1:
            scripts &= own_scripts
        script = main_script
        while scripts and not scripts >> script & 1:
            script = (script + 1) % _SCRIPT_COUNT
        for offset in range(index, word_end):
            code = codes[offset]
            if code < _CYRILLIC_END and (scripts or table[_OWN_SCRIPT_ROW, code] == 1 << _GREEK):
                codes[offset] = table[script if scripts else _GREEK, code]
        index = word_end + 1
