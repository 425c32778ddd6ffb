"""Writes go through a hidden alias that names the index's UUID, and so fail once that index is gone.

A write by name would recreate a deleted index with a guessed mapping, or overwrite a reloaded one with the
documents that were read before.
"""

from typing import Any

from esdupe.indices.metadata import IndexMetadata

_MAX_PREFIX_BYTES = 200  # an alias name has at most 255


def get_write_alias(index: IndexMetadata) -> str | None:
    """Return the alias that the index should have, or None if it cannot have one."""
    if index.data_stream or "index.uuid" not in index.settings:
        return None
    prefix = index.name.encode()[:_MAX_PREFIX_BYTES].decode(errors="ignore")
    return f"{prefix}.esdupe-{index.settings['index.uuid'].lower()}"


def build_write_address(index: IndexMetadata) -> dict[str, Any]:
    """Return the members of a bulk header that select `index`."""
    alias = get_write_alias(index)
    return (
        {"_index": alias, "require_alias": True}
        if alias in index.aliases
        else {"_index": index.name, "require_alias": False}
    )
