"""The results of the write operations."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from esdupe.config import Fields
from esdupe.errors import InputError
from esdupe.records import Failure


@dataclass
class Report:
    """The outcome of a job, in numbers of documents.

    Attributes:
        created: Written under a new id.
        updated: Replaced, or enriched in place.
        unchanged: Already stored with the same content, or superseded by a later record with the same id.
        failed: Not written, or written without an image that could not be read.
        merged: Moved to another cluster by reconciliation.
        failures: One entry for each of `failed`. Empty if `on_failure` receives them.
    """

    created: int = 0
    updated: int = 0
    unchanged: int = 0
    failed: int = 0
    merged: int = 0
    failures: list[Failure] = field(default_factory=list)

    @property
    def indexed(self) -> int:
        """The documents that are in the index and enriched: `created`, `updated` and `unchanged`."""
        return self.created + self.updated + self.unchanged


@dataclass(frozen=True)
class Added:
    """The result of `Index.add`.

    Attributes:
        id: The document's `_id`.
        cluster: Its `dupe.cluster`.
        is_repeat: Whether the cluster existed before.
        problems: The reason for each image that could not be read. The post is stored without them.
    """

    id: str
    cluster: str
    is_repeat: bool
    problems: list[str]


@dataclass(frozen=True)
class Survey:
    """What a backfill or a migration would process.

    Attributes:
        indices: The names of the concrete indices that it would read.
        fields: The fields that it would use.
        documents: The number of documents in those indices.
        unenriched: The number of them that have no `dupe` yet; all of them for a copy; for a migration,
            those in an older format.
        changes: Each change that it would make, apart from writing those documents.
    """

    indices: list[str]
    fields: Fields
    documents: int
    unenriched: int
    changes: list[str]


type FailureCallback = Callable[[Failure], None]
type ProgressCallback = Callable[[Report], None]


def raise_failure(failure: Failure) -> None:
    """The `FailureCallback` that stops at the first failure."""
    raise InputError(f"{failure.place}: {failure.reason}")


class ReportCollector:
    """Adds up the reports of batches from several threads. The callbacks run one at a time."""

    def __init__(
        self, on_failure: FailureCallback | None = None, on_progress: ProgressCallback | None = None
    ) -> None:
        self.report = Report()
        self._on_failure, self._on_progress = on_failure or self.report.failures.append, on_progress
        self._lock = threading.Lock()

    @property
    def write_count(self) -> int:
        return self.report.created + self.report.updated

    def add_report(self, report: Report) -> None:
        with self._lock:
            self.report.created += report.created
            self.report.updated += report.updated
            self.report.unchanged += report.unchanged
            self.report.merged += report.merged
            for failure in report.failures:
                self.report.failed += 1
                self._on_failure(failure)
            if self._on_progress:
                self._on_progress(self.report)

    def add_failures(self, failures: Iterable[Failure]) -> None:
        self.add_report(Report(failures=list(failures)))
