"""Normalisation of raw posts to cleaned text: folded words without links, mentions, markup or emoji."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from esdupe.common.jit import compile_inline, compile_unmanaged_kernel, to_int64
from esdupe.errors import InputError
from esdupe.text import boilerplate, markup
from esdupe.text.anchors import read_anchor
from esdupe.text.char_folding import (
    EXPANSION,
    EXPANSION_LENGTH_BITS,
    EXPANSION_LENGTH_MASK,
    FIELD_END_MARKER,
    MAX_EXPANSION_LENGTH,
    SPACE,
    SYMBOL,
    SYNTAX,
    TRUNCATION_MARKER,
    load_folding_table,
)
from esdupe.text.homoglyphs import FIRST_GREEK, build_homoglyph_table, unify_scripts
from esdupe.text.link_kernels import copy_link, find_host_start, is_truncated_short_link
from esdupe.text.markup import COLON, DOT, ELLIPSIS, SLASH, Codes, get_folding_entry, pack_ascii
from esdupe.text.urls import canonicalize_links

Offsets = NDArray[np.int64]

_HTTP, _HTTPS, _WWW, _RT, _VIA = map(pack_ascii, ("http", "https", "www", "rt", "via"))
_FIELD_SEPARATOR = 0x1E  # joins the text fields of one document in the raw text
_EMOJI_PRESENTATION_SELECTOR = 0xFE0F
_SYMBOL_BLOCKS_START = 0x2000  # enclosed and letter-like symbols have higher code points
_MAX_READ_MORE_WORDS = 2  # "…" marks a truncation even if an unknown label of this length follows it
_OUTPUT_PADDING = 8  # leading spaces, so that looking back from the first text needs no bounds check


@dataclass(frozen=True)
class CleanedTexts:
    """A batch of texts as one array of code points. Text `i` is `codes[starts[i]:ends[i]]`."""

    codes: Codes
    starts: Offsets
    ends: Offsets

    @classmethod
    def from_strings(cls, texts: Sequence[str]) -> CleanedTexts:
        """Pack `texts` without cleaning them."""
        try:
            joined = "".join(texts)
        except TypeError as error:
            raise InputError(f"texts must be strings: {error}") from None
        lengths = np.fromiter(map(len, texts), np.int64, len(texts))
        ends = lengths.cumsum()
        return cls(np.array([joined + " "]).view(np.uint32), ends - lengths, ends)

    def to_strings(self) -> list[str]:
        joined = _decode_code_points(self.codes)
        return [
            joined[start:end] for start, end in zip(self.starts.tolist(), self.ends.tolist(), strict=True)
        ]

    def select_rows(self, rows: Offsets) -> CleanedTexts:
        return CleanedTexts(self.codes, self.starts[rows], self.ends[rows])

    def replace_rows(self, texts_by_row: Mapping[int, str]) -> CleanedTexts:
        """Return a copy in which the rows of `texts_by_row` have their new texts."""
        rows, appended = list(texts_by_row), CleanedTexts.from_strings(list(texts_by_row.values()))
        starts, ends = self.starts.copy(), self.ends.copy()
        starts[rows], ends[rows] = appended.starts + len(self.codes), appended.ends + len(self.codes)
        return CleanedTexts(np.concatenate((self.codes, appended.codes)), starts, ends)


@dataclass(frozen=True)
class Links:
    """The links of a batch, one per line. Those of text `i` are `codes[offsets[i]:offsets[i + 1]]`."""

    codes: Codes
    offsets: Offsets

    def to_lists(self) -> list[list[str]]:
        """Return the distinct canonical links of each text. The texts without any share one empty list."""
        links = canonicalize_links(_decode_code_points(self.codes).split("\n"))
        line_offsets = np.searchsorted((self.codes == markup.NEWLINE).nonzero()[0], self.offsets).tolist()
        no_links: list[str] = []  # a list for every row would trigger garbage collections
        return [
            no_links
            if start == end
            else [links[start]]
            if start + 1 == end and links[start]
            else list(dict.fromkeys(filter(None, links[start:end])))
            for start, end in pairwise(line_offsets)
        ]

    def get_row(self, row: int) -> list[str]:
        """Return the distinct canonical links of one text."""
        start, end = self.offsets[row : row + 2]
        return Links(self.codes[start:end], np.array([0, end - start])).to_lists()[0] if start < end else []


def clean_texts(texts: Sequence[str]) -> tuple[CleanedTexts, Links]:
    """Clean `texts` and extract their links. A text without words keeps its links, or else its emoji."""
    raw = CleanedTexts.from_strings(texts)
    table, expansions = load_folding_table()
    codes = np.empty(MAX_EXPANSION_LENGTH * len(raw.codes) + len(texts) + _OUTPUT_PADDING, np.uint32)
    link_codes = np.empty(len(raw.codes) + len(texts), np.uint32)
    starts, ends = np.empty((2, len(texts)), np.int64)
    link_offsets = np.zeros(len(texts) + 1, np.int64)
    code_count = _clean_batch(
        raw.codes, raw.ends, table, expansions, markup.build_entity_table(), build_homoglyph_table(),
        boilerplate.build_phrase_table(), codes, starts, ends, link_codes, link_offsets,
    )  # fmt: skip
    cleaned = CleanedTexts(codes[:code_count], starts, ends)
    links = Links(link_codes[: link_offsets[-1]], link_offsets)
    empty_rows = (starts == ends).nonzero()[0].tolist()
    if empty_rows:
        cleaned = cleaned.replace_rows({row: " ".join(sorted(links.get_row(row))) for row in empty_rows})
    return cleaned, links


def _decode_code_points(codes: Codes) -> str:
    return str(codes.data, "utf-32-le", "replace")


@compile_inline
def _has_suffix(out: Codes, out_length: int, packed_word: int, word_length: int) -> bool:
    suffix = 0
    for distance in range(word_length, 0, -1):
        suffix = suffix << markup.ASCII_BITS | min(to_int64(out[out_length - distance]), markup.MAX_ASCII)
    return suffix == packed_word


@compile_inline
def _strip_last_word(out: Codes, out_length: int, packed_word: int, word_length: int) -> int:
    """Return the length of `out` without its last word if that is `packed_word`, else `out_length`."""
    end = out_length - (out[out_length - 1] == SPACE)
    is_word_start = (
        out[end - word_length - 1] <= SPACE or out[end - word_length - 1] >= markup.FIRST_SPACELESS
    )
    return (
        end - word_length if is_word_start and _has_suffix(out, end, packed_word, word_length) else out_length
    )


@compile_inline
def _copy_words(
    raw: Codes, start: int, end: int, table: Codes, out: Codes, out_length: int
) -> tuple[int, int, int]:
    """Fold characters into `out` up to the next special one.

    Return its index, the new `out_length`, and the bitwise OR of the folded characters.
    This is the hot loop, so it does not branch on word boundaries.
    """
    in_word = np.uint64(out[out_length - 1] > SPACE)
    source, target = np.uint64(start), np.uint64(out_length)
    code_bits = 0
    while source < np.uint64(end):
        entry = get_folding_entry(table, raw[source])
        if np.uint64(entry - 1) >= np.uint64(EXPANSION - 1):  # INVISIBLE, EXPANSION or SYNTAX
            break
        is_letter = np.uint64(entry > SYMBOL)
        out[target] = entry if is_letter else SPACE
        target += is_letter | in_word
        in_word = is_letter
        code_bits |= entry
        source += np.uint64(1)
    return to_int64(source), to_int64(target), code_bits


@compile_inline
def _mark_truncation(
    out: Codes, start: int, end: int, ellipsis_offset: int, allowed_words: int, phrases: Codes
) -> int:
    """Mark `out[start:end]` if it is truncated, remove its "See more" label, and return its new end."""
    label_offset = boilerplate.find_standalone_label(out, start, end, phrases)
    if label_offset:
        out[label_offset] = TRUNCATION_MARKER
        return label_offset + 1
    if ellipsis_offset <= start:
        return end
    ellipsis_offset = min(ellipsis_offset - (out[ellipsis_offset - 1] <= SPACE), end)
    if boilerplate.is_read_more_label(out, ellipsis_offset, end, phrases):
        end = ellipsis_offset
    for offset in range(ellipsis_offset, end):
        allowed_words -= out[offset] <= SPACE or out[offset] >= markup.FIRST_CJK
    if allowed_words >= 0 and out[ellipsis_offset] <= SPACE:
        out[ellipsis_offset] = TRUNCATION_MARKER
        end += ellipsis_offset == end
    return end


@compile_unmanaged_kernel
def _clean_batch(
    raw: Codes,
    raw_ends: Offsets,
    table: Codes,
    expansions: Codes,
    entities: NDArray[np.int64],
    homoglyphs: Codes,
    phrases: Codes,
    out: Codes,
    starts: Offsets,
    ends: Offsets,
    links: Codes,
    link_offsets: Offsets,
) -> int:
    """Fill `out` and the arrays after it, and return the length of `out`. Decodes entities in `raw`."""
    out_length, links_length = _OUTPUT_PADDING, 0
    out[:out_length] = SPACE
    for row in range(len(raw_ends)):
        start, end = raw_ends[row - 1] if row else 0, raw_ends[row]
        out_start = starts[row] = out_length
        # The offset in `out` of the last ellipsis, and how many words may follow it in a truncated post.
        ellipsis_offset, allowed_words = 0, 0
        # The search for a host must not go back past `plain_start`, into markup that was already consumed.
        index = boilerplate.skip_forward_header(raw, start, end, table, phrases)
        index = plain_start = boilerplate.skip_retweet_prefix(raw, index, end)
        text_code_bits = 0
        while True:
            index, out_length, code_bits = _copy_words(raw, index, end, table, out, out_length)
            text_code_bits |= code_bits
            if index == end:
                break
            entry = get_folding_entry(table, raw[index])
            if entry < SYNTAX:  # an expansion, or INVISIBLE, whose length bits are 0
                for offset in range(
                    (entry - EXPANSION) >> EXPANSION_LENGTH_BITS,
                    ((entry - EXPANSION) >> EXPANSION_LENGTH_BITS) + (entry & EXPANSION_LENGTH_MASK),
                ):
                    out[out_length] = expansions[offset]
                    out_length += 1
                index += 1
                continue

            code, next_index, link_start = entry - SYNTAX, index + 1, -1
            if code == DOT:
                if index + 2 < end and raw[index + 1] == DOT and raw[index + 2] == DOT:
                    ellipsis_offset, allowed_words, next_index = out_length, 0, index + 3
                elif (
                    next_index < end
                    and raw[next_index] > SPACE
                    and _strip_last_word(out, out_length, _WWW, 3) == out_length - 3
                ):
                    out_length, link_start = out_length - 3, next_index
            elif code == COLON:
                scheme_length = (
                    4 * _has_suffix(out, out_length, _HTTP, 4) + 5 * _has_suffix(out, out_length, _HTTPS, 5)
                )  # fmt: skip
                if scheme_length:
                    out_length, link_start = out_length - scheme_length, next_index
                    while link_start < end and raw[link_start] == SLASH:
                        link_start += 1
            elif code == SLASH:
                host_start = find_host_start(raw, plain_start, index)
                if host_start < index:
                    out_length, link_start = out_length - (index - host_start), host_start
            elif code == markup.AT_SIGN:
                follows_word = SPACE < out[out_length - 1] <= markup.MAX_ASCII
                next_index = markup.find_mention_end(raw, index, end, table, follows_word)
                if next_index > index + 1 or (next_index < end and raw[next_index] == ELLIPSIS):
                    out_length = max(
                        out_start,
                        min(
                            _strip_last_word(out, out_length, _RT, 2),
                            _strip_last_word(out, out_length, _VIA, 3),
                            boilerplate.strip_via_word(out, out_start, out_length, phrases),
                        ),
                    )
                    plain_start = next_index
            elif code == markup.HASH_SIGN:  # hashtags may follow a truncation
                allowed_words += 1
            elif code == ELLIPSIS:
                ellipsis_offset, allowed_words = out_length, _MAX_READ_MORE_WORDS
            elif code == markup.AMPERSAND:
                character, semicolon_index = markup.parse_entity(raw, index, end, entities)
                if character:
                    raw[semicolon_index], index, plain_start = character, semicolon_index, semicolon_index
                    continue
            elif code == markup.LESS_THAN:
                tag_end, is_inline = markup.find_tag_end(raw, index, end)
                next_index = tag_end + 1
                if is_inline and markup.is_anchor_start(raw, index, end):
                    next_index, links_length = read_anchor(
                        raw, index, tag_end, end, table, links, links_length
                    )
                elif is_inline:  # it may be inside a word
                    index = next_index
                    continue
            elif code == _EMOJI_PRESENTATION_SELECTOR:  # Ⓜ is a styled letter, but with this an emoji
                out_length -= (
                    index > start
                    and raw[index - 1] > _SYMBOL_BLOCKS_START
                    and markup.LETTER_A <= get_folding_entry(table, raw[index - 1]) <= markup.LETTER_Z
                )
            if link_start >= 0:
                next_index, new_links_length = copy_link(raw, link_start, end, table, links, links_length)
                if not is_truncated_short_link(raw, link_start, next_index, start, end):
                    links_length = new_links_length
                next_index = plain_start = max(next_index, index + 1)
            out_length = max(out_length, out_start)
            if out[out_length - 1] > SPACE:
                out[out_length] = SPACE
                out_length += 1
            if code == _FIELD_SEPARATOR and out_length > out_start:
                out[out_length - 1] = FIELD_END_MARKER
            index = next_index

        if out_length == out_start and links_length == link_offsets[row]:  # keep the symbols instead
            for index in range(start, end):
                out[out_length] = raw[index]
                out_length += get_folding_entry(table, raw[index]) == SYMBOL
        out_length -= out_length > out_start and out[out_length - 1] <= SPACE
        out[out_length] = SPACE
        if text_code_bits >= FIRST_GREEK:
            unify_scripts(out, out_start, out_length, homoglyphs)
        if out_length > out_start:
            out_length = _mark_truncation(out, out_start, out_length, ellipsis_offset, allowed_words, phrases)
        ends[row], link_offsets[row + 1] = out_length, links_length
        out[out_length] = SPACE
        out_length += 1
    return out_length
