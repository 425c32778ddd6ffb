import pytest

from esdupe.engine import Request, path
from esdupe.errors import EsdupeError, InputError
from esdupe.values import sources
from esdupe.values.sources import count_in_index

KEYWORD = {"type": "keyword"}
TEXT = {"type": "text"}
TEXT_WITH_KEYWORD = TEXT | {"fields": {"keyword": KEYWORD}}


@pytest.fixture
def index_factory(engine, index_name):
    def create_index(mapping, towns, suffix=""):
        name = index_name + suffix
        body = {"settings": {"number_of_shards": 2}, "mappings": {"properties": mapping}}
        engine.send(Request("PUT", path(name), body))
        for town in towns:
            engine.send(Request("POST", path(name, "_doc"), {"town": town}))
        engine.send(Request("POST", path(name, "_refresh")))
        return name

    return create_index


@pytest.mark.parametrize("mapping", [KEYWORD, TEXT_WITH_KEYWORD, TEXT_WITH_KEYWORD | {"fielddata": True}])
def test_untokenized_values_are_counted_across_pages(engine, index_factory, monkeypatch, mapping):
    monkeypatch.setattr(sources, "_PAGE_SIZE", 2)
    index = index_factory({"town": mapping}, ["Aš", "Nový Bor", ["Aš", "北京"], None, "nový bor"])
    assert engine.run(count_in_index(index, "town")) == {"Aš": 2, "Nový Bor": 1, "nový bor": 1, "北京": 1}


def test_query_limits_the_documents(engine, index_factory):
    index = index_factory({"town": KEYWORD}, ["Aš", "Brno"])
    assert engine.run(count_in_index(index, "town", {"term": {"town": "Aš"}})) == {"Aš": 1}
    assert engine.run(count_in_index(index, "town", {"match_none": {}})) == {}


def test_index_without_the_field_adds_nothing(engine, index_factory, index_name):
    index_factory({"town": TEXT_WITH_KEYWORD}, ["Aš"], "-1")
    index_factory({}, [], "-2")
    assert engine.run(count_in_index(f"{index_name}-*", "town")) == {"Aš": 1}


def test_index_without_keyword_subfield_is_rejected(engine, index_factory, index_name):
    index_factory({"town": TEXT_WITH_KEYWORD}, ["Aš"], "-1")
    index_factory({"town": TEXT}, ["Brno"], "-2")
    with pytest.raises(InputError, match="cannot be counted"):
        engine.run(count_in_index(f"{index_name}-*", "town"))


@pytest.mark.parametrize("mapping", [TEXT, {"type": "long"}, KEYWORD | {"doc_values": False}])
def test_uncountable_field_is_rejected(engine, index_factory, mapping):
    with pytest.raises(InputError, match=r"'town'.*cannot be counted"):
        engine.run(count_in_index(index_factory({"town": mapping}, []), "town"))


def test_unknown_field_is_rejected(engine, index_factory):
    with pytest.raises(InputError, match="no field 'city'"):
        engine.run(count_in_index(index_factory({"town": KEYWORD}, []), "city"))


@pytest.mark.parametrize("suffix", ["", "*"])
def test_unknown_index_is_rejected(engine, index_name, suffix):
    with pytest.raises(EsdupeError, match=index_name):
        engine.run(count_in_index(index_name + suffix, "town"))


def test_too_many_values_are_rejected_after_the_first_page(engine, index_factory, monkeypatch):
    monkeypatch.setattr(sources, "_PAGE_SIZE", 1)
    monkeypatch.setattr(sources, "MAX_DISTINCT_VALUES", 2)
    plan = count_in_index(index_factory({"town": KEYWORD}, ["Aš", "Brno", "Cheb"]), "town")
    first_page_request = plan.send(engine.send(next(plan)))
    with pytest.raises(InputError, match="more than 2 distinct"):
        plan.send(engine.send(first_page_request))
