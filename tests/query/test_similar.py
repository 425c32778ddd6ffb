import base64
import random
from dataclasses import replace

import pytest
from elasticsearch.dsl import Search

from esdupe.engine import search_hits
from esdupe.errors import InputError
from esdupe.query import Filter, QueryClient, similar_query
from esdupe.query.similarity.verification import MAX_SCANNED_VARIANTS
from esdupe.text.comparing import compare
from tests.query.corpus import (
    FIELDS,
    add_alias,
    build_corpus_posts,
    create_index,
    generate_sentence,
    write_unenriched_posts,
)
from tests.support.drawing import draw_scene, encode_image
from tests.support.posts import EDITED_TEXT, ORIGINAL_TEXT

METHODS = ["near", "simhash", "mlt", "fuzzy"]


def get_texts(matches):
    return [hit.text for hit in matches.hits]


def test_near_is_verified_ranked_and_filtered(engine, index_name):
    distant_text = EDITED_TEXT.replace("starý", "nový").replace("řeku", "potok")
    index = create_index(
        engine,
        index_name,
        build_corpus_posts(
            distant_text,
            EDITED_TEXT,
            ORIGINAL_TEXT,
            f"RT @ucet: {ORIGINAL_TEXT}",
            ORIGINAL_TEXT[:45],
            generate_sentence(1),
        ),
    )
    matches = index.similar(ORIGINAL_TEXT)
    assert [hit.id for hit in matches.hits] == ["2", "3", "1", "0"]
    assert [hit.score for hit in matches.hits] == [
        compare(ORIGINAL_TEXT, text).similarity for text in get_texts(matches)
    ]
    assert (matches.total, matches.complete) == (4, True)
    assert [hit.id for hit in index.similar(ORIGINAL_TEXT, threshold=0.9).hits] == ["2", "3", "1"]
    assert [hit.id for hit in index.similar(ORIGINAL_TEXT, size=3).hits] == ["2", "3", "1"]
    assert [hit.id for hit in index.similar(id="2", where=Filter(text="středy")).hits] == ["1", "0"]
    assert [hit.id for hit in index.similar(id="2", size=1).hits] == ["3"]
    assert [(hit.id, hit.copies) for hit in index.similar(ORIGINAL_TEXT, distinct=True).hits] == [
        ("2", 2),
        ("1", 1),
        ("0", 1),
    ]


def test_near_below_index_threshold_equals_brute_force(engine, index_name):
    words, texts = generate_sentence(1, 20).split(), []
    for seed in range(60):
        rng, other_words = random.Random(seed), generate_sentence(100 + seed, 20).split()
        texts.append(" ".join(rng.choice(pair) for pair in zip(words, other_words, strict=True)))
    index, query_text = create_index(engine, index_name, build_corpus_posts(*texts)), " ".join(words)
    expected = {text for text in texts if compare(query_text, text).similarity >= 0.4}
    assert 30 < len(expected) < 60
    assert set(get_texts(index.similar(query_text, threshold=0.4, size=100))) == expected


def test_variant_limit_ignores_copies_and_is_reported(engine, index_name):
    numbered_texts = [f"{generate_sentence(2)} #x{number}" for number in range(300)]
    index = create_index(
        engine, index_name, build_corpus_posts(*[ORIGINAL_TEXT] * 600, EDITED_TEXT, *numbered_texts)
    )
    matches = index.similar(ORIGINAL_TEXT, distinct=True)
    assert (get_texts(matches), matches.total, matches.complete) == ([ORIGINAL_TEXT, EDITED_TEXT], 601, True)
    limited_matches = index.similar(numbered_texts[299])
    assert (limited_matches.hits[0].text, limited_matches.complete) == (numbered_texts[299], False)
    assert "200" in limited_matches.note
    assert index.similar(numbered_texts[299], size=100).total == 300


@pytest.mark.parametrize("threshold", [0.8, 0.95])
def test_scores_of_many_variants_equal_compare(engine, index_name, threshold):
    tagged_texts = [
        f"{text} #{'abcdefghijklmnopqrstuvwxyz'[number] * 4}"
        for number in range(25)
        for text in (ORIGINAL_TEXT, EDITED_TEXT)
    ]
    texts = [ORIGINAL_TEXT, *tagged_texts, *tagged_texts[:9], f"{tagged_texts[0]}…", generate_sentence(1)]
    index = create_index(engine, index_name, build_corpus_posts(*texts))
    scores = {str(row): compare(ORIGINAL_TEXT, text).similarity for row, text in enumerate(texts)}
    expected = {id: score for id, score in scores.items() if score >= threshold}
    matches = index.similar(ORIGINAL_TEXT, size=100, threshold=threshold)
    assert {hit.id: hit.score for hit in matches.hits} == expected
    assert (
        index.similar(ORIGINAL_TEXT, size=1, threshold=threshold).total
        == len(expected)
        > MAX_SCANNED_VARIANTS
    )


def test_simhash_with_large_radius_finds_every_one_word_edit(engine, index_name):
    words = ORIGINAL_TEXT.split()
    texts = [" ".join([*words[:row], "výjimka", *words[row + 1 :]]) for row in range(len(words))]
    index = create_index(engine, index_name, build_corpus_posts(*texts))
    assert sorted(get_texts(index.similar(ORIGINAL_TEXT, method="simhash", radius=24))) == sorted(texts)


def test_more_like_this_in_three_documents_behind_an_alias(engine, index_name):
    create_index(
        engine,
        f"{index_name}-1",
        build_corpus_posts(EDITED_TEXT, generate_sentence(1), generate_sentence(2)),
        shards=5,
    )
    add_alias(engine, f"{index_name}-1", index_name)
    assert get_texts(QueryClient(engine, index_name).similar(ORIGINAL_TEXT, method="mlt")) == [EDITED_TEXT]


def test_fuzzy_ranks_exact_word_first(engine, index_name):
    index = create_index(
        engine, index_name, build_corpus_posts("mast", "mosty", "most", "most", "most", "hrad"), shards=5
    )
    matches = index.similar("most", method="fuzzy", distinct=True)
    assert (matches.hits[0].text, matches.hits[0].score) == ("most", 1)
    assert sorted(get_texts(matches)) == ["mast", "most", "mosty"]


@pytest.mark.parametrize("method", METHODS)
def test_diacritics_case_and_syntax_do_not_matter(engine, index_name, method):
    index = create_index(engine, index_name, build_corpus_posts("Dážď v Košiciach", ORIGINAL_TEXT))
    assert get_texts(index.similar("dazd v kosiciach", method=method)) == ["Dážď v Košiciach"]
    assert get_texts(index.similar('(DAZD) "v kosiciach*', method=method)) == ["Dážď v Košiciach"]
    assert index.similar("!!!", method=method).hits == []
    user_search = Search().query(similar_query("dazd v kosiciach", method)).exclude("term", author="nikdo")
    assert [hit.id for hit in engine.run(search_hits(index_name, user_search.to_dict()))] == ["0"]


def test_fuzzy_with_long_texts(engine, index_name):
    chinese_text = "".join(map(chr, range(0x4E00, 0x4E00 + 1000)))
    index = create_index(
        engine, index_name, build_corpus_posts(chinese_text[:50], "щ" * 300, generate_sentence(1, 100))
    )
    with pytest.raises(InputError, match="up to 100 distinct words"):
        index.similar(chinese_text, method="fuzzy")
    for text in (chinese_text[:50] * 20, "щ" * 300, generate_sentence(1, 100)):
        assert index.similar(text, method="fuzzy").total == 1


@pytest.mark.parametrize("rerank", ["levenshtein", "ncd"])
def test_reranking_depends_on_word_order(engine, index_name, rerank):
    words = ORIGINAL_TEXT.split()
    index = create_index(engine, index_name, build_corpus_posts(" ".join(words[::-1]), ORIGINAL_TEXT + "u"))
    assert index.similar(ORIGINAL_TEXT, method="fuzzy", size=1).hits[0].id == "0"
    assert index.similar(ORIGINAL_TEXT, method="fuzzy", size=1, rerank=rerank).hits[0].id == "1"


def test_limits_and_invalid_arguments_are_reported(engine, index_name):
    index = create_index(engine, index_name, build_corpus_posts(ORIGINAL_TEXT))
    matches = index.similar(ORIGINAL_TEXT, method="simhash", radius=12)
    assert (matches.total, matches.complete) == (1, False)
    assert "within 7 bits" in matches.note
    with pytest.raises(InputError, match="no post with the id 'nic'"):
        index.similar(id="nic")
    with pytest.raises(InputError, match=r"`fields\.image`"):
        index.similar_images(encode_image(draw_scene(1)))


def test_similar_images_and_image_clusters(engine, index_name):
    def encode_base64(image):
        return base64.b64encode(encode_image(image)).decode()

    images = [
        encode_base64(draw_scene(1)),
        [encode_base64(draw_scene(2)), encode_base64(draw_scene(1).resize((320, 240)))],
        encode_base64(draw_scene(3)),
    ]
    posts = [
        post | {"image": image}
        for post, image in zip(build_corpus_posts(ORIGINAL_TEXT, "", "jiný"), images, strict=True)
    ]
    index = create_index(engine, index_name, posts, fields=replace(FIELDS, image="image"))
    assert [hit.id for hit in index.similar_images(encode_image(draw_scene(1))).hits] == ["0", "1"]
    assert [
        hit.id for hit in index.similar_images(encode_image(draw_scene(2), "PNG"), distinct=True).hits
    ] == ["1"]
    [row] = index.most_shared(by="image").clusters
    assert (row.count, row.text) == (2, ORIGINAL_TEXT)
    assert index.cluster(row.cluster, by="image").other_posts == 1


def test_image_is_found_in_many_albums(engine, index_name):
    query_image, *other_images = (
        base64.b64encode(encode_image(draw_scene(seed))).decode() for seed in range(MAX_SCANNED_VARIANTS + 4)
    )
    posts = [
        post | {"image": [other_images[int(post["id"])], query_image]}
        for post in build_corpus_posts(*[ORIGINAL_TEXT] * len(other_images))
    ]
    index = create_index(engine, index_name, posts, fields=replace(FIELDS, image="image"))
    assert index.similar_images(encode_image(draw_scene(0))).total == len(other_images)


def test_collapsing_keeps_the_sort_and_every_unenriched_post(engine, index_name):
    index = create_index(
        engine, index_name, build_corpus_posts("starý most", "nový most", *[ORIGINAL_TEXT] * 30, "hrad")
    )
    write_unenriched_posts(
        engine, index_name, [{"id": name, "text": "most", "author": name} for name in "ab"]
    )
    search = Search().query("match", text="most").sort("-dupe.time", "author")
    matches = index.collapsed(search, size=5)
    assert [(hit.id, hit.copies) for hit in matches.hits] == [
        ("31", 30),
        ("1", 1),
        ("0", 1),
        ("a", 1),
        ("b", 1),
    ]
    assert matches.total == 34


def test_compare_marks_differing_words():
    retweet = f"RT @ucet: {EDITED_TEXT.upper()} https://example.org/a"
    comparison = compare(ORIGINAL_TEXT, retweet)
    assert (comparison.only_a, comparison.only_b, comparison.near_duplicates) == (
        ["pondeli"],
        ["stredy"],
        True,
    )
    assert "".join(span.text for span in comparison.spans_b) == retweet
    assert [span.text for span in comparison.spans_b if span.differs] == ["STŘEDY", "https://example.org/a"]
    same_link = compare(retweet, f"{EDITED_TEXT} http://www.example.org/a?utm_source=x")
    assert not any(span.differs for span in same_link.spans_a + same_link.spans_b)
    assert [span.text for span in compare("東京の空", "東京の海").spans_a if span.differs] == ["空"]
    assert compare("kitten", "sitting").levenshtein == 3
    assert compare("a b", "B, a").same_key
    assert not compare("", "").near_duplicates
