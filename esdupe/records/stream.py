"""Conversion of the chunks of one input to batches, with look-ahead where the first records are ambiguous."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, compress

from esdupe.config import UNSET_FIELDS, Fields, resolve_fields
from esdupe.errors import InputError
from esdupe.records.batch import (
    MAX_BATCH_BYTES,
    MAX_BATCH_RECORDS,
    Batch,
    Chunk,
    Document,
    Failure,
    format_location,
)
from esdupe.records.columns import extract_time_values
from esdupe.records.extractor import Extractor
from esdupe.records.field_detection import (
    build_missing_field_error,
    build_undetected_text_error,
    detect_fields,
    find_missing_fields,
    get_field_roles,
)
from esdupe.records.field_paths import count_field_values
from esdupe.records.notifier import ExtractionNotifier
from esdupe.records.sources.declaration import Source
from esdupe.records.sources.registry import get_source, has_text_field
from esdupe.records.sources.resolution import choose_source, resolve_source_fields
from esdupe.records.timestamps import detect_day_order

_MAX_LOOKAHEAD_RECORDS = 20_000
_MAX_LOOKAHEAD_BYTES = 10 * MAX_BATCH_BYTES
_MAX_DEFERRED_FAILURES = 10


def ignore_notice(message: str) -> None:
    """Discard `message`. This is the default `notify`."""


@dataclass(frozen=True)
class ExtractionOptions:
    """What to extract from an input, and what the input must contain.

    Attributes:
        explicit: The caller's fields, which always apply.
        stored: An index's fields. Each attribute applies unless the input contradicts it.
        require_explicit: Whether each field that `explicit` names must occur in at least one record.
        require_text: Whether the input must have a text field. An image field waives this.
        ids: Whether to extract ids.
        details: Whether to extract times and authors.
        skip_non_posts: Whether to drop the events of a source that are not posts, such as likes.
        notify: Called with each notice, such as the fields that were chosen.
    """

    explicit: Fields = UNSET_FIELDS
    stored: Fields = UNSET_FIELDS
    require_explicit: bool = True
    require_text: bool = True
    ids: bool = True
    details: bool = True
    notify: Callable[[str], None] = ignore_notice
    skip_non_posts: bool = False


class ChunkSource:
    """An iterable of chunks that supports look-ahead.

    A regular file passes `reopen`, and look-ahead reads it a second time. For any other input, look-ahead
    buffers a limited number of chunks, and `is_ready` says whether the next one is available without
    blocking.
    """

    def __init__(
        self,
        origin: str,
        chunks: Iterator[Chunk],
        reopen: Callable[[], Iterator[Chunk]] | None = None,
        is_ready: Callable[[], bool] = lambda: True,
    ) -> None:
        self.origin = origin
        self.is_fully_scanned = False  # look-ahead has reached the end of the input
        self.is_buffer_full = False
        self._chunks = chunks
        self._reopen = reopen
        self._is_ready = is_ready
        self._buffer: deque[Chunk] = deque()

    def __iter__(self) -> Iterator[Chunk]:
        while chunk := self._buffer.popleft() if self._buffer else next(self._chunks, None):
            yield chunk

    def peek_chunks(self, blocking: bool) -> Iterator[Chunk]:
        """Yield chunks without consuming them. Unless `blocking`, stop when the next one is not ready."""
        if self._reopen:
            yield from self._reopen()
            self.is_fully_scanned = True
            return
        yield from list(self._buffer)
        record_count, byte_count, self.is_buffer_full = 0, 0, False
        while not self.is_buffer_full and (blocking or self._is_ready()):
            if not (chunk := next(self._chunks, None)):
                self.is_fully_scanned = True
                return
            self._buffer.append(chunk)
            record_count += len(chunk.documents) + len(chunk.failures)
            byte_count += sum(map(len, chunk.encoded or ()))
            self.is_buffer_full = record_count >= _MAX_LOOKAHEAD_RECORDS or byte_count >= _MAX_LOOKAHEAD_BYTES
            yield chunk


class FieldResolutionError(InputError):
    """The fields of an input cannot be resolved. Keeps what was read, since a pipe cannot be read again."""

    def __init__(self, message: str, origin: str = "", chunks: Iterable[Chunk] = ()) -> None:
        super().__init__(message)
        self._origin, self._chunks = origin, chunks

    def iter_failures(self) -> Iterator[Failure]:
        """Yield a failure for each record that is in no batch. This reads the input to its end."""
        for chunk in self._chunks:
            yield from chunk.failures
            for position, document in zip(chunk.positions, chunk.documents, strict=True):
                yield Failure(format_location(self._origin, position), f"not written: {self}", document)


def extract_batches(source: ChunkSource, options: ExtractionOptions) -> Iterator[Batch]:
    """Resolve the fields of each chunk of `source`, and yield it as a batch."""
    resolver = _InputFieldResolver(source, options)
    notifier = ExtractionNotifier(options.notify, options.details)
    # Failures before the first document are deferred, so that the first batch has resolved fields.
    deferred_failures: list[Failure] = []
    for chunk in source:
        chunk.failures, deferred_failures = deferred_failures + chunk.failures, []
        if not any(isinstance(document, dict) for document in chunk.documents):
            batch = Extractor(resolver.fields).extract_chunk(chunk, source.origin)
            if resolver.has_sample or len(batch.failures) >= _MAX_DEFERRED_FAILURES:
                yield batch
            else:
                deferred_failures = batch.failures
            continue
        if options.explicit.id:
            chunk.envelope_ids = None
        try:
            resolver.resolve_names(chunk)
            notifier.report_fields(source.origin, resolver.fields, has_envelope_ids=bool(chunk.envelope_ids))
            if options.skip_non_posts:
                notifier.skipped_count += _remove_non_posts(chunk, resolver.fields)
            day_first = resolver.resolve_day_order(chunk)
            fields = resolve_fields(Fields(day_first=day_first), resolver.fields)
            extractor = Extractor(fields, details=options.details)
            batch = extractor.extract_chunk(chunk, source.origin, options.ids)
        except InputError as error:
            raise FieldResolutionError(str(error), source.origin, chain([chunk], source)) from None
        notifier.report_invalid_time(batch)
        notifier.count_texts(batch)
        yield batch
    if deferred_failures:
        chunk = Chunk([], [], failures=deferred_failures)
        yield Extractor(options.explicit).extract_chunk(chunk, source.origin)
    resolver.check_explicit_fields()
    notifier.report_totals(source.origin, resolver.fields)


def _remove_non_posts(chunk: Chunk, fields: Fields) -> int:
    """Remove the records that the source declares not to be posts, and return their number."""
    source, record_count = get_source(fields), len(chunk.documents)
    if source and source.is_post:
        selectors = [not isinstance(record, dict) or source.is_post(record) for record in chunk.documents]
        for column in (chunk.positions, chunk.documents, chunk.encoded, chunk.envelope_ids):
            if column:
                column[:] = compress(column, selectors)  # type: ignore[arg-type]
    return record_count - len(chunk.documents)


class _InputFieldResolver:
    """The fields of one input, resolved from a growing sample. A name that is set never changes."""

    def __init__(self, source: ChunkSource, options: ExtractionOptions) -> None:
        self.fields = options.explicit
        self._source = source
        self._options = options
        self._day_first = options.explicit.day_first
        self._sample_size = 0
        self._has_resolved_text = False
        self._declaration: Source | None = None
        self._value_counts: Counter[str] = Counter()
        # The names that no record has had so far.
        self._missing_explicit = list(get_field_roles(options.explicit)) if options.require_explicit else []
        self._missing_stored = list(get_field_roles(options.stored))

    @property
    def has_sample(self) -> bool:
        return self._sample_size > 0

    def resolve_names(self, chunk: Chunk) -> None:
        """Update `fields` from `chunk`. On the first call, also look ahead and validate them."""
        is_first_chunk = not self.has_sample
        self._sample_chunk(chunk)
        if not is_first_chunk:
            return
        if not chunk.has_all_fields:
            self._sample_later_chunks()
        if chunk.has_all_fields or self._source.is_fully_scanned or self._is_explicit_text_missing():
            self.check_explicit_fields()
        if self._is_text_unresolved():
            raise build_undetected_text_error(self._value_counts, self._source.origin)

    def resolve_day_order(self, chunk: Chunk) -> bool | None:
        """Return `day_first`: the explicit value, else what the input shows, else the stored value.

        The result is None as long as no date depends on it.
        """
        if self._day_first is None and self._options.details and self.fields.time:
            self._day_first = self._detect_day_order(chunk)
        return self._day_first

    def check_explicit_fields(self) -> None:
        """Raise `InputError` if no record so far has had one of the explicit fields."""
        if self._missing_explicit and self.has_sample:
            raise build_missing_field_error(
                self._missing_explicit[0], self._options.explicit, self._value_counts, self._source.origin
            )

    def _sample_chunk(self, chunk: Chunk) -> None:
        self._missing_explicit = find_missing_fields(chunk.documents, self._missing_explicit)
        if self._sample_size >= MAX_BATCH_RECORDS and not self._is_searching_for_text():
            return
        self._sample_size += len(chunk.documents)
        self._value_counts.update(count_field_values(chunk.documents))
        self._missing_stored = find_missing_fields(chunk.documents, self._missing_stored)
        stored = self._get_applicable_stored_fields()
        documents = _get_objects(chunk)
        if not self._has_resolved_text:
            generic = detect_fields(self._value_counts)
            self._declaration = choose_source(documents, self._options.explicit, stored, generic)
            self._check_explicit_source(documents)
        if self._declaration:
            detected = detect_fields(self._value_counts)
        else:
            text_names = self.fields.text or (() if stored.source else stored.text)
            detected = detect_fields(self._value_counts, text_names, documents)
        self.fields = resolve_source_fields(self._declaration, documents, self.fields, stored, detected)
        self._has_resolved_text = bool(self.fields.text)

    def _check_explicit_source(self, documents: list[Document]) -> None:
        source, explicit = self._declaration, self._options.explicit
        if not (source and explicit.source and self._options.require_explicit and not explicit.text):
            return
        if not any(source.matches(document) or has_text_field(document, source) for document in documents):
            raise InputError(
                f"{self._source.origin}: no record has the text field {source.text[0]!r} of the source "
                f"{source.name!r}; check `fields.source`"
            )

    def _sample_later_chunks(self) -> None:
        """Look ahead for the text field and the explicit fields. Block only for the text field."""
        if not (self._missing_explicit or self._is_text_unresolved()):
            return
        for chunk in self._source.peek_chunks(blocking=self._is_text_unresolved()):
            self._sample_chunk(chunk)
            if not (self._missing_explicit or self._is_searching_for_text()):
                return

    def _is_text_unresolved(self) -> bool:
        has_content_field = self.fields.text or self.fields.image or self._options.stored.image
        return self._options.require_text and not has_content_field

    def _is_searching_for_text(self) -> bool:
        return self._is_text_unresolved() and self._sample_size <= _MAX_LOOKAHEAD_RECORDS

    def _is_explicit_text_missing(self) -> bool:
        """Return whether a full look-ahead buffer has none of the explicit text fields."""
        names = set(self.fields.text)
        return self._source.is_buffer_full and bool(names) and names <= set(self._missing_explicit)

    def _get_applicable_stored_fields(self) -> Fields:
        """Unset the stored names that the input lacks. The image field stays: it is never detected."""
        stored = self._options.stored

        def get_if_present(name: str | None) -> str | None:
            return None if name in self._missing_stored else name

        return replace(
            stored,
            text=stored.text if any(map(get_if_present, stored.text)) else (),
            id=get_if_present(stored.id),
            time=get_if_present(stored.time),
            author=get_if_present(stored.author),
        )

    def _detect_day_order(self, chunk: Chunk) -> bool | None:
        day_first, ambiguous_date = detect_day_order(extract_time_values(_get_objects(chunk), self.fields))
        if not ambiguous_date:
            return day_first
        for later_chunk in self._source.peek_chunks(blocking=False):
            day_first, _ = detect_day_order(extract_time_values(_get_objects(later_chunk), self.fields))
            if day_first is not None:
                return day_first
        if self._options.stored.day_first is not None:
            return self._options.stored.day_first
        raise InputError(
            f"{self._source.origin}: the order of day and month in {self.fields.time!r} is ambiguous, "
            f"as in {ambiguous_date!r}; specify it with `fields.day_first`"
        )


def _get_objects(chunk: Chunk) -> list[Document]:
    return [document for document in chunk.documents if isinstance(document, dict)]
