"""Batching of documents, and extraction of their text, id, time and author."""

from esdupe.records.batch import FIELD_SEPARATOR, Batch, Document, Failure
from esdupe.records.extractor import Extractor
from esdupe.records.field_paths import get_field_value
from esdupe.records.sources.resolution import resolve_fields_among

__all__ = [
    "FIELD_SEPARATOR",
    "Batch",
    "Document",
    "Extractor",
    "Failure",
    "get_field_value",
    "resolve_fields_among",
]
