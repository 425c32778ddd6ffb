"""Adapts texts and images to the cluster rule, and to the stored fields that hold its results."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from msgspec.structs import replace

from esdupe.clusters.clusterer import Clusterer
from esdupe.clusters.kernels import SCALE, Hashes, ImageRule, Integers, ItemBatch, Rule, TextRule
from esdupe.schema.dupe import Dupe, format_cluster_id, parse_cluster_id
from esdupe.schema.fields import CLUSTER, IMAGE_FIELDS, TEXT_FIELDS, ModalityFields
from esdupe.text.hash_kernels import HashArrays, compute_hashes
from esdupe.text.normalization import CleanedTexts
lazy from esdupe.images import matching

VARIANT_BITS = 53  # exact in JavaScript


class ClusterMember(NamedTuple):
    """A stored text or image with its assignment."""

    content: str  # the cleaned text, or the image's hash
    cluster: int
    drift: int


@dataclass(frozen=True)
class Modality(ABC):
    fields: ClassVar[ModalityFields]

    @property
    @abstractmethod
    def rule(self) -> Rule: ...

    @property
    def source_fields(self) -> list[str]:
        """The part of `_source` that `get_members` needs."""
        return sorted({CLUSTER, self.fields.content, self.fields.cluster, self.fields.drift})

    def create_clusterer(self, expected_count: int = 0) -> Clusterer:
        return Clusterer(self.rule, expected_count)

    def build_variant_arrays(self, members: Sequence[ClusterMember]) -> tuple[ItemBatch, Integers, Integers]:
        """Return the arguments of `Clusterer.insert_variants`."""
        contents, clusters, drifts = zip(*members, strict=True)
        return self.build_items(contents), np.array(clusters, np.int64), np.array(drifts, np.int64)

    @abstractmethod
    def build_items(self, contents: Sequence[str]) -> ItemBatch: ...

    @abstractmethod
    def get_members(self, dupe: Dupe) -> list[ClusterMember]: ...

    @abstractmethod
    def replace_members(self, dupe: Dupe, members: Sequence[ClusterMember]) -> Dupe:
        """Return a copy of `dupe` in which `members` replace those of `get_members`."""


@dataclass(frozen=True)
class TextModality(Modality):
    threshold: float

    fields = TEXT_FIELDS

    @property
    def rule(self) -> Rule:
        return TextRule(round(self.threshold * SCALE))

    def build_items(self, contents: Sequence[str]) -> ItemBatch:
        return build_text_items(compute_hashes(CleanedTexts.from_strings(contents)))

    def get_members(self, dupe: Dupe) -> list[ClusterMember]:
        return [ClusterMember(dupe.text, parse_cluster_id(dupe.cluster), dupe.drift)] if dupe.tokens else []

    def replace_members(self, dupe: Dupe, members: Sequence[ClusterMember]) -> Dupe:
        [(_, cluster, drift)] = members
        items, clusters, _ = self.build_variant_arrays(members)
        variant = compute_variant_ids(items, clusters).item()
        return replace(dupe, cluster=format_cluster_id(cluster), drift=drift, variant=variant)


@dataclass(frozen=True)
class ImageModality(Modality):
    fields = IMAGE_FIELDS

    @property
    def rule(self) -> Rule:
        return ImageRule(round(matching.THRESHOLD * SCALE))

    def build_items(self, contents: Sequence[str]) -> ItemBatch:
        features = matching.features(contents)
        identities = np.array([compute_digest(content.encode()) for content in contents], np.int64)
        bands = np.column_stack((identities.view(np.uint64), matching.compute_bands(features)))
        feature_offsets = np.arange(len(contents) + 1, dtype=np.int64) * features.shape[1]
        return ItemBatch(bands, features.ravel(), feature_offsets, np.zeros(len(contents), np.int64))

    def get_members(self, dupe: Dupe) -> list[ClusterMember]:
        return [member for member in get_images(dupe) if member.content]

    def replace_members(self, dupe: Dupe, members: Sequence[ClusterMember]) -> Dupe:
        remaining = iter(members)
        return replace_images(
            dupe, [next(remaining) if image.content else image for image in get_images(dupe)]
        )


def get_images(dupe: Dupe) -> list[ClusterMember]:
    """Return all stored images. One with too little detail to hash has the content ""."""
    if dupe.image_cluster is None:
        return []
    columns = map(_wrap_scalar, (dupe.image_hash, dupe.image_cluster, dupe.image_drift))
    return [
        ClusterMember(content or "", parse_cluster_id(cluster), drift)
        for content, cluster, drift in zip(*columns, strict=True)
    ]


def replace_images(dupe: Dupe, images: Sequence[ClusterMember]) -> Dupe:
    variant = compute_digest(" ".join(f"{image.content}:{image.cluster}" for image in images).encode())
    return replace(
        dupe,
        image_hash=_unwrap_scalar([image.content or None for image in images]),
        image_cluster=_unwrap_scalar([format_cluster_id(image.cluster) for image in images]),
        image_drift=_unwrap_scalar([image.drift for image in images]),
        image_variant=variant % 2**VARIANT_BITS,
    )


def build_text_items(hashes: HashArrays) -> ItemBatch:
    return ItemBatch(hashes.bands, hashes.features, hashes.feature_offsets, hashes.truncation_offsets)


def compute_variant_ids(items: ItemBatch, clusters: Integers) -> Hashes:
    """Return each text's `dupe.variant`: a hash of its identity band, truncation and cluster."""
    multiplier = np.uint64(0x9E3779B97F4A7C15)
    content = (items.bands[:, 0] + items.truncation_offsets.astype(np.uint64)) * multiplier
    return np.asarray((content + clusters.astype(np.uint64)) * multiplier >> 64 - VARIANT_BITS, np.uint64)


def compute_digest(data: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest(), signed=True)


def _wrap_scalar(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _unwrap_scalar(values: list[Any]) -> Any:
    return values[0] if len(values) == 1 else values
