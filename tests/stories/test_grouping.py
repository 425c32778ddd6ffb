from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import esdupe
from esdupe.clusters import stories
from esdupe.clusters.average_linkage import SparseRows, group_by_average_linkage
from esdupe.clusters.stories import group_stories
from esdupe.errors import InputError
from tests.stories.corpus import generate_wording

BRIDGE = "The city closes the old bridge on Monday for repairs"
REWORDED_BRIDGE = "Repairs will close old city bridge from Monday"
BUDGET = "Parliament approved the budget after a long night"


def group_by_brute_force(matrix, min_similarity):
    similarities, groups = matrix @ matrix.T, [[row] for row in range(len(matrix))]
    while len(groups) > 1:
        best, a, b = max((similarities[np.ix_(a, b)].mean(), a, b) for a, b in combinations(groups, 2))
        if best < min_similarity:
            break
        groups.remove(b)
        a += b
    return [min(group) for row in range(len(matrix)) for group in groups if row in group]


def convert_to_sparse_rows(matrix):
    rows, columns = map(np.ascontiguousarray, matrix.nonzero())
    return SparseRows.from_entries(rows, columns, matrix[rows, columns], len(matrix))


@settings(deadline=None, max_examples=100)
@given(st.integers(1, 20), st.integers(1, 12), st.floats(0.05, 0.9), st.integers(0, 2**32))
def test_average_linkage_equals_brute_force(row_count, column_count, min_similarity, seed):
    random = np.random.default_rng(seed)
    matrix = random.random((row_count, column_count)) * (random.random((row_count, column_count)) < 0.35)
    labels = group_by_average_linkage(convert_to_sparse_rows(matrix), min_similarity)
    assert labels == group_by_brute_force(matrix, min_similarity)


def test_average_linkage_terminates_when_all_similarities_are_equal():
    matrix = np.hstack([np.full((300, 1), 0.7), 0.3 * np.eye(300)])
    assert group_by_average_linkage(convert_to_sparse_rows(matrix), 0.4) == [0] * 300


@pytest.mark.parametrize(
    "texts",
    [
        [BRIDGE, REWORDED_BRIDGE, BUDGET],
        [
            "Vláda schválila zvýšení důchodů od ledna",
            "Lednové zvýšení důchodu vláda dnes schválí",
            "Hokejisté prohráli se Švédskem po nájezdech",
        ],
        [
            "Правительство повысило пенсии военным с января",
            "Повышение военных пенсий в январе одобрено правительством",
            "Хоккеисты проиграли шведам по буллитам",
        ],
        ["市政府宣布下周一关闭老桥进行维修", "老桥下周一关闭，市政府表示将维修", "国家足球队昨晚赢得了比赛"],
    ],
)
def test_rewordings_share_a_story_but_not_a_cluster(texts):
    first, second, third = esdupe.cluster(texts)
    assert first != second
    assert group_stories(texts) == [first, first, third]


def test_small_input_is_grouped_by_its_uncommon_words():
    assert len(set(group_stories([generate_wording(0, wording) for wording in range(10)]))) == 1
    texts = ["This is one of the best cakes in the world", "This is one of the worst storms in the north"]
    assert len(set(group_stories(texts))) == 2


def test_copies_do_not_change_the_other_stories():
    story_ids = group_stories([BRIDGE, REWORDED_BRIDGE, BUDGET, *[f"RT @city: {BRIDGE}"] * 500])
    assert story_ids[:3] == group_stories([BRIDGE, REWORDED_BRIDGE, BUDGET])
    assert set(story_ids[3:]) == {story_ids[0]}


def test_texts_without_words_have_separate_stories():
    texts = ["", None, float("nan"), "https://example.org/a", "https://example.org/b", "😀", "[deleted]"]
    assert len(set(group_stories(texts))) == len(texts)
    assert group_stories([]) == []


def test_table_input_is_grouped_by_its_text_column():
    texts = [BRIDGE, REWORDED_BRIDGE, BUDGET]
    assert group_stories(pd.DataFrame({"id": [1, 2, 3], "text": texts})) == group_stories(iter(texts))


def test_invalid_input_is_refused(monkeypatch):
    with pytest.raises(InputError, match="not one string"):
        group_stories(BRIDGE)
    monkeypatch.setattr(stories, "MAX_STORY_CLUSTERS", 2)
    with pytest.raises(InputError, match="3 clusters, and at most 2"):
        group_stories([BRIDGE, REWORDED_BRIDGE, BUDGET])
