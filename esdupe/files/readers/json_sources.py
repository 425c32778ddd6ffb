"""Extraction of records from the places in a JSON document that a source declares."""

from collections.abc import Iterator, Sequence, Set
from typing import Any

import msgspec

from esdupe.config import Fields
from esdupe.records.batch import Document, Record
from esdupe.records.field_paths import get_field_value
from esdupe.records.sources.declaration import Source, get_values
from esdupe.records.sources.registry import SOURCES, get_source

DECLARED_KEYS = frozenset(path.partition(".")[0] for source in SOURCES for path in source.records)

_MAX_SAMPLE_RECORDS = 20
_decode_raw_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_decode_raw_items = msgspec.json.Decoder(list[msgspec.Raw]).decode


class SourceUnwrapper:
    """The declarations that may apply to one input: the explicit source's, or else all."""

    def __init__(self, fields: Fields) -> None:
        explicit_source = get_source(fields)
        self._sources: Sequence[Source] = SOURCES
        if fields.source:
            self._sources = [explicit_source] if explicit_source else []
        self._scoped_sources = [source for source in self._sources if source.get_scoped_id]
        self._reply_sources = [
            (source.replies.partition(".")[0], source) for source in self._sources if source.replies
        ]
        self._reply_keys = {key for key, _ in self._reply_sources}
        self._container_sources = [
            ({path.partition(".")[0] for path in source.records}, source)
            for source in self._sources
            if source.records
        ]

    def needs_expansion(self, document: Any, parent: Document | None) -> bool:
        """Return False if a fast check shows that `expand_record` would yield only the record."""
        return isinstance(document, dict) and bool(parent or not self._reply_keys.isdisjoint(document))

    def is_record(self, document: Document) -> bool:
        return any(source.matches(document) for source in self._sources)

    def has_replies(self, documents: list[Document], keys: Set[str]) -> bool:
        """Return whether `documents`, which have `keys`, are of a source that nests replies."""
        return any(key in keys and source.matches(documents[0]) for key, source in self._reply_sources)

    def find_records(self, container: Record) -> Iterator[Record] | None:
        """Return the records that `container` lists, or None if no source declares such a list."""
        document = container.document
        keys = [key for key in DECLARED_KEYS.intersection(document) if isinstance(document[key], dict | list)]
        for source_keys, source in self._container_sources if keys else ():
            if source_keys.isdisjoint(keys):
                continue
            sample = get_values(document, *source.records)[:_MAX_SAMPLE_RECORDS]
            if any(isinstance(item, dict) and source.matches(item) for item in sample):
                return (
                    _add_scoped_id(record, parent, source)
                    for path in source.records
                    for record, parent in _iter_items(container, path.split("."))
                )
        return None

    def expand_record(self, record: Record, parent: Document | None) -> Iterator[Record]:
        """Yield `record`, with an id within `parent` if its source has one, and then its replies."""
        for source in self._scoped_sources if parent else ():
            if parent and source.matches(record.document):
                record = _add_scoped_id(record, parent, source)
        yield record
        for key, source in self._reply_sources:
            if key in record.document and source.replies and get_field_value(record.document, source.replies):
                is_thread = source.matches(record.document)
                for reply, _ in _iter_items(record, source.replies.split(".")) if is_thread else ():
                    yield from self.expand_record(reply, None) if isinstance(reply.document, dict) else ()


def _add_scoped_id(record: Record, parent: Document, source: Source) -> Record:
    if not (source.get_scoped_id and isinstance(record.document, dict)):
        return record
    return record._replace(envelope_id=source.get_scoped_id(parent, record.document) or None)


def _iter_items(container: Record, keys: list[str]) -> Iterator[tuple[Record, Document]]:
    """Yield the items of the lists at `keys`, with their original bytes, and the object that holds each."""
    parent: Any = container.document
    if not (isinstance(parent, dict) and isinstance(value := parent.get(keys[0]), dict | list)):
        return
    raw_value = _decode_raw_members(container.encoded)[keys[0]]
    children = zip(value, _decode_raw_items(raw_value), strict=True) if isinstance(value, list) else None
    for document, raw_document in children or [(value, raw_value)]:
        record = Record(container.position, document, bytes(raw_document))
        if len(keys) > 1:
            yield from _iter_items(record, keys[1:])
        elif children:
            yield record, parent
