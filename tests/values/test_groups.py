import random
import string
import subprocess
import sys
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from esdupe.errors import InputError
from esdupe.text.distances import levenshtein
from esdupe.values import ValueCount, ValueGroup, group_values

METHODS = ["fingerprint", "ngram", "levenshtein", "ncd"]


def group_spellings(*arguments, **options):
    return [{entry.value for entry in group.values} for group in group_values(*arguments, **options)]


@pytest.mark.parametrize("method", METHODS)
def test_groups_are_sorted_by_count_and_suggest_most_frequent_spelling(method):
    counts = {"BRNO": 1, "Brno": 2, "Plzeň": 7, "plzen.": 3, "Ostrava": 50}
    assert group_values(counts, method) == [
        ValueGroup("Plzeň", 10, [ValueCount("Plzeň", 7), ValueCount("plzen.", 3)]),
        ValueGroup("Brno", 3, [ValueCount("Brno", 2), ValueCount("BRNO", 1)]),
    ]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("values", [[], ["", " ", "-", "???", "🎉"], ["Brno", "Brno"], ["山西", "陕西"]])
def test_values_without_variants_form_no_groups(method, values):
    assert group_values(values, method) == []


@pytest.mark.parametrize(
    ("method", "options", "values"),
    [
        ("fingerprint", {}, {"Hradec Králové", "Kralove, Hradec"}),
        ("ngram", {}, {"Moto Sport", "Motosport"}),
        ("ngram", {"n": 1}, {"Krzysztof", "Kryzysztof", "Krzystof"}),
        ("levenshtein", {}, {"Zlín", "Zlim"}),
        ("levenshtein", {}, {"Bratislava", "Bartislava"}),
        ("levenshtein", {"radius": 1}, {"Aš", "Až"}),
        ("levenshtein", {"radius": 3.0}, {"Pardubice", "Pardub"}),
        ("ncd", {}, {"Praha", "Prahy"}),
        ("ncd", {}, {"北京大学", "北京大學"}),
        ("ncd", {"radius": 0.5}, {"Pekárna U Mostu", "U Mostu, pekárna s.r.o."}),
    ],
)
def test_method_groups_its_type_of_variant(method, options, values):
    assert group_spellings([*values, "Olomouc", "Cheb"], method, **options) == [values]


def test_suggestion_ties_are_broken_by_similarity_and_formatting():
    assert group_values(["PLZEŇ", "plzeň", "Plzen", " Plzeň", "Plzeň"])[0].suggested == "Plzeň"
    assert group_values(["Astrava", "Ostrava", "Ostrawa"], "levenshtein")[0].suggested == "Ostrava"


def test_radius_is_capped_for_short_values():
    assert group_spellings(["a", "b", "ano", "ne", "kdo"], "levenshtein", radius=3) == []


def test_short_names_do_not_chain_into_one_group():
    names = ["".join(letters) for letters in product("abcd", repeat=5)]
    groups = group_values(names, "levenshtein", radius=1)
    assert sum(group.count for group in groups) == len(names)
    assert max(group.count for group in groups) < 40


def test_variant_joins_nearest_center():
    counts = {"Kostelec": 90, "Kostelany": 20, "Kostelan": 1, "Kostelek": 1}
    assert group_spellings(counts, "levenshtein") == [{"Kostelec", "Kostelek"}, {"Kostelany", "Kostelan"}]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text("abc", min_size=2, max_size=5), max_size=40))
def test_values_with_neighbors_are_grouped_within_two_edits_of_center(values):
    groups = group_spellings(values, "levenshtein", radius=1)
    values_with_neighbor = {a for a in values for b in values if levenshtein(a, b) == 1}
    assert sorted(value for group in groups for value in group) == sorted(values_with_neighbor)
    for group in groups:
        assert any(all(levenshtein(center, value) <= 2 for value in group) for center in group)


@pytest.mark.parametrize("method", METHODS)
@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.text("abÁ ", max_size=8), max_size=30))
def test_groups_are_independent_of_input_order(method, values):
    assert group_values(values, method) == group_values(reversed(values), method)


def test_ncd_blocking_finds_typos_among_many_names():
    rng = random.Random(3)
    names = ["".join(rng.choices(string.ascii_lowercase, k=14)) + " sro" for _ in range(1000)]
    expected = [{name, name[:index] + "0" + name[index + 1 :]} for index, name in enumerate(names[:14])]
    groups = group_spellings(set(names).union(*expected), "ncd")
    assert sorted(map(sorted, groups)) == sorted(map(sorted, expected))


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (["a"], {"method": "soundex"}, "choose from"),
        (["a"], {"radius": 2}, "no `radius`"),
        (["a"], {"method": "ncd", "radius": 2}, "less than 1"),
        (["a"], {"method": "levenshtein", "radius": 0.3}, "must be an integer"),
        (["a"], {"method": "ngram", "n": 0}, "at least 1"),
        (["a", None], {}, "NoneType"),
        ("Brno", {}, "one string"),
    ],
)
def test_invalid_arguments_are_rejected(values, options, message):
    with pytest.raises(InputError, match=message):
        group_values(values, **options)


def test_key_methods_do_not_import_numpy():
    program = "import sys, esdupe.values as v; v.group_values(['a', 'A']); sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
