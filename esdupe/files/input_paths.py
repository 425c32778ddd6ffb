"""Expansion of path arguments into a list of input files."""

import os
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from esdupe.errors import InputError
from esdupe.files.format_detection import get_format_by_name

_STDOUT_DESCRIPTOR, _STDERR_DESCRIPTOR = 1, 2
_REJECTS_SUFFIX = "rejects.jsonl"

_output_paths: list[Path] = []  # process-wide, like the standard streams


@contextmanager
def exclude_from_directories(output_path: Path) -> Iterator[None]:
    """Skip `output_path` in directory listings, so that the process does not read what it writes."""
    _output_paths.append(output_path)
    try:
        yield
    finally:
        _output_paths.remove(output_path)


def list_input_files(paths: Sequence[str | Path], notify: Callable[[str], None]) -> list[Path | None]:
    """Expand directories, and list each file once. None stands for standard input."""
    files_by_real_path: dict[Path | None, Path | None] = {}
    for path in paths:
        if str(path) == "-":
            files_by_real_path[None] = None
            continue
        try:
            os.stat(path)
            if _is_same_file(path, _STDOUT_DESCRIPTOR):
                raise InputError(f"{path}: the input file is also the standard output; write to another file")
            for file in _list_directory(Path(path), notify) if Path(path).is_dir() else [Path(path)]:
                files_by_real_path.setdefault(file.resolve(), file)
        except OSError as error:
            raise build_read_error(error.filename or path, error) from None
    return list(files_by_real_path.values())


def build_read_error(path: str | Path, error: OSError) -> InputError:
    return InputError(f"cannot read {path}: {error.strerror or error}")


def _is_same_file(path: str | Path, output: int | Path) -> bool:
    """Return whether `output`, a descriptor or a path, is the regular file `path`."""
    with suppress(OSError):
        status = os.stat(output)
        return stat.S_ISREG(status.st_mode) and os.path.samestat(status, os.stat(path))
    return False


def _list_directory(directory: Path, notify: Callable[[str], None]) -> list[Path]:
    def raise_error(error: OSError) -> None:
        raise error

    files: list[Path] = []
    for parent, subdirectories, names in os.walk(directory, onerror=raise_error):
        # Skip hidden entries, and the lock files of workbooks that are open in Excel.
        subdirectories[:] = [name for name in subdirectories if not name.startswith((".", "__MACOSX"))]
        files += [Path(parent, name) for name in names if not name.startswith((".", "~$"))]
    outputs: list[int | Path] = [_STDOUT_DESCRIPTOR, _STDERR_DESCRIPTOR, *_output_paths]
    for file in [file for file in files if any(_is_same_file(file, output) for output in outputs)]:
        notify(f"{file}: skipped, because this command writes to it")
        files.remove(file)
    for file in [file for file in files if file.name.endswith(_REJECTS_SUFFIX)]:
        notify(f"{file}: skipped, because it is a rejects file")
        files.remove(file)
    supported_files = sorted(file for file in files if get_format_by_name(file.name))
    if not supported_files:
        raise InputError(
            f"{directory}: the directory has no .jsonl, .json, .csv, .tsv, .xlsx, .parquet or .txt file"
        )
    if skipped_files := sorted(set(files) - set(supported_files)):
        notify(
            f"{directory}: skipped {len(skipped_files)} of {len(files)} files for an unsupported extension, "
            f"such as {skipped_files[0].name!r}"
        )
    return supported_files
