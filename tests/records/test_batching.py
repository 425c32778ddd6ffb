import threading
import time

import pytest

from esdupe.errors import InputError
from esdupe.records.batch import MAX_BATCH_BYTES
from esdupe.records.batching import batch_lines, chunk_documents, consume_in_chunks, split_into_batches

TIMEOUT_SECONDS = 30


def generate_documents(count, text="a"):
    """Yield the same dict each time, as some database drivers do."""
    document = {"text": text}
    for number in range(count):
        document["number"] = number
        yield document


def get_numbers(documents):
    return [document["number"] for document in documents]


def chunk_in_thread(documents, batch_size):
    return consume_in_chunks(documents, list, pytest.fail, batch_size)


@pytest.fixture
def long_batch_delay(monkeypatch):
    monkeypatch.setattr("esdupe.records.batching.MAX_BATCH_DELAY_SECONDS", TIMEOUT_SECONDS)


@pytest.fixture(params=[chunk_documents, chunk_in_thread])
def chunker(request, long_batch_delay):
    return request.param


def test_chunks_are_limited_by_count(chunker):
    chunks = list(chunker(generate_documents(5), 2))
    assert [chunk.positions for chunk in chunks] == [[1, 2], [3, 4], [5]]
    assert [get_numbers(chunk.documents) for chunk in chunks] == [[0, 1], [2, 3], [4]]


def test_chunks_are_limited_by_bytes(chunker):
    chunks = chunker(generate_documents(5, "a" * (MAX_BATCH_BYTES // 2)), 100)
    assert [len(chunk.documents) for chunk in chunks] == [2, 2, 1]


def test_empty_iterable_gives_no_chunk(chunker):
    assert list(chunker(generate_documents(0), 2)) == []


def test_invalid_arguments_raise(chunker):
    with pytest.raises(InputError, match="not one dict"):
        chunker({"text": "a"}, 2)
    with pytest.raises(InputError, match="`batch_size`"):
        chunker(generate_documents(1), 0)


@pytest.mark.parametrize(("line_bytes", "expected"), [(1, [3, 2]), (MAX_BATCH_BYTES // 2, [2, 2, 1])])
def test_lines_are_limited_by_count_and_bytes(line_bytes, expected):
    assert list(map(len, batch_lines([b"a" * line_bytes] * 5, 3))) == expected


def test_items_before_an_input_error_are_yielded():
    def generate_items():
        yield "a"
        raise InputError("corrupt")

    batches = split_into_batches(generate_items(), len, 10)
    assert next(batches) == ["a"]
    with pytest.raises(InputError, match="corrupt"):
        next(batches)


def test_slow_iterable_is_read_in_the_calling_thread_and_not_delayed():
    chunk_received = threading.Semaphore(0)
    calling_thread = threading.current_thread()

    def generate_slowly():
        for document in generate_documents(2):
            assert threading.current_thread() is calling_thread
            yield document
            assert chunk_received.acquire(timeout=TIMEOUT_SECONDS)

    def consume_chunks(chunks):
        positions = []
        for chunk in chunks:
            positions.append(chunk.positions)
            chunk_received.release()
        return positions

    assert consume_in_chunks(generate_slowly(), consume_chunks, pytest.fail) == [[1], [2]]


def test_iterable_is_read_at_most_one_chunk_ahead():
    numbers_read = []

    def generate_counted():
        for document in generate_documents(100):
            numbers_read.append(document["number"])
            yield document

    def measure_read_ahead(chunks):
        for chunk in chunks:
            time.sleep(0.02)
            yield len(numbers_read) - chunk.positions[-1]

    counts = consume_in_chunks(
        generate_counted(), lambda chunks: list(measure_read_ahead(chunks)), pytest.fail, 10
    )
    assert max(counts) <= 10


def test_consumer_error_loses_no_document(long_batch_delay):
    consumed, unconsumed, is_reading_ahead = [], [], threading.Event()

    def generate_with_signal():
        for document in generate_documents(100):
            if document["number"] == 12:
                is_reading_ahead.set()
            yield document

    def fail_after_one_chunk(chunks):
        consumed.extend(next(chunks).documents)
        assert is_reading_ahead.wait(TIMEOUT_SECONDS)
        raise RuntimeError("consumer")

    documents = generate_with_signal()
    with pytest.raises(RuntimeError, match="consumer"):
        consume_in_chunks(documents, fail_after_one_chunk, unconsumed.append, 10)
    assert 3 <= len(unconsumed) <= 11
    assert get_numbers(consumed + unconsumed) + get_numbers(documents) == list(range(100))


def test_iterable_error_is_raised_after_earlier_documents_are_consumed():
    consumed = []

    def generate_then_fail():
        yield from generate_documents(3)
        raise RuntimeError("iterable")

    with pytest.raises(RuntimeError, match="iterable"):
        consume_in_chunks(generate_then_fail(), consumed.extend, pytest.fail)
    assert [position for chunk in consumed for position in chunk.positions] == [1, 2, 3]


def test_iterable_error_still_reports_unconsumed_documents():
    unconsumed, is_queued = [], threading.Event()

    def generate_then_fail():
        yield from generate_documents(3)
        is_queued.set()
        raise RuntimeError("iterable")

    with pytest.raises(RuntimeError, match="iterable"):
        consume_in_chunks(
            generate_then_fail(), lambda chunks: is_queued.wait(TIMEOUT_SECONDS), unconsumed.append
        )
    assert get_numbers(unconsumed) == [0, 1, 2]
