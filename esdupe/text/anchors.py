"""Kernels that read an HTML anchor, such as those of Mastodon's links, mentions and hashtags."""

from esdupe.common.jit import compile_inline, compile_unmanaged_kernel
from esdupe.text import markup
from esdupe.text.char_folding import SPACE
from esdupe.text.link_kernels import copy_link
from esdupe.text.markup import LESS_THAN, SLASH, Codes, has_prefix, pack_ascii

MAX_ANCHOR_TEXT_LENGTH = 4000  # including nested tags
_HREF, _HTTP, _END_TAG = map(pack_ascii, ("href=", "http", "</a>"))
_APOSTROPHE = ord("'")


@compile_inline
def _find_target(raw: Codes, start: int, tag_end: int) -> tuple[int, int]:
    """Return the range of an absolute `href` from its host on, which is empty if the tag has none."""
    for index in range(start, tag_end):
        if raw[index] <= SPACE and has_prefix(raw, index + 1, tag_end, _HREF, 5):
            quote = raw[index + 6]
            is_quoted = quote in (markup.QUOTE, _APOSTROPHE)
            target_start = target_end = index + 6 + is_quoted
            if not has_prefix(raw, target_start, tag_end, _HTTP, 4):
                break
            while target_end < tag_end and raw[target_end] != (quote if is_quoted else SPACE):
                target_end += 1
            while target_start < target_end and raw[target_start] != SLASH:
                target_start += 1
            return min(target_start + 2, target_end), target_end
    return start, start


@compile_unmanaged_kernel
def read_anchor(
    raw: Codes, start: int, tag_end: int, end: int, table: Codes, links: Codes, links_length: int
) -> tuple[int, int]:
    """Append the target of the `<a>` tag at `raw[start : tag_end + 1]` to `links`.

    The target of a mention or hashtag is not a link. Return the index at which cleaning continues, which is
    after the anchor's text if that is a mention or spells a URL, and the new `links_length`.
    """
    index, max_index = tag_end + 1, min(end, tag_end + MAX_ANCHOR_TEXT_LENGTH)
    first_code = previous_code = 0
    has_space = has_domain = False
    while index < max_index and not has_prefix(raw, index, end, _END_TAG, 4):
        if raw[index] == LESS_THAN:
            if markup.is_anchor_start(raw, index, end):
                break
            index = markup.find_tag_end(raw, index, end)[0]
        else:
            first_code = first_code or raw[index]
            has_space |= raw[index] <= SPACE
            has_domain |= previous_code == markup.DOT and markup.is_ascii_letter(raw[index])
            previous_code = raw[index]
        index += 1
    if first_code != markup.AT_SIGN and first_code != markup.HASH_SIGN:
        target_start, target_end = _find_target(raw, start, tag_end)
        links_length = copy_link(raw, target_start, target_end, table, links, links_length)[1]
        has_domain &= target_start < target_end
    is_skipped = not has_space and (first_code == markup.AT_SIGN or has_domain)
    return index if is_skipped and has_prefix(raw, index, end, _END_TAG, 4) else tag_end + 1, links_length
