"""Loads and hashes the images of a batch, and builds the image members of `dupe`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice, repeat
from pathlib import Path

import msgspec

from esdupe.clusters.clusterer import Assignment
from esdupe.clusters.kernels import ItemBatch
from esdupe.clusters.modality import ClusterMember, compute_digest, get_images, replace_images
from esdupe.records import Batch, Document, Failure
from esdupe.records.field_paths import flatten_values, get_field_value
from esdupe.schema.dupe import Dupe, format_cluster_id
from esdupe.schema.terms import encode_band_lines
lazy from esdupe.images.loader import ImageLoader

MAX_IMAGES_PER_POST = 100


@dataclass(frozen=True)
class ImageAccess:
    """The directory and hosts that images may be read from."""

    root: str | Path | None = None
    hosts: Sequence[str] = ()
    defaults_to_input_directory: bool = False  # for batches that are read from files

    def create_loader(self, origin: str = "stdin") -> ImageLoader:
        root, input_path = Path(self.root) if self.root else None, Path(origin)
        if root is None and self.defaults_to_input_directory and origin != "stdin":
            root = input_path if input_path.is_dir() else input_path.parent
        return ImageLoader(root, self.hosts)


def get_image_values(document: Document, field: str | None) -> list[object]:
    return flatten_values([get_field_value(document, field)]) if field else []


def compute_image_source(document: Document, field: str | None) -> str | None:
    """Return `dupe.image_source`: a digest of the field's values, which shows an edit without a download."""
    values = get_image_values(document, field)
    return format_cluster_id(compute_digest(msgspec.json.encode(list(map(str, values))))) if values else None


def hash_images(
    batch: Batch, previous_dupes: Sequence[Dupe | None], access: ImageAccess
) -> tuple[list[list[str]], list[Failure]]:
    """Return each row's image hashes, with "" for too little detail, and the images that failed.

    The hashes in `previous_dupes` are reused if the image field is unchanged.
    """
    hashes: list[list[str]] = [[] for _ in batch.documents]
    failures, to_load = [], []

    def add_failure(row: int, reason: str) -> None:
        failures.append(Failure(batch.get_location(row), reason, batch.documents[row]))

    for row, (document, previous) in enumerate(
        zip(batch.documents, previous_dupes or repeat(None), strict=False)
    ):
        values = get_image_values(document, batch.fields.image)
        is_unchanged = previous and previous.image_source == compute_image_source(
            document, batch.fields.image
        )
        stored = get_images(previous) if previous and is_unchanged else []
        if len(values) > MAX_IMAGES_PER_POST:
            add_failure(
                row, f"stored without its images: it has more than the limit of {MAX_IMAGES_PER_POST}"
            )
        elif len(stored) == len(values):
            hashes[row] = [image.content for image in stored]
        else:
            to_load += [(row, value) for value in values]
    results = access.create_loader(batch.origin).hash_images([value for _, value in to_load])
    for (row, _), result in zip(to_load, results, strict=True):
        if isinstance(result, Exception):
            add_failure(row, f"stored without an image: {result}")
        else:
            hashes[row].append(result or "")
    return hashes, failures


def build_image_members(
    batch: Batch,
    hashes: list[list[str]],
    assigned: tuple[ItemBatch, Assignment] | None,
    compute_singleton_id: Callable[[int], int],
) -> list[Dupe]:
    """Return a `Dupe` with only the image members for each row. `assigned` covers the non-empty hashes."""
    placements = (
        zip(assigned[1].clusters.tolist(), assigned[1].drifts.tolist(), strict=True) if assigned else iter(())
    )
    band_lines = iter(encode_band_lines(assigned[0].bands).decode().splitlines() if assigned else ())
    dupes = []
    for row, (document, row_hashes) in enumerate(zip(batch.documents, hashes, strict=True)):
        dupe = Dupe(image_source=compute_image_source(document, batch.fields.image))
        if row_hashes:
            images = [
                ClusterMember(content, *next(placements))
                if content
                else ClusterMember("", compute_digest(b"%d %d" % (compute_singleton_id(row), position)), 0)
                for position, content in enumerate(row_hashes)
            ]
            dupe = replace_images(dupe, images)
            dupe.image_bands = " ".join(islice(band_lines, sum(map(bool, row_hashes)))) or None
        dupes.append(dupe)
    return dupes
