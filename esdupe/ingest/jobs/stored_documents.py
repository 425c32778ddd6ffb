"""Turns the hits of an index into batches, and finds those whose `dupe` is stale."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from esdupe.common.json_codec import decode_json
from esdupe.config import Fields, Profile
from esdupe.engine import Hit, search_hits
from esdupe.indices.manager import IndexManager
from esdupe.indices.metadata import Layout
from esdupe.ingest.image_enricher import compute_image_source
from esdupe.ingest.links import resolve_links
from esdupe.records import Batch, Document, Extractor, Failure, resolve_fields_among
from esdupe.records.field_detection import get_field_roles
from esdupe.records.field_paths import count_field_values
from esdupe.records.sources.registry import get_source
from esdupe.records.sources.resolution import check_field_names
from esdupe.schema.dupe import Dupe, parse_dupe, remove_dupe
from esdupe.schema.fields import ARRIVAL, ROOT, is_dupe_field
from esdupe.text.hashtags import extract_hashtags
from esdupe.text.signatures import compute_signatures

_DETECTION_SAMPLE_SIZE = 200
_ORIGIN = "hit"


class StoredDocument(NamedTuple):
    hit: Hit
    document: Document  # without `dupe`, and with its unmapped fields restored
    dupe: Dupe | None


@dataclass(frozen=True)
class StoredBatch:
    """A batch, with the hit and the current `dupe` of each row."""

    batch: Batch
    hits: list[Hit]
    dupes: list[Dupe | None]
    own_fields: Fields | None  # the `dupe.fields` that all rows share

    def relocate_failures(self, failures: Sequence[Failure]) -> list[Failure]:
        """Replace the locations that are rows of the batch with INDEX/ID."""
        rows = enumerate(self.hits) if failures else ()
        locations = {self.batch.get_location(row): format_hit_location(hit) for row, hit in rows}
        return [replace(failure, place=locations.get(failure.place, failure.place)) for failure in failures]


def format_hit_location(hit: Hit) -> str:
    return f"{hit.index}/{hit.id}"


def detect_index_fields(manager: IndexManager, layout: Layout, known: Fields) -> Fields:
    """Detect the unset attributes of `known` from the mappings and a sample of the documents."""
    names, documents = _sample_indices(manager, layout)
    if known.text and not documents:
        return known
    fields = resolve_fields_among(names, known, layout.name, documents)
    Extractor(fields).extract_documents(documents)  # raises for an ambiguous time zone
    return fields


def check_explicit_fields(manager: IndexManager, layout: Layout) -> None:
    """Raise `InputError` for an unknown source, or for a new field name that no document has."""
    explicit, stored = manager.options.fields, manager.get_stored_fields()
    get_source(explicit)
    if get_field_roles(explicit).keys() - get_field_roles(stored).keys():
        names, documents = _sample_indices(manager, layout)
        if documents:
            check_field_names([*names, *get_field_roles(stored)], explicit, layout.name, documents)


def _sample_indices(manager: IndexManager, layout: Layout) -> tuple[list[str], list[Document]]:
    """Return the names of the user's fields, and some documents."""
    manager.refresh_indices(layout.indices)
    hits = manager.engine.run(search_hits(layout.name, {"size": _DETECTION_SAMPLE_SIZE, "sort": ["_doc"]}))
    documents = [_parse_hit(hit).document for hit in hits if hit.source]
    names = {name for index in layout.indices for name, field in index.fields.items() if "type" in field}
    names.update(count_field_values(documents))
    return sorted(name for name in names if not is_dupe_field(name)), documents


def iter_stored_batches(
    hits: Sequence[Hit], fields: Fields, *, keep_own_fields: bool = True, skip_current: Profile | None = None
) -> Iterator[StoredBatch]:
    """Yield a batch for each distinct `dupe.fields`. A batch may hold only failures.

    With `skip_current`, omit the documents whose `dupe` is what that profile would compute.
    """
    groups = defaultdict(list)
    for stored in map(_parse_hit, hits):
        groups[stored.dupe.fields if stored.dupe and keep_own_fields else None].append(stored)
    for own_fields, documents in groups.items():
        group_fields = replace(
            own_fields or fields, id=None, image=(own_fields and own_fields.image) or fields.image
        )
        if skip_current:
            documents = _select_stale(documents, group_fields, skip_current)
        if documents:
            yield _build_batch(documents, group_fields, own_fields)


def _parse_hit(hit: Hit) -> StoredDocument:
    document = decode_json(hit.source)
    dupe = parse_dupe(hit.source) if ROOT in document else None
    if dupe:
        del document[ROOT]
        document |= dupe.unmapped or {}
    return StoredDocument(hit, document, dupe)


def _build_batch(
    documents: list[StoredDocument], fields: Fields, own_fields: Fields | None = None
) -> StoredBatch:
    # One stored time with an ambiguous zone must not block a job at its checkpoint.
    batch = Extractor(fields, strict_zones=False).extract_documents(
        [stored.document for stored in documents],
        origin=_ORIGIN,
        positions=range(len(documents)),
        encoded=[remove_dupe(stored.hit.source) for stored in documents],
    )
    batch.failures = [
        replace(
            failure, place=format_hit_location(documents[int(failure.place.removeprefix(f"{_ORIGIN}:"))].hit)
        )
        for failure in batch.failures
    ]
    valid = [documents[position] for position in batch.positions]
    batch.ids = [stored.hit.id for stored in valid]
    return StoredBatch(batch, [stored.hit for stored in valid], [stored.dupe for stored in valid], own_fields)


def _select_stale(documents: list[StoredDocument], fields: Fields, profile: Profile) -> list[StoredDocument]:
    """A current `dupe` is indexed, and agrees with its source in each of `columns`."""
    enriched = [stored for stored in documents if stored.dupe and ARRIVAL in stored.hit.fields]
    if not enriched:
        return documents
    stored_batch = _build_batch(enriched, fields)
    batch = stored_batch.batch
    signatures = compute_signatures(batch.texts, profile)
    image_sources = [compute_image_source(document, fields.image) for document in batch.documents]
    columns = (
        signatures.cleaned.to_strings(),
        resolve_links(batch, signatures),
        map(extract_hashtags, batch.texts),
        batch.times,
        batch.authors,
        image_sources,
    )
    current = {
        id(hit)
        for hit, dupe, expected in zip(
            stored_batch.hits, stored_batch.dupes, zip(*columns, strict=True), strict=True
        )
        if dupe
        and (dupe.tokens or not dupe.text)  # a delayed write of format 1 has no tokens
        and (dupe.text, dupe.links, dupe.hashtags, dupe.time, dupe.author, dupe.image_source) == expected
    }
    return [stored for stored in documents if id(stored.hit) not in current]
