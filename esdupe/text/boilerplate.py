"""Kernels that find what platforms add around a post: repost headers and "See more" labels."""

from functools import cache

import numpy as np

from esdupe.common.jit import compile_inline, compile_unmanaged_kernel
from esdupe.text import markup
from esdupe.text.char_folding import SPACE
from esdupe.text.markup import COLON, NEWLINE, Codes, get_folding_entry

MAX_HEADER_LENGTH = 160
MAX_PHRASE_LENGTH = 31
_LEFT_BRACKET = ord("[")

# All phrases are spelled as cleaned text.
FORWARD_HEADERS = ("forwarded from", "forwarded message", "preposlano od", "preposlane od", "переслано")
# A share button ends a post with one of these translations of "via", and a mention.
VIA_WORDS = ("prostrednictvim", "prostrednictvom")
# These labels mark a truncation even without an ellipsis, because no sentence ends in them.
STANDALONE_LABELS = ("zobrazit vice", "zobrazit vic", "zobrazit viac")
# These labels mark a truncation after an ellipsis.
READ_MORE_LABELS = (
    *STANDALONE_LABELS,
    "more", "see more", "show more", "read more", "view more", "continue reading", "read the rest",
    "full story", "read full story", "see more see translation",
    "vice", "vic", "dalsi", "cist dal", "cist dale", "cist vice", "cely clanek", "zobrazit dalsi",
    "pokracovat ve cteni", "viac", "citat dalej", "citat viac", "pokracovat v citani",
    "mehr", "mehr anzeigen", "mehr ansehen", "weiterlesen", "wiecej", "zobacz wiecej", "wyswietl wiecej",
    "czytaj dalej", "plus", "voir plus", "en voir plus", "afficher la suite", "lire la suite",
    "mas", "ver mas", "leer mas", "mais", "ver mais", "altro", "mostra altro", "meer", "meer weergeven",
    "tovabbiak", "еще", "показать еще", "показать полностью", "читать далее", "більше", "показати більше",
    "もっと見る", "查看更多", "展开", "全文", "展开全文",
)  # fmt: skip

# The first row of each group in the table of `build_phrase_table`. READ_MORE_LABELS starts with the third.
_FIRST_VIA_ROW = len(FORWARD_HEADERS)
_FIRST_LABEL_ROW = _FIRST_VIA_ROW + len(VIA_WORDS)
_STANDALONE_LABELS_END_ROW = _FIRST_LABEL_ROW + len(STANDALONE_LABELS)


@cache
def build_phrase_table() -> Codes:
    """Return one zero-terminated row for each header, then one for each other phrase, reversed."""
    phrases = [*FORWARD_HEADERS, *(phrase[::-1] for phrase in (*VIA_WORDS, *READ_MORE_LABELS))]
    return np.array(phrases, f"U{MAX_PHRASE_LENGTH + 1}").view(np.uint32).reshape(len(phrases), -1)


@compile_inline
def skip_retweet_prefix(raw: Codes, start: int, end: int) -> int:
    """Return the index after a manually typed `RT ` or `RT name: ` at `start`, or `start` if none."""
    if (
        end - start < 4
        or raw[start] | markup.LOWER_CASE_BIT != markup.LETTER_R
        or raw[start + 1] | markup.LOWER_CASE_BIT != markup.LETTER_T
        or raw[start + 2] not in (SPACE, COLON)
    ):
        return start
    index = start + 3
    while index < end and (markup.is_ascii_alphanumeric(raw[index]) or raw[index] == markup.UNDERSCORE):
        index += 1
    has_name = raw[start + 2] == SPACE and index + 1 < end and raw[index] == COLON and raw[index + 1] == SPACE
    return index if has_name else start + 3


@compile_inline
def skip_forward_header(raw: Codes, start: int, end: int, table: Codes, phrases: Codes) -> int:
    """Return the index after a first line such as `Forwarded from X`, or `start` if none precedes a text."""
    if start + 1 >= end:
        return start
    first_index = start + (raw[start] == _LEFT_BRACKET)
    first_letter = get_folding_entry(table, raw[first_index])
    for row in range(_FIRST_VIA_ROW):
        if phrases[row, 0] != first_letter:
            continue
        length = 1
        while (
            first_index + length < end
            and phrases[row, length]
            and phrases[row, length] == get_folding_entry(table, raw[first_index + length])
        ):
            length += 1
        if not phrases[row, length]:
            for index in range(first_index + length, min(end - 1, start + MAX_HEADER_LENGTH)):
                if raw[index] == NEWLINE:
                    return index + 1
    return start


@compile_inline
def _match_label(out: Codes, start: int, end: int, phrases: Codes, row: int) -> int:
    """Return the index of the separator before the label of `row` if it ends `out[start:end]`, else 0."""
    index = end - 1
    while index > start and out[index] == phrases[row, end - 1 - index]:
        index -= 1
    return index if not phrases[row, end - 1 - index] and out[index] <= SPACE else 0


@compile_inline
def strip_via_word(out: Codes, start: int, end: int, phrases: Codes) -> int:
    """Return the end of `out[start:end]` without its last word if that is one of VIA_WORDS, else `end`."""
    for row in range(_FIRST_VIA_ROW, _FIRST_LABEL_ROW):
        separator_index = _match_label(out, start, end - (out[end - 1] == SPACE), phrases, row)
        if separator_index:
            return separator_index + 1
    return end


@compile_inline
def find_standalone_label(out: Codes, start: int, end: int, phrases: Codes) -> int:
    """Return the index of the separator before one of STANDALONE_LABELS at the end of the text, or 0."""
    for row in range(_FIRST_LABEL_ROW, _STANDALONE_LABELS_END_ROW):
        separator_index = _match_label(out, start, end, phrases, row)
        if separator_index:
            return separator_index
    return 0


@compile_unmanaged_kernel
def is_read_more_label(out: Codes, separator_index: int, end: int, phrases: Codes) -> bool:
    """Return whether the text between `separator_index` and `end` is one of READ_MORE_LABELS."""
    if 1 < end - separator_index <= MAX_PHRASE_LENGTH:
        for row in range(_FIRST_LABEL_ROW, len(phrases)):
            if _match_label(out, separator_index, end, phrases, row) == separator_index:
                return True
    return False
