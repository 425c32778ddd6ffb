"""An `Index` whose requests pass through a proxy that injects random faults."""

import json
import random
import threading
from contextlib import ExitStack

from esdupe import Fields, Index
from esdupe.engine import Request, connect, path
from tests.support.proxy import Proxy, drop_response, reject_items, respond_with_error

FIELDS = Fields(text="text", id="id", author="author", time="time")
RACE_PROBABILITY = 0.4
INDEX_CHANGE_PROBABILITY = 0.1


class FaultyClient:
    """Stands for one process: its caches last until it is killed or closed."""

    def __init__(self, url, owner, seed, log, can_change_indices=True):
        self.is_killed, self._can_change_indices = False, can_change_indices
        self._owner, self._log, self._rng = owner, log, random.Random(seed)
        self._lock, self._exit_stack = threading.Lock(), ExitStack()
        self._fault_probability, self._requests_until_kill = 0.0, None
        proxy = self._exit_stack.enter_context(Proxy(url))
        proxy.inject(self._handle_request, times=None)
        self._engine = self._exit_stack.enter_context(connect(proxy.url))
        # The rule must fire, and an engine retries fully only after its first response.
        self._engine.send(Request("GET", path(owner.alias, "_alias")))
        self.index = Index(self._engine, owner.alias, fields=FIELDS, batch_size=4)

    def configure_faults(self, fault_probability=0.0, requests_until_kill=None):
        """Return after any request in progress has completed."""
        with self._lock:
            self._fault_probability, self._requests_until_kill = fault_probability, requests_until_kill

    def kill(self):
        """No later request reaches the server, so no clean-up runs."""
        self.is_killed = True
        self._engine.abort()

    def close(self):
        self.kill()
        self.configure_faults()
        self._exit_stack.close()

    def _handle_request(self, request, forward):
        with self._lock:
            if self.is_killed:
                return None
            description = f"{request.method} {request.target[:70]}"
            is_bulk = "_bulk" in request.target
            if is_bulk and self._fault_probability and self._rng.random() < RACE_PROBABILITY:
                self._change_written_document(request)
            can_change_indices = is_bulk and self._fault_probability and self._can_change_indices
            if can_change_indices and self._rng.random() < INDEX_CHANGE_PROBABILITY:
                with self._owner.lock:
                    self._owner.change_indices()
            if self._requests_until_kill is not None:
                self._requests_until_kill -= 5 if is_bulk else 1  # most kills should be near a write
                if self._requests_until_kill < 0:
                    is_applied = self._rng.random() < 0.5
                    self._log(f"kill {'after' if is_applied else 'before'} {description}")
                    if is_applied:
                        forward()
                    return self.kill()
            if self._rng.random() >= self._fault_probability * (4 if is_bulk else 1):
                return forward()
            faults = {"429": respond_with_error(429), "503": respond_with_error(503), "drop": drop_response}
            if is_bulk:
                faults["rejected items"] = reject_items(0.5, seed=self._rng.random())
            name = self._rng.choice(list(faults))
            self._log(f"fault {name} on {description}")
            return faults[name](request, forward)

    def _change_written_document(self, request):
        """Write as the owner between esdupe's read and its write."""
        lines = map(json.loads, request.body.splitlines())
        ids = {line[action]["_id"] for line in lines for action in ("index", "update") if action in line}
        with self._owner.lock:
            self._log(f"race with the write of {sorted(ids)}")
            self._owner.change_document(ids)
