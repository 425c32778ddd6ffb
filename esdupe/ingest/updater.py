"""Replaces the `dupe` of stored documents under optimistic concurrency control, and changes nothing else."""

import time
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, NamedTuple

from msgspec.json import encode

from esdupe.common.time import parse_duration
from esdupe.config import Guard
from esdupe.engine import BulkAction, BulkItemResult, Hit, api, is_retryable, send_bulk
from esdupe.errors import ServerError
from esdupe.indices.manager import IndexManager
from esdupe.indices.metadata import IndexMetadata, build_source_option
from esdupe.indices.validation import validate_rewrite, validate_writable
from esdupe.indices.write_alias import build_write_address
from esdupe.ingest.bulk_writes import send_to_index
from esdupe.records import Failure
from esdupe.schema.dupe import parse_dupe
from esdupe.schema.fields import ROOT

# The server forgets a deleted document's version after `gc_deletes`, and a later write would recreate it.
MAX_READ_AGE_SECONDS = 20

SKIP_PIPELINE = {"pipeline": "_none"}

_CONFLICT = BulkItemResult(409, error="changed or deleted since it was read")


class DocumentUpdate(NamedTuple):
    hit: Hit
    document: bytes  # the hit's source with the new `dupe`


def build_update_search_body(indices: Sequence[IndexMetadata]) -> dict[str, Any]:
    """Return the search options without which the hits could not be written back safely."""
    body: dict[str, Any] = {"version": True, "seq_no_primary_term": True}
    if source := build_source_option(indices):
        body["_source"] = source
    return body


def build_seq_no_header(hit: Hit, index: IndexMetadata) -> dict[str, Any]:
    return (
        hit.get_address()
        | build_write_address(index)
        | {"if_seq_no": hit.seq_no, "if_primary_term": hit.primary_term}
    )


def build_version_header(hit: Hit, index: IndexMetadata) -> dict[str, Any]:
    return (
        hit.get_address()
        | build_write_address(index)
        | {"version": hit.version, "version_type": "external_gte"}
    )


def update_documents(
    manager: IndexManager,
    index: IndexMetadata,
    updates: Sequence[DocumentUpdate],
    guard: Guard,
    read_at: float,
) -> list[BulkItemResult]:
    """Apply `updates`. A document that changed since `read_at` (monotonic) is skipped, with status 409."""
    validate_rewrite(index)
    validate_writable(index)
    manager.validate_rewrite_access(index)
    if needs_partial_updates(index):
        results = send_to_index(manager, index, [_build_partial_update(update, index) for update in updates])
        return [_CONFLICT if result.status == 404 and not result.retryable else result for result in results]
    if guard == "seq_no" or index.data_stream or _has_short_gc_deletes(index):
        actions = [_build_index_action(update, build_seq_no_header(update.hit, index)) for update in updates]
        return send_to_index(manager, index, actions, params=SKIP_PIPELINE)
    return _update_keeping_versions(manager, index, updates, read_at)


def collect_permanent_failures(hits: Sequence[Hit], results: Sequence[BulkItemResult]) -> list[Failure]:
    """Raise `ServerError` for a retryable failure, so that no checkpoint advances past its document."""
    failures = []
    for hit, result in zip(hits, results, strict=True):
        if result.retryable:
            raise ServerError(
                f"cannot write to index {hit.index!r}: {result.error}", result.status, result.error_type
            )
        if result.error and result.status != 409:
            failures.append(Failure(f"{hit.index}/{hit.id}", f"the server rejected it: {result.error}"))
    return failures


def _update_keeping_versions(
    manager: IndexManager, index: IndexMetadata, updates: Sequence[DocumentUpdate], read_at: float
) -> list[BulkItemResult]:
    """Write under the `_version` that was read, so that the owner's next external version still succeeds.

    Such a write is unsafe to repeat: after any delay, the sequence numbers are checked first.
    """
    engine = manager.engine
    results, rows = [_CONFLICT] * len(updates), list(range(len(updates)))
    is_read_recent = time.monotonic() - read_at < MAX_READ_AGE_SECONDS
    for _ in engine.iter_attempts():
        for row in rows:
            results[row] = _CONFLICT
        if not is_read_recent:
            current = api.fetch_documents(engine, [updates[row].hit for row in rows], source=False)
            rows = [
                row
                for row, hit in zip(rows, current, strict=True)
                if hit and hit.seq_no == updates[row].hit.seq_no
            ]
        actions = [
            _build_index_action(updates[row], build_version_header(updates[row].hit, index)) for row in rows
        ]
        for row, result in zip(rows, _send_once(manager, index, actions), strict=True):
            results[row] = result
        if recreated := [row for row in rows if results[row].result == "created"]:
            send_bulk(engine, [_build_delete_action(updates[row].hit) for row in recreated])
            for row in recreated:
                results[row] = _CONFLICT
        rows, is_read_recent = [row for row in rows if results[row].retryable], False
        if not rows:
            break
    return results


def _send_once(
    manager: IndexManager, index: IndexMetadata, actions: list[BulkAction]
) -> list[BulkItemResult]:
    try:
        return send_to_index(manager, index, actions, params=SKIP_PIPELINE, retry_timeout=0)
    except ServerError as error:
        # Unlike the block of a full disk (TOO_MANY_REQUESTS), the owner's write block does not expire.
        is_write_block = error.error_type == "cluster_block_exception" and "FORBIDDEN/" in str(error)
        if is_write_block or not is_retryable(error.status, {error.error_type}):
            raise
        return [BulkItemResult(503, error=str(error), retryable=True)] * len(actions)


def _has_short_gc_deletes(index: IndexMetadata) -> bool:
    retention = parse_duration(index.settings.get("index.gc_deletes", "60s"))
    return retention is None or retention < timedelta(seconds=2 * MAX_READ_AGE_SECONDS)


def needs_partial_updates(index: IndexMetadata) -> bool:
    """Only a bulk update skips a final pipeline, and the inference of `semantic_text` fields."""
    has_inference = any(field.get("type") in ("semantic_text", "semantic") for field in index.fields.values())
    return has_inference or index.settings.get("index.final_pipeline", "_none") != "_none"


def _build_index_action(update: DocumentUpdate, header: dict[str, Any]) -> BulkAction:
    return BulkAction(encode({"index": header}), update.document)


def _build_delete_action(hit: Hit) -> BulkAction:
    return BulkAction(
        encode({"delete": hit.get_address() | {"version": hit.version, "version_type": "external_gte"}})
    )


def _build_partial_update(update: DocumentUpdate, index: IndexMetadata) -> BulkAction:
    """A partial update merges objects, so absent members are sent as null."""
    dupe = parse_dupe(update.document)
    body = {"doc": {ROOT: dupe and dupe.to_members()}, "detect_noop": False}
    return BulkAction(encode({"update": build_seq_no_header(update.hit, index)}), encode(body))
