"""The data types of reading: records are grouped into chunks, and extraction turns chunks into batches."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from esdupe.common.json_codec import encode_json
from esdupe.config import Fields

Document = dict[str, Any]

# Separates the text fields of one document, so that ("ab", "c") differs from ("a", "bc").
FIELD_SEPARATOR = "\n\x1e"

MAX_BATCH_RECORDS = 5_000
MAX_BATCH_BYTES = 4 * 2**20


@dataclass(frozen=True)
class Failure:
    """A record that was not processed, or only in part. Each line of a rejects file is one `Failure`.

    Attributes:
        place: The record's location: a file and position ("posts.jsonl:17"), a position in an iterable
            ("document 17"), or a document id.
        reason: A one-line description of the cause.
        record: The document, or the input that could not be parsed. None if it is unavailable, as for a
            line over the size limit.
    """

    place: str
    reason: str
    record: Any = None

    def to_json(self) -> bytes:
        """Return the failure as one line of JSON, as in a rejects file."""
        return encode_json(self)


@dataclass
class Batch:
    """Consecutive records of one input, as parallel lists. `len(batch)` is the length of those lists.

    Attributes:
        fields: The field names and time settings that were resolved for these records.
        origin: The file's path, "stdin", or "document" for an iterable.
        positions: The line, row or ordinal number of each record, starting at 1. The posts of one API page
            in JSON Lines share a position.
        documents: The parsed records, without the `dupe` field of an earlier run.
        encoded: Each document as one line of UTF-8 JSON, from `{` to `}`. JSON input keeps its original
            bytes where possible, so numbers keep every digit.
        ids: The document ids. None where a record has no id, or if ids were not requested.
        texts: The texts, with "" where a record has none. Several text fields are joined with
            `FIELD_SEPARATOR`.
        times: The times in epoch milliseconds, with None where the time is missing or cannot be parsed.
        authors: The authors, truncated to 256 characters, with None where a record has none.
        failures: The records of this range that were rejected. They appear in no other list.
    """

    fields: Fields
    origin: str
    positions: list[int]
    documents: list[Document]
    encoded: list[bytes]
    ids: list[str | None]
    texts: list[str]
    times: list[int | None]
    authors: list[str | None]
    failures: list[Failure] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.documents)

    def get_location(self, row: int) -> str:
        """Return the location of a record, for messages.

        Args:
            row: The record's index in this batch.

        Returns:
            The location in the format of `Failure.place`, such as "posts.jsonl:17".
        """
        return format_location(self.origin, self.positions[row])


def format_location(origin: str, position: int) -> str:
    return f"document {position}" if origin == "document" else f"{origin}:{position}"


class Record(NamedTuple):
    """One parsed record of a file."""

    position: int
    document: Any
    encoded: bytes
    envelope_id: str | None = None  # the `_id` of the search hit or `_bulk` action around the document

    @classmethod
    def from_document(cls, position: int, document: Any) -> Self:
        return cls(position, document, encode_json(document))


@dataclass
class Chunk:
    """Consecutive records of one input, before their fields are resolved."""

    positions: list[int]
    documents: list[Any]
    encoded: list[bytes] | None = None  # an empty line is left for the extractor to encode
    envelope_ids: list[str | None] | None = None
    failures: list[Failure] = field(default_factory=list)
    has_all_fields: bool = False  # true for a table, whose later records have no other field names
