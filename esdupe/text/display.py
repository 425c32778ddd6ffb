"""Conversion of a post's text to plain text for display. This module does not import numba."""

import html
import re
from html.entities import html5

from esdupe.text.html_tags import BLOCK_TAG_NAMES, INLINE_TAG_NAMES

# A tag has either no attribute or one with a value, so that "a <b or c> d" is not a tag.
_TAG_PATTERN = r"</?(?:{})(?:[ /]*|\s[^<>=]*=[^<>]*)>"
_INLINE_TAG = re.compile(_TAG_PATTERN.format("|".join(INLINE_TAG_NAMES)), re.IGNORECASE)
_BLOCK_TAGS = re.compile(rf"(?:{_TAG_PATTERN.format('|'.join(BLOCK_TAG_NAMES))}\s*)+", re.IGNORECASE)
_FACEBOOK_MENTION = re.compile(r"@\[\d{1,20}:(?:\d{1,5}:)?([^\[\]]{1,200})\]")
# Requires the semicolon, because `html.unescape` alone would decode the "&copy" of "?a=1&copy=2".
# Repeated "amp;" comes from exports that escape a text twice.
_ENTITY = re.compile(r"&(?:amp;)*(#[0-9]{1,7};|#[xX][0-9a-fA-F]{1,6};|[a-zA-Z][a-zA-Z0-9]{1,31};)")


def decode_display_text(text: str) -> str:
    """Return `text` without HTML tags or Facebook's mention markup, and with its entities decoded.

    Paragraph boundaries and `<br>` become one newline. Text that is not HTML, such as `a < b` or `<3`,
    is unchanged. The result may contain `<` and `&`, so escape it before inserting it into HTML.
    """
    text = _FACEBOOK_MENTION.sub(r"\1", text)
    without_tags = _BLOCK_TAGS.sub("\n", _INLINE_TAG.sub("", text))
    return _ENTITY.sub(_decode_entity, text if without_tags == text else without_tags.strip())


def _decode_entity(match: re.Match[str]) -> str:
    name = match[1]
    return html.unescape(f"&{name}") if name.startswith("#") else html5.get(name, f"&{name}")
