"""Facebook's data download, the Meta Ad Library and CrowdTangle."""

import re
from typing import Any

lazy import ftfy

from esdupe.records.batch import Document
from esdupe.records.sources.declaration import Source, get_string, get_values, join_texts

_DOWNLOAD_TEXT_NAMES = ("data.post", "data.comment.comment", "attachments.data.media.description")
_AD_TEXT_NAMES = ("ad_creative_bodies", "ad_creative_body")
# CrowdTangle writes a link in a message as SHORT:=:FULL.
_SHORT_LINK_PREFIX = re.compile(r"(?:https?://|\b)[a-zA-Z0-9.-]{1,100}\.[a-zA-Z]{2,}\S{0,200}?:=:")
_MEDIA_POST_TYPE = re.compile(r"Photo|Album|Native Video|Live Video")


def _get_download_text(post: Document) -> str:
    """The download escapes each byte of UTF-8 as if it were a character."""
    return ftfy.fix_encoding(get_string(post, *_DOWNLOAD_TEXT_NAMES))


def _get_ad_text(ad: Document) -> str:
    """The API repeats the body for each card of an ad."""
    return join_texts(*map(str, get_values(ad, *_AD_TEXT_NAMES)))


def _get_crowdtangle_text(row: Document) -> str:
    message = get_string(row, "Message")
    return _SHORT_LINK_PREFIX.sub("", message) if ":=:" in message else message


def _get_crowdtangle_links(row: Document) -> list[Any] | None:
    """The `Link` of a photo or video is the post's own attachment."""
    link = get_string(row, "Final Link", "Link")
    return [link] if link and not _MEDIA_POST_TYPE.match(get_string(row, "Type")) else None


FACEBOOK = Source(
    "facebook",
    markers=(
        "timestamp",
        "data.post|data.update_timestamp|data.comment.comment|attachments.data.external_context"
        "|attachments.data.media",
    ),
    # An API page may have a time and `data` too, but its items have several fields.
    has_shape=lambda post: all(
        isinstance(item, dict) and len(item) <= 1 for item in get_values(post, "data")
    ),
    text=_DOWNLOAD_TEXT_NAMES,
    time=("timestamp",),
    links=("attachments.data.external_context.url",),
    records=("status_updates", "comments", "comments_v2", "group_posts_v2", "group_comments_v2"),
    get_text=_get_download_text,
)
MESSENGER = Source(
    "facebook-messenger",
    markers=("sender_name", "timestamp_ms"),
    text=("content",),
    time=("timestamp_ms",),
    author=("sender_name",),
    links=("share.link",),
    records=("messages",),
    get_text=lambda message: ftfy.fix_encoding(get_string(message, "content")),
)
AD_LIBRARY = Source(
    "meta-ad-library",
    markers=("|".join(_AD_TEXT_NAMES),),
    text=_AD_TEXT_NAMES,
    id=("ad_archive_id", "id", "adlib_id", "ad_id"),
    time=("ad_delivery_start_time", "ad_creation_time"),
    author=("page_name", "page_id"),
    get_text=_get_ad_text,
)
CROWDTANGLE = Source(
    "crowdtangle",
    markers=("Message", "Post Created|Created", "Facebook Id|Final Link|User Name"),
    text=("Message",),
    id=("URL",),
    time=("Post Created", "Created"),
    author=("User Name", "Page Name", "Group Name"),
    get_text=_get_crowdtangle_text,
    get_links=_get_crowdtangle_links,
)
CROWDTANGLE_API = Source(
    "crowdtangle-api",
    markers=("platformId", "postUrl", "account"),
    text=("message", "description"),
    id=("id", "platformId"),
    time=("date",),
    author=("account.handle", "account.name"),
    links=("expandedLinks.expanded",),
)
CROWDTANGLE_INSTAGRAM = Source(
    "crowdtangle-instagram",
    markers=("Followers at Posting", "Account", "Description"),
    text=("Description",),
    id=("URL",),
    time=("Post Created", "Created"),
    author=("User Name", "Account"),
)
