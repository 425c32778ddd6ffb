"""Resolves the name in a write to one of the proxy's indices, and gets that index ready for `dupe`."""

import re
import threading
import time
from collections.abc import Sequence
from fnmatch import fnmatchcase

from esdupe.config import Fields, resolve_fields
from esdupe.engine import api
from esdupe.indices.alias_filters import is_filtered
from esdupe.indices.checkpoints import GlobalCheckpoints, fetch_global_checkpoints
from esdupe.indices.manager import IndexManager
from esdupe.indices.metadata import IndexMetadata, Layout
from esdupe.indices.templates import install_data_stream_template, install_index_template
from esdupe.indices.validation import validate_change_feed
from esdupe.ingest.jobs.stored_documents import detect_index_fields
from esdupe.records import Document, resolve_fields_among
from esdupe.records.field_detection import get_field_roles
from esdupe.records.field_paths import count_field_values
from esdupe.schema.fields import is_dupe_field

TEMPLATE_TTL_SECONDS = 60  # shippers overwrite their templates when they start

_ROLLOVER_NAME = re.compile(r"(.+?)(?:[._-]\d+)*-\d+")


def matches_name(selection: str, name: str) -> bool:
    """Return whether `selection`, a list of names and patterns, has `name`. A later exclusion wins."""
    is_match = False
    for pattern in selection.split(","):
        if fnmatchcase(name, pattern.removeprefix("-")):
            is_match = not pattern.startswith("-")
    return is_match


def find_write_index(layout: Layout, name: str) -> IndexMetadata | None:
    """Return the index of `layout` that would store a document sent to `name`."""
    aliased = [index for index in layout.indices if name in index.aliases]
    backing = [index for index in layout.indices if index.data_stream == name]
    is_selected = matches_name(layout.name, name)
    matches = (
        [index for index in layout.indices if index.name == name]
        or sorted(backing, key=lambda index: index.name[-6:])  # by generation
        # Without the flag, an alias of one index writes to it, and an alias of more rejects the write.
        or [index for index in aliased if index.aliases[name].get("is_write_index", len(aliased) == 1)]
    )
    # Of a filtered alias, the index also holds the documents of others.
    return matches[-1] if matches and (is_selected or not is_filtered(layout, matches[-1])) else None


def has_writes(manager: IndexManager, layout: Layout) -> bool:
    """Return whether any index of `layout` has ever stored a document."""
    for index in layout.indices:
        validate_change_feed(index)
    checkpoints = fetch_global_checkpoints(manager.engine, layout.indices)
    return checkpoints.count_writes_since(GlobalCheckpoints({})) > 0


class TargetPreparer:
    """Makes the changes that an index needs before it can take `dupe`. Thread-safe."""

    def __init__(self, manager: IndexManager) -> None:
        self._manager = manager
        self._lock = threading.Lock()
        self._template_expiry_times: dict[str, float] = {}

    def fetch_current_layout(self) -> Layout:
        """Return a layout that has the indices of this moment.

        An index that has just replaced another would map `dupe` dynamically, which cannot be undone.
        """
        layout = self._manager.get_layout()
        uuids = api.fetch_index_uuids(self._manager.engine, layout.name)
        is_current = uuids == {index.settings.get("index.uuid") for index in layout.indices}
        return layout if is_current else self._manager.reload_layout()

    def resolve_fields(self, layout: Layout, sample: Sequence[Document]) -> Fields:
        """Return the fields that the backfill uses too. Those of an empty index are detected in `sample`."""
        explicit = self._manager.options.fields
        if layout.config:
            return resolve_fields(explicit, layout.config.fields)
        if has_writes(self._manager, layout):
            return detect_index_fields(self._manager, layout, explicit)
        names = {name for index in layout.indices for name, field in index.fields.items() if "type" in field}
        names.update(count_field_values(sample))
        # The first request may be a single post. Only the text field is checked, as it cannot change later.
        names.update(get_field_roles(explicit).keys() - set(explicit.text))
        return resolve_fields_among(
            sorted(name for name in names if not is_dupe_field(name)), explicit, layout.name, sample
        )

    def prepare_index(self, index: IndexMetadata, name: str, fields: Fields) -> IndexMetadata:
        """Give `index`, and the index that a rollover of `name` would create, the `dupe` mapping."""
        with self._lock:
            config = self._manager.build_config(fields)
            self._manager.install_mapping([self._manager.get_index(index.name)], config)
            # A rollover can happen while a request is on its way.
            if self._template_expiry_times.get(name, 0) < time.monotonic():
                if index.data_stream:
                    install_data_stream_template(self._manager.engine, index.data_stream, config)
                elif name != index.name and (match := _ROLLOVER_NAME.fullmatch(index.name)):
                    install_index_template(self._manager.engine, f"{match[1]}-*", config)
                self._template_expiry_times[name] = time.monotonic() + TEMPLATE_TTL_SECONDS
            return self._manager.get_index(index.name)
