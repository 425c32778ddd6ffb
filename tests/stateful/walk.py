"""One example: a seeded sequence of steps on a new rollover alias, and the invariants at its end."""

import json
import random
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from esdupe import Index, enrich_files
from esdupe.errors import EsdupeError
from tests.stateful.faulty_client import FIELDS, FaultyClient
from tests.stateful.owner import ExpectedDocument, Owner

CONTENT_MEMBERS = ("key", "ngram_key", "simhash", "tokens", "bands")
GUARDS = ("version", "seq_no")
FAULT_PROBABILITY = 0.06
JOB_TIMEOUT_SECONDS = 120


class RandomWalk:
    def __init__(self, engine, url, alias, seed, temporary_directory):
        self.history, self.counts = [], Counter()
        self._engine, self._url, self._rng = engine, url, random.Random(seed)
        self._started_at = time.monotonic()
        self._owner = Owner(engine, alias, seed, self._log)
        self._expected_dupes = _compute_dupes(self._owner.text_groups, temporary_directory / "texts.jsonl")
        self._client = self._create_client()
        self._executor = ThreadPoolExecutor(1)
        self._follower = None

    def run_steps(self, step_count):
        owner = self._owner
        owner_steps = {
            owner.create_documents: 5,
            owner.change_document: 8,
            owner.refresh_indices: 1,
            owner.roll_over_alias: 1.5,
            owner.shrink_index: 1.5,
            owner.toggle_write_block: 1.5,
        }
        weights = owner_steps | {
            self.run_backfill: 3,
            self.run_sliced_backfill: 1.5,
            self.run_reconcile: 1.5,
            self.run_ingest: 3,
            self.run_add: 3,
            self.toggle_follower: 1.5,
            self.check_convergence: 0.3,
        }
        steps = self._rng.choices(list(weights), list(weights.values()), k=step_count)
        for step in [owner.create_documents, *steps, self.check_convergence]:
            self._log(f"step {step.__name__}")
            if step in owner_steps:
                with owner.lock:
                    step()
            else:
                step()

    def close(self):
        if self._follower:
            client, stop, _ = self._follower
            stop.set()
            client.close()
        self._executor.shutdown()
        self._client.close()

    def run_backfill(self):
        guard = self._rng.choice(GUARDS)
        self._run_job(lambda index: index.backfill(guard=guard))

    def run_sliced_backfill(self):
        guard, share = self._rng.choice(GUARDS), (self._rng.randint(1, 2), 2)
        self._run_job(lambda index: index.backfill(guard=guard, share=share))

    def run_reconcile(self):
        guard = self._rng.choice(GUARDS)
        self._run_job(lambda index: index.reconcile(guard=guard), expected_errors=("not enriched",))

    def run_ingest(self):
        self._write_sources(self._rng.randint(1, 9), lambda index, sources: index.ingest(sources))

    def run_add(self):
        self._write_sources(1, lambda index, sources: index.add(*sources))

    def toggle_follower(self):
        if self._follower:
            self._stop_follower()
            return
        client = self._create_client(can_change_indices=False)  # `_run_job` must know of every write block
        stop, guard = threading.Event(), self._rng.choice(GUARDS)
        client.configure_faults(FAULT_PROBABILITY)
        future = self._executor.submit(client.index.backfill, follow=True, guard=guard, stop=stop)
        self._follower = client, stop, future

    def check_convergence(self):
        """After one run without faults, the indices must match the model."""
        if self._follower:
            self._stop_follower()
        self._owner.remove_write_blocks()
        index = Index(self._engine, self._owner.alias, fields=FIELDS)
        assert not index.backfill().failures
        hits = self._owner.fetch_hits()
        self._check_documents(hits)
        self._check_clusters(index, hits)
        rerun = index.backfill()
        assert (rerun.updated, rerun.merged) == (0, 0)

    def _check_documents(self, hits):
        expected = self._owner.documents
        assert sorted(hit["_id"] for hit in hits) == sorted(expected)
        for hit in hits:
            assert ExpectedDocument(hit["_index"], _remove_dupe(hit["_source"])) == expected[hit["_id"]]
            source = hit["_source"]
            assert source["dupe"]["author"] == source["author"], hit
            for member in CONTENT_MEMBERS:
                assert source["dupe"][member] == self._expected_dupes[source["text"]][member], (hit, member)

    def _check_clusters(self, index, hits):
        clusters, groups = defaultdict(list), defaultdict(list)
        for hit in hits:
            clusters[hit["_source"]["dupe"]["cluster"]].append(hit["_id"])
            groups[self._owner.text_groups[hit["_source"]["text"]]].append(hit["_id"])
        for size, min_count in ((100, 1), (100, 2), (2, 2)):
            rows = index.most_shared(size, min_count=min_count).clusters
            counts = sorted((len(ids) for ids in clusters.values() if len(ids) >= min_count), reverse=True)
            assert [row.count for row in rows] == counts[:size]
            assert all(row.count == len(clusters[row.cluster]) for row in rows)
        assert sorted(clusters.values()) == sorted(groups.values())

    def _write_sources(self, count, write):
        """Write new and existing ids. After a failure, each must hold its old or its new version."""
        owner = self._owner
        with owner.lock:
            existing_ids = list(owner.documents)
            self._rng.shuffle(existing_ids)
            ids = [
                existing_ids.pop() if existing_ids and self._rng.random() < 0.4 else None
                for _ in range(count)
            ]
            sources = {source["id"]: source for source in map(owner.generate_source, ids)}
            owner.reserved_ids = set(sources)
        self._log(f"write {list(sources)}")
        is_complete = self._run_job(lambda index: write(index, list(sources.values())))
        with owner.lock:
            copies = owner.fetch_copies(sources)
            stored = {
                hit["_id"]: ExpectedDocument(hit["_index"], _remove_dupe(hit["_source"])) for hit in copies
            }
            assert len(stored) == len(copies), (
                f"an id is in two indices: {[(hit['_index'], hit['_id']) for hit in copies]}"
            )
            for id, source in sources.items():
                if id in stored and stored[id].source == source:
                    owner.documents[id] = stored[id]
                else:
                    assert not is_complete, f"{id} was reported as written"
                    assert stored.get(id) == owner.documents.get(id)
            owner.reserved_ids = set()

    def _run_job(self, job, expected_errors=()):
        """Return whether `job` succeeded. Only a kill, a write block or a concurrent shrink may fail it."""
        client, owner = self._client, self._owner
        initial_indices, was_blocked = set(owner.indices), bool(owner.blocked_indices)
        initial_block_count = self.counts["blocks.write=True"]
        requests_until_kill = self._rng.randrange(50) if self._rng.random() < 0.3 else None
        client.configure_faults(
            self._rng.choice([0, FAULT_PROBABILITY, FAULT_PROBABILITY]), requests_until_kill
        )
        try:
            errors = [failure.reason for failure in getattr(job(client.index), "failures", ())]
        except EsdupeError as error:
            errors = [str(error)]
        client.configure_faults()
        seed = self._rng.random()  # drawn in either case, so that timing does not change later choices
        if client.is_killed:
            client.close()
            self._client = FaultyClient(self._url, self._owner, seed, self._log)
            return False
        if was_blocked or self.counts["blocks.write=True"] > initial_block_count:
            expected_errors += ("block",)
        if initial_indices - set(owner.indices):
            expected_errors += ("deleted or replaced", "no longer exists")
        for error in errors:
            self._log(f"error {error}")
            assert any(expected in error for expected in expected_errors), error
        return not errors

    def _stop_follower(self):
        (client, stop, future), self._follower = self._follower, None
        with closing(client):
            is_killed = self._rng.random() < 0.5 and not future.done()
            stop.set()
            if is_killed:
                self._log("kill the follower")
                client.kill()
            try:
                assert not future.result(JOB_TIMEOUT_SECONDS).failures
            except EsdupeError:
                if not is_killed:
                    raise

    def _create_client(self, can_change_indices=True):
        return FaultyClient(self._url, self._owner, self._rng.random(), self._log, can_change_indices)

    def _log(self, event):
        self.counts[event.split()[0]] += 1
        self.history.append(f"{time.monotonic() - self._started_at:7.2f} {event}")


def _compute_dupes(texts, file):
    """Return the `dupe` of each text, computed without a server."""
    file.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    return {
        document["text"]: document["dupe"]
        for batch in enrich_files([file])
        for document in batch.to_documents()
    }


def _remove_dupe(source):
    return {name: value for name, value in source.items() if name != "dupe"}
