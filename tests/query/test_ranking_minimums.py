"""Short texts, placeholders, single accounts and HTML in rankings."""

from functools import partial

import pytest

from esdupe.errors import InputError
from esdupe.query import Filter
from esdupe.query.ranking.offline import rank_batches
from esdupe.query.results import MAX_MIN_WORDS
from esdupe.text.word_counts import MAX_WORD_COUNT
from tests.query.corpus import build_corpus_posts, create_index, enrich_posts, generate_sentence

TEXT_A, TEXT_B, TEXT_C = map(generate_sentence, "abc")
THREE_WORDS, FOUR_WORDS = "zastavte stavbu dálnice", "zastavte stavbu dálnice hned"


@pytest.fixture(params=["index", "file"])
def create_ranker(request, engine, index_name):
    if request.param == "file":
        return lambda posts: partial(rank_batches, enrich_posts(posts))
    return lambda posts: create_index(engine, index_name, posts).most_shared


def summarize_rows(ranking):
    return [(row.text, row.count) for row in ranking.clusters]


def test_short_texts_and_placeholders_are_not_ranked(create_ranker):
    link_text = "Díky https://example.org/a"
    texts = [*["(Post with no description)"] * 6, *["[deleted]"] * 5, *["👍"] * 4, *[link_text] * 3]
    rank_posts = create_ranker(build_corpus_posts(*texts, TEXT_A, TEXT_A, TEXT_B, "!!!"))
    ranking = rank_posts()
    assert (summarize_rows(ranking), ranking.total, ranking.too_short) == ([(TEXT_A, 2)], 22, 19)
    for by in ("cluster", "key", "ngram_key"):
        for min_words in (0, 1):
            ranking = rank_posts(by=by, min_words=min_words)
            assert (summarize_rows(ranking), ranking.too_short) == ([(link_text, 3), (TEXT_A, 2)], 16)
    ranking = rank_posts(by="link")
    assert (summarize_rows(ranking), ranking.too_short) == ([(link_text, 3)], 0)


@pytest.mark.parametrize(("short_count", "counts", "too_short"), [(2, [4], 0), (3, [], 3)])
def test_cluster_needs_min_words_in_half_of_its_posts(create_ranker, short_count, counts, too_short):
    rank_posts = create_ranker(build_corpus_posts(FOUR_WORDS, FOUR_WORDS, *[THREE_WORDS] * short_count))
    assert [row.count for row in rank_posts(min_words=3).clusters] == [2 + short_count]
    ranking = rank_posts()
    assert ([row.count for row in ranking.clusters], ranking.too_short) == (counts, too_short)


def test_row_count_agrees_with_details_and_posts(engine, index_name):
    index = create_index(engine, index_name, build_corpus_posts(FOUR_WORDS, FOUR_WORDS, THREE_WORDS))
    [row] = index.most_shared().clusters
    assert index.cluster(row.cluster).summary == row
    assert index.posts(where=Filter().within(row.cluster)).total == row.count == 3


def test_replaced_record_is_not_counted_as_short():
    posts = build_corpus_posts("Díky", TEXT_A, TEXT_A, "Ano") + build_corpus_posts(TEXT_A, "Ne")
    assert rank_batches(enrich_posts(posts[:4]) + enrich_posts(posts[4:5])).too_short == 1
    assert rank_batches(enrich_posts(posts[:4]) + enrich_posts(posts[4:])).too_short == 2


def test_posts_without_author_add_no_author(create_ranker):
    rank_posts = create_ranker(
        build_corpus_posts(*[TEXT_A] * 5, prefix="a", author="bot")
        + build_corpus_posts(*[TEXT_B] * 3, prefix="b", author=None)
        + build_corpus_posts(TEXT_B, TEXT_C, TEXT_C)
    )
    rows = rank_posts().clusters
    assert [(row.authors, row.single_author) for row in rows] == [(1, True), (1, False), (2, False)]
    assert summarize_rows(rank_posts(min_authors=2)) == [(TEXT_C, 2)]
    assert rank_posts(min_authors=3).clusters == []


def test_invalid_minimums_are_rejected(create_ranker):
    rank_posts = create_ranker(build_corpus_posts(TEXT_A, TEXT_A, author=None))
    assert summarize_rows(rank_posts()) == [(TEXT_A, 2)]
    with pytest.raises(InputError, match="has an author"):
        rank_posts(min_authors=2)
    for parameter, value in [("min_words", -1), ("min_words", MAX_MIN_WORDS + 1), ("min_authors", 0)]:
        with pytest.raises(InputError, match=f"`{parameter}` must be"):
            rank_posts(**{parameter: value})
    assert MAX_MIN_WORDS == MAX_WORD_COUNT


def test_sample_is_decoded_and_document_stays_raw(create_ranker):
    text = "<p>&gt; Salt &amp; pepper <b>cost</b> more today</p>"
    [row] = create_ranker(build_corpus_posts(text, text))().clusters
    assert row.text == row.sample.decoded_text == "> Salt & pepper cost more today"
    assert row.sample.text == row.sample.document["text"] == text
