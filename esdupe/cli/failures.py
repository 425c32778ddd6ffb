"""Reports failed records on stderr and in the rejects file."""

import os
import sys
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import replace
from io import FileIO
from pathlib import Path
from typing import Self

import typer

from esdupe.cli.flags import replace_parameter_names
from esdupe.cli.output import format_json, is_service_log, print_failure, print_notice
lazy from esdupe import Failure
lazy from esdupe.files import exclude_from_directories

DEFAULT_REJECTS_PATH = Path("esdupe.rejects.jsonl")
MAX_PRINTED_FAILURES = 20


class FailureLog:
    """A context manager that exits with status 1 after any failure. Without `path`, it writes no file."""

    def __init__(self, path: Path | None = None) -> None:
        self._path, self._count = path, 0
        self._writer = _RejectsWriter(path) if path else None
        self._exit_stack = ExitStack()

    def add_failure(self, failure: Failure) -> None:
        failure = replace(failure, reason=replace_parameter_names(failure.reason))
        self._count += 1
        if self._count <= MAX_PRINTED_FAILURES:
            with suppress(OSError):  # stderr on a full disk must not stop the valid records
                print_failure(failure.place, failure.reason)
        if self._writer:
            self._writer.write_line(failure.to_json())

    def __enter__(self) -> Self:
        if self._path:
            self._exit_stack.enter_context(exclude_from_directories(self._path))
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._exit_stack.close()
        if not self._count:
            return
        summary = f"{self._count:,} failed"
        if self._writer:
            self._writer.close()
            for message in self._writer.error_messages:
                print_notice(f"esdupe: {message}")
            summary += f"; they are in {' and '.join(self._writer.destinations)}"
        print_notice(summary)
        if error_type is None:
            raise typer.Exit(1)


class _RejectsWriter:
    """Appends lines to `path`. After an `OSError` it uses a temporary file, and after another, stderr."""

    def __init__(self, path: Path) -> None:
        self.destinations: dict[str, None] = {}  # an ordered set
        self.error_messages: list[str] = []
        self._name = str(path)
        self._file: FileIO | None = None

    def write_line(self, line: bytes) -> None:
        while len(self.error_messages) < 2:
            try:
                self._file = self._file or self._open_file()
                _append_bytes(self._file, line + b"\n")
            except OSError as error:
                self.error_messages.append(f"cannot write the rejects file {self._name}: {error.strerror}")
                self.close()
            else:
                self.destinations[self._name] = None
                return
        if is_service_log():  # it holds no post text, and a job's failed documents are still in the index
            self.destinations["no file"] = None
            return
        self.destinations["the standard error output"] = None
        with suppress(OSError):
            print(format_json(line, indent=-1), file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._file:
            self._file.close()
            self._file = None

    def _open_file(self) -> FileIO:
        if self.error_messages:
            self._name = "in the temporary directory"
            descriptor, self._name = tempfile.mkstemp(".rejects.jsonl", "esdupe-")
            return FileIO(descriptor, "a")
        # Append, so that a rerun cannot erase what an earlier run read from a pipe.
        return FileIO(self._name, "a", opener=lambda name, flags: os.open(name, flags, 0o600))


def _append_bytes(file: FileIO, data: bytes) -> None:
    """Append all of `data` or none of it, because a partial line would corrupt the next line too."""
    written_bytes = 0
    try:
        while written_bytes < len(data):
            written_bytes += file.write(data[written_bytes:])
    except OSError:
        if written_bytes:
            with suppress(OSError):
                file.truncate(file.tell() - written_bytes)
        raise
