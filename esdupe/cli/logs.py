"""The log of a process that keeps running: text or JSON lines on stderr, without the content of posts."""

import logging
import re
import traceback
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Literal

import msgspec

from esdupe.errors import EsdupeError, ServerError

type LogFormat = Literal["text", "json"]

# Greedy, because a quoted value may itself contain quotes and brackets.
_QUOTED_VALUES = re.compile(r"""['"\[{].*['"\]}]|['"\[{].*|\w+://\S+""", re.DOTALL)
# With these statuses, a server has not looked at the documents or the query.
_CONTENT_FREE_STATUSES = (0, 401, 403, 404, 429)


def redact_values(message: str) -> str:
    """Remove everything from the first quote or bracket to the last, and URLs."""
    return _QUOTED_VALUES.sub("…", message)


def describe_error(error: BaseException) -> str:
    """Return the message of `error`, without what it may quote from a document or a query."""
    if isinstance(error, ServerError) and error.status not in _CONTENT_FREE_STATUSES:
        return redact_values(str(error)) + (f" ({error.error_type})" if error.error_type else "")
    return str(error) if isinstance(error, EsdupeError | OSError) else type(error).__name__


def format_json_line(message: str, level: str) -> bytes:
    time = datetime.now(UTC).isoformat(timespec="milliseconds")
    return msgspec.json.encode({"time": time, "level": level, "message": message})


class RedactingHandler(logging.Handler):
    """Passes each record's message and level to `write`, with exceptions as `describe_error` gives them."""

    def __init__(self, write: Callable[[str, str], None]) -> None:
        super().__init__()
        self._write = write

    def emit(self, record: logging.LogRecord) -> None:
        if isinstance(record.args, tuple):
            arguments = [describe_error(arg) if isinstance(arg, Exception) else arg for arg in record.args]
            record = logging.makeLogRecord(record.__dict__ | {"args": tuple(arguments)})
        message = record.getMessage().strip()
        if getattr(record, "quotes_post", False):  # set through `extra`
            message = redact_values(message)
        if record.exc_info and (error := record.exc_info[1]):
            frames = traceback.extract_tb(error.__traceback__)
            locations = ", ".join(f"{frame.filename}:{frame.lineno}" for frame in frames)
            message += f": {describe_error(error)}; traceback: {locations}"
        self._write(message, record.levelname.lower())
