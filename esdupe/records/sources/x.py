"""X, formerly Twitter: API v1.1 and v2, the account archive, and the web client's GraphQL objects."""

import re
from typing import Any

from esdupe.records.batch import Document
from esdupe.records.field_paths import has_field
from esdupe.records.full_links import is_short_link
from esdupe.records.sources.declaration import Source, get_object, get_string, get_values, nest_source

_NOTE = "note_tweet.note_tweet_results.result"
_TEXT_NAMES = (
    *(f"{_NOTE}.text", "note_tweet.text", "extended_tweet.full_text"),
    *("legacy.full_text", "full_text", "text"),
)
_ENTITY_NAMES = (
    *(f"{_NOTE}.entity_set", "note_tweet.entities", "extended_tweet.entities"),
    *("legacy.entities", "entities"),
)
_URL_NAMES = tuple(f"{name}.urls" for name in _ENTITY_NAMES)
_RETWEETED_RESULT = "legacy.retweeted_status_result.result"
_RETWEET_PREFIX = re.compile(r"RT @\w+: ")
# X appends these for attached media, and for the remainder of a truncated post.
_ATTACHMENT_LINK = re.compile(
    r"https?://(?:twitter|x)\.com/(?:i/web/status/|\w+/status/\d+/(?:photo|video)/)"
)
_STREAM_NOTICE_KEYS = frozenset({"delete", "limit", "scrub_geo", "status_withheld", "user_withheld"})


def _get_retweeted(tweet: Document) -> Document:
    """Return the original that a retweet embeds, or an empty object."""
    for reference in get_values(tweet, "referenced_tweets"):
        if isinstance(reference, dict) and reference.get("type") == "retweeted" and "text" in reference:
            return reference
    return get_object(tweet, "retweeted_status", f"{_RETWEETED_RESULT}.tweet", _RETWEETED_RESULT)


def _expand_retweet(text: str, original_text: str) -> str:
    prefix = _RETWEET_PREFIX.match(text)
    return prefix[0] + original_text if prefix and original_text else text


def _get_text(tweet: Document) -> str:
    text = get_string(tweet, *_TEXT_NAMES)
    if not text.startswith("RT @"):
        return text
    return _expand_retweet(text, get_string(_get_retweeted(tweet), *_TEXT_NAMES))


def _get_links(tweet: Document) -> list[Any] | None:
    posts = [tweet, _get_retweeted(tweet)]
    links = [_get_target(url) for post in posts for url in get_values(post, *_URL_NAMES)]
    if not links and not any(has_field(post, name) for post in posts for name in _ENTITY_NAMES):
        return None
    return [link for link in links if not _ATTACHMENT_LINK.match(link)]


def _get_target(url: Any) -> str:
    if not isinstance(url, dict):
        return str(url)  # twarc-csv writes the expanded links as one string
    link = get_string(url, "expanded_url", "url")
    return (is_short_link(link) and get_string(url, "unwound_url", "unwound.url")) or link


def _get_table_text(row: Document) -> str:
    text, original_text = get_string(row, "text"), get_string(row, "sourcetweet_text")
    return text if original_text == "NA" else _expand_retweet(text, original_text)


X = Source(
    "x",
    markers=(
        "id_str|id",
        "full_text|text",
        "entities.urls|entities.user_mentions|extended_tweet|retweeted_status|note_tweet"
        "|edit_history_tweet_ids|referenced_tweets|public_metrics.retweet_count",
    ),
    text=("full_text", "text"),
    id=("id_str", "id"),
    time=("created_at",),
    author=("user.screen_name", "author.username", "author_id"),
    get_text=_get_text,
    get_links=_get_links,
    is_post=lambda record: len(record) != 1 or _STREAM_NOTICE_KEYS.isdisjoint(record),
)
X_ARCHIVE = nest_source(X, "tweet", name="x-archive")
X_STREAM = nest_source(X, "data", name="x-stream")
X_GRAPHQL = Source(
    "x-graphql",
    markers=("legacy.full_text",),
    text=("legacy.full_text",),
    id=("rest_id", "legacy.id_str"),
    time=("legacy.created_at",),
    author=(
        "core.user_results.result.core.screen_name",
        "core.user_results.result.legacy.screen_name",
        "user.screen_name",
        "legacy.user_id_str",
    ),
    get_text=_get_text,
    get_links=_get_links,
)
ACADEMICTWITTER = Source(
    "academictwitter",
    markers=("tweet_id", "text", "sourcetweet_type", "sourcetweet_text"),
    text=("text",),
    id=("tweet_id",),
    time=("created_at",),
    author=("user_username",),
    get_text=_get_table_text,
)
