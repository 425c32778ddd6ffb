"""The document in the state index that lets a watch resume. It holds no text and no author."""

import hashlib
import secrets

import msgspec
from msgspec.structs import replace

from esdupe.engine import Engine
from esdupe.errors import EsdupeError
from esdupe.indices.state import fetch_state_documents, store_state_document

KIND = "watch"


class Event(msgspec.Struct):
    """A burst that has raised its alert. Times are epoch milliseconds."""

    keys: list[str]  # every key that its posts have had
    anchors: list[str]  # these identify its posts after they move to another cluster
    end_time: int  # the end of the last window that is known to reach the minimums


class PendingAlert(msgspec.Struct):
    id: str
    key: str
    post_count: int
    author_count: int
    first_time: int
    last_time: int
    post_index: str  # the address of the post whose text is shown
    post_id: str


class WatchState(msgspec.Struct):
    owner: str = ""  # a random token of the run that may write the document
    checkpoints: dict[str, list[int]] = {}  # by index UUID and shard, the last checked sequence number
    events: list[Event] = []
    pending_alerts: list[PendingAlert] = []


class StateStore:
    """Loads the state of one watch, and takes it over from any other run."""

    def __init__(self, engine: Engine, index_name: str, watch_key: str) -> None:
        self._engine, self._address, owner = engine, (index_name, watch_key), secrets.token_hex(8)
        while True:
            self._fetch_document()
            self.state = msgspec.convert(self._document.value | {"owner": owner}, WatchState)
            if self._store_document():
                return

    def save_state(self) -> None:
        """Raise `EsdupeError` if another run has taken over, so that only one of them alerts."""
        while not self._store_document():
            self._fetch_document()  # the conflict may be with an own write whose response was lost
            if self._document.value.get("owner") != self.state.owner:
                raise EsdupeError("this watch was started again elsewhere, or its state was removed")

    def _fetch_document(self) -> None:
        [self._document] = self._engine.run(fetch_state_documents(KIND, [self._address]))

    def _store_document(self) -> bool:
        document = replace(self._document, value=msgspec.to_builtins(self.state))
        # A refresh would queue behind those of the watched index, and delay the alert.
        stored = self._engine.run(store_state_document(document, refresh=False))
        self._document = stored or self._document
        return stored is not None


def compute_id(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted", enc_hook=str)).hexdigest()[:24]
