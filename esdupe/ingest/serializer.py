"""Writes the JSON of `dupe` for a whole batch, one member at a time, in the order of the `Dupe` struct."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from itertools import repeat
from operator import contains, or_

import msgspec
import numpy as np

from esdupe.clusters.clusterer import Assignment
from esdupe.clusters.modality import ImageModality, Modality, compute_digest, compute_variant_ids
from esdupe.common.column_join import LineColumn, join_columns
from esdupe.ingest.enricher import HashedBatch
from esdupe.ingest.image_enricher import build_image_members
from esdupe.ingest.links import resolve_links
from esdupe.records import Batch, Document, Failure
from esdupe.schema.dupe import QUOTE, Dupe
from esdupe.schema.terms import (
    encode_band_lines,
    encode_hex_lines,
    encode_hex_strings,
    encode_key_lines,
    encode_simhash_band_lines,
)
from esdupe.schema.token_lines import encode_token_lines
from esdupe.text.hashtags import extract_hashtags
from esdupe.text.word_counts import count_batch_words

_encode_lines = msgspec.json.Encoder().encode_lines
_decode = msgspec.json.Decoder().decode
_decode_dupe_lines = msgspec.json.Decoder(Dupe).decode_lines


@dataclass(frozen=True)
class EnrichedBatch:
    """Consecutive documents with their clusters. Each `to_` method serialises their `dupe` anew."""

    _hashed: HashedBatch
    _assignments: dict[Modality, Assignment]
    _first_arrival: int | None  # None outside an index

    def __len__(self) -> int:
        return len(self.batch)

    @property
    def batch(self) -> Batch:
        """The records as they were read."""
        return self._hashed.task.batch

    @property
    def image_failures(self) -> list[Failure]:
        """The images that could not be read. Their documents are enriched without them."""
        return self._hashed.image_failures

    def is_repeat(self, row: int) -> bool:
        """Return whether the cluster of the document at `row` existed before it."""
        return bool(self._assignments[self._hashed.text_modality].repeats[row])

    def to_json_lines(self) -> bytes:
        """Return the documents as JSON Lines: each with its original bytes, and `dupe` as its last member."""
        sources, empty = self.batch.encoded, b"\n" * len(self)
        columns = [
            LineColumn(b"", b"\n".join([*sources, b""]), trimmed_bytes=1),
            LineColumn(
                b",", empty, mask=np.fromiter(map(contains, sources, repeat(QUOTE)), np.bool_, len(self))
            ),
            LineColumn(b'"dupe":', empty),
            *self._build_columns(),
            LineColumn(b"}", empty),
        ]
        return join_columns(columns, len(self))

    def to_documents(self) -> list[Document]:
        """Return a shallow copy of each document, with `dupe` added."""
        return list(self.iter_documents())

    def iter_documents(self) -> Iterator[Document]:
        """Like `to_documents`, but build each copy only when it is requested, which is faster."""
        empty = b"\n" * len(self)
        columns = [LineColumn(b'{"dupe":', empty), *self._build_columns(), LineColumn(b"}", empty)]
        lines = BytesIO(join_columns(columns, len(self)))
        return map(or_, self.batch.documents, map(_decode, lines), strict=True)

    def to_dupes(self) -> list[Dupe]:
        """Return each document's `dupe` alone."""
        return _decode_dupe_lines(join_columns(self._build_columns(), len(self)))

    def to_cluster_ids(self) -> list[str]:
        """Return each document's `dupe.cluster` alone, which is much faster than `to_dupes`."""
        return encode_hex_strings(self._build_clusters())

    def to_word_counts(self) -> list[int]:
        """Return each document's `dupe.words` alone."""
        cleaned, _, hashes = self._hashed.signatures
        word_counts: list[int] = count_batch_words(cleaned, hashes).tolist()
        return word_counts

    def _build_clusters(self) -> np.ndarray:
        clusters = self._assignments[self._hashed.text_modality].clusters.copy()
        for row in np.flatnonzero(self._hashed.signatures.hashes.bands[:, 0] == 0).tolist():
            clusters[row] = _compute_singleton_cluster_id(self.batch, row)
        return clusters

    def _build_columns(self) -> list[LineColumn]:
        return [
            *self._build_text_columns(),
            _build_optional_column(b"time", self.batch.times),
            _build_optional_column(b"author", self.batch.authors),
            *self._build_image_columns(),
            *self._build_index_columns(),
            LineColumn(b"}", b"\n" * len(self)),
        ]

    def _build_text_columns(self) -> list[LineColumn]:
        """A document with no content gets only a cluster and a word count."""
        signatures, modality = self._hashed.signatures, self._hashed.text_modality
        hashes = signatures.hashes
        has_content = hashes.bands[:, 0] != 0
        clusters, drifts = self._build_clusters(), self._assignments[modality].drifts
        variants = compute_variant_ids(self._hashed.items[modality], clusters)
        word_counts = count_batch_words(signatures.cleaned, hashes)
        first_band, *other_bands = encode_simhash_band_lines(hashes.simhash)
        return [
            LineColumn(b'{"cluster":"', encode_hex_lines(clusters), b'"'),
            LineColumn(b',"key":"', encode_key_lines(hashes.key), b'"', has_content),
            LineColumn(b',"ngram_key":"', encode_key_lines(hashes.ngram_key), b'"', has_content),
            LineColumn(b',"simhash":"', encode_hex_lines(hashes.simhash), b'"', has_content),
            LineColumn(b',"simhash_bands":["', first_band, b'"', has_content),
            *(LineColumn(b',"', band, b'"', has_content) for band in other_bands),
            LineColumn(b"]", b"\n" * len(self), b"", has_content),
            _build_list_column(b"links", resolve_links(self.batch, signatures), has_content),
            _build_list_column(b"hashtags", _extract_batch_hashtags(self.batch.texts), has_content),
            LineColumn(b',"words":', _encode_lines(word_counts.tolist())),
            LineColumn(b',"tokens":', encode_token_lines(signatures.cleaned), b"", has_content),
            LineColumn(b',"bands":"', encode_band_lines(hashes.bands), b'"', has_content),
            LineColumn(b',"variant":', _encode_lines(variants.tolist()), b"", has_content),
            LineColumn(b',"drift":', _encode_lines(drifts.tolist()), b"", drifts != 0),
        ]

    def _build_image_columns(self) -> list[LineColumn]:
        if not self._hashed.image_hashes:
            return []
        items = self._hashed.items.get(ImageModality())
        dupes = build_image_members(
            self.batch,
            self._hashed.image_hashes,
            items and (items, self._assignments[ImageModality()]),
            partial(_compute_singleton_cluster_id, self.batch),
        )
        members = [msgspec.json.encode(dupe)[1:-1] for dupe in dupes]
        return [LineColumn(b",", b"\n".join([*members, b""]), mask=np.fromiter(map(bool, members), np.bool_))]

    def _build_index_columns(self) -> list[LineColumn]:
        """A rewritten document keeps its arrival time and its unmapped fields."""
        if self._first_arrival is None:
            return []
        task = self._hashed.task
        arrivals = list(range(self._first_arrival, self._first_arrival + len(self)))
        unmapped: list[object] = [None] * len(self)
        for row, previous in enumerate(task.previous_dupes):
            if previous:
                arrivals[row], unmapped[row] = previous.arrival or arrivals[row], previous.unmapped
        return [
            LineColumn(b',"arrival":', _encode_lines(arrivals)),
            _build_optional_column(b"fields", [task.own_fields] * len(self)),
            _build_optional_column(b"unmapped", unmapped),
        ]


def _extract_batch_hashtags(texts: list[str]) -> list[list[str]]:
    no_hashtags: list[str] = []  # a list for every row would trigger garbage collections
    return [extract_hashtags(text) if "#" in text else no_hashtags for text in texts]


def _build_optional_column(name: bytes, values: Sequence[object]) -> LineColumn:
    is_present = np.array([value is not None for value in values], np.bool_)
    return LineColumn(b',"%b":' % name, _encode_lines(values), mask=is_present)


def _build_list_column(name: bytes, lists: Sequence[list[str]], has_content: np.ndarray) -> LineColumn:
    is_present = has_content & np.fromiter(map(bool, lists), np.bool_)
    return LineColumn(b',"%b":' % name, _encode_lines(lists), mask=is_present)


def _compute_singleton_cluster_id(batch: Batch, row: int) -> int:
    """Return the cluster of a document with no content: a digest of its id, or of its position and JSON."""
    identity = batch.ids[row] or [
        batch.positions[row],
        msgspec.json.decode(batch.encoded[row], type=dict[str, msgspec.Raw]),
    ]
    return compute_digest(msgspec.json.encode(identity, order="sorted"))
