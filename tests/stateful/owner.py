"""The application that owns the indices, and the model of what they must contain."""

import random
import string
import threading
from dataclasses import dataclass

from esdupe.engine import Request, path

GROUP_COUNT = 6
AUTHORS = ("ann", "bob", "cyd")
TIME = "2024-05-01T10:17:23Z"


def generate_text_groups(seed):
    """Return the group number of each text. Texts of one group differ by at most one word in 40."""
    rng, groups = random.Random(seed), {}
    for group in range(GROUP_COUNT):
        text = " ".join("".join(rng.choices(string.ascii_lowercase, k=6)) for _ in range(40))
        groups |= dict.fromkeys([text, text.upper(), f"{text} yes", f"wow {text}"], group)
    return groups


@dataclass
class ExpectedDocument:
    index: str
    source: dict


class Owner:
    """Sends its requests directly to the server. Proxy threads call it too, so callers must hold `lock`."""

    def __init__(self, engine, alias, seed, log):
        self.alias, self.lock = alias, threading.RLock()
        self.text_groups = generate_text_groups(seed)
        self.documents = {}
        self.reserved_ids = set()  # being written by `ingest` or `add`, so the last writer would be unknown
        self.indices, self.blocked_indices = [f"{alias}-000001"], set()
        self._engine, self._log, self._rng = engine, log, random.Random(seed)
        self._id_count = self._revision = 0
        self._index_body = {
            "settings": {
                "number_of_shards": 2,
                "number_of_replicas": 0,
                "refresh_interval": self._rng.choice(["1s", "30s"]),
            }
        }
        aliases = {alias: {"is_write_index": True}}
        self._send("PUT", [self.indices[0]], self._index_body | {"aliases": aliases})

    def generate_source(self, id=None):
        """Return a new version of the document `id`, or a document with a new id."""
        self._id_count += id is None
        source = {"id": id or f"d{self._id_count}", "time": TIME, **self._generate_values()}
        if id in self.documents:  # with another author, `ingest` may take it for another post
            source["author"] = self.documents[id].source["author"]
        return source

    def list_writable_ids(self):
        return [
            id
            for id, document in self.documents.items()
            if document.index not in self.blocked_indices and id not in self.reserved_ids
        ]

    def create_documents(self):
        if self.indices[-1] not in self.blocked_indices:
            for _ in range(self._rng.randint(1, 5)):
                source = self.generate_source()
                self._log(f"create {source['id']}")
                self._put_document(self.indices[-1], source)

    def change_document(self, candidate_ids=None):
        """Apply a random kind of write to one writable document, of `candidate_ids` if given."""
        ids = [id for id in self.list_writable_ids() if candidate_ids is None or id in candidate_ids]
        if ids:
            id = self._rng.choice(ids)
            change = self._rng.choice(
                [self._rewrite, self._rewrite_with_dupe, self._update, self._delete, self._recreate]
            )
            self._log(f"{change.__name__[1:]} {id}")
            change(id, self.documents[id])

    def change_indices(self):
        change = self._rng.choice([self.roll_over_alias, self.shrink_index, self.toggle_write_block])
        self._log(change.__name__)
        change()

    def refresh_indices(self):
        self._send("POST", [self.alias, "_refresh"])

    def roll_over_alias(self):
        self.indices.append(self._send("POST", [self.alias, "_rollover"], self._index_body)["new_index"])

    def toggle_write_block(self):
        index = self._rng.choice(sorted(self.blocked_indices) or self.indices)
        self.set_write_block(index, index not in self.blocked_indices)

    def remove_write_blocks(self):
        for index in sorted(self.blocked_indices):
            self.set_write_block(index, False)

    def shrink_index(self):
        """As ILM does: block, shrink, then atomically delete the source and move its name and aliases."""
        candidates = [index for index in self.indices[:-1] if not index.endswith("-shrunk")]
        if not candidates:
            return
        source = self._rng.choice(candidates)
        target = f"{source}-shrunk"
        self.set_write_block(source, True)
        self._send(
            "POST",
            [source, "_shrink", target],
            {"settings": {"index.number_of_shards": 1, "index.number_of_replicas": 0}},
        )
        self._send("GET", ["_cluster", "health", target], params={"wait_for_status": "green"})
        aliases = self._send("GET", [source, "_alias"])[source]["aliases"]
        actions = [{"remove_index": {"index": source}}, {"add": {"index": target, "alias": source}}]
        for alias, options in aliases.items():
            options.pop("is_write_index", None)
            actions.append({"add": {"index": target, "alias": alias, **options}})
        self._send("POST", ["_aliases"], {"actions": actions})
        self.indices[self.indices.index(source)] = target
        self.blocked_indices ^= {source, target}
        for document in self.documents.values():
            if document.index == source:
                document.index = target
        if self._rng.random() < 0.5:  # ILM's `allow_write_after_shrink`
            self.set_write_block(target, False)

    def fetch_copies(self, ids):
        """Return the stored documents with these ids in all indices, without causing a refresh."""
        addresses = [{"_index": index, "_id": id} for id in ids for index in self.indices]
        return [hit for hit in self._send("POST", ["_mget"], {"docs": addresses})["docs"] if hit["found"]]

    def fetch_hits(self):
        self.refresh_indices()
        return self._send("POST", [self.alias, "_search"], {"size": 10_000})["hits"]["hits"]

    def _generate_values(self):
        self._revision += 1
        text = self._rng.choice(list(self.text_groups))
        return {"text": text, "author": self._rng.choice(AUTHORS), "revision": self._revision}

    def _put_document(self, index, source, extra_fields=None):
        self._send("PUT", [index, "_doc", source["id"]], source | (extra_fields or {}))
        self.documents[source["id"]] = ExpectedDocument(index, source)

    def _rewrite(self, id, document):
        self._put_document(document.index, self.generate_source(id))

    def _rewrite_with_dupe(self, id, document):
        """A read-modify-write cycle, which stores the `dupe` of the previous text."""
        dupe = self._send("GET", [document.index, "_doc", id])["_source"].get("dupe")
        self._put_document(document.index, self.generate_source(id), dupe and {"dupe": dupe})

    def _update(self, id, document):
        values = self._generate_values()
        changes = {name: values[name] for name in ("revision", self._rng.choice(list(values)))}
        self._send("POST", [document.index, "_update", id], {"doc": changes}, {"retry_on_conflict": "20"})
        document.source = document.source | changes

    def _delete(self, id, document):
        self._send("DELETE", [document.index, "_doc", id])
        del self.documents[id]

    def _recreate(self, id, document):
        self._delete(id, document)
        self._rewrite(id, document)

    def set_write_block(self, index, is_blocked):
        self._log(f"blocks.write={is_blocked} on {index}")
        self._send("PUT", [index, "_settings"], {"index.blocks.write": is_blocked})
        (self.blocked_indices.add if is_blocked else self.blocked_indices.discard)(index)

    def _send(self, method, segments, body=None, params=None):
        return self._engine.send(Request(method, path(*segments), body, params=params or {}))
