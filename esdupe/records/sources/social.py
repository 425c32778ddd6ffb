"""Bluesky, Mastodon, Reddit, YouTube, TikTok and Instagram."""

import html
from typing import Any

from esdupe.records.batch import Document
from esdupe.records.sources.declaration import (
    Source,
    convert_html_to_text,
    find_html_links,
    get_string,
    join_texts,
    nest_source,
)

_BLUESKY_LINK_NAMES = ("facets.features.uri", "embed.external.uri", "embed.media.external.uri")
_BLUESKY_POST_COLLECTION = "app.bsky.feed.post"
_MASTODON_CONTENT_NAMES = ("reblog.content", "content", "object.content")
_REDDIT_REMOVED_TEXTS = ("[removed]", "[deleted]")
_YOUTUBE_PREFIXES = ("snippet.topLevelComment.snippet.", "snippet.", "")  # a thread, a reply, a table row


def _is_jetstream_post(event: Document) -> bool:
    commit = event.get("commit")
    return (
        isinstance(commit, dict)
        and commit.get("collection") == _BLUESKY_POST_COLLECTION
        and "record" in commit
    )


def _build_jetstream_id(event: Document) -> str:
    """Return the post's `uri` in Bluesky's API. A deletion gets none, so that it replaces nothing."""
    if not _is_jetstream_post(event):
        return ""
    return f"at://{event.get('did')}/{_BLUESKY_POST_COLLECTION}/{event['commit'].get('rkey')}"


def _get_mastodon_text(status: Document) -> str:
    return convert_html_to_text(get_string(status, *_MASTODON_CONTENT_NAMES))


def _get_mastodon_links(status: Document) -> list[Any] | None:
    return find_html_links(get_string(status, *_MASTODON_CONTENT_NAMES)) or None


def _get_reddit_text(post: Document) -> str:
    body = get_string(post, "selftext", "body")
    if _is_reddit_comment(post):
        return body
    return join_texts(get_string(post, "title"), "" if body in _REDDIT_REMOVED_TEXTS else body)


def _is_reddit_comment(post: Document) -> bool:
    return bool(get_string(post, "parent_id", "link_id"))


def _get_reddit_links(post: Document) -> list[Any] | None:
    """The `url` of a text post is its own permalink."""
    url = html.unescape(get_string(post, "url"))
    is_permalink = f"/comments/{get_string(post, 'id')}/" in url or _is_reddit_comment(post)
    return [url] if url and not is_permalink else None


def _list_youtube_names(*keys: str) -> tuple[str, ...]:
    return tuple(prefix + key for key in keys for prefix in _YOUTUBE_PREFIXES)


def _get_youtube_text(comment: Document) -> str:
    return get_string(comment, *_list_youtube_names("textOriginal")) or convert_html_to_text(
        get_string(comment, *_list_youtube_names("textDisplay"))
    )


BLUESKY = Source(
    "bluesky",
    markers=("uri", "record.text"),
    marker_patterns={"uri": "at://"},
    text=("record.text",),
    id=("uri",),
    time=("record.createdAt", "record.created_at", "indexedAt"),
    author=("author.handle", "author.did"),
    links=tuple(f"record.{name}" for name in _BLUESKY_LINK_NAMES),
)
BLUESKY_FEED = nest_source(BLUESKY, "post", name="bluesky-feed")
JETSTREAM = Source(
    "bluesky-jetstream",
    markers=("time_us", "did", "kind"),
    text=("commit.record.text",),
    time=("commit.record.createdAt", "time_us"),
    author=("did",),
    links=tuple(f"commit.record.{name}" for name in _BLUESKY_LINK_NAMES),
    get_id=_build_jetstream_id,
    is_post=_is_jetstream_post,
)
MASTODON = Source(
    "mastodon",
    markers=("content", "account.acct"),
    text=("content", "reblog.content"),
    id=("id",),
    time=("created_at",),
    author=("account.acct",),
    get_text=_get_mastodon_text,
    get_links=_get_mastodon_links,
)
MASTODON_OUTBOX = Source(
    "mastodon-outbox",
    markers=("actor", "object"),
    marker_patterns={"type": "(Create|Announce)$"},
    text=("object.content",),
    id=("id", "object.id"),
    time=("published", "object.published"),
    author=("actor",),
    records=("orderedItems",),
    get_text=_get_mastodon_text,
    get_links=_get_mastodon_links,
)
REDDIT = Source(
    "reddit",
    markers=("created_utc", "subreddit|subreddit_id|selftext", "title|body"),
    text=("title", "selftext", "body"),
    id=("id",),
    time=("created_utc",),
    author=("author",),
    get_text=_get_reddit_text,
    get_links=_get_reddit_links,
)
REDDIT_LISTING = nest_source(
    REDDIT,
    "data",
    name="reddit-listing",
    records=("data.children",),
    replies="data.replies.data.children",
    is_post=lambda child: child.get("kind") != "more",
)
YOUTUBE = Source(
    "youtube",
    markers=("|".join(_list_youtube_names("textOriginal", "textDisplay")),),
    text=_list_youtube_names("textOriginal", "textDisplay"),
    id=("id",),
    time=_list_youtube_names("publishedAt"),
    author=_list_youtube_names("authorDisplayName"),
    replies="replies.comments",
    get_text=_get_youtube_text,
)
TIKTOK = Source(
    "tiktok",
    markers=("desc", "createTime", "author"),
    text=("desc",),
    id=("id",),
    time=("createTime",),
    author=("author.uniqueId", "author"),
)
INSTAGRAM = Source(
    "instagram",
    markers=("taken_at|taken_at_timestamp", "code|shortcode", "caption.text|edge_media_to_caption"),
    text=("caption.text", "edge_media_to_caption.edges.node.text"),
    id=("id", "pk"),
    time=("taken_at", "taken_at_timestamp"),
    author=("user.username", "owner.username", "owner.id"),
)
