"""Sends bulk actions to an index, and tells failures of the index from those of a document."""

from collections.abc import Sequence
from typing import Any

from esdupe.engine import BulkAction, BulkItemResult, api, send_bulk
from esdupe.errors import ServerError
from esdupe.indices.manager import IndexManager, build_replaced_index_error
from esdupe.indices.metadata import IndexMetadata
from esdupe.indices.write_alias import get_write_alias


def send_to_index(
    manager: IndexManager, index: IndexMetadata, actions: Sequence[BulkAction], /, **options: Any
) -> list[BulkItemResult]:
    """Like `send_bulk`, with its `options`. Raise `ServerError` if `index` is gone or blocked."""
    results = send_bulk(manager.engine, actions, **options)
    alias = get_write_alias(index)
    if alias and (rows := [row for row, result in enumerate(results) if "no write index" in result.error]):
        # A snapshot that was restored under another name has brought a second copy of the alias.
        api.put_hidden_alias(manager.engine, index.name, alias, is_write_index=True)
        for row, result in zip(
            rows, send_bulk(manager.engine, [actions[row] for row in rows], **options), strict=True
        ):
            results[row] = result
    for result in results:
        if result.error_type == "index_not_found_exception":
            manager.invalidate_layout()
            raise build_replaced_index_error(index.name)
        if result.error_type == "cluster_block_exception" and result.index in (index.name, alias):
            manager.invalidate_layout()
            raise ServerError(f"cannot write to index {index.name!r}: {result.error}", 503, result.error_type)
    return results
