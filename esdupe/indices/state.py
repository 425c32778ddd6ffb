"""The hidden index that keeps, for each concrete index, what its mapping cannot hold safely.

The server replaces `_meta` as a whole, so the owner can erase it, and each change updates the cluster state.
Features keep their own `StateDocument`s here too. No document may hold the text of a post.
"""

import hashlib
import secrets
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter
from typing import Any

import msgspec
from msgspec.structs import replace

from esdupe.engine import Engine, Plan, api, documents, search_hits
from esdupe.errors import ServerError

STATE_INDEX = "esdupe-state"

MAX_UPDATE_ATTEMPTS = 50

_PAGE_SIZE = 5000
_ADDRESS_FIELDS = ("kind", "scope", "key")
_INDEX_BODY = {
    "settings": {"index.hidden": True, "index.number_of_shards": 1, "index.auto_expand_replicas": "0-1"},
    "mappings": {"enabled": False},
}


class IndexState(msgspec.Struct):
    """One document of the state index. Its id is the UUID of the index that it describes."""

    config: str | None = None  # a copy of `_meta.esdupe`, as JSON so that an update replaces all of it
    checkpoints: dict[str, list[int]] = {}  # for each job and shard, the last processed sequence number
    retry_ids: dict[str, list[str]] = {}  # for each job, the documents behind its checkpoint that failed
    # These are not stored.
    is_forbidden: bool = False
    has_state_index: bool = True


class StateDocument(msgspec.Struct, frozen=True):
    """A feature's side state. `kind`, `scope` and `key` together identify it.

    Attributes:
        kind: The feature, such as "curation".
        scope: What it describes, and is removed with: the `uuid` of a concrete index, or the name of an
            index, alias, data stream or pattern.
        key: Distinguishes the documents of one kind and scope.
        value: The content, as JSON values.
        revision: The stored revision that this object was read from, or None for a new document.
    """

    kind: str
    scope: str
    key: str = ""
    value: dict[str, Any] = {}
    revision: documents.Revision | None = None

    @property
    def id(self) -> str:
        """Hashed, because an id has at most 512 bytes."""
        return f"{self.kind}:{hashlib.sha256(msgspec.json.encode([self.scope, self.key])).hexdigest()[:32]}"


def fetch_states(uuids: Sequence[str]) -> Plan[list[IndexState]]:
    """Return an empty state where none can be read. That costs only speed, or repeats work."""
    results = yield from api.get_sources(STATE_INDEX, uuids)
    return [
        msgspec.convert(result.source, IndexState)
        if result.source
        else IndexState(is_forbidden=result.status == 403, has_state_index=result.status != 404)
        for result in results
    ]


def update_state(engine: Engine, uuid: str, current: IndexState, changes: dict[str, Any]) -> None:
    """Merge `changes` into the stored state. `current` must have been fetched just before."""
    if current.is_forbidden:
        raise build_state_access_error()
    with _explain_access_error():
        if not current.has_state_index:  # an update would create it without its settings
            engine.run(documents.create_index_if_absent(STATE_INDEX, _INDEX_BODY))
        api.upsert_document(engine, STATE_INDEX, uuid, changes)


def delete_state(uuid: str) -> Plan[bool]:
    """Delete the `IndexState` of an index. Return whether it had one."""
    with _explain_access_error():
        return (yield from documents.delete_document(STATE_INDEX, uuid))


def fetch_state_documents(kind: str, addresses: Sequence[tuple[str, str]]) -> Plan[list[StateDocument]]:
    """Read each (scope, key) in real time. An absent document has an empty `value` and no `revision`.

    Like the functions below, it raises `ServerError` with status 403 if the user has no access.
    """
    return (yield from _load_values([StateDocument(kind, scope, key) for scope, key in addresses]))


def list_state_documents(
    kind: str | None = None, scopes: Collection[str] | None = None
) -> Plan[list[StateDocument]]:
    """Return the documents of `kind` and any of `scopes`, sorted by address. None matches everything.

    No field is indexed, so this reads every address. On a query's path, use `fetch_state_documents`.
    """
    # The index has one shard, so `_seq_no` is unique. A concurrent update moves a document to a later page.
    body: dict[str, Any] = {"sort": ["_seq_no"], "size": _PAGE_SIZE, "_source": _ADDRESS_FIELDS}
    matches: dict[str, StateDocument] = {}
    while True:
        try:
            with _explain_access_error():
                hits = yield from search_hits(STATE_INDEX, body)
        except ServerError as error:
            if error.error_type != "index_not_found_exception":
                raise
            return []
        for hit in hits:
            address = msgspec.json.decode(hit.source)
            is_in_scope = "scope" in address and (scopes is None or address["scope"] in scopes)
            if is_in_scope and kind in (None, address["kind"]):
                matches[hit.id] = StateDocument(**address)
        if len(hits) < _PAGE_SIZE:
            break
        body["search_after"] = hits[-1].sort
    found = yield from _load_values(sorted(matches.values(), key=attrgetter(*_ADDRESS_FIELDS)))
    return [document for document in found if document.revision]


def store_state_document(document: StateDocument, *, refresh: bool = True) -> Plan[StateDocument | None]:
    """Write `document` unless the stored one has changed since its `revision`.

    Return it with its new revision, or None on such a conflict. Without `refresh`, it takes about a second
    until `list_state_documents` sees the write.
    """
    write_id = secrets.token_hex(8)
    source = {name: getattr(document, name) for name in (*_ADDRESS_FIELDS, "value")} | {"write_id": write_id}
    with _explain_access_error():
        if (yield from _get_documents([document.id])) is None:  # a write would create it without its settings
            yield from documents.create_index_if_absent(STATE_INDEX, _INDEX_BODY)
        revision = yield from documents.put_document(
            STATE_INDEX, document.id, source, document.revision, refresh=refresh
        )
    if revision is None:  # a request that is resent after a lost response conflicts with itself
        [current] = (yield from _get_documents([document.id])) or [None]
        if current is None or current[0].get("write_id") != write_id:
            return None
        revision = current[1]
    return replace(document, revision=revision)


def update_state_document(
    kind: str, scope: str, key: str, change: Callable[[dict[str, Any]], dict[str, Any]]
) -> Plan[StateDocument]:
    """Store `change(value)`, where an absent document has the value `{}`. Call it again after a conflict."""
    for _ in range(MAX_UPDATE_ATTEMPTS):
        [current] = yield from fetch_state_documents(kind, [(scope, key)])
        if stored := (yield from store_state_document(replace(current, value=change(current.value)))):
            return stored
    raise ServerError(
        f"the {kind} state of {scope!r} changed during each of {MAX_UPDATE_ATTEMPTS} attempts: try again", 409
    )


def delete_state_document(document: StateDocument) -> Plan[bool]:
    """Delete `document`, only at its `revision` if it has one. Return whether it was deleted."""
    with _explain_access_error():
        return (yield from documents.delete_document(STATE_INDEX, document.id, document.revision))


def build_state_access_error() -> ServerError:
    return ServerError(
        f"no access to the index {STATE_INDEX!r}, where esdupe keeps its checkpoints: "
        "grant this user read, write and create_index on it",
        403,
        "security_exception",
    )


def _load_values(blanks: list[StateDocument]) -> Plan[list[StateDocument]]:
    results = (yield from _get_documents([blank.id for blank in blanks])) or [None] * len(blanks)
    return [
        replace(blank, value=result[0]["value"], revision=result[1]) if result else blank
        for blank, result in zip(blanks, results, strict=True)
    ]


def _get_documents(ids: list[str]) -> Plan[list[tuple[dict[str, Any], documents.Revision] | None] | None]:
    """Return None if the state index does not exist."""
    try:
        with _explain_access_error():
            return (yield from documents.get_documents(STATE_INDEX, ids)) if ids else []
    except ServerError as error:
        if error.error_type != "index_not_found_exception":
            raise
        return None


@contextmanager
def _explain_access_error() -> Iterator[None]:
    try:
        yield
    except ServerError as error:
        if error.status == 403 and error.error_type == "security_exception":
            raise build_state_access_error() from error
        raise
