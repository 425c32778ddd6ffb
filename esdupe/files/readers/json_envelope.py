"""Extraction of posts from their envelopes: API pages, search hits and `_bulk` actions."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgspec

from esdupe.common.json_codec import encode_json
from esdupe.config import Fields
from esdupe.files.readers.json_sources import DECLARED_KEYS, SourceUnwrapper
from esdupe.records.batch import Document, Failure, Record
from esdupe.records.field_detection import detect_field_role
from esdupe.records.field_paths import convert_to_text, get_field_value, has_field

# The keys under which API pages list their posts.
PAGE_KEYS = (
    *("data", "statuses", "hits", "results", "result", "response", "items", "posts", "tweets"),
    *("messages", "mentions", "articles", "comments", "records", "documents", "docs", "rows", "feed"),
)
MAX_PAGE_DEPTH = 3
# These keys identify a page even if their list is empty. The others also occur in posts.
_UNAMBIGUOUS_PAGE_KEYS = frozenset({"data", "statuses", "hits", "results", "posts", "tweets"})
_BULK_OPERATIONS = frozenset({"index", "create", "update", "delete"})
_METADATA_KEYS = frozenset({"_index", "_id", "_type"})
_ENVELOPE_KEYS = _BULK_OPERATIONS | {"_source", "meta", *PAGE_KEYS} | DECLARED_KEYS
_decode_raw_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_decode_raw_items = msgspec.json.Decoder(list[msgspec.Raw]).decode


class _PendingAction(NamedTuple):
    """A `_bulk` action whose document is the next record."""

    operation: str
    id: str | None
    position: int


class EnvelopeUnwrapper:
    """The unwrapping state of one input."""

    def __init__(self, origin: str, fields: Fields) -> None:
        self._origin = origin
        self._text_fields = fields.text
        self._sources = SourceUnwrapper(fields)
        self._pending_action: _PendingAction | None = None

    def is_plain_posts(self, documents: list[Any]) -> bool:
        """Return True if a fast check shows that `documents` need no unwrapping."""
        if self._pending_action or not set(map(type, documents)) <= {dict}:
            return False
        keys = set().union(*documents)
        return (
            not any(_has_container(documents, key) for key in _ENVELOPE_KEYS.intersection(keys))
            and not self._sources.has_replies(documents, keys)
            and (len(documents) != 1 or not self._find_posts_path(documents[0], is_top_level=True))
        )

    def unwrap_records(
        self, items: Iterable[Record | Failure], is_top_level: bool, parent: Document | None = None
    ) -> Iterator[Record | Failure]:
        """Yield the posts in `items`. A top-level record may be an entire file, with posts under any key.

        `parent` has the scalar members of the object whose list holds `items`.
        """
        for item in self._unwrap_envelopes(items, is_top_level):
            if isinstance(item, Record) and self._sources.needs_expansion(item.document, parent):
                yield from self._sources.expand_record(item, parent)
            else:
                yield item

    def _unwrap_envelopes(
        self, items: Iterable[Record | Failure], is_top_level: bool
    ) -> Iterator[Record | Failure]:
        for item in items:
            action, self._pending_action = self._pending_action, None
            if isinstance(item, Failure) or not isinstance(item.document, dict):
                yield item
            elif action and action.operation == "update":
                yield self._build_operation_failure("update", item)
            elif action:
                yield item._replace(envelope_id=action.id)
            elif _is_bulk_action(item.document):
                ((operation, metadata),) = item.document.items()
                if operation == "delete":
                    yield self._build_operation_failure(operation, item)
                else:
                    id = convert_to_text(metadata.get("_id")) or None
                    self._pending_action = _PendingAction(operation, id, item.position)
            elif is_top_level or not _ENVELOPE_KEYS.isdisjoint(item.document):
                yield from self._unwrap_page(item, is_top_level)
            else:
                yield item

    def flush_pending_action(self) -> Iterator[Failure]:
        """Yield a failure if the input ended between a `_bulk` action and its document."""
        if action := self._pending_action:
            yield Failure(f"{self._origin}:{action.position}", "the _bulk action has no document after it")

    def _build_operation_failure(self, operation: str, record: Record) -> Failure:
        reason = f"a _bulk {operation} contains no complete post; send it to the server directly"
        return Failure(f"{self._origin}:{record.position}", reason, record.document)

    def _unwrap_page(self, record: Record, is_top_level: bool) -> Iterator[Record]:
        value = record.document
        if get_field_value(value, "meta.result_count") == 0 and not self._is_post(value):
            return  # an empty page of Twitter's API
        if self._is_post(value):
            yield _unwrap_hit(record)
            return
        if (records := self._sources.find_records(record)) is not None:
            yield from records
            return
        if not (path := self._find_posts_path(value, is_top_level)):
            yield _unwrap_hit(record)
            return
        raw_value: Any = record.encoded
        for key in path:
            value, raw_value = value[key], _decode_raw_members(raw_value)[key]
        for document, raw_document in zip(value, _decode_raw_items(raw_value), strict=True):
            yield _unwrap_hit(Record(record.position, document, bytes(raw_document)))

    def _find_posts_path(
        self, page: Document, is_top_level: bool, max_depth: int = MAX_PAGE_DEPTH
    ) -> list[str]:
        """Return the keys that lead to a list of posts, or [] if there is none or `page` is itself a post."""
        if not max_depth or "_source" in page or self._is_post(page):
            return []
        # An object with an id is a chat export, or else a post without text, whose comments are not a page.
        has_id = _has_id(page)
        page_keys = (("messages",) if is_top_level else ()) if has_id else PAGE_KEYS
        list_keys = [key for key, value in page.items() if _is_object_list(value)]
        for key in [key for key in page_keys if key in page]:
            value = page[key]
            if key in list_keys and (is_top_level or self._has_posts(value)):
                return [key]
            if value == [] and not list_keys and key in _UNAMBIGUOUS_PAGE_KEYS:
                return [key]
            if isinstance(value, dict) and (
                path := self._find_posts_path(value, is_top_level, max_depth - 1)
            ):
                return [key, *path]
        if has_id or not is_top_level:
            return []
        keys_with_posts = [key for key in list_keys if self._has_posts(page[key])]
        return keys_with_posts if len(keys_with_posts) == 1 else []

    def _has_posts(self, items: list[Any]) -> bool:
        return any(isinstance(item, dict) and ("_source" in item or self._is_post(item)) for item in items)

    def _is_post(self, document: Document) -> bool:
        if self._text_fields:
            return any(has_field(document, name) for name in self._text_fields)
        # A page may have a status such as "message": "ok" beside its posts, which is not a text field.
        return any(
            isinstance(value, str | None)
            and detect_field_role(key) == "text"
            and (key != "message" or _has_id(document) or not document.keys() & _UNAMBIGUOUS_PAGE_KEYS)
            for key, value in document.items()
        ) or self._sources.is_record(document)


def _has_container(documents: list[Document], key: str) -> bool:
    """A scalar, such as a count of comments, holds no posts."""
    return not {dict, list}.isdisjoint([type(document.get(key)) for document in documents])


def _has_id(document: Document) -> bool:
    return any(detect_field_role(key) == "id" for key in document)


def _is_object_list(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _is_bulk_action(document: Document) -> bool:
    if len(document) != 1:
        return False
    ((operation, metadata),) = document.items()
    return (
        operation in _BULK_OPERATIONS
        and isinstance(metadata, dict)
        and (not metadata or not _METADATA_KEYS.isdisjoint(metadata))
    )


def _unwrap_hit(record: Record) -> Record:
    """Return the `_source` of a search hit, or `record` itself if it is not a hit."""
    hit = record.document
    if not (isinstance(hit, dict) and isinstance(hit.get("_source"), dict) and _METADATA_KEYS & set(hit)):
        return record
    encoded = encode_json(_decode_raw_members(record.encoded)["_source"])
    return Record(record.position, hit["_source"], encoded, convert_to_text(hit.get("_id")) or None)
