"""The stored form of cleaned text, `dupe.tokens`.

Each word has a prefix, so that a query over all fields of an index cannot match a post's words through
`dupe`. The server splits the value at whitespace only.
"""

import re

TOKEN_PREFIX = "_"

_IDEOGRAPH_RANGES = "\u2e80-\u9fff\U00020000-\U0003ffff"  # with kana; each character is a token
_ABUGIDA_RANGES = "\u0e00-\u109f\u1780-\u17ff"  # Thai, Lao, Tibetan, Burmese and Khmer; each run is a token
_SPACELESS_RUN = re.compile(f"([{_IDEOGRAPH_RANGES}]+)|[{_ABUGIDA_RANGES}]+")
_TERM = re.compile(r"\S{1,255}")  # the server splits a longer token
_INNER_SEPARATOR = f"\r{TOKEN_PREFIX}"  # between tokens that have no space in the cleaned text


def encode_tokens(text: str) -> str:
    """Convert cleaned text to the value of `dupe.tokens`. `decode_tokens` is the inverse."""
    if not text.isascii():
        text = _SPACELESS_RUN.sub(_separate_run, text)
    return "_" + text.replace(" ", " _").replace("\t", "\t_").replace("\n", "\n_")


def decode_tokens(tokens: str) -> str:
    """Convert the value of `dupe.tokens` to cleaned text."""
    text = tokens[1:].replace(" _", " ").replace("\t_", "\t").replace("\n_", "\n")
    return text.replace(_INNER_SEPARATOR, "")


def split_tokens(text: str) -> list[str]:
    """Return the terms under which the words of the cleaned `text` are indexed, in order."""
    return [token for token in _TERM.findall(encode_tokens(text)) if token != TOKEN_PREFIX]


def _separate_run(match: re.Match[str]) -> str:
    start, end = match.span()
    run = _INNER_SEPARATOR.join(match[1]) if match[1] else match[0]
    before, after = match.string[max(start - 1, 0) : start], match.string[end : end + 1]
    # If another run follows, it adds the separator.
    is_followed_by_word = after.strip() and not _SPACELESS_RUN.match(after)
    return _INNER_SEPARATOR * bool(before.strip()) + run + _INNER_SEPARATOR * bool(is_followed_by_word)
