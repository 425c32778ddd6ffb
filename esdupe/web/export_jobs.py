"""Background export jobs. Each has a directory with its state and output, which survives a restart."""

import itertools
import logging
import secrets
import shutil
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Literal

import msgspec
from filelock import FileLock, Timeout

from esdupe.errors import EsdupeError, InputError
from esdupe.query.export import ExportResult

log = logging.getLogger("esdupe.web")

JobState = Literal["queued", "running", "done", "failed"]
# Receives the number of posts read and their total, if known.
ProgressCallback = Callable[[int, int | None], None]
# Receives the output path, a progress callback, and a predicate that is true once the job is cancelled.
ExportTask = Callable[[Path, ProgressCallback, Callable[[], bool]], ExportResult]

BYTES_PER_GB = 10**9

_STATE_FILE_NAME = "job.json"
_INTERRUPTED_MESSAGE = "the server stopped before the export was complete; start the export again"
_MODIFIED_MESSAGE = "the file was modified or deleted on the server; start the export again"


class QueueFullError(EsdupeError):
    """The number of queued and running exports is at its limit."""


@dataclass(frozen=True)
class ExportLimits:
    max_running_jobs: int = 2
    max_unfinished_jobs: int = 10
    max_finished_jobs: int = 20
    max_age: timedelta = timedelta(days=7)
    max_bytes: int = 20 * BYTES_PER_GB  # for all retained files together, and therefore for any single file


# The attribute names are the keys of the API response and of job.json.
@dataclass
class ExportJob:
    """The state of an export.

    Attributes:
        id: The job's id.
        created: When the job was submitted.
        request: The parameters that it was submitted with.
        file: The name of the output file.
        state: "queued", "running", "done" or "failed".
        posts: The number of posts read so far.
        total: The number of posts to read, once known.
        rows: The number of rows in the finished file.
        unenriched: The number of posts that a cluster export omitted because they are not enriched.
        bytes: The current size of the output.
        error: The reason for the failure, if the job failed.
    """

    id: str
    created: datetime
    request: dict[str, Any]
    file: str
    state: JobState = "queued"
    posts: int = 0
    total: int | None = None
    rows: int = 0
    unenriched: int = 0
    bytes: int = 0
    error: str | None = None

    @property
    def is_finished(self) -> bool:
        return self.state in ("done", "failed")


class ExportJobQueue:
    """A thread pool that runs exports and retains their files within `limits`. Thread-safe."""

    def __init__(self, root_directory: Path, limits: ExportLimits) -> None:
        self._limits = limits
        self._directory, self._directory_lock = _lock_unused_directory(root_directory)
        self._lock = threading.RLock()
        self._is_closing = False
        self._executor = ThreadPoolExecutor(limits.max_running_jobs, thread_name_prefix="export")
        self._jobs: dict[str, ExportJob] = {}  # finished jobs are evicted in insertion order
        self._restore_jobs()

    def submit_job(self, request: dict[str, Any], file_name: str, task: ExportTask) -> ExportJob:
        """Queue `task` and return a copy of its job. Raise `QueueFullError` if too many are unfinished."""
        with self._lock:
            unfinished_count = sum(not job.is_finished for job in self._jobs.values())
            if unfinished_count >= self._limits.max_unfinished_jobs:
                raise QueueFullError(
                    f"{unfinished_count} exports are already queued or running; wait, or cancel one"
                )
            job = ExportJob(secrets.token_hex(8), datetime.now(UTC), request, file_name)
            self.get_output_path(job).parent.mkdir(parents=True)
            self._save_job(job)
            self._jobs[job.id] = job
            self._executor.submit(self._run_job, job, task)
            return replace(job)

    def list_jobs(self) -> list[ExportJob]:
        """Return copies of all jobs, newest first."""
        with self._lock:
            self._evict_jobs()
            return sorted(map(replace, self._jobs.values()), key=lambda job: job.created, reverse=True)

    def get_output_path(self, job: ExportJob) -> Path:
        return self._directory / job.id / "output" / job.file

    def remove_job(self, job_id: str) -> None:
        """Cancel the job if it is unfinished, and delete its files."""
        with self._lock:
            job = self._jobs.pop(job_id, None)
            if job and job.state != "running":  # `_run_job` deletes the files of a running job
                self._delete_files(job)

    def close(self) -> None:
        self._is_closing = True
        self._executor.shutdown(cancel_futures=True)
        self._directory_lock.release()

    def _run_job(self, job: ExportJob, task: ExportTask) -> None:
        with self._lock:
            if job.id not in self._jobs:
                return
            job.state = "running"
        error_message = self._run_task(job, task)
        with self._lock:
            if job.id not in self._jobs:
                self._delete_files(job)
                return
            self._finish_job(job, error_message)
            # Move the job to the end, so that a long export is not evicted as soon as it finishes.
            self._jobs[job.id] = self._jobs.pop(job.id)
            self._evict_jobs()

    def _run_task(self, job: ExportJob, task: ExportTask) -> str | None:
        """Run `task` and return its error message, or None on success."""

        def update_progress(post_count: int, total: int | None) -> None:
            job.posts, job.total = post_count, total
            job.bytes = self._measure_output(job)
            if job.bytes > self._limits.max_bytes:
                raise InputError(
                    f"the file exceeds the limit of {self._limits.max_bytes / BYTES_PER_GB:g} GB; "
                    "narrow the filter, increase `export_gb` or use `export()`"
                )

        def is_cancelled() -> bool:
            return self._is_closing or job.id not in self._jobs

        try:
            result = task(self.get_output_path(job), update_progress, is_cancelled)
            update_progress(result.posts, result.posts)
            job.rows, job.unenriched = result.rows, result.unenriched
        except EsdupeError as error:
            return _INTERRUPTED_MESSAGE if self._is_closing else str(error)
        except Exception:  # no exception may leave the job in the "running" state
            log.exception("export %s failed", job.id)
            return "the export failed with an unexpected error; see the server log"
        return None

    def _finish_job(self, job: ExportJob, error_message: str | None) -> None:
        job.state, job.error = "failed" if error_message else "done", error_message
        if error_message:
            job.bytes = 0
            shutil.rmtree(self.get_output_path(job).parent, ignore_errors=True)
        with suppress(OSError):  # the saved state then stays unfinished, and a restart marks the job failed
            self._save_job(job)

    def _restore_jobs(self) -> None:
        """Load the jobs of the previous process, and mark the unfinished ones as failed."""
        jobs = []
        for job_directory in filter(Path.is_dir, self._directory.iterdir()):
            try:
                state = (job_directory / _STATE_FILE_NAME).read_bytes()
                jobs.append(msgspec.json.decode(state, type=ExportJob))
            except OSError, msgspec.DecodeError:
                shutil.rmtree(job_directory, ignore_errors=True)
        for job in sorted(jobs, key=lambda job: job.created):
            self._jobs[job.id] = job
            if not job.is_finished:
                self._finish_job(job, _INTERRUPTED_MESSAGE)
        self._evict_jobs()

    def _evict_jobs(self) -> None:
        """Remove the finished jobs that exceed the limits, and fail those whose file has changed size."""
        limits = self._limits
        min_created = datetime.now(UTC) - limits.max_age
        finished_jobs = [job for job in reversed(self._jobs.values()) if job.is_finished]
        total_bytes = 0
        for count, job in enumerate(finished_jobs, start=1):
            if job.state == "done" and self._measure_output(job) != job.bytes:
                self._finish_job(job, _MODIFIED_MESSAGE)
            total_bytes += job.bytes
            is_over_limit = count > limits.max_finished_jobs or total_bytes > limits.max_bytes
            if is_over_limit or job.created < min_created:
                self.remove_job(job.id)

    def _measure_output(self, job: ExportJob) -> int:
        """Return the size in bytes of the job's output directory, including temporary files."""
        return sum(path.stat().st_size for path in self.get_output_path(job).parent.rglob("*"))

    def _save_job(self, job: ExportJob) -> None:
        temporary_path = self._directory / job.id / f"{_STATE_FILE_NAME}.new"
        temporary_path.write_bytes(msgspec.json.encode(job))
        temporary_path.replace(temporary_path.with_name(_STATE_FILE_NAME))

    def _delete_files(self, job: ExportJob) -> None:
        shutil.rmtree(self._directory / job.id, ignore_errors=True)


def _lock_unused_directory(root_directory: Path) -> tuple[Path, FileLock]:
    """Lock the lowest-numbered subdirectory that no other server holds, so a restart finds its own jobs."""
    numbers = itertools.count()
    while True:
        directory = root_directory / str(next(numbers))
        lock = FileLock(directory / "lock", thread_local=False)
        try:
            root_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            directory.mkdir(exist_ok=True)
            lock.acquire(blocking=False)
        except Timeout:
            continue
        except OSError as error:
            raise InputError(
                f"cannot store exports in {root_directory}: {error.strerror}; choose another `export_dir`"
            ) from None
        return directory, lock
