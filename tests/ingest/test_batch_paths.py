"""The routines for whole batches against their definitions for one value."""

import threading
from datetime import UTC
from decimal import Decimal

import msgspec
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import esdupe
from esdupe.errors import InputError
from esdupe.ingest import service
from esdupe.records.batch import MAX_BATCH_BYTES, MAX_BATCH_RECORDS
from esdupe.records.batching import chunk_documents
from esdupe.records.timestamps import parse_timestamps
from esdupe.schema.token_lines import encode_token_lines
from esdupe.schema.tokens import encode_tokens
from esdupe.text import link_rules, urls
from esdupe.text.normalization import CleanedTexts
from esdupe.text.placeholders import PLACEHOLDER_TEXTS
from esdupe.text.signatures import compute_signatures
from esdupe.text.word_counts import count_batch_words, count_words
from tests.support.generator import generate_posts

TEXT_PARTS = [
    *("thanks", "děkuji", "you", "so", "very", "much", "for", "support", "bridge", "closed", "2027"),
    *("[deleted]", "Київ", "東京の空", "ภาษาไทย", "😀", "…", "\n\x1e", "https://example.org/a"),
]
TEXTS = st.lists(st.sampled_from(TEXT_PARTS), max_size=8).map(" ".join) | st.text()
HOSTS = [
    *(
        "example.org",
        "www.example.org",
        "EXAMPLE.org",
        "example.org.",
        "amp.example.org",
        "localhost",
        "t.co",
    ),
    *(
        "bit.ly",
        "youtu.be",
        "google.com",
        "href.li",
        "a.cdn.ampproject.org",
        "bing-amp.com",
        "urldefense.com",
    ),
    *("xn--hxajbheg2az3al.gr", *link_rules.SITES),
]
PATH_PARTS = [
    "/",
    "/a-1",
    "/A_b",
    "/amp",
    "/c",
    "/s",
    "/example.org",
    ".html",
    ".amp",
    "...",
    "%41",
    "?",
    "#!a",
]


@given(st.lists(st.text('a "\\\t\n\r\x00\x7fé߿ࠀภ東😀') | st.text(), max_size=5))
def test_token_lines_equal_tokens_of_each_text(texts):
    expected_lines = [msgspec.json.encode(encode_tokens(text)) + b"\n" for text in texts]
    assert encode_token_lines(CleanedTexts.from_strings(texts)) == b"".join(expected_lines)


@given(st.lists(TEXTS, max_size=8))
@example(sorted(PLACEHOLDER_TEXTS))
@example(["you are so very much support thanks…", "thanks so very much for your support", ""])
def test_batch_word_counts_equal_counts_of_each_text(texts):
    cleaned, _, hashes = compute_signatures(texts)
    assert count_batch_words(cleaned, hashes).tolist() == count_words(cleaned.to_strings(), hashes).tolist()


@given(st.sampled_from(["", "https://", "HTTP://"]), st.lists(st.sampled_from(PATH_PARTS), max_size=4))
@example("", ["/c", "/s", "/example.org", "/a-1"])
def test_plain_links_equal_result_of_all_rules(scheme, path_parts):
    links = [scheme + host + "".join(path_parts) for host in HOSTS]
    assert urls.canonicalize_links(links) == [urls._canonicalize_link(link, 0) for link in links]


@given(
    st.lists(st.integers(10**9 - 1, 10**10) | st.integers(10**12 - 1, 10**13)), st.sampled_from([int, str])
)
def test_epoch_integers_equal_times_in_a_mixed_column(numbers, convert):
    values = list(map(convert, numbers))
    assert [*parse_timestamps(values, UTC, None), None] == parse_timestamps([*values, None], UTC, None)


def test_chunk_ends_at_byte_limit_after_small_documents():
    large_document = {"nested": {"text": "a" * (MAX_BATCH_BYTES // 2)}}
    chunks = chunk_documents([{"text": "a"}] * 70 + [large_document] * 5)
    assert [(chunk.positions[0], len(chunk.documents)) for chunk in chunks] == [(1, 72), (73, 2), (75, 1)]


def test_documents_beside_an_invalid_one_are_enriched():
    documents = [{"text": "a", "value": value} for value in (1, object(), Decimal("NaN"), "NaN")]
    failures = []
    enriched = esdupe.ingest.enrich(documents, on_failure=failures.append)
    assert [document["value"] for document in enriched] == [1, None, "NaN"]
    assert [failure.place for failure in failures] == ["document 2"]


def test_concurrent_batches_are_clustered_in_input_order():
    posts = list(generate_posts(4 * MAX_BATCH_RECORDS + 1))
    enriched = list(esdupe.ingest.enrich(posts))
    assert [post["id"] for post in enriched] == [post["id"] for post in posts]
    assert [post["dupe"]["cluster"] for post in enriched] == esdupe.cluster([post["text"] for post in posts])


def test_input_is_read_in_calling_thread_and_its_error_comes_last():
    calling_thread, enriched, count = threading.current_thread(), [], 2 * MAX_BATCH_RECORDS + 7

    def generate_then_fail():
        for _ in range(count):
            assert threading.current_thread() is calling_thread
            yield {"text": "a"}
        raise InputError("corrupt")

    with pytest.raises(InputError, match="corrupt"):
        enriched.extend(esdupe.ingest.enrich(generate_then_fail()))
    assert len(enriched) == count


def test_failed_batch_does_not_block_later_ones(monkeypatch):
    hash_batch = service.hash_batch

    def fail_second_batch(task, profile):
        if task.batch.positions[0] == MAX_BATCH_RECORDS + 1:
            raise MemoryError
        return hash_batch(task, profile)

    monkeypatch.setattr(service, "hash_batch", fail_second_batch)
    with pytest.raises(MemoryError):
        list(esdupe.ingest.enrich([{"text": "a"}] * (4 * MAX_BATCH_RECORDS)))
