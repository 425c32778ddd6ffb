"""Recognition of plain reposts: retweets, boosts, forwarded messages and crossposts."""

import re
from collections.abc import Sequence
from typing import Any

from esdupe.records import Document
from esdupe.records.field_detection import normalize_field_name
from esdupe.records.field_paths import flatten_values, get_column

_RETWEET_PREFIX = re.compile(r"\W*RT\b:?\s*@\w", re.IGNORECASE)
_RETWEET_AFTER_COMMENT = re.compile(r"\bRT @\w+:")  # "Please RT @name" has no colon

# Case and separators are ignored, so `retweeted_status_id` is also a table's column `retweeted_status.id`.
# Only a repost has a value in these fields. X's `retweeted` says that the API's user has retweeted a post.
_ORIGINAL_FIELDS = """
    is_retweet is_repost is_reblog is_forward is_forwarded retweet repost reblog
    retweeted_status retweeted_status_id retweeted_status_id_str retweeted_status_result retweeted_tweet
    retweeted_id retweeted_tweet_id retweet_id retweet_status_id retweet_tweetid repost_id reposted_id
    forwarded_from fwd_from forward_from forward_from_chat forward_origin crosspost_parent
    referenced_tweets_retweeted_id reblog_id"""
# These hold the kind of a post, or its relation to another.
_TYPE_FIELDS = """
    type post_type tweet_type content_type reference_type sourcetweet_type referenced_tweets.type
    engagement_type thread_entry_type"""
_REPOST_TYPES = frozenset({"retweet", "retweeted", "repost", "reposted", "reblog", "announce"})
_NULL_STRINGS = frozenset({"", "0", "0.0", "false", "no", "na", "n/a", "nan", "none", "null", "{}", "[]"})
# Collectors nest a post in these objects.
_WRAPPER_KEYS = frozenset({"data", "tweet", "legacy"})


def _normalize_roots(names: str) -> dict[str, str]:
    """Map the normalised first key of each dotted name to the remainder of the name."""
    parts = (name.partition(".") for name in names.split())
    return {normalize_field_name(root): dot + rest for root, dot, rest in parts}


_ORIGINAL_ROOTS, _TYPE_ROOTS = _normalize_roots(_ORIGINAL_FIELDS), _normalize_roots(_TYPE_FIELDS)


def find_reposts(documents: Sequence[Document], texts: Sequence[str]) -> set[int]:
    """Return the rows whose text or whose platform's fields mark them as reposts."""
    rows = {row for row, text in enumerate(texts) if "@" in text and _is_retweet_text(text)}
    return rows | _find_marked_rows(documents)


def is_repost_field(name: str) -> bool:
    """Return whether the dotted `name` is a field that only reposts have, or lies inside one."""
    return any(normalize_field_name(key) in _ORIGINAL_ROOTS for key in (name, *name.split(".")))


def _is_retweet_text(text: str) -> bool:
    return bool(_RETWEET_PREFIX.match(text) or ("RT @" in text and _RETWEET_AFTER_COMMENT.search(text)))


def _find_marked_rows(documents: Sequence[Document]) -> set[int]:
    """Read only the columns that occur in `documents`, because most inputs have none of them."""
    rows: set[int] = set()
    for key in set().union(*documents):
        name = normalize_field_name(key)
        if name in _ORIGINAL_ROOTS:
            rows.update(
                row for row, value in enumerate(get_column(documents, key)) if value and _is_set(value)
            )
        elif name in _TYPE_ROOTS:
            values = get_column(documents, key + _TYPE_ROOTS[name])
            rows.update(row for row, value in enumerate(values) if value and _is_repost_type(value))
        elif name in _WRAPPER_KEYS:
            values = get_column(documents, key)
            rows |= _find_marked_rows([value if isinstance(value, dict) else {} for value in values])
    return rows


def _is_set(value: Any) -> bool:
    return str(value).strip().lower() not in _NULL_STRINGS if isinstance(value, str | float) else True


def _is_repost_type(value: Any) -> bool:
    return any(str(item).lower() in _REPOST_TYPES for item in flatten_values([value]))
