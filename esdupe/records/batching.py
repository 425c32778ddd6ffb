"""Grouping of documents and records into chunks, limited by count, bytes and time."""

import threading
import time
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, islice
from typing import Any

from esdupe.common.arrow_input import ArrowData, is_arrow_data, iter_table_rows
from esdupe.common.json_codec import encode_json_values
from esdupe.errors import InputError
from esdupe.records.batch import MAX_BATCH_BYTES, MAX_BATCH_RECORDS, Chunk, Failure, Record

MAX_BATCH_DELAY_SECONDS = 0.25  # how long a document waits for its batch to fill
_DOCUMENTS_PER_READ = 50  # a divisor of MAX_BATCH_RECORDS, so that a full batch waits for no later document


def check_batch_size(batch_size: int) -> None:
    if batch_size < 1:
        raise InputError(f"`batch_size` must be at least 1, not {batch_size}")


def _is_batch_full(item_count: int, byte_count: int, batch_size: int) -> bool:
    return item_count >= batch_size or byte_count >= MAX_BATCH_BYTES


def split_into_batches[Item](
    items: Iterable[Item], get_byte_count: Callable[[Item], int], batch_size: int
) -> Iterator[list[Item]]:
    """Yield lists that end at `batch_size` items or at `MAX_BATCH_BYTES`.

    If `items` raises `InputError`, the items before the error are yielded first.
    """
    batch: list[Item] = []
    byte_count = 0
    try:
        for item in items:
            batch.append(item)
            byte_count += get_byte_count(item)
            if _is_batch_full(len(batch), byte_count, batch_size):
                yield batch
                batch, byte_count = [], 0
    except InputError:
        if batch:
            yield batch
        raise
    if batch:
        yield batch


def batch_lines(lines: list[bytes], batch_size: int) -> Iterator[list[bytes]]:
    """Apply `split_into_batches` to `lines`, without its Python loop if only the count limit applies."""
    if sum(map(len, lines)) < MAX_BATCH_BYTES:
        return (lines[start : start + batch_size] for start in range(0, len(lines), batch_size))
    return split_into_batches(lines, len, batch_size)


def chunk_records(
    items: Iterable[Record | Failure], batch_size: int, *, has_all_fields: bool = False
) -> Iterator[Chunk]:
    """Group the records and failures of a file into chunks."""
    for batch in split_into_batches(items, _get_record_bytes, batch_size):
        failures = [item for item in batch if isinstance(item, Failure)]
        records = [item for item in batch if isinstance(item, Record)]
        if not records:
            yield Chunk([], [], [], failures=failures)
            continue
        positions, documents, encoded, ids = map(list, zip(*records, strict=True))
        yield Chunk(positions, documents, encoded, ids if any(ids) else None, failures, has_all_fields)


def chunk_documents(
    documents: Iterable[Any] | ArrowData, batch_size: int = MAX_BATCH_RECORDS
) -> Iterator[Chunk]:
    """Group a caller's documents, or the rows of a table, into chunks."""
    check_batch_size(batch_size)
    if isinstance(documents, Mapping | str | bytes):
        raise InputError(f"expected an iterable of documents, not one {type(documents).__name__}")
    copies = iter_table_rows(documents) if is_arrow_data(documents) else map(_copy_document, documents)
    return _encode_into_chunks(iter(copies), batch_size)


def _encode_into_chunks(source: Iterator[Any], batch_size: int) -> Iterator[Chunk]:
    """Like `split_into_batches`, without a Python loop over the documents. Their JSON gives their sizes."""
    documents: list[Any] = []
    lines: list[bytes] = []
    sizes: list[int] = []
    position, byte_count, is_exhausted, input_error = 1, 0, False, None
    while not is_exhausted:
        start = len(documents)
        try:
            documents.extend(islice(source, _DOCUMENTS_PER_READ))
        except InputError as error:
            input_error = error
        is_exhausted = len(documents) < start + _DOCUMENTS_PER_READ
        lines += encode_json_values(documents[start:])
        is_encoded = all(lines[start:])
        sizes += map(len, lines[start:]) if is_encoded else map(_estimate_document_bytes, documents[start:])
        byte_count += sum(sizes[start:])
        while documents and (is_exhausted or _is_batch_full(len(documents), byte_count, batch_size)):
            end = min(batch_size, len(documents))
            if byte_count >= MAX_BATCH_BYTES:
                end = min(end, bisect_left(list(accumulate(sizes)), MAX_BATCH_BYTES) + 1)
            yield Chunk(list(range(position, position + end)), documents[:end], lines[:end])
            del documents[:end], lines[:end], sizes[:end]
            position, byte_count = position + end, sum(sizes)
    if input_error:
        raise input_error


def consume_in_chunks[Result](
    documents: Iterable[Any] | ArrowData,
    consume: Callable[[Iterator[Chunk]], Result],
    on_unconsumed: Callable[[Any], None],
    batch_size: int = MAX_BATCH_RECORDS,
) -> Result:
    """Pass `documents` to `consume` in chunks, without letting a slow iterable delay earlier documents.

    The iterable is read in the caller's thread, to which a database cursor may be bound, and at most one
    chunk ahead. `consume` runs in another thread. If it ends early, `on_unconsumed` is called with each
    document that was taken from the iterable and never reached it.
    """
    if is_arrow_data(documents) or isinstance(documents, Sequence | Mapping):
        return consume(chunk_documents(documents, batch_size))
    check_batch_size(batch_size)
    queue = _BatchQueue(batch_size)
    try:
        with ThreadPoolExecutor(1, "esdupe") as pool:
            try:
                consumer = pool.submit(consume, _build_chunks(iter(queue.take_batch, [])))
                consumer.add_done_callback(lambda _: queue.close())
                for document in documents:
                    queue.put(_copy_document(document))
                    if queue.is_closed:
                        break
            finally:
                queue.close()
    finally:
        for document in queue.take_batch():
            on_unconsumed(document)
    return consumer.result()


class _BatchQueue:
    """A queue of at most one batch, which one thread fills with documents and another takes at once.

    Unlike with `queue.Queue`, the threads wake each other for each batch, not for each document.
    """

    def __init__(self, batch_size: int) -> None:
        self.is_closed = False
        self._batch_size = batch_size
        self._condition = threading.Condition()
        self._documents: list[Any] = []
        self._byte_count = 0
        self._deadline = 0.0

    def put(self, document: Any) -> None:
        """Add `document`, then block while the batch is full and the queue is open."""
        with self._condition:
            if not self._documents:
                self._deadline = time.monotonic() + MAX_BATCH_DELAY_SECONDS
                self._condition.notify_all()
            self._documents.append(document)
            self._byte_count += _estimate_document_bytes(document)
            if self._is_full():
                self._condition.notify_all()
                self._condition.wait_for(lambda: self.is_closed or not self._is_full())

    def take_batch(self) -> list[Any]:
        """Block until the batch is full or its deadline passes. Return [] once closed and empty."""
        with self._condition:
            self._condition.wait_for(lambda: self.is_closed or self._documents)
            timeout = self._deadline - time.monotonic()
            self._condition.wait_for(lambda: self.is_closed or self._is_full(), timeout)
            documents, self._documents, self._byte_count = self._documents, [], 0
            self._condition.notify_all()
            return documents

    def close(self) -> None:
        with self._condition:
            self.is_closed = True
            self._condition.notify_all()

    def _is_full(self) -> bool:
        return _is_batch_full(len(self._documents), self._byte_count, self._batch_size)


def _build_chunks(batches: Iterable[list[Any]]) -> Iterator[Chunk]:
    position = 1
    for documents in batches:
        positions = list(range(position, position + len(documents)))
        position += len(documents)
        yield Chunk(positions, documents)


def _copy_document(document: Any) -> Any:
    """Return a shallow copy, because a generator may reuse one dict for all its documents."""
    return document.copy() if type(document) is dict else document


def _estimate_document_bytes(document: Any) -> int:
    """Sum the top-level strings, which suffices to keep a batch of long articles small."""
    byte_count = 0
    for value in document.values() if type(document) is dict else ():
        if type(value) is str:
            byte_count += len(value)
    return byte_count


def _get_record_bytes(item: Record | Failure) -> int:
    return len(item.encoded) if isinstance(item, Record) else len(str(item.record))
