"""One post counts once, and two posts never overwrite each other."""

import json
import uuid
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import esdupe
from esdupe import Index
from tests.support.generator import generate_text
from tests.support.posts import (
    EDITED_TEXT,
    ORIGINAL_TEXT,
    UNRELATED_TEXT,
    fetch_sources,
    index_documents,
    write_jsonl,
)

# Files, and the ids and documents (without `dupe`) that version 0.1.0 stored for them.
RELEASED_FILES = json.loads((Path(__file__).parent / "data/released_ids.json").read_text())


def build_posts(numbers, with_details=True, with_ids=True):
    """Return unrelated posts, whose ids count from 1."""
    posts = []
    for id, number in enumerate(numbers, 1):
        details = {"author": f"user{number}", "created_at": 1799055001 + number} if with_details else {}
        posts.append(({"id": id} if with_ids else {}) | {"text": generate_text(number)} | details)
    return posts


def write_files(directory, *post_lists):
    return [write_jsonl(directory / f"{number}.jsonl", posts) for number, posts in enumerate(post_lists)]


def fetch_texts(index):
    return sorted(source["text"] for source in fetch_sources(index.engine, index.name).values())


def test_repeated_id_with_other_counts_is_one_post(index, tmp_path):
    paths = write_files(tmp_path, [{"id": 1, "text": ORIGINAL_TEXT, "likes": likes} for likes in (1, 5)])
    index.ingest_files(paths)
    assert [source["likes"] for source in fetch_sources(index.engine, index.name).values()] == [5]
    ranking = esdupe.rank_files(paths, min_count=1, engagement="likes")
    assert (ranking.total, ranking.clusters[0].count, ranking.clusters[0].engagement) == (1, 1, 5)


@pytest.mark.parametrize("with_details", [True, False])
@pytest.mark.parametrize("is_one_run", [True, False])
def test_files_numbered_from_one_keep_all_posts(index, tmp_path, with_details, is_one_run):
    first, second = build_posts(range(100), with_details), build_posts(range(100, 200), with_details)
    paths = write_files(tmp_path, first, second)
    for run_paths in [paths] if is_one_run else [paths[:1], paths[1:]]:
        index.ingest_files(run_paths)
    assert fetch_texts(index) == sorted(post["text"] for post in first + second)
    assert index.ingest_files(paths[::-1]).unchanged == esdupe.rank_files(paths).total == 200
    assert index.ingest(second[:1]).created == 0
    assert fetch_texts(index) == sorted(post["text"] for post in first + second)


def test_edits_replace_posts_of_both_numbered_files(index):
    first, second = build_posts(range(5)), build_posts(range(5, 10))
    index.ingest(first)
    index.ingest(second)
    for posts in (first, second):
        report = index.ingest([post | {"text": "[removed]"} for post in posts])
        assert (report.created, report.updated) == (0, 5)
    assert fetch_texts(index) == ["[removed]"] * 10


def test_similar_texts_are_edits_without_author_and_time(index):
    posts = build_posts(range(5), with_details=False)
    index.ingest(posts)
    assert index.ingest([post | {"text": post["text"] + " (updated)"} for post in posts]).updated == 5


def test_one_text_from_other_authors_is_other_posts(index):
    for prefix in "ab":
        index.ingest([{"id": id, "text": ORIGINAL_TEXT, "author": f"{prefix}{id}"} for id in range(3)])
    assert len(fetch_texts(index)) == 6


def test_list_with_repeated_ids_behaves_as_file(index):
    posts = build_posts(range(50), with_details=False) + build_posts(range(50, 100), with_details=False)
    assert index.ingest(posts).created == len(fetch_texts(index)) == 100
    assert index.ingest(posts).unchanged == 100
    assert index.ingest(posts[::-1]).unchanged == len(fetch_texts(index)) == 100


def test_stream_keeps_posts_of_other_authors(index):
    posts = build_posts(range(5)) + build_posts(range(5, 10))
    assert index.ingest(iter(posts)).created == index.ingest(iter(posts)).unchanged == 10


def test_only_explicit_id_replaces_another_post(index):
    first, second, third = (build_posts([number])[0] for number in range(3))
    assert index.add(first).id == "1" != index.add(second).id
    assert index.add(third, id="1").id == "1"
    assert fetch_texts(index) == sorted([second["text"], third["text"]])


def test_library_ids_that_end_in_zeros_are_kept(index):
    ids = ["1799055000120000000", "1799055000130000000"]
    index.ingest([{"id": int(id), "text": ORIGINAL_TEXT} for id in ids * 2])
    assert sorted(fetch_sources(index.engine, index.name)) == ids


@pytest.mark.parametrize("with_details", [True, False])
def test_export_without_ids_adds_only_its_new_row(index, tmp_path, with_details):
    new_post, *posts = build_posts([0, 1, 1, *range(2, 100)], with_details, with_ids=False)
    later_posts = [post | {"likes": 7} for post in posts] if with_details else posts
    paths = write_files(tmp_path, posts, [new_post, *later_posts])
    assert [index.ingest_files([path]).created for path in paths] == [100, 1]
    ranking = esdupe.rank_files(paths)
    assert (ranking.total, [row.count for row in ranking.clusters]) == (101, [2])


def test_isolated_equal_rows_of_several_files_are_separate_shares(index, tmp_path):
    paths = write_files(tmp_path, *([{"text": ORIGINAL_TEXT}, {"text": name}] for name in "abc"))
    assert index.ingest_files(paths).created == index.ingest_files(paths[::-1]).unchanged == 6
    assert [row.count for row in esdupe.rank_files(paths).clusters] == [3]


def load_released_documents(index, name):
    index_documents(index.engine, index.name, RELEASED_FILES[name]["documents"])


@pytest.mark.parametrize("name", RELEASED_FILES)
def test_file_stored_by_released_version_adds_nothing(index, tmp_path, name):
    load_released_documents(index, name)
    (tmp_path / name).write_text(RELEASED_FILES[name]["content"])
    assert index.ingest_files([tmp_path / name]).created == 0
    assert fetch_sources(index.engine, index.name).keys() == RELEASED_FILES[name]["documents"].keys()


def test_file_stored_by_released_version_adds_only_its_new_row(index, tmp_path):
    load_released_documents(index, "lines.txt")
    (tmp_path / "lines.txt").write_text("A new line\n" + RELEASED_FILES["lines.txt"]["content"])
    assert [index.ingest_files([tmp_path / "lines.txt"]).created for _ in range(2)] == [1, 0]


@st.composite
def draw_exports(draw):
    """Draw files whose few ids, texts, authors and times collide in every combination."""
    columns = {
        "id": st.sampled_from([None, 1, 2, 3]),
        "text": st.sampled_from([ORIGINAL_TEXT, EDITED_TEXT, UNRELATED_TEXT, "Roads are icy this morning"]),
        "likes": st.integers(0, 1),
    }
    if draw(st.booleans()):
        columns |= {"author": st.sampled_from("ab"), "created_at": st.sampled_from([1799055001, 1799055002])}
    return draw(
        st.lists(st.lists(st.fixed_dictionaries(columns), min_size=1, max_size=6), min_size=1, max_size=3)
    )


@settings(max_examples=20, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(draw_exports())
def test_file_ranking_equals_index_ranking(engine, index_name, tmp_path, exports):
    def summarize_ranking(ranking):
        return ranking.total, sorted((row.count, row.authors, row.engagement) for row in ranking.clusters)

    paths = write_files(tmp_path, *exports)
    index = Index(engine, f"{index_name}-{uuid.uuid4().hex[:8]}")
    index.ingest_files(paths)
    expected = summarize_ranking(index.most_shared(min_count=1, engagement="likes"))
    assert summarize_ranking(esdupe.rank_files(paths, min_count=1, engagement="likes")) == expected
    assert index.ingest_files(paths[-1:]).created == 0
