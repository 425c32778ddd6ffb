"""Kernels that find the start and the end of a link in an array of code points."""

from esdupe.common.jit import compile_inline, compile_kernel, to_int64
from esdupe.text.char_folding import SPACE, SYMBOL, SYNTAX
from esdupe.text.markup import (
    DOT,
    ELLIPSIS,
    EQUALS_SIGN,
    FIRST_SPACELESS,
    HYPHEN,
    MAX_ASCII,
    NEWLINE,
    SLASH,
    UNDERSCORE,
    Codes,
    get_folding_entry,
    has_prefix,
    is_ascii_alphanumeric,
    is_ascii_letter,
    pack_ascii,
)

MAX_HOST_LENGTH = 255
MIN_TLD_LENGTH, MAX_TLD_LENGTH = 2, 4  # of the top-level domain in a link without a scheme
# The lengths of X's short links, which have had 8 and then 10 characters after "t.co/".
_OLD_TCO_LINK_LENGTH, _TCO_LINK_LENGTH = 13, 15
MIN_TRUNCATED_TWEET_LENGTH = 130  # manual retweets were cut near 140 characters, often without an ellipsis
_MAX_TRUNCATION_SUFFIX_LENGTH = len(" ...")

LEFT_PAREN, RIGHT_PAREN = b"()"
_LINK_DELIMITERS = tuple(b'"<>\x85\xa0\xab\xbb')  # the last are next line, no-break space and guillemets
_THREE_DOTS, _QUOTE_ENTITY, _TCO_PREFIX = map(pack_ascii, ("...", "&quot;", "t.co/"))


@compile_kernel
def find_host_start(raw: Codes, min_index: int, slash_index: int) -> int:
    """Return the start of a host such as `bit.ly` that ends at `slash_index`, or `slash_index` if none."""
    index = slash_index
    while index > max(min_index, slash_index - (MAX_TLD_LENGTH + 1)) and is_ascii_letter(raw[index - 1]):
        index -= 1
    if (
        not MIN_TLD_LENGTH <= slash_index - index <= MAX_TLD_LENGTH
        or index - 2 < min_index
        or raw[index - 1] != DOT
    ):
        return slash_index
    last_dot_index = index - 1
    while index > max(min_index, slash_index - MAX_HOST_LENGTH) and (
        is_ascii_alphanumeric(raw[index - 1])
        or (
            raw[index - 1] in (DOT, HYPHEN)
            and index - 2 >= min_index
            and is_ascii_alphanumeric(raw[index - 2])
        )
    ):
        index -= 1
    return index if index < last_dot_index else slash_index


@compile_inline
def _skip_truncated_link(raw: Codes, ellipsis_index: int, end: int) -> int:
    """Return the index after the rest of a link such as `a.org/.../b`, or `ellipsis_index` if it has none."""
    index = ellipsis_index + (1 if raw[ellipsis_index] == ELLIPSIS else 3)
    if index == end or raw[index] != SLASH:
        return ellipsis_index
    while index < end and (
        raw[index] == ELLIPSIS
        or (SPACE < raw[index] < FIRST_SPACELESS and raw[index] not in _LINK_DELIMITERS)
    ):
        index += 1
    return index


@compile_kernel
def copy_link(
    raw: Codes, start: int, end: int, table: Codes, links: Codes, links_length: int
) -> tuple[int, int]:
    """Append the link whose host begins at `start`, and a newline, to `links`, unless it is truncated.

    Trailing sentence punctuation is not copied. Return the index after the link and the new `links_length`.
    """
    index, link_end, paren_depth, in_spaceless_path = start, start, 0, False
    while index < end:
        code = to_int64(raw[index])
        if is_ascii_alphanumeric(code):
            link_end = index + 1
        elif code == ELLIPSIS or has_prefix(raw, index, end, _THREE_DOTS, 3):
            if index - start == _TCO_LINK_LENGTH and has_prefix(raw, start, end, _TCO_PREFIX, 5):
                break  # the link is complete
            return _skip_truncated_link(raw, index, end), links_length
        elif code <= SPACE or code in _LINK_DELIMITERS or has_prefix(raw, index, end, _QUOTE_ENTITY, 6):
            break
        else:
            if code >= FIRST_SPACELESS:
                # Such letters are the post's next word, unless they start a path segment or a value.
                in_spaceless_path |= index > start and raw[index - 1] in (SLASH, EQUALS_SIGN)
                if not (in_spaceless_path and SYMBOL < get_folding_entry(table, code) < SYNTAX):
                    break
            paren_depth += (code == LEFT_PAREN) - (code == RIGHT_PAREN)
            if (
                code > MAX_ASCII
                or code in (UNDERSCORE, HYPHEN, EQUALS_SIGN)
                or (code == RIGHT_PAREN and paren_depth == 0)
            ):
                link_end = index + 1
        links[links_length + index - start] = code
        index += 1
    if link_end == start:
        return index, links_length
    links[links_length + link_end - start] = NEWLINE
    return link_end, links_length + link_end - start + 1


@compile_inline
def is_truncated_short_link(raw: Codes, link_start: int, link_end: int, start: int, end: int) -> bool:
    """Return whether the link is an incomplete t.co link that ends the long tweet `raw[start:end]`."""
    return (
        link_end - link_start < _TCO_LINK_LENGTH
        and link_end - link_start != _OLD_TCO_LINK_LENGTH
        and end - start >= MIN_TRUNCATED_TWEET_LENGTH
        and end - link_end <= _MAX_TRUNCATION_SUFFIX_LENGTH
        and has_prefix(raw, link_start, end, _TCO_PREFIX, 5)
    )
