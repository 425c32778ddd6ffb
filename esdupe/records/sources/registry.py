"""The list of sources, and the recognition of one in a sample of records."""

from collections.abc import Sequence
from typing import Any

from esdupe.config import Fields
from esdupe.errors import InputError
from esdupe.records.batch import Document
from esdupe.records.field_detection import has_generic_text
from esdupe.records.field_paths import has_field
from esdupe.records.sources import collectors, messengers, meta, social, x
from esdupe.records.sources.declaration import Source

# The first that matches wins, so a collector precedes the platform whose records it wraps.
SOURCES = (
    *(collectors.ZEESCHUIMER_X, collectors.ZEESCHUIMER_TIKTOK, collectors.ZEESCHUIMER_INSTAGRAM),
    *(messengers.TELEGRAM, messengers.TELETHON, messengers.WHATSAPP),
    *(x.X, x.X_ARCHIVE, x.X_STREAM, x.X_GRAPHQL, x.ACADEMICTWITTER),
    *(social.BLUESKY, social.BLUESKY_FEED, social.JETSTREAM, social.MASTODON, social.MASTODON_OUTBOX),
    *(social.REDDIT, social.REDDIT_LISTING, social.YOUTUBE, social.TIKTOK, social.INSTAGRAM),
    *(meta.FACEBOOK, meta.MESSENGER, meta.AD_LIBRARY, meta.CROWDTANGLE),
    *(meta.CROWDTANGLE_API, meta.CROWDTANGLE_INSTAGRAM),
    *(collectors.APIFY_TIKTOK, collectors.TWITWI, collectors.MEDIA_CLOUD, collectors.MELTWATER),
    *(collectors.HOOTSUITE, collectors.FEED),
)
GENERIC_SOURCE_NAME = "generic"  # turns recognition off

_SOURCES_BY_NAME = {source.name: source for source in SOURCES}
_MAX_SAMPLE_RECORDS = 50


def get_source(fields: Fields) -> Source | None:
    """Return the source that `fields` names, if any."""
    if not fields.source or fields.source == GENERIC_SOURCE_NAME:
        return None
    if fields.source not in _SOURCES_BY_NAME:
        names = ", ".join([*sorted(_SOURCES_BY_NAME), GENERIC_SOURCE_NAME])
        raise InputError(f"unknown source {fields.source!r}; set `fields.source` to one of {names}")
    return _SOURCES_BY_NAME[fields.source]


def recognize_source(documents: Sequence[Any]) -> Source | None:
    """Return the first source that matches one of `documents` and can read most of them."""
    step = len(documents) // _MAX_SAMPLE_RECORDS + 1
    sample = [document for document in documents[::step] if isinstance(document, dict)]
    for source in SOURCES:
        if any(map(source.matches, sample)):
            readable_count = sum(_is_readable(document, source) for document in sample)
            if readable_count * 2 > len(sample):
                return source
    return None


def has_text_field(document: Document, source: Source) -> bool:
    return any(has_field(document, name) for name in source.text)


def _is_readable(document: Document, source: Source) -> bool:
    """Return whether `source` would lose no text of `document`."""
    return source.matches(document) or has_text_field(document, source) or not has_generic_text(document)
