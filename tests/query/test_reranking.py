import time

import pytest
from rapidfuzz.distance import Levenshtein

from esdupe.query.similarity.reranking import estimate_edit_similarity
from tests.query.corpus import build_corpus_posts, create_index, generate_sentence


def replace_words(text, step):
    return " ".join("x" if n % step == 0 else word for n, word in enumerate(text.split()))


@pytest.mark.parametrize(("step", "tolerance"), [(500, 1e-9), (2, 0.02)])
def test_edit_similarity_of_long_texts_is_close_to_exact(step, tolerance):
    text = generate_sentence(1, 5000)
    edited_text = replace_words(text, step)
    expected = Levenshtein.normalized_similarity(text, edited_text)
    assert estimate_edit_similarity(text, edited_text) == pytest.approx(expected, abs=tolerance)


def test_reranking_of_long_posts_takes_little_cpu_time(engine, index_name):
    text = generate_sentence(1, 43_000)
    posts = build_corpus_posts(*(replace_words(text, step) for step in (30, 100, 5000)))
    index = create_index(engine, index_name, posts, shards=1)
    index.similar(text)  # loads the kernels
    start_time = time.thread_time()
    assert [hit.id for hit in index.similar(text, rerank="levenshtein").hits] == ["2", "1", "0"]
    assert time.thread_time() - start_time < 2
