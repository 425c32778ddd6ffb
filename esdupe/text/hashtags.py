"""The hashtags of a raw text. They are stored beside the cleaned text, in which they are plain words."""

import re
from functools import lru_cache

from esdupe.text.char_folding import fold_word
from esdupe.text.display import decode_display_text

MAX_HASHTAG_LENGTH = 100

# The name runs to the next ASCII punctuation, because `\w` excludes combining marks. Folding trims the rest.
_HASHTAG = re.compile(r"#(?<![0-9A-Za-z]#)(?=[^\s#])((?:[^\s!-/:-@\[-^`{-~]+#?)+)")
_LINK = re.compile(r"(?:https?://|www\.)\S+")


def extract_hashtags(text: str) -> list[str]:
    """Return the distinct hashtags of `text`, each with its "#", in lower case and without diacritics."""
    if "#" not in text:
        return []
    if "<" in text or "&#" in text:
        text = decode_display_text(text)
    if "/#" in text or "=#" in text:
        text = _LINK.sub(" ", text)
    names = "#".join(_HASHTAG.findall(text)).split("#")
    return list(dict.fromkeys(filter(None, map(_fold_hashtag, names))))


@lru_cache(50_000)
def _fold_hashtag(name: str) -> str:
    """Return "" if `name` is a number, or starts with a character that is not part of a word."""
    folded_name = "_".join(map(fold_word, name[:MAX_HASHTAG_LENGTH].split("_"))).partition(" ")[0]
    return f"#{folded_name}" if folded_name.strip("0123456789_") else ""
