"""Cursors and marks never expire, so those that esdupe 0.1.0 issued must stay valid.

A cursor contains the name of its index. The literals contain MASKED_INDEX, which is replaced byte for byte.
"""

import json

import pytest

import esdupe
from esdupe.query import Filter
from tests.golden.helpers import (
    CZECH_TEXT,
    FIRST_ARRIVAL,
    FORMAT_1_DIRECTORY,
    MASKED_INDEX,
    replace_cursor_index,
    restore_posts_index,
    write_sources,
)

PAGE_SIZE = 5
# For each order, the ids on each page and the cursor that the page returns.
PAGES = {
    "newest": [
        (
            ["p14", "p13", "p12", "p11", "p10"],
            "lKdfQ3Vyc29ypm5ld2VzdJPPAAABjg8g7YDPAAYTPOdP3AAJkZKxdGVzdC0wMDAwMDAwMDAwMDCjcDEw",
        ),
        (
            ["p09", "p08", "p07", "p06", "p05"],
            "lKdfQ3Vyc29ypm5ld2VzdJPPAAABjgjn6QDPAAYTPJ_JUAAEkZKxdGVzdC0wMDAwMDAwMDAwMDCjcDA1",
        ),
        (["p04", "p03", "p02", "p01"], None),
    ],
    "oldest": [
        (
            ["p01", "p02", "p03", "p04", "p05"],
            "lKdfQ3Vyc29ypm9sZGVzdJPPAAABjgjn6QDPAAYTPJ_JUAAEkZKxdGVzdC0wMDAwMDAwMDAwMDCjcDA1",
        ),
        (
            ["p06", "p07", "p08", "p09", "p10"],
            "lKdfQ3Vyc29ypm9sZGVzdJPPAAABjg8g7YDPAAYTPOdP3AAJkZKxdGVzdC0wMDAwMDAwMDAwMDCjcDEw",
        ),
        (["p11", "p12", "p13", "p14"], None),
    ],
}
UNFILTERED_MARK = "k6VfTWFya88ABhM8_MUGAAM"
NEWS_MARK = "k6VfTWFya88ABhM8_MUGAAE"
NEWS_FILTER = Filter(facets={"source": ["news"]})


@pytest.fixture(params=["format_1_index_name", "restored_index_name"])
def stored_index_name(url, request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("order", PAGES)
@pytest.mark.parametrize("page_number", range(3))
def test_cursor_decoding_and_encoding(url, stored_index_name, order, page_number):
    cursor = None
    if page_number:
        _, previous_cursor = PAGES[order][page_number - 1]
        cursor = replace_cursor_index(previous_cursor, MASKED_INDEX, stored_index_name)
    page = esdupe.Index(url, stored_index_name).posts(PAGE_SIZE, order=order, cursor=cursor)
    next_cursor = page.cursor and replace_cursor_index(page.cursor, stored_index_name, MASKED_INDEX)
    assert ([post.id for post in page.posts], next_cursor) == PAGES[order][page_number]


def test_mark_encoding(url, stored_index_name):
    index = esdupe.Index(url, stored_index_name)
    assert index.mark() == "lqVfTWFya88ABhM9IIhMAACTks8ABhM8_MUGAAOSzwAGEzxJ9KgAC5LPAAYTKQKw7AAAwMA"
    assert index.new_since(index.mark(where=NEWS_FILTER), where=NEWS_FILTER) == 0


def test_mark_decoding(url, index_name):
    restore_posts_index(url, index_name, FORMAT_1_DIRECTORY)
    index = esdupe.Index(url, index_name)
    assert index.new_since(UNFILTERED_MARK) == 0
    assert index.new_since(NEWS_MARK, where=NEWS_FILTER) == 0

    records = [
        {"id": f"n{number}", "text": CZECH_TEXT, "source": source}
        for number, source in enumerate(["news", "forum", "forum"])
    ]
    documents = list(esdupe.ingest.enrich(records))
    for document in documents:
        document["dupe"]["arrival"] = FIRST_ARRIVAL + 10**10
    write_sources(url, index_name, [json.dumps(document) for document in documents])
    assert index.new_since(UNFILTERED_MARK) == 3
    assert index.new_since(NEWS_MARK, where=NEWS_FILTER) == 1
