"""Stores the Bloom filters of indices in the cluster, for the next writer on any machine.

A snapshot is a manifest and chunks that are named by their digest, so unchanged chunks are not sent again,
and concurrent writers cannot mix theirs. It is a cache: a missing or damaged one costs only speed. It is not
in the state index, which readers may read, because a filter tells whether an index has a given text.
"""

import hashlib
import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
import numpy as np

from esdupe.common.bloom_filter import BloomFilter, Hashes
from esdupe.engine import BulkAction, BulkItemResult, Engine, api, search_hits, send_bulk
from esdupe.errors import ServerError, UnreachableError

log = logging.getLogger("esdupe")

FILTER_INDEX = "esdupe-filters"
CHUNK_WORD_COUNT = 2**19  # 4 MB; some hosted services reject a request over 10 MB

_REFRESH = {"refresh": True}  # unlike a refresh request, this needs no further privilege
_INDEX_BODY = {
    "settings": {"index.hidden": True, "index.number_of_shards": 1, "index.auto_expand_replicas": "0-1"},
    "mappings": {"dynamic": False, "properties": {"name": {"type": "keyword"}, "uuid": {"type": "keyword"}}},
}


class Manifest(msgspec.Struct, frozen=True):
    """Describes the filter of the index `uuid`, which was written through `name`. Its id is `uuid`."""

    name: str
    uuid: str
    checksum: str  # of the hash functions and modalities that the keys came from
    coverage: list[int]
    has_ids: bool
    remaining_capacity: int = 0
    size_in_bytes: int = 0
    layers: list[list[str]] = []  # the ids of each layer's chunks


class _Chunk(msgspec.Struct):
    name: str
    uuid: str
    words: bytes


def fetch_manifest(engine: Engine, uuid: str) -> Manifest | None:
    with _ignore_failure():
        return _fetch_document(engine, uuid, Manifest)
    return None


def fetch_bloom_filter(engine: Engine, manifest: Manifest) -> BloomFilter | None:
    """Return None if a chunk is missing or damaged."""

    def fetch_words(id: str) -> Hashes:
        chunk = _fetch_document(engine, id, _Chunk)
        if not chunk or _compute_chunk_id(manifest.uuid, chunk.words) != id:
            raise ValueError(f"chunk {id} is missing or damaged")
        return np.frombuffer(chunk.words, "<u8")

    with _ignore_failure():
        layers = [np.concatenate(list(map(fetch_words, ids))) for ids in manifest.layers]
        return BloomFilter(layers, manifest.remaining_capacity)
    delete_snapshots(engine, [manifest.uuid])  # or the next snapshot would reuse the damaged chunk
    return None


def store_snapshot(engine: Engine, manifest: Manifest, bloom: BloomFilter, live_uuids: list[str]) -> None:
    """Store `bloom`, and delete the snapshots of indices that have left `manifest.name`."""
    with _ignore_failure():
        api.create_index(engine, FILTER_INDEX, _INDEX_BODY)
        own_documents = {"term": {"uuid": manifest.uuid}}
        stored_ids, layers = set(_list_ids(engine, own_documents)), []
        for layer in bloom.layers:
            layers.append(ids := list[str]())
            for start in range(0, len(layer), CHUNK_WORD_COUNT):
                words = layer[start : start + CHUNK_WORD_COUNT].astype("<u8").tobytes()
                ids.append(id := _compute_chunk_id(manifest.uuid, words))
                if id not in stored_ids:
                    _put_document(engine, id, _Chunk(manifest.name, manifest.uuid, words))
        manifest = msgspec.structs.replace(
            manifest,
            remaining_capacity=bloom.remaining_capacity,
            size_in_bytes=bloom.size_in_bytes,
            layers=layers,
        )
        _put_document(engine, manifest.uuid, manifest)
        orphans = {"filter": {"term": {"name": manifest.name}}, "must_not": {"terms": {"uuid": live_uuids}}}
        unused_ids = stored_ids.difference([manifest.uuid], *layers)
        _delete_documents(engine, [*unused_ids, *_list_ids(engine, {"bool": orphans})])


def delete_snapshots(engine: Engine, uuids: Collection[str], *, dry_run: bool = False) -> int:
    """Delete the snapshots of the indices `uuids`, and return the number of their documents."""
    with _ignore_failure():
        ids = _list_ids(engine, {"terms": {"uuid": list(uuids)}})
        if not dry_run:
            _delete_documents(engine, ids)
        return len(ids)
    return 0


def _compute_chunk_id(uuid: str, words: bytes) -> str:
    return f"{uuid}:{hashlib.sha256(words).hexdigest()[:32]}"


def _fetch_document[T](engine: Engine, id: str, document_type: type[T]) -> T | None:
    [result] = engine.run(api.get_sources(FILTER_INDEX, [id]))
    return msgspec.convert(result.source, document_type) if result.source else None


def _put_document(engine: Engine, id: str, document: msgspec.Struct) -> None:
    action = BulkAction(msgspec.json.encode({"index": {"_id": id}}), msgspec.json.encode(document))
    [result] = _send_once(engine, [action])
    if result.error:
        raise ServerError(result.error, result.status)


def _list_ids(engine: Engine, query: dict[str, Any]) -> list[str]:
    body = {"query": query, "size": 10_000, "_source": False}
    return [hit.id for hit in engine.run(search_hits(FILTER_INDEX, body))]


def _delete_documents(engine: Engine, ids: list[str]) -> None:
    _send_once(engine, [BulkAction(msgspec.json.encode({"delete": {"_id": id}})) for id in ids])


def _send_once(engine: Engine, actions: list[BulkAction]) -> list[BulkItemResult]:
    """A cache is not worth a retry, and one failed attempt does not show that the server is unreachable."""
    try:
        return send_bulk(engine, actions, index=FILTER_INDEX, params=_REFRESH, retry_timeout=0)
    except UnreachableError as error:
        raise ServerError(str(error), error.status) from error


@contextmanager
def _ignore_failure() -> Iterator[None]:
    try:
        yield
    except UnreachableError:
        raise
    except (ServerError, ValueError) as error:
        log.debug("cannot use the index %r: %s", FILTER_INDEX, error)
