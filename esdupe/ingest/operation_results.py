"""The results of `Index.get_status` and `Index.remove_enrichment`."""

from dataclasses import dataclass

from esdupe.config import Fields, Profile
from esdupe.records import Failure

DEFAULT_STALE_SAMPLE_SIZE = 10_000


@dataclass(frozen=True)
class JobStatus:
    """How far a job is behind, by its stored checkpoint. A running job stores it every five seconds.

    Attributes:
        name: "backfill", also for that of a proxy, "reconcile" or "watch".
        lag: The number of documents that were written after the checkpoint.
        retrying: The number of documents, or alerts, that failed, and that the job will try again.
    """

    name: str
    lag: int
    retrying: int


@dataclass(frozen=True)
class Status:
    """The state of an index's enrichment.

    Attributes:
        indices: The names of the concrete indices.
        documents: The number of documents.
        enriched: The number of them that esdupe has enriched.
        stale: The number of the checked documents whose `dupe` no longer fits their text, links, time,
            author or images. None unless the index is in the current format.
        checked: The number of enriched documents that were read to find the stale ones.
        format: The oldest stored format among the indices, or None if none is enriched.
        unfinished: "migrate" or "remove" if that job has begun and not ended, otherwise None.
        profile: The stored profile.
        fields: The stored field names.
        jobs: Each job that has a checkpoint.
        note: Why `jobs` may be incomplete, if it may.
    """

    indices: list[str]
    documents: int
    enriched: int
    stale: int | None
    checked: int
    format: int | None
    unfinished: str | None
    profile: Profile | None
    fields: Fields | None
    jobs: list[JobStatus]
    note: str | None


@dataclass(frozen=True)
class Removal:
    """What a removal did, or what a dry run would do.

    Attributes:
        indices: The names of the concrete indices.
        enriched: The number of documents that had an indexed `dupe` at the start.
        updated: The number of documents that were restored to their owner's form.
        failed: The number of documents that could not be.
        complete: False after a dry run, or if the job was stopped.
        changes: Each change, apart from rewriting the documents.
        remaining: What the server cannot drop, or another index still needs.
        failures: One entry for each of `failed`. Empty if `on_failure` receives them.
    """

    indices: list[str]
    enriched: int
    updated: int
    failed: int
    complete: bool
    changes: list[str]
    remaining: list[str]
    failures: list[Failure]
