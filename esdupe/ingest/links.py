"""The links that are stored for each post."""

import re

from esdupe.records import Batch
from esdupe.records.columns import extract_links
from esdupe.records.full_links import find_links, is_short_link
from esdupe.text.signatures import SignatureBatch
from esdupe.text.urls import canonicalize_links

_ELLIPSIS = "..."  # Bluesky shows a long link as its beginning and three dots
_WORD_BEFORE_ELLIPSIS = re.compile(r"(?<![^\s(])[^\s(]+(?=\.\.\.)")
_TRAILING_PUNCTUATION = re.compile(r"[^\w=-]+$")


def resolve_links(batch: Batch, signatures: SignatureBatch) -> list[list[str]]:
    """Return the value of `dupe.links` for each row: its link fields, then its text's other full links."""
    links_by_row = signatures.links.to_lists()
    for row, full_links in enumerate(extract_links(batch.documents, batch.fields) or ()):
        if full_links is not None:
            truncated_links = _find_truncated_links(batch.texts[row]) if full_links else []
            text_links = [
                link for link in links_by_row[row] if not is_short_link(link) and link not in truncated_links
            ]
            links_by_row[row] = list(dict.fromkeys(filter(None, canonicalize_links(full_links) + text_links)))
    return links_by_row


def _find_truncated_links(text: str) -> list[str]:
    if _ELLIPSIS not in text:
        return []
    words = [_TRAILING_PUNCTUATION.sub("", word) for word in _WORD_BEFORE_ELLIPSIS.findall(text)]
    return canonicalize_links(find_links(words))
