"""The evidence on whether two records with one id are the same post, and the ids that derive from it."""

import re
from enum import Enum, auto
from hashlib import blake2b
from typing import NamedTuple

from esdupe.common.json_codec import encode_json
from esdupe.config import Fields
from esdupe.records.batch import Batch, Document
from esdupe.records.extractor import convert_to_text
from esdupe.records.field_paths import get_column
from esdupe.records.limits import MAX_ID_BYTES

DIGEST_SEPARATOR = "~"
_DIGEST_BYTES = 16
_DERIVED_ID = re.compile(rf"(.*){DIGEST_SEPARATOR}[0-9a-f]{{{2 * _DIGEST_BYTES}}}", re.DOTALL)
_MAX_ID_PREFIX_BYTES = MAX_ID_BYTES - len(DIGEST_SEPARATOR) - 2 * _DIGEST_BYTES
_MIN_GLOBAL_ID_LENGTH = 15  # a platform's id, a UUID or a URI, rather than a row number
_MIN_WORD_OVERLAP = 0.6
_HOUR_MILLIS = 3_600_000
_WORD = re.compile(r"\w+")


class PostIdentity(NamedTuple):
    """The values of a record that distinguish its post from others."""

    content: str  # see `join_contents`
    author: str | None
    time: int | None
    record_hash: int  # of the record's JSON; comparable only within one process


class Verdict(Enum):
    SAME = auto()
    SIMILAR = auto()  # similar content, and no proof from author and time
    UNRELATED = auto()  # unrelated content, and no proof from author and time
    DIFFERENT = auto()


def join_contents(texts: list[str], documents: list[Document], fields: Fields) -> list[str]:
    """Return each text, followed by the value of the image field if `fields` has one."""
    if not fields.image:
        return texts
    images = map(convert_to_text, get_column(documents, fields.image))
    return [f"{text}\n{image}" for text, image in zip(texts, images, strict=True)]


def get_identities(batch: Batch) -> list[PostIdentity]:
    contents = join_contents(batch.texts, batch.documents, batch.fields)
    return list(
        map(PostIdentity, contents, batch.authors, batch.times, map(hash, batch.encoded), strict=True)
    )


def is_precise_time(time: int | None) -> bool:
    """A whole hour may be a date without a time of day, which many posts of one author share."""
    return time is not None and time % _HOUR_MILLIS != 0


def compare_posts(id: str, earlier: PostIdentity, later: PostIdentity) -> Verdict:
    """Decide whether two records that both have `id` are one post."""
    if earlier.record_hash == later.record_hash:
        return Verdict.SAME
    has_authors = bool(earlier.author and later.author)
    is_same_author = has_authors and earlier.author == later.author
    is_other_author = has_authors and not is_same_author
    is_same_time = earlier.time == later.time and is_precise_time(later.time)
    is_other_time = None not in (earlier.time, later.time) and earlier.time != later.time
    if is_same_author and is_same_time:
        return Verdict.SAME
    if earlier.content == later.content and not (is_other_author or is_other_time):
        return Verdict.SAME
    is_similar = _is_similar(earlier.content, later.content)
    # Two tools may export one post with different forms of its author and time.
    if is_similar and len(id) >= _MIN_GLOBAL_ID_LENGTH:
        return Verdict.SAME
    if is_other_author and not is_same_time:
        return Verdict.DIFFERENT
    if is_similar:
        return Verdict.SIMILAR
    return Verdict.DIFFERENT if is_other_time and not is_same_author else Verdict.UNRELATED


def derive_id(id: str, post: PostIdentity) -> str:
    """Return the id for a post whose `id` belongs to another. Given an author and a time, edits keep it."""
    content = None if post.author and is_precise_time(post.time) else post.content
    return append_digest(id, encode_json([post.author, post.time, content]))


def append_digest(id: str, data: bytes) -> str:
    prefix = id.encode()[:_MAX_ID_PREFIX_BYTES].decode(errors="ignore")
    return f"{prefix}{DIGEST_SEPARATOR}{compute_digest(id.encode(), data)}"


def remove_digest(id: str) -> str:
    """Return the record's own id, which is "" if `id` was generated for a record without one."""
    match = DIGEST_SEPARATOR in id and _DERIVED_ID.fullmatch(id)
    return match[1] if match else id


def compute_digest(*values: bytes) -> str:
    return blake2b(b"\n".join(values), digest_size=_DIGEST_BYTES).hexdigest()


def _is_similar(first: str, second: str) -> bool:
    first_words, second_words = (set(_WORD.findall(text.casefold())) for text in (first, second))
    # Relative to the shorter text, so that a truncated or extended text is similar.
    word_count = min(len(first_words), len(second_words))
    return first == second or len(first_words & second_words) > _MIN_WORD_OVERLAP * word_count
