"""The values of `dupe.tokens` for a whole batch, as JSON. `encode_tokens` defines them."""

import msgspec
import numpy as np
from numpy.typing import NDArray

from esdupe.common.jit import compile_unmanaged_kernel
from esdupe.schema.tokens import TOKEN_PREFIX, encode_tokens
from esdupe.text.markup import Codes
from esdupe.text.normalization import CleanedTexts, Offsets

U64 = np.uint64

_PREFIX = ord(TOKEN_PREFIX)
_SPACE, _QUOTE, _BACKSLASH, _NEWLINE, _TAB, _LETTER_T = b' "\\\n\tt'
_FIRST_TWO_BYTE_CODE, _FIRST_THREE_BYTE_CODE = 0x80, 0x800  # in UTF-8; the scripts without spaces come later
_MAX_BYTES_PER_CODE = 3
_DELIMITER_BYTES = 4  # two quotes, the first prefix and the newline


def encode_token_lines(cleaned: CleanedTexts) -> bytes:
    """Return one line for each text: its tokens as a JSON string."""
    capacity = (_MAX_BYTES_PER_CODE * (cleaned.ends - cleaned.starts) + _DELIMITER_BYTES).sum()
    output, is_skipped = np.empty(capacity, np.uint8), np.zeros(len(cleaned.starts), np.bool_)
    size = _write_token_lines(cleaned.codes, cleaned.starts, cleaned.ends, output, is_skipped)
    encoded, skipped_rows = output[:size].tobytes(), np.flatnonzero(is_skipped)
    if not len(skipped_rows):
        return encoded
    lines = encoded.split(b"\n")
    for row, text in zip(skipped_rows.tolist(), cleaned.select_rows(skipped_rows).to_strings(), strict=True):
        lines[row] = msgspec.json.encode(encode_tokens(text))
    return b"\n".join(lines)


@compile_unmanaged_kernel
def _write_token_lines(
    codes: Codes, starts: Offsets, ends: Offsets, output: NDArray[np.uint8], is_skipped: NDArray[np.bool_]
) -> int:
    """Skip a text that has a character of three UTF-8 bytes or more, or one but a tab that JSON escapes."""
    size = U64(0)
    for row in range(len(starts)):
        output[size], output[size + U64(1)] = _QUOTE, _PREFIX
        size += U64(2)
        for offset in range(U64(starts[row]), U64(ends[row])):
            code = codes[offset]
            if _SPACE <= code < _FIRST_TWO_BYTE_CODE and code != _QUOTE and code != _BACKSLASH:
                output[size], output[size + U64(1)] = code, _PREFIX
                size += U64(1) + U64(code == _SPACE)
            elif _FIRST_TWO_BYTE_CODE <= code < _FIRST_THREE_BYTE_CODE:
                output[size], output[size + U64(1)] = 0xC0 | code >> 6, 0x80 | code & 0x3F
                size += U64(2)
            elif code == _TAB:
                output[size], output[size + U64(1)], output[size + U64(2)] = _BACKSLASH, _LETTER_T, _PREFIX
                size += U64(3)
            else:
                is_skipped[row] = True
                break
        output[size], output[size + U64(1)] = _QUOTE, _NEWLINE
        size += U64(2)
    return int(size)
