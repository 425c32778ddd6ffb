"""The documents in the state index that hold corrections: one for each queried name and each `by`."""

from dataclasses import dataclass, replace

import msgspec

from esdupe.engine import Plan
from esdupe.errors import ServerError
from esdupe.indices.metadata import Layout
from esdupe.indices.state import StateDocument, fetch_state_documents, store_state_document
from esdupe.query.context import SearchContext
from esdupe.query.curation.anchors import follow_moved_clusters
from esdupe.query.curation.entries import Entries
from esdupe.query.curation.overlay import Overlay
from esdupe.query.results import By

KIND = "curation"


@dataclass(frozen=True)
class LoadedEntries:
    """`entries` has the current cluster ids, and `new_ids` those of the clusters that no longer exist."""

    document: StateDocument
    entries: Entries
    new_ids: dict[str, str]


def fetch_overlay(context: SearchContext, by: By) -> Plan[Overlay]:
    """Fetch the corrections of the name that `context` queries. Its filter is ignored."""
    try:
        loaded = yield from fetch_entries(context, by)
    except ServerError as error:
        if error.status != 403:
            raise
        return Overlay(is_readable=False)
    return loaded.entries.to_overlay()


def fetch_entries(context: SearchContext, by: By) -> Plan[LoadedEntries]:
    """Raise `ServerError` with status 403 if the user may not read the state index."""
    scope = ",".join(sorted(context.layout.name.split(",")))
    [document] = yield from fetch_state_documents(KIND, [(scope, by)])
    dates = {document.value.get("created"), _get_creation_date(context.layout)} - {None}
    is_of_deleted_index = len(dates) > 1
    entries = Entries() if is_of_deleted_index else msgspec.convert(document.value, Entries)
    new_ids = yield from follow_moved_clusters(replace(context, filter_query={"match_all": {}}), by, entries)
    return LoadedEntries(document, entries, new_ids)


def store_entries(layout: Layout, loaded: LoadedEntries) -> Plan[bool]:
    """Return False, and write nothing, if the stored document has changed since it was loaded."""
    value = msgspec.to_builtins(loaded.entries, order="deterministic")
    document = msgspec.structs.replace(loaded.document, value=value | {"created": _get_creation_date(layout)})
    return (yield from store_state_document(document)) is not None


def _get_creation_date(layout: Layout) -> str | None:
    """Identify a concrete index. Unlike its UUID, the date is kept when a snapshot is restored.

    An alias, data stream or pattern has none, and keeps its corrections whichever indices it has.
    """
    own_index = next((index for index in layout.indices if index.name == layout.name), None)
    return own_index.settings.get("index.creation_date") if own_index else None
