"""Checks that run before any write: that an index can take `dupe`, and that its keys would be reproduced."""

from esdupe.config import Fields, ProfileArgument, resolve_profile
from esdupe.errors import InputError, ProfileError, UnsafeRewriteError
from esdupe.indices.metadata import REINDEX_ADVICE, IndexConfig, IndexMetadata
from esdupe.schema.dupe import load_dupe_mapping
from esdupe.schema.fields import CLUSTER, FORMAT_VERSION, ROOT, SOURCE_PATTERNS
from esdupe.text import signatures
lazy from esdupe.images import hashing

_DEFAULT_MAX_FIELDS = 1000
_WRITE_BLOCKS = ("write", "read_only", "read_only_allow_delete")


def validate_config(name: str, config: IndexConfig, profile: ProfileArgument, fields: Fields) -> None:
    """Raise `ProfileError` if the explicit `profile` or `fields`, or this installation, give other keys."""
    if (requested := resolve_profile(profile, config.profile)) != config.profile:
        raise ProfileError(
            f"index {name!r} was written with {config.profile}, not {requested}: {REINDEX_ADVICE}"
        )
    if fields.text and fields.text != config.fields.text:
        raise ProfileError(
            f"index {name!r} takes its text from {list(config.fields.text)}, "
            f"but `fields.text` is {list(fields.text)}: {REINDEX_ADVICE}"
        )
    checksums = []
    if config.format == FORMAT_VERSION:  # a migration replaces the keys of an older format
        checksums.append(("text", config.text_checksum, signatures.compute_checksum(config.profile)))
    if config.image_checksum:
        checksums.append(("image", config.image_checksum, hashing.compute_checksum()))
    for modality, stored, computed in checksums:
        if stored != computed:
            libraries = "simplemma and stopwordsiso" if modality == "text" else "Pillow"
            raise ProfileError(
                f"hash checksum mismatch in index {name!r}: `_meta.esdupe.{modality}_probe` is {stored}, "
                f"computed {computed}; reinstall the previous {libraries}, or {REINDEX_ADVICE}"
            )


def validate_source_enabled(index: IndexMetadata) -> None:
    if _get_source_mode(index) == "disabled":
        raise UnsafeRewriteError(
            f"index {index.name!r} stores no _source, so its documents cannot be read or copied: "
            "load them from their origin into a new index with `ingest_files()`"
        )


def validate_mapping(index: IndexMetadata) -> None:
    """Raise `UnsafeRewriteError` if the index cannot store `dupe`."""
    validate_source_enabled(index)
    includes = index.mappings.get("_source", {}).get("includes")
    if includes and SOURCE_PATTERNS.isdisjoint(includes):
        raise UnsafeRewriteError(f"index {index.name!r} would omit `dupe` from _source: {REINDEX_ADVICE}")
    if ROOT in index.fields and CLUSTER not in index.fields:
        raise UnsafeRewriteError(
            f"index {index.name!r} has a field `dupe` of its own, which esdupe would overwrite: rename it"
        )
    if index.settings.get("index.derived_source.enabled") == "true":
        raise UnsafeRewriteError(
            f"index {index.name!r} has a derived _source, which cannot hold `dupe`: {REINDEX_ADVICE}"
        )
    if conflict := _find_mapping_conflict(index):
        raise ProfileError(
            f"index {index.name!r} cannot take esdupe's mapping ({conflict}): {REINDEX_ADVICE}"
        )


def validate_open(index: IndexMetadata) -> None:
    if index.settings.get("index.verified_before_close") == "true":
        raise InputError(f"index {index.name!r} is closed: open it, or name only the other indices")


def validate_writable(index: IndexMetadata) -> None:
    if is_write_blocked(index):
        raise UnsafeRewriteError(
            f"index {index.name!r} has a write block: remove it, or name only other indices"
        )


def validate_change_feed(index: IndexMetadata) -> None:
    if not index.has_seq_nos:
        raise UnsafeRewriteError(
            f"index {index.name!r} exposes no sequence numbers, as on a serverless service, "
            "so esdupe cannot read its changes: write the posts through `ingest_files()` instead"
        )


def validate_rewrite(index: IndexMetadata) -> None:
    """Raise `UnsafeRewriteError` if writing a document's `_source` back would lose data."""
    validate_source_enabled(index)
    validate_change_feed(index)
    if cause := _find_rewrite_loss(index):
        raise UnsafeRewriteError(f"index {index.name!r} {cause}: {REINDEX_ADVICE}")


def is_rewritable(index: IndexMetadata) -> bool:
    return index.has_seq_nos and not (is_write_blocked(index) or _find_rewrite_loss(index))


def is_write_blocked(index: IndexMetadata) -> bool:
    return any(index.settings.get(f"index.blocks.{block}") == "true" for block in _WRITE_BLOCKS)


def _find_rewrite_loss(index: IndexMetadata) -> str | None:
    source = index.mappings.get("_source", {})
    if source.get("excludes") or source.get("includes"):
        return "omits fields from _source, and a rewrite would lose them"
    if _get_source_mode(index) != "stored":
        return "has a synthetic _source, and a rewrite would store the reconstructed form"
    return None


def _find_mapping_conflict(index: IndexMetadata) -> str | None:
    """Predict why the server would reject the `dupe` mapping."""
    expected = {
        f"{ROOT}.{name}": field
        for name, field in load_dupe_mapping()["properties"][ROOT]["properties"].items()
    }
    for name, field in expected.items():
        if (
            name in index.fields
            and (mapped_type := index.fields[name].get("type", "object")) != field["type"]
        ):
            return f"{name} is mapped as {mapped_type}, not {field['type']}"
    limit = int(index.settings.get("index.mapping.total_fields.limit", _DEFAULT_MAX_FIELDS))
    if expected.keys() - index.fields.keys() and len({ROOT, *index.fields, *expected}) > limit:
        return f"it would exceed index.mapping.total_fields.limit, which is {limit}"
    return None


def _get_source_mode(index: IndexMetadata) -> str:
    """Return "stored", "synthetic" or "disabled"."""
    source, settings = index.mappings.get("_source", {}), index.settings
    if source.get("enabled") is False:
        return "disabled"
    is_synthetic_by_default = (
        settings.get("index.mode") in ("logsdb", "time_series")
        or settings.get("index.derived_source.enabled") == "true"
    )
    mode = source.get("mode") or settings.get("index.mapping.source.mode")
    return str(mode or ("synthetic" if is_synthetic_by_default else "stored")).lower()
