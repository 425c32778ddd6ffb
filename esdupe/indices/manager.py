"""Creates the indices behind a name, installs the `dupe` mapping and picks the write index."""

import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.structs import replace

from esdupe.config import UNSET_FIELDS, Fields, Profile, ProfileArgument, resolve_fields, resolve_profile
from esdupe.engine import Engine, api
from esdupe.errors import InputError, ProfileError, ServerError, UnsafeRewriteError
from esdupe.indices import creation
from esdupe.indices.metadata import REINDEX_ADVICE, IndexConfig, IndexMetadata, Layout, resolve_indices
from esdupe.indices.state import STATE_INDEX, build_state_access_error, fetch_states, update_state
from esdupe.indices.templates import install_data_stream_template
from esdupe.indices.validation import (
    is_write_blocked,
    validate_config,
    validate_mapping,
    validate_open,
    validate_writable,
)
from esdupe.indices.write_alias import get_write_alias
from esdupe.schema.dupe import load_dupe_mapping
from esdupe.schema.fields import ARRIVAL, BANDS, CONFIG_KEY, FORMAT_VERSION
from esdupe.text import signatures
lazy from esdupe.images import hashing

log = logging.getLogger("esdupe")

LAYOUT_TTL_SECONDS = 2  # bounds how long a rollover goes unnoticed

_REFRESH_INTERVAL = "index.refresh_interval"
# A sentinel: a later run recognises this value as left by a crashed load, and resets it.
_BULK_REFRESH_INTERVAL = "5001ms"


@dataclass(frozen=True)
class IndexOptions:
    """The caller's explicit settings."""

    fields: Fields = UNSET_FIELDS
    profile: ProfileArgument = None
    write_to: str | None = None
    shard_count: int | None = None
    allows_older_format: bool = False  # only a migration may write to such an index

    def __post_init__(self) -> None:
        if self.shard_count is not None and self.shard_count < 1:
            raise InputError(f"`shards` must be at least 1, not {self.shard_count}")


class IndexManager:
    """Administers the index, alias, data stream or pattern `name`. It is the only writer of `_meta`."""

    def __init__(
        self, engine: Engine, name: str, options: IndexOptions, source_profile: Profile | None = None
    ) -> None:
        """`source_profile` is the stored profile of the index that `name` is to be a copy of."""
        self.engine, self.name, self.options = engine, name, options
        self.write_name = options.write_to or name
        self._initial_profile = resolve_profile(options.profile, source_profile)
        self._layout, self._loaded_at = Layout(name, []), float("-inf")
        self._templated_data_streams: set[str] = set()
        self._prepared_uuids: set[str] = set()
        self._probed_uuids: set[str] = set()
        self._has_seen_removal = False

    def get_layout(self, max_age: float = LAYOUT_TTL_SECONDS) -> Layout:
        return self._layout if time.monotonic() - self._loaded_at < max_age else self.reload_layout()

    def reload_layout(self) -> Layout:
        """Fetch the layout, and validate its stored configuration against the explicit settings."""
        started_at = time.monotonic()
        layout = self.engine.run(resolve_indices(self.name))
        for index in layout.indices:
            validate_open(index)
        self._has_seen_removal |= any(index.config and index.config.is_removing for index in layout.indices)
        if not self.options.allows_older_format:
            layout.validate_current_format()
        if self._has_seen_removal:  # or a running writer would enrich the index again
            raise ProfileError(
                f"esdupe was removed from {self.name!r}: restart this writer to enrich it again"
            )
        if layout.config:
            validate_config(self.name, layout.config, self.options.profile, self.options.fields)
        self._layout, self._loaded_at = layout, started_at
        return layout

    def invalidate_layout(self) -> None:
        self._loaded_at = float("-inf")

    def get_enriched_indices(self) -> list[IndexMetadata]:
        return self.get_layout().enriched_indices

    def get_index(self, name: str) -> IndexMetadata:
        for index in self.get_layout().indices:
            if index.name == name:
                return index
        raise ServerError(f"index {name!r} no longer exists", 404, "index_not_found_exception")

    def get_profile(self) -> Profile:
        config = self.get_layout().config
        return config.profile if config else self._initial_profile

    def get_stored_fields(self) -> Fields:
        config = self.get_layout().config
        return config.fields if config else UNSET_FIELDS

    def build_config(self, fields: Fields) -> IndexConfig:
        """Return the stored configuration, or that of a first write; with images if `fields` has them."""
        profile = self.get_profile()
        config = self.get_layout().config or IndexConfig(
            FORMAT_VERSION, profile, signatures.compute_checksum(profile), fields
        )
        if fields.image and not config.image_checksum:
            fields = resolve_fields(Fields(image=fields.image), config.fields)
            return replace(config, fields=fields, image_checksum=hashing.compute_checksum())
        return config

    def prepare_write_index(self, fields: Fields) -> IndexMetadata:
        """Return the index that takes new documents, creating and mapping it if necessary."""
        index = self._find_write_index()
        if index and is_write_blocked(index):  # the block may have been removed since the layout was cached
            self.reload_layout()
            index = self._find_write_index()
        if index is None:
            creation.create_default_index(
                self.engine, self.write_name, self.build_config(fields), self.options.shard_count
            )
            self.reload_layout()
            index = self._find_write_index()
        if index is None:
            raise InputError(f"`write_to` {self.write_name!r} is not among the indices of {self.name!r}")
        if is_write_blocked(index):
            validate_writable(index)
        config = self.build_config(fields)
        if index.data_stream and index.data_stream not in self._templated_data_streams:
            install_data_stream_template(self.engine, index.data_stream, config)
            self._templated_data_streams.add(index.data_stream)
        mapped_by_template = [
            other
            for other in self.get_layout().indices
            if BANDS in other.fields and not is_write_blocked(other)
        ]
        if self.install_mapping([index, *mapped_by_template], config):
            return self.prepare_write_index(fields)
        return self.prepare_index(index)

    def prepare_index(self, index: IndexMetadata) -> IndexMetadata:
        """Create the write alias and back up the configuration, once. Return the current metadata."""
        alias, was_prepared = get_write_alias(index), index.uuid in self._prepared_uuids
        if was_prepared or "index.uuid" not in index.settings:
            return index
        if alias and alias not in index.aliases:
            with _warn_if_forbidden(f"a write to {index.name!r} cannot detect that the index was replaced"):
                api.put_hidden_alias(self.engine, index.name, alias)
            self.reload_layout()
        if index.config and index.state.config != _encode_config(index.config):
            with _warn_if_forbidden(f"the profile of {index.name!r} has no backup"):
                self._update_state(index, {"config": _encode_config(index.config)})
        current = self.get_index(index.name)
        if current.uuid != index.uuid:
            raise build_replaced_index_error(index.name)
        self._prepared_uuids.add(index.uuid)
        return current

    def validate_adoption(self, indices: Iterable[IndexMetadata]) -> None:
        """Raise if one of `indices` cannot take the mapping, or holds keys of an unknown profile."""
        for index in indices:
            validate_mapping(index)
            if ARRIVAL in index.fields and not (self.get_layout().config or self.options.profile):
                body = {"query": {"exists": {"field": ARRIVAL}}, "size": 1, "_source": False}
                if api.search_index_hits(self.engine, [index.name], body):
                    raise ProfileError(
                        f"index {index.name!r} has enriched documents, but its stored profile is gone: "
                        "state the profile that they were written with, such as its `threshold`"
                    )

    def validate_rewrite_access(self, index: IndexMetadata) -> None:
        """Detect field-level security, under which a rewrite would erase fields: servers reject updates."""
        if index.uuid not in self._probed_uuids:
            try:
                api.probe_update(self.engine, index.name)
            except ServerError as error:
                if error.error_type != "security_exception":
                    raise
                raise UnsafeRewriteError(
                    f"this user cannot rewrite complete documents of index {index.name!r} ({error}): "
                    "use a role with the write privilege and without field- or document-level security"
                ) from error
            self._probed_uuids.add(index.uuid)

    def validate_state_access(self) -> None:
        """Raise if the user cannot read the state index."""
        [state] = self.engine.run(fetch_states([STATE_INDEX]))
        if state.is_forbidden:
            raise build_state_access_error()

    def list_pending_changes(self, index: IndexMetadata, fields: Fields) -> list[str]:
        """Describe what a job would change about the existing `index`, apart from its documents."""
        changes, alias = [], get_write_alias(index)
        if _lacks_config(index, self.build_config(fields)):
            changes.append(f"add the `dupe` mapping and `_meta.esdupe` to {index.name}")
        elif index.config and self.options.fields != UNSET_FIELDS and index.config.fields != fields:
            changes.append(f"store the new field names in `_meta.esdupe` of {index.name}")
        if alias and alias not in index.aliases:
            changes.append(f"add a hidden alias for esdupe's writes to {index.name}")
        if index.settings.get(_REFRESH_INTERVAL) == _BULK_REFRESH_INTERVAL:
            changes.append(f"reset the refresh_interval that an interrupted load left on {index.name}")
        return changes

    def create_index(self, body: dict[str, Any], config: IndexConfig) -> None:
        """Create the write index from `body`, with the `dupe` mapping and `config` added."""
        creation.create_index(self.engine, self.write_name, body, config, self.options.shard_count)
        self.reload_layout()

    def install_mapping(self, indices: Iterable[IndexMetadata], config: IndexConfig) -> bool:
        """Add the `dupe` mapping and `config` to the `indices` that lack them. Return whether any did."""
        outdated = {index.name: index for index in indices if _lacks_config(index, config)}
        self.validate_adoption(outdated.values())
        for index in outdated.values():
            own_config = replace(config, manages_mapping=bool(index.config and index.config.manages_mapping))
            try:
                self._put_config(index, own_config, load_dupe_mapping())
            except ServerError as error:
                if error.status != 400:
                    raise
                raise ProfileError(
                    f"index {index.name!r} cannot take esdupe's mapping ({error}): {REINDEX_ADVICE}"
                ) from error
        if outdated:
            self.reload_layout()
        return bool(outdated)

    def store_fields(self, fields: Fields) -> None:
        """Make `fields` the stored fields of every enriched index."""
        for index in self.get_layout().indices:
            if index.config and index.config.fields != fields and not is_write_blocked(index):
                self._put_config(index, replace(index.config, fields=fields))
                self.invalidate_layout()

    def store_config(self, index: IndexMetadata, config: IndexConfig) -> None:
        """Give `index` the current `dupe` mapping and `config`, and update the backup of `config`."""
        self.reload_layout()  # the other keys of `_meta` may have changed
        self._put_config(self.get_index(index.name), config, load_dupe_mapping())
        self.reload_layout()
        self.prepare_index(self.get_index(index.name))

    def store_checkpoint(
        self, holder: IndexMetadata, job: str, seq_nos: list[int], retry_ids: list[str]
    ) -> list[int]:
        """Merge the job's checkpoint into the stored state of `holder`, and return the result.

        Two processes may race, and then the older checkpoint may win. That only repeats work.
        """
        [state] = self.engine.run(fetch_states([holder.uuid]))
        seq_nos = list(map(max, seq_nos, state.checkpoints.get(job, seq_nos), strict=True))
        update_state(
            self.engine, holder.uuid, state, {"checkpoints": {job: seq_nos}, "retry_ids": {job: retry_ids}}
        )
        return seq_nos

    def refresh_indices(self, indices: Iterable[IndexMetadata]) -> None:
        api.refresh_indices(self.engine, [index.name for index in indices])

    def set_bulk_refresh_interval(self, index: IndexMetadata, enabled: bool) -> None:
        """Refresh less often during a bulk load, if esdupe created the index and its owner set no interval.

        Look-ups keep an index from going idle, so it would create a segment every second, and each segment
        is searched for every band until it is merged. A much longer interval would end in one long flush,
        which takes one core while the writer waits.
        """
        current, requested = (
            index.settings.get(_REFRESH_INTERVAL),
            _BULK_REFRESH_INTERVAL if enabled else None,
        )
        is_ours = index.config and index.config.manages_mapping and current in (None, _BULK_REFRESH_INTERVAL)
        if is_ours and current != requested:
            api.put_settings(self.engine, index.name, {_REFRESH_INTERVAL: requested})

    def reset_bulk_refresh_intervals(self) -> None:
        """Undo what a killed bulk load left behind."""
        for index in self.get_layout().indices:
            if not is_write_blocked(index):
                self.set_bulk_refresh_interval(index, False)

    def _put_config(
        self, index: IndexMetadata, config: IndexConfig, mapping: dict[str, Any] | None = None
    ) -> None:
        """The server replaces `_meta` as a whole, so the other keys are sent too."""
        api.put_mapping(
            self.engine, index.name, (mapping or {}) | {"_meta": index.meta | {CONFIG_KEY: config}}
        )
        self._prepared_uuids.discard(index.uuid)

    def _update_state(self, index: IndexMetadata, changes: dict[str, Any]) -> None:
        [state] = self.engine.run(fetch_states([index.uuid]))
        update_state(self.engine, index.uuid, state, changes)

    def _find_write_index(self) -> IndexMetadata | None:
        indices, name = self.get_layout().indices, self.write_name
        aliased = [index for index in indices if name in index.aliases]
        backing = [index for index in indices if index.data_stream == name]
        matches = (
            [index for index in indices if index.name == name]
            or sorted(backing, key=lambda index: index.name[-6:])  # by generation
            or [index for index in aliased if index.aliases[name].get("is_write_index", len(aliased) == 1)]
        )
        if aliased and not matches:
            raise InputError(f"alias {name!r} has no write index: name one with `write_to`")
        return matches[-1] if matches else None


def build_replaced_index_error(name: str) -> ServerError:
    return ServerError(
        f"index {name!r} was deleted or replaced during the write: try again",
        404,
        "index_not_found_exception",
    )


@contextmanager
def _warn_if_forbidden(consequence: str) -> Iterator[None]:
    try:
        yield
    except ServerError as error:
        if error.status != 403:
            raise
        log.warning("%s: %s", consequence, error)


def _encode_config(config: IndexConfig) -> str:
    return msgspec.json.encode(config).decode()


def _lacks_config(index: IndexMetadata, config: IndexConfig) -> bool:
    if index.config is None or CONFIG_KEY not in index.meta:  # the owner has replaced `_meta`
        return True
    return bool(config.image_checksum) and not index.config.image_checksum and not is_write_blocked(index)
