"""The reader of RSS and Atom feeds."""

import re
from collections.abc import Iterator
from io import BytesIO
from typing import Any

lazy import feedparser  # type: ignore[import-untyped]

from esdupe.errors import InputError
from esdupe.files.byte_stream import Blocks, peek_head
from esdupe.files.readers.context import ReaderContext
from esdupe.records.batch import Chunk, Document, Record
from esdupe.records.batching import chunk_records

MAX_FEED_BYTES = 64 * 2**20  # feedparser holds the whole feed in memory

_ENTRY_KEYS = ("id", "title", "summary", "link", "author", "published", "updated")
_CDATA = re.compile(rb"<!\[CDATA\[.*?(?:\]\]>|\Z)", re.DOTALL)
_ROOT_END = re.compile(rb"</(?:\w+:)?(?:rss|feed|RDF)\s*>")


def read_feed(blocks: Blocks, context: ReaderContext) -> Iterator[Chunk]:
    data, _ = peek_head(blocks, lambda head: len(head) > MAX_FEED_BYTES)
    feed = _parse_feed(data.lstrip(), context.origin)
    records = (
        Record.from_document(position, _build_document(entry, feed.feed.get("title")))
        for position, entry in enumerate(feed.entries, 1)
    )
    return chunk_records(records, context.batch_size)


def _parse_feed(data: bytes, origin: str) -> Any:
    if len(data) > MAX_FEED_BYTES:
        raise InputError(f"{origin}: a feed is limited to {MAX_FEED_BYTES // 2**20} MB; split it")
    if b"<!ENTITY" in data:
        raise InputError(f"{origin}: the feed declares XML entities, which are not expanded; remove them")
    if len(_ROOT_END.findall(_CDATA.sub(b"", data))) != 1:
        raise InputError(f"{origin}: the file is not one complete RSS or Atom feed; copy it again")
    # A file that was converted to UTF-8 may still declare its former encoding.
    is_utf8 = data.decode(errors="ignore").encode() == data
    if not is_utf8 and not re.match(rb"<\?xml[^>]*encoding=.(?!utf)", data, re.IGNORECASE):
        raise InputError(f"{origin}: the feed is not valid UTF-8; specify `options.encoding`")
    # feedparser would open a string as a URL or a path, so it gets a stream.
    return feedparser.parse(
        BytesIO(data),
        response_headers={"content-type": "application/xml" + ("; charset=utf-8" if is_utf8 else "")},
        resolve_relative_uris=False,
    )


def _build_document(entry: Any, feed_title: str | None) -> Document:
    values = dict(entry)  # without feedparser's aliases, such as `updated` for `published`
    document = {key: values.get(key) for key in _ENTRY_KEYS}
    if entry.get("guidislink") and "://" not in str(document["link"]):
        document["link"] = None
    document["content"] = next((content["value"] for content in values.get("content", ())), None)
    document["categories"] = [tag["term"] for tag in values.get("tags", ())]
    document |= {"feed": feed_title, "format": "feed"}
    return {key: value for key, value in document.items() if value}
