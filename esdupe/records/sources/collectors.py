"""Scrapers, media monitoring services and news feeds."""

from hashlib import blake2b

from esdupe.records.batch import Document
from esdupe.records.limits import MAX_ID_BYTES
from esdupe.records.sources.declaration import (
    Source,
    convert_html_to_text,
    get_string,
    join_texts,
    nest_source,
)
from esdupe.records.sources.social import INSTAGRAM, TIKTOK
from esdupe.records.sources.x import X_GRAPHQL


def _nest_in_zeeschuimer(source: Source, name: str, host_pattern: str) -> Source:
    return nest_source(
        source,
        "data",
        name=name,
        markers=("source_platform", "item_id", "data"),
        marker_patterns={"source_platform": host_pattern},
        id=("item_id",),
    )


def _get_feed_text(entry: Document) -> str:
    body = convert_html_to_text(get_string(entry, "content", "summary"))
    title = convert_html_to_text(get_string(entry, "title"))
    return body if body.startswith(title) else join_texts(title, body)


def _get_feed_id(entry: Document) -> str:
    """An entry's id is often a URL, which may be longer than a document id."""
    id = get_string(entry, "id", "link")
    return id if len(id.encode()) <= MAX_ID_BYTES else blake2b(id.encode(), digest_size=16).hexdigest()


ZEESCHUIMER_X = _nest_in_zeeschuimer(X_GRAPHQL, "zeeschuimer-x", r"(twitter|x)\.com$")
ZEESCHUIMER_TIKTOK = _nest_in_zeeschuimer(TIKTOK, "zeeschuimer-tiktok", r"tiktok\.com$")
ZEESCHUIMER_INSTAGRAM = _nest_in_zeeschuimer(INSTAGRAM, "zeeschuimer-instagram", r"instagram\.com$")
APIFY_TIKTOK = Source(
    "apify-tiktok",
    markers=("createTimeISO", "text", "authorMeta/name|authorMeta.name"),
    text=("text",),
    id=("id",),
    time=("createTimeISO",),
    author=("authorMeta/name", "authorMeta.name"),
)
TWITWI = Source(
    "twitwi",
    markers=("collected_via", "timestamp_utc", "text", "links"),
    text=("text",),
    links=("links",),
)
MEDIA_CLOUD = Source(
    "media-cloud",
    markers=("media_name", "publish_date", "title", "url"),
    text=("title", "text"),
    id=("id", "stories_id"),
    time=("publish_date",),
    author=("media_name",),
    links=("url",),
    get_text=lambda story: join_texts(get_string(story, "title"), get_string(story, "text")),
)
MELTWATER = Source(
    "meltwater",
    markers=("Hit Sentence", "Opening Text|Input Name"),
    text=("Hit Sentence", "Opening Text", "Title", "Headline"),
    id=("Document ID",),
    time=("Date",),
    author=("Author Handle", "Influencer", "Author Name", "Source Name", "Source"),
    links=("Links",),
)
HOOTSUITE = Source(
    "hootsuite",
    markers=("Date (GMT)", "Post Message|Tweet Text|Tweet text"),
    text=("Post Message", "Tweet Text", "Tweet text"),
    id=("Post ID", "Tweet ID", "Post Permalink", "Tweet Permalink"),
    time=("Date (GMT)",),
    author=("Facebook Page", "Instagram Business", "Instagram Account", "Twitter Account", "LinkedIn Page"),
)
# The records of `esdupe.files.readers.feed`.
FEED = Source(
    "feed",
    markers=("format", "title|summary|content"),
    marker_patterns={"format": "feed$"},
    text=("title", "summary", "content"),
    time=("published", "updated"),
    author=("author", "feed"),
    links=("link",),
    get_text=_get_feed_text,
    get_id=_get_feed_id,
)
