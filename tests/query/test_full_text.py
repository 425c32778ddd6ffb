import pytest

from esdupe.engine import Request, path
from esdupe.query import Filter
from esdupe.schema.dupe import load_dupe_mapping
from tests.query.corpus import build_corpus_posts, create_index

TEXTS = [
    "Děkuju, Andrej Novák přijde zítra",
    "Novák a Andrej nepřijdou",
    "市政府将从周一起关闭旧桥",
    "เมืองจะปิดสะพาน ตั้งแต่วันจันทร์",
]


@pytest.fixture
def index(engine, index_name):
    return create_index(engine, index_name, build_corpus_posts(*TEXTS), shards=1)


def search_ids(engine, index_name, query):
    hits = engine.send(Request("POST", path(index_name, "_search"), {"query": query}))["hits"]["hits"]
    return "".join(sorted(hit["_id"] for hit in hits))


def test_query_over_all_fields_matches_no_word_through_dupe(engine, index_name, index):
    for word in ("dekuju", "zitr*", "andrej", "桥", "市政府", "เมืองจะปิดสะพาน"):
        in_dupe = {"simple_query_string": {"query": word, "fields": ["dupe.*"], "lenient": True}}
        assert search_ids(engine, index_name, in_dupe) == ""
    assert search_ids(engine, index_name, {"simple_query_string": {"query": "dekuju"}}) == ""
    assert search_ids(engine, index_name, {"simple_query_string": {"query": "děkuju"}}) == "0"


def test_search_ignores_diacritics_with_and_without_operators(engine, index_name, index):
    layout = index.layout()
    for text, syntax, expected in [
        ("dekuju novak", False, "0"),
        ("旧桥", False, "2"),
        ("ตั้งแต่วันจันทร์", False, "3"),
        ('"andrej novak"', True, "0"),
        ('"dekuju novak"~1', True, "0"),
        ("novak -dekuju", True, "1"),
        ("novak AND NOT (zitra OR vcera)", True, "1"),
        ("+novak +(zitra^2 || vcera)", True, "0"),
        ("dekuju OR neprijdou", True, "01"),
        ("zitr*", True, "0"),
        ("„andrej novak“", True, "0"),
        ("text:dekuju OR text:(neprijdou)", True, "01"),
        ("neprijdu~1", True, "1"),
        ("旧桥", True, "2"),
        ("author:ucet_1 novak", True, "1"),
        ("author:(novak OR ucet_2)", True, "2"),
        ('author:"ucet_0" OR id:[2 TO 3]', True, "023"),
        ("*", True, "0123"),
    ]:
        query = Filter(text=text, syntax=syntax).to_query(layout)
        assert (text, search_ids(engine, index_name, query)) == (text, expected)


def test_hashtag_matches_only_posts_with_that_hashtag(engine, index_name):
    texts = ["Jdeme spolu", "Volte #SPOLU!", "#Spolu_dál a #Piráti", "#spolupráce s Piráti"]
    layout = create_index(engine, index_name, build_corpus_posts(*texts), shards=1).layout()
    for text, syntax, expected in [
        ("spolu", False, "012"),
        ("#spolu", False, "1"),
        ("#pirati #spolu_dal", False, "2"),
        ("#spolu", True, "1"),
        ('"#spolu" OR #pirati', True, "12"),
        ("pirati -#piráti", True, "3"),
        ("#spolu*", True, "123"),
        ("#spolu_d?l", True, "2"),
    ]:
        query = Filter(text=text, syntax=syntax).to_query(layout)
        assert (text, search_ids(engine, index_name, query)) == (text, expected)


def test_mlt_and_fuzzy_find_ideographs(index):
    for method in ("mlt", "fuzzy"):
        assert [hit.id for hit in index.similar("周一起关闭旧桥", method=method).hits] == ["2"]


def test_mapping_can_be_put_onto_format_1_index(engine, index_name):
    mapping = load_dupe_mapping()
    properties = mapping["properties"]["dupe"]["properties"]
    del properties["tokens"], properties["words"]
    properties["text"] = {"type": "text", "analyzer": "standard", "index_options": "freqs"}
    engine.send(Request("PUT", path(index_name), {"mappings": mapping}))
    assert engine.send(Request("PUT", path(index_name, "_mapping"), load_dupe_mapping()))["acknowledged"]
