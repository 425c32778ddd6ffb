"""Kernels that scan mentions, HTML entities and HTML tags in an array of code points.

In every kernel, `raw` holds the code points of a whole batch and `end` is the end of the current text.
"""

from functools import cache
from html.entities import html5

import numpy as np
from numpy.typing import NDArray

from esdupe.common.jit import compile_inline, compile_kernel, to_int64
from esdupe.text.char_folding import EXPANSION, INVISIBLE, SPACE, SYMBOL, SYNTAX
from esdupe.text.html_tags import BLOCK_TAG_NAMES, INLINE_TAG_NAMES

Codes = NDArray[np.uint32]

AMPERSAND, AT_SIGN, COLON, DOT, EQUALS_SIGN, HASH_SIGN, HYPHEN, SLASH, UNDERSCORE = b"&@:.=#-/_"
LESS_THAN, GREATER_THAN, QUOTE, SEMICOLON = b'<>";'
DIGIT_0, DIGIT_9, LETTER_A, LETTER_R, LETTER_T, LETTER_X, LETTER_Z = b"09artxz"
NEWLINE = ord("\n")
ELLIPSIS, LEFT_SINGLE_QUOTE, RIGHT_SINGLE_QUOTE = map(ord, "…‘’")

ASCII_BITS = 7
MAX_ASCII = 127
LOWER_CASE_BIT = 32  # setting it converts an ASCII letter to lower case
MAX_CODE_POINT = 0x10FFFF
# Thai, the first script that is written without spaces. Links and Latin handles end at such a character.
FIRST_SPACELESS = 0xE00
FIRST_CJK = 0x2E80

MAX_NAME_LENGTH = 9  # of an entity: nine ASCII characters fit in an int64
MAX_TAG_NAME_LENGTH = 10
MAX_TAG_LENGTH = 2000
MAX_LATIN_MENTION_LENGTH = 256  # including the @
MAX_SPACELESS_MENTION_LENGTH = 31

_HEX_LETTER_OFFSET = LETTER_A - 10


def pack_ascii(name: str) -> int:
    """Pack an ASCII name into one integer, which kernels can compare in one instruction."""
    packed_name = 0
    for code in name.encode():
        packed_name = packed_name << ASCII_BITS | code
    return packed_name


_PACKED_NAME_MASK = (1 << MAX_NAME_LENGTH * ASCII_BITS) - 1  # keeps the end of a longer tag name
_PACKED_INLINE_TAGS = tuple(map(pack_ascii, INLINE_TAG_NAMES))
_PACKED_BLOCK_TAGS = tuple(pack_ascii(name) & _PACKED_NAME_MASK for name in BLOCK_TAG_NAMES)
_ANCHOR_START = pack_ascii("<a ")


@cache
def build_entity_table() -> NDArray[np.int64]:
    """Return two rows: the packed names of the HTML entities, sorted, and their code points."""
    entities = {name[:-1]: text for name, text in html5.items() if name.endswith(";") and len(text) == 1}
    # Converting a whole post to upper case converts its entities too.
    entities |= {name.upper(): entities[name] for name in entities if name.upper() not in entities}
    pairs = sorted(
        (pack_ascii(name), ord(text)) for name, text in entities.items() if len(name) <= MAX_NAME_LENGTH
    )
    return np.ascontiguousarray(np.array(pairs, np.int64).T)


@compile_inline
def get_folding_entry(table: Codes, code: int) -> int:
    return to_int64(table[min(np.uint32(code), np.uint32(len(table) - 1))])


@compile_inline
def is_ascii_letter(code: int) -> bool:
    return LETTER_A <= (code | LOWER_CASE_BIT) <= LETTER_Z


@compile_inline
def is_ascii_alphanumeric(code: int) -> bool:
    return is_ascii_letter(code) or DIGIT_0 <= code <= DIGIT_9


@compile_inline
def has_prefix(raw: Codes, start: int, end: int, packed_prefix: int, prefix_length: int) -> bool:
    """Return whether `raw[start:end]` starts with the lower-case `packed_prefix`, in either case."""
    if start + prefix_length > end:
        return False
    for offset in range(prefix_length):
        code = to_int64(raw[start + offset])
        expected_code = packed_prefix >> ASCII_BITS * (prefix_length - 1 - offset) & MAX_ASCII
        if (code | LOWER_CASE_BIT if is_ascii_letter(code) else code) != expected_code:
            return False
    return True


@compile_inline
def is_anchor_start(raw: Codes, start: int, end: int) -> bool:
    return has_prefix(raw, start, end, _ANCHOR_START, 3)


@compile_kernel
def parse_entity(raw: Codes, start: int, end: int, entities: NDArray[np.int64]) -> tuple[int, int]:
    """Return the code point and semicolon index of the entity whose `&` is at `start`, or (0, start)."""
    name = number = 0
    is_numeric = start + 2 < end and raw[start + 1] == HASH_SIGN
    base = 16 if is_numeric and raw[start + 2] | LOWER_CASE_BIT == LETTER_X else 10
    index = start + 1 + is_numeric + (base == 16)
    while index < min(end, start + 1 + MAX_NAME_LENGTH) and is_ascii_alphanumeric(raw[index]):
        code = to_int64(raw[index])
        name = name << ASCII_BITS | code
        number = number * base + (
            code - DIGIT_0 if code <= DIGIT_9 else (code | LOWER_CASE_BIT) - _HEX_LETTER_OFFSET
        )
        index += 1
    if index == end or raw[index] != SEMICOLON:
        return 0, start
    if is_numeric:
        return (number, index) if 0 < number <= MAX_CODE_POINT else (0, start)
    low, high = 0, entities.shape[1] - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if entities[0, middle] < name else (low, middle)
    return (entities[1, low], index) if entities[0, low] == name else (0, start)


@compile_kernel
def find_tag_end(raw: Codes, start: int, end: int) -> tuple[int, bool]:
    """Return the index of the `>` of the tag at `start`, or `start` if none, and whether it is inline."""
    index = name_start = start + 1 + (start + 1 < end and raw[start + 1] == SLASH)
    name = 0
    while index < min(end, name_start + MAX_TAG_NAME_LENGTH) and is_ascii_alphanumeric(raw[index]):
        name = (name << ASCII_BITS | to_int64(raw[index] | LOWER_CASE_BIT)) & _PACKED_NAME_MASK
        index += 1
    is_inline = name in _PACKED_INLINE_TAGS
    if not is_inline and name not in _PACKED_BLOCK_TAGS:
        return start, False
    has_only_name, has_attribute = True, False
    while index < min(end, start + MAX_TAG_LENGTH) and raw[index] != LESS_THAN:
        if raw[index] == GREATER_THAN:
            return (index, is_inline) if has_only_name or has_attribute else (start, False)
        has_only_name &= raw[index] == SPACE or raw[index] == SLASH
        has_attribute |= raw[index] == EQUALS_SIGN
        index += 1
    return start, False


@compile_kernel
def find_mention_end(raw: Codes, start: int, end: int, table: Codes, follows_word: bool) -> int:
    """Return the index after the mention whose `@` is at `start`, or `start + 1` if it is not one."""
    index, has_dot, first_hyphen_index = start + 1, False, end
    is_latin = index < end and raw[index] < FIRST_SPACELESS
    while index < min(end, start + (MAX_LATIN_MENTION_LENGTH if is_latin else MAX_SPACELESS_MENTION_LENGTH)):
        code = raw[index]
        entry = get_folding_entry(table, code)
        if code in (DOT, AT_SIGN, HYPHEN):
            if index == start + 1 or index + 1 == end:
                break
            if (
                not SYMBOL < get_folding_entry(table, raw[index + 1]) < EXPANSION
                and raw[index + 1] != UNDERSCORE
            ):
                break
            has_dot |= code == DOT
            if code == HYPHEN:
                first_hyphen_index = min(first_hyphen_index, index)
        elif entry == INVISIBLE:
            if code <= MAX_ASCII or LEFT_SINGLE_QUOTE <= code <= RIGHT_SINGLE_QUOTE:  # an apostrophe
                break
        elif code != UNDERSCORE and (
            not SYMBOL < entry < SYNTAX or (is_latin and entry >= FIRST_SPACELESS and code >= FIRST_SPACELESS)
        ):
            break
        index += 1
    if has_dot:
        return start + 1 if follows_word else index  # after a word, it is an email address
    return min(index, first_hyphen_index) if is_latin else index  # only a dotted Latin handle has hyphens
