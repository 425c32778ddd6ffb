"""The table that maps each code point to its form in cleaned text.

The table is shipped as a file, written by tools/make_folding_table.py, because Python's Unicode data
differs between versions and stored keys must not.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

TABLE_FILE = Path(__file__).with_name("folding.npz")
TABLE_SIZE = 0x33500  # past the last ideograph; all higher code points use the last entry

# A table entry is the folded code point, or one of these values.
INVISIBLE = 0  # dropped without separating words
SPACE = 32
SYMBOL = 33  # separates words like a space, but is kept if the text has neither words nor links
EXPANSION = 1 << 24  # plus (offset << EXPANSION_LENGTH_BITS) + length: a slice of `expansions`
SYNTAX = 1 << 25  # plus a code point that may start a link, mention, entity, tag or ellipsis

EXPANSION_LENGTH_BITS = 3
EXPANSION_LENGTH_MASK = (1 << EXPANSION_LENGTH_BITS) - 1
MAX_EXPANSION_LENGTH = 4

# The table keeps these capitals, because each resembles another Latin letter than its lower case does.
# `unify_scripts` converts them to lower case.
CASED_GREEK_LETTERS = "ΗΜΝΥ"

# In cleaned text, words are separated by one SPACE or by one of these markers.
TRUNCATION_MARKER = ord("\t")  # the post was truncated here
FIELD_END_MARKER = ord("\n")  # one of several text fields ends here


class FoldingTable(NamedTuple):
    table: NDArray[np.uint32]  # indexed by code point
    expansions: NDArray[np.uint32]  # the code points of all foldings that are longer than one character


@cache
def load_folding_table() -> FoldingTable:
    with np.load(TABLE_FILE) as arrays:  # "steps" is the table, delta-encoded so that it compresses well
        return FoldingTable(arrays["steps"].cumsum(dtype=np.uint32), arrays["expansions"])


def fold_word(word: str) -> str:
    """Apply only the folding table, without a kernel. A character that is not part of a word becomes " "."""
    table, expansions = load_folding_table()
    code_points = []
    for character in word:
        entry = int(table[min(ord(character), TABLE_SIZE - 1)])
        if EXPANSION <= entry < SYNTAX:
            offset, length = divmod(entry - EXPANSION, EXPANSION_LENGTH_MASK + 1)
            code_points += expansions[offset : offset + length].tolist()
        elif entry != INVISIBLE:
            code_points.append(entry if SYMBOL < entry < SYNTAX else SPACE)
    return "".join(map(chr, code_points)).lower()  # the table keeps `CASED_GREEK_LETTERS`
