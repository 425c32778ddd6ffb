"""Computes everything about a batch that does not depend on other documents."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from esdupe.clusters.kernels import ItemBatch
from esdupe.clusters.modality import ImageModality, Modality, TextModality, build_text_items
from esdupe.config import Fields, Profile
from esdupe.ingest.image_enricher import ImageAccess, hash_images
from esdupe.records import Batch, Failure
from esdupe.schema.dupe import Dupe
from esdupe.text.signatures import SignatureBatch, compute_signatures


@dataclass(frozen=True)
class EnrichmentTask:
    """A batch to enrich."""

    batch: Batch
    image_access: ImageAccess
    index_name: str | None = None  # the concrete index that will store it
    own_fields: Fields | None = None  # the value of `dupe.fields`
    previous_dupes: Sequence[Dupe | None] = ()  # for stored documents, the `dupe` that each row has now


@dataclass
class HashedBatch:
    task: EnrichmentTask
    signatures: SignatureBatch
    text_modality: TextModality
    items: dict[Modality, ItemBatch]
    image_hashes: list[list[str]] = field(default_factory=list)  # empty if there is no image field
    image_failures: list[Failure] = field(default_factory=list)


def hash_batch(task: EnrichmentTask, profile: Profile) -> HashedBatch:
    signatures, texts = compute_signatures(task.batch.texts, profile), TextModality(profile.threshold)
    hashed = HashedBatch(task, signatures, texts, {texts: build_text_items(signatures.hashes)})
    if task.batch.fields.image:
        hashed.image_hashes, hashed.image_failures = hash_images(
            task.batch, task.previous_dupes, task.image_access
        )
        if contents := [content for row in hashed.image_hashes for content in row if content]:
            hashed.items[ImageModality()] = ImageModality().build_items(contents)
    return hashed
