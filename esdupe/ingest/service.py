"""The write path. `ingest`, `add`, `enrich`, backfill and reindex all send their batches through here."""

from collections.abc import Callable
from dataclasses import dataclass

from esdupe.config import Profile
from esdupe.ingest.assigner import Assigner, PendingBatch
from esdupe.ingest.enricher import EnrichmentTask, hash_batch
from esdupe.ingest.executor import UNORDERED, Sequencer
from esdupe.ingest.report import Report
from esdupe.ingest.serializer import EnrichedBatch

type BatchWriter = Callable[[list[bytes]], Report]
"""Stores serialised documents, which are in the order of the batch's rows."""


@dataclass(frozen=True)
class Transaction:
    """An enriched batch. Later batches join its clusters until it is committed, aborted or detached."""

    enriched: EnrichedBatch
    pending: PendingBatch


@dataclass(frozen=True)
class EnrichmentService[AssignerType: Assigner]:
    """Thread-safe if its assigner is."""

    profile: Profile
    assigner: AssignerType

    def write_batch(
        self, task: EnrichmentTask, write: BatchWriter, sequencer: Sequencer = UNORDERED
    ) -> Report:
        """Enrich the task's batch and store it with `write`. The report includes unreadable images."""
        return self.write_transaction(self.begin(task, sequencer), write, sequencer)

    def write_transaction(
        self, transaction: Transaction, write: BatchWriter, sequencer: Sequencer = UNORDERED
    ) -> Report:
        """Store the result of `begin` with `write`, and end the transaction."""
        try:
            # 4. Append `dupe` to each document's JSON.
            documents = transaction.enriched.to_json_lines().split(b"\n")[:-1]
            # 5. Write, after any earlier batch that has one of the same ids.
            sequencer.wait_for_conflicts()
            report = write(documents)
        except BaseException:
            self.abort(transaction)
            raise
        # 6. Tell the assigner whether the server now holds what it has cached.
        if report.failures:
            self.abort(transaction)
        else:
            self.commit(transaction)
        report.failures += transaction.enriched.image_failures
        return report

    def begin(self, task: EnrichmentTask, sequencer: Sequencer = UNORDERED) -> Transaction:
        """Enrich the task's batch. The caller must end the transaction with one of the methods below."""
        # 1. Clean and hash the texts, and load and hash the images.
        pending = PendingBatch(hash_batch(task, self.profile))
        # 2. Fetch the stored variants that share an LSH band with the batch.
        self.assigner.fetch_candidates(pending)
        # 3. Verify the candidates and assign clusters. Only this step runs one batch at a time.
        with sequencer.run_in_order():
            self.assigner.assign_clusters(pending)
        return Transaction(EnrichedBatch(pending.hashed, pending.assignments, pending.first_arrival), pending)

    def commit(self, transaction: Transaction) -> None:
        """Declare that the server has acknowledged all of the batch's documents."""
        self.assigner.release_batch(transaction.pending, is_stored=True)

    def abort(self, transaction: Transaction) -> None:
        """Declare that some documents may not be stored, so that no later post joins them by mistake."""
        self.assigner.release_batch(transaction.pending, is_stored=False)

    def detach(self, transaction: Transaction) -> None:
        """Hand the documents to a caller who will write them soon, and will not report the outcome."""
        self.assigner.expire_batch_later(transaction.pending)
