"""The concrete indices behind a name, and the configuration that esdupe stores in them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import msgspec

from esdupe.config import Fields, Profile
from esdupe.engine import Plan, api
from esdupe.errors import InputError, ProfileError
from esdupe.indices.state import IndexState, fetch_states
from esdupe.schema.fields import CONFIG_KEY, FORMAT_VERSION, PROGRESS_KEY, ROOT

REINDEX_ADVICE = "make an enriched copy with `backfill(into=...)`"

_HIDDEN_VECTOR_VERSIONS = range(9_035_000, 100_000_000)  # `index.version.created` from Elasticsearch 9.2


class IndexConfig(msgspec.Struct, frozen=True, omit_defaults=True):
    """The value of `_meta.esdupe`. A checksum changes if this installation would compute other keys."""

    format: int
    profile: Profile = msgspec.field(name="text")
    text_checksum: str = msgspec.field(name="text_probe")
    fields: Fields
    image_checksum: str | None = msgspec.field(name="image_probe", default=None)
    manages_mapping: bool = msgspec.field(name="columns", default=False)  # esdupe maps the user's fields
    is_migrating: bool = msgspec.field(name="migrating", default=False)  # some documents have an older format
    is_removing: bool = msgspec.field(name="removing", default=False)  # stops the writers during a removal

    @property
    def is_current_format(self) -> bool:
        """Whether every enriched document has the format that this version writes."""
        return self.format == FORMAT_VERSION and not self.is_migrating


@dataclass(frozen=True)
class IndexMetadata:
    """One concrete index.

    Attributes:
        name: The index's own name.
        mappings: The mapping, as the server returns it.
        settings: The settings, with flat keys such as "index.number_of_shards".
        aliases: The definition of each alias, by name.
        data_stream: The data stream that the index backs, if any.
        state: What esdupe keeps about the index in its state index.
    """

    name: str
    mappings: dict[str, Any]
    settings: dict[str, Any]
    aliases: dict[str, Any]
    data_stream: str | None
    state: IndexState = field(default_factory=IndexState)

    @property
    def uuid(self) -> str:
        """Also changes when a snapshot is restored into the index, which reuses sequence numbers."""
        return f"{self.settings.get('index.uuid', self.name)}{self.settings.get('index.history.uuid', '')}"

    @property
    def shard_count(self) -> int:
        """The number of shards, or 1 if `is_shard_count_known` is false."""
        return int(self.settings.get("index.number_of_shards", 1))

    @property
    def is_shard_count_known(self) -> bool:
        """False on a serverless service, which hides its shards."""
        return "index.number_of_shards" in self.settings

    @property
    def has_seq_nos(self) -> bool:
        """Whether the index can be read by its shards' sequence numbers."""
        return self.is_shard_count_known and self.settings.get("index.disable_sequence_numbers") != "true"

    @property
    def meta(self) -> dict[str, Any]:
        return dict(self.mappings.get("_meta") or {})

    @cached_property
    def config(self) -> IndexConfig | None:
        """The stored configuration, or None if the index is not enriched."""
        stored = self.meta.get(CONFIG_KEY) or msgspec.json.decode(self.state.config or "null")
        if stored is None:
            return None
        if stored.get("format") not in range(1, FORMAT_VERSION + 1):
            raise ProfileError(
                f"index {self.name!r} has stored format {stored.get('format')}, and this version of esdupe "
                f"reads formats up to {FORMAT_VERSION}: upgrade esdupe"
            )
        return msgspec.convert(stored, IndexConfig)

    @cached_property
    def fields(self) -> dict[str, dict[str, Any]]:
        """The mapping of each field, object and subfield, by dotted name."""
        return dict(_walk_mapping(self.mappings, ""))

    def get_checkpoint(self, job: str, shard_count: int | None = None) -> list[int]:
        """Return the last sequence number that `job` has processed in each shard, or -1."""
        progress = self.meta.get(PROGRESS_KEY) or {}  # where version 0.1.0 stored its checkpoints
        in_meta = progress.get("done", {}) if progress.get("uuid") == self.uuid else {}
        return self.state.checkpoints.get(job) or in_meta.get(job) or [-1] * (shard_count or self.shard_count)


@dataclass(frozen=True)
class Layout:
    """An index, alias, data stream or pattern.

    Attributes:
        name: The name that was resolved.
        indices: The concrete indices that it matches, sorted by name.
    """

    name: str
    indices: list[IndexMetadata]

    @property
    def enriched_indices(self) -> list[IndexMetadata]:
        return [index for index in self.indices if index.config]

    @cached_property
    def config(self) -> IndexConfig | None:
        """The configuration that all enriched indices share, or None if there are none.

        Their formats may differ, so `is_current_format` decides what every index supports.
        """
        configs = {index.name: index.config for index in self.indices if index.config}
        profiles = {config.profile for config in configs.values()}
        checksums = {(config.format, config.text_checksum) for config in configs.values()}
        if len(profiles) > 1 or len(checksums) > len(dict(checksums)):
            raise ProfileError(f"the indices {', '.join(configs)} have different profiles: {REINDEX_ADVICE}")
        return max(configs.values(), key=lambda config: bool(config.image_checksum), default=None)

    @property
    def is_current_format(self) -> bool:
        """Whether every enriched index is fully in the format that this version writes."""
        return all(index.config.is_current_format for index in self.indices if index.config)

    @property
    def latest_config(self) -> IndexConfig | None:
        """The configuration of the last enriched index, whether or not the others share it."""
        return next((index.config for index in reversed(self.indices) if index.config), None)

    def require_indices(self) -> list[IndexMetadata]:
        """Return `indices`, or raise `InputError` if there are none."""
        if not self.indices:
            raise InputError(f"no index matches {self.name!r}")
        return self.indices

    def require_config(self) -> IndexConfig:
        """Return `config`, or raise `InputError` if no index is enriched."""
        self.require_indices()
        if self.config is None:
            raise InputError(f"index {self.name!r} is not enriched: run `backfill()` on it first")
        return self.config

    def validate_current_format(self) -> None:
        """Raise `ProfileError` unless `is_current_format`."""
        for index in self.indices:
            if index.config and index.config.is_removing:
                raise ProfileError(
                    f"esdupe is being removed from index {index.name!r}: "
                    "stop this writer, or finish the removal with `remove_enrichment()`"
                )
            if index.config and index.config.is_migrating:
                raise ProfileError(
                    f"the migration of index {index.name!r} to stored format {FORMAT_VERSION} is unfinished: "
                    "wait for it, or resume it with `migrate()`"
                )
            if index.config and not index.config.is_current_format:
                raise ProfileError(
                    f"index {index.name!r} has stored format {index.config.format}, and this operation needs "
                    f"format {FORMAT_VERSION}: convert it in place with `migrate()`"
                )


def build_source_option(indices: Iterable[IndexMetadata]) -> dict[str, bool] | None:
    """Return the `_source` option without which a search would omit vectors, or None if it needs none.

    The mapping does not decide, since the owner may start to store vectors at any time.
    """
    # Serverless reports no version, and omits them.
    versions = (
        index.settings.get("index.version.created", _HIDDEN_VECTOR_VERSIONS.start) for index in indices
    )
    return (
        {"exclude_vectors": False}
        if any(int(version) in _HIDDEN_VECTOR_VERSIONS for version in versions)
        else None
    )


def build_read_params(indices: Iterable[IndexMetadata], shard: int | None = None) -> dict[str, str]:
    """Return the parameters with which a search sees every refreshed write, optionally of one shard.

    Under OpenSearch's segment replication, a replica lags behind a refresh.
    """
    preferences = [] if shard is None else [f"_shards:{shard}"]
    if any(index.settings.get("index.replication.type") == "SEGMENT" for index in indices):
        preferences.append("_primary")
    return {"preference": "|".join(preferences)} if preferences else {}


def resolve_indices(name: str, *, needs_state: bool = True) -> Plan[Layout]:
    """Fetch the layout of `name`. It has no indices if nothing matches.

    Unless `needs_state`, the state is read only if it must replace a configuration that `_meta` has lost.
    """
    response = yield from api.get_indices(name)
    indices = [
        IndexMetadata(index, body["mappings"], body["settings"], body["aliases"], body.get("data_stream"))
        for index, body in sorted(response.items())
    ]
    if any(
        ROOT in index.mappings.get("properties", ())
        and "index.uuid" in index.settings
        and (needs_state or not index.meta.get(CONFIG_KEY))
        for index in indices
    ):
        states = yield from fetch_states([index.uuid for index in indices])
        indices = [replace(index, state=state) for index, state in zip(indices, states, strict=True)]
    return Layout(name, indices)


def _walk_mapping(mapping: dict[str, Any], prefix: str) -> Iterator[tuple[str, dict[str, Any]]]:
    for name, child in (mapping.get("properties") or mapping.get("fields") or {}).items():
        yield prefix + name, child
        yield from _walk_mapping(child, f"{prefix}{name}.")
