"""The exceptions that esdupe raises.

A message is one line that names the cause. It spells a parameter or method as Python does, in backticks
(`fields.text`, `backfill()`); the command line replaces those with its own options and commands.
"""


class EsdupeError(Exception):
    """Base class of all esdupe errors."""


class InputError(EsdupeError, ValueError):
    """A file, field name, argument or query is invalid."""


class ProfileError(EsdupeError):
    """The index holds keys that this profile, or this installation, would not reproduce."""


class UnsafeRewriteError(EsdupeError):
    """Enriching the index in place would lose data."""


class ServerError(EsdupeError):
    """The server rejected a request, or returned a partial result.

    Attributes:
        status: The HTTP status, or 0 if there was no response.
        error_type: The server's error type, such as "index_not_found_exception", or "".
    """

    def __init__(self, message: str, status: int = 0, error_type: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.error_type = error_type


class UnreachableError(ServerError):
    """The server was unreachable or overloaded until the retry timeout expired."""
