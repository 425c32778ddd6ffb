"""Results go to stdout; progress, notices and failures to stderr. No text can control the terminal."""

import logging
import os
import re
import select
import sys
import threading
import time
from collections.abc import Iterable, Sequence
from typing import Any, Self

import msgspec
lazy from rich import progress
lazy from rich.console import Console
lazy from rich.table import Table
lazy from rich.text import Text

from esdupe.cli import logs
from esdupe.cli.flags import replace_parameter_names
from esdupe.errors import InputError
lazy from esdupe.engine import Request
lazy from esdupe.files import get_total_bytes
lazy from esdupe.query.results import Span

_PIPE_WIDTH = 160
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]+")
# JSON encoders escape only U+0000 to U+001F.
_UNESCAPED_JSON_CONTROLS = re.compile(r"[\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")

_service_log_format: logs.LogFormat | None = None


def write_stdout(data: bytes) -> None:
    """Write all of `data` or raise `OSError`. An unbuffered `sys.stdout` ignores a partial write."""
    sys.stdout.flush()
    stream = getattr(sys.stdout.buffer, "raw", sys.stdout.buffer)
    remaining = memoryview(data)
    while remaining:
        written_bytes = stream.write(remaining)
        if written_bytes is None:  # a non-blocking pipe is full
            select.select([], [stream], [])
        else:
            remaining = remaining[written_bytes:]


def format_json(encoded: bytes, indent: int = 2) -> str:
    """Indent JSON, and escape the characters that control a terminal or the text direction."""
    text = msgspec.json.format(encoded, indent=indent).decode()
    return _UNESCAPED_JSON_CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def sanitize_text(text: object) -> str:
    """Return `text` on one line, without control characters."""
    return _CONTROL_CHARACTERS.sub(" ", str(text))


def start_service_log(log_format: logs.LogFormat) -> None:
    """From now on, stderr is a log: every line has `log_format`, and none quotes a post or a query."""
    global _service_log_format
    _service_log_format = log_format

    def print_record(message: str, level: str) -> None:
        prefix = time.strftime("%Y-%m-%d %H:%M:%S ") if log_format == "text" else ""
        print_notice(prefix + replace_parameter_names(message), level)

    logging.getLogger("esdupe").handlers.clear()
    logging.basicConfig(handlers=[logs.RedactingHandler(print_record)], force=True)
    logging.captureWarnings(True)
    sys.excepthook = lambda *info: logging.critical("unexpected error", exc_info=info)
    threading.excepthook = lambda info: logging.critical("unexpected error", exc_info=info.exc_value)


def is_service_log() -> bool:
    return _service_log_format is not None


def print_notice(message: object, level: str = "info") -> None:
    line = sanitize_text(message)
    if _service_log_format == "json":
        line = format_json(logs.format_json_line(line, level), indent=-1)
    sys.stderr.write(f"{line}\n")  # in one call, so that the lines of threads do not interleave
    sys.stderr.flush()


def print_failure(location: str, reason: str) -> None:
    """A reason may quote the record, so a log gets it without its values."""
    print_notice(f"{location}: {logs.redact_values(reason) if _service_log_format else reason}", "warning")


def print_error(error: Exception) -> None:
    """Print the error that ends the command."""
    message = logs.describe_error(error) if _service_log_format else str(error)
    print_notice(f"esdupe: {replace_parameter_names(message)}", "error")


def print_library_message(message: str) -> None:
    print_notice(replace_parameter_names(message))


def print_json(result: Any) -> None:
    write_stdout(f"{format_json(msgspec.json.encode(result))}\n".encode())


def print_table(headers: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Numbers are right-aligned, None is blank, and the last column takes the remaining width."""
    rows, table = list(rows), Table(box=None, pad_edge=False, header_style="bold")
    for column, header in enumerate(headers):
        is_numeric = any(isinstance(row[column], int | float) for row in rows)
        table.add_column(
            Text(sanitize_text(header)),
            justify="right" if is_numeric else "left",
            no_wrap=column < len(headers) - 1,
            overflow="fold",
        )
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else Text(_format_cell(cell)) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else int(os.environ.get("COLUMNS", _PIPE_WIDTH)))
    with console.capture() as capture:
        console.print(table)
    write_stdout(capture.get().encode(console.encoding, "replace"))


def highlight_differences(spans: Iterable[Span]) -> Text:
    """Use brackets as well as colour, which a pipe does not show."""
    return Text.assemble(
        *(
            (f"[{sanitize_text(span.text)}]", "bold red") if span.differs else sanitize_text(span.text)
            for span in spans
        )
    )


def print_request(request: Request) -> None:
    print_notice(f"{request.method} {request.build_target()}")
    for line in (request.encode_body() or b"").splitlines():
        print(format_json(line), file=sys.stderr)


def _format_cell(value: Any) -> str:
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:.2f}"
    return "" if value is None else sanitize_text(value)


class ProgressBar:
    """A context manager that shows a bar if stderr is a terminal."""

    def __init__(self, label: str, total: int | None = None) -> None:
        self._display = None
        if sys.stderr.isatty() and _service_log_format != "json":
            self._display = progress.Progress(
                label,
                progress.BarColumn(),
                progress.TaskProgressColumn(),
                "{task.description}",
                progress.TimeRemainingColumn(),
                console=Console(stderr=True),
                transient=True,
                redirect_stdout=False,
            )
            self._task = self._display.add_task("", total=total)

    def advance(self, amount: int) -> None:
        if self._display:
            self._display.advance(self._task, amount)

    def update(self, post_count: int, completed: int | None = None, total: int | None = None) -> None:
        if self._display:
            self._display.update(
                self._task, completed=completed, total=total, description=f"{post_count:,} posts"
            )

    def __enter__(self) -> Self:
        if self._display:
            self._display.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._display:
            self._display.stop()


def create_file_progress_bar(label: str, paths: Sequence[str]) -> ProgressBar:
    try:
        return ProgressBar(label, get_total_bytes(paths))
    except InputError:  # a directory of images has no total, and the command reports any other cause
        return ProgressBar(label)
