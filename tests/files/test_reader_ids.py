import pytest

from tests.files.helpers import read_all, write_file


def test_equal_rows_get_distinct_ids_independent_of_file_name(tmp_path):
    first, second = (read_all(write_file(tmp_path / name, "text\na\na\n")).ids for name in ("a.csv", "b.csv"))
    assert first == second
    assert len(set(first)) == 2


def test_equal_posts_of_one_page_get_distinct_ids(tmp_path):
    assert len(set(read_all(write_file(tmp_path / "a.jsonl", [{"data": [{"text": "a"}] * 2}])).ids)) == 2


@pytest.mark.parametrize("id", ["1.43E+18", '"1,43E+18"', "1445436149049300000"])
def test_rounded_ids_overwrite_nothing(tmp_path, id):
    result = read_all(write_file(tmp_path / "a.csv", f"id,text\n{id},a\n{id},a\n{id},b\n"))
    assert len(set(result.ids)) == 3
    assert result.notices.count("rounded by a spreadsheet") == 1


def test_genuine_ids_that_look_rounded_are_kept(tmp_path):
    ids = ["1445436149049300000", "1445436149049307141", "12e34", "+420123"]
    assert read_all(write_file(tmp_path / "a.jsonl", [{"id": id, "text": "a"} for id in ids])).ids == ids


@pytest.mark.parametrize("id", ["7", "ž" * 256])
def test_repeated_id_gives_one_document_per_content(tmp_path, id):
    result = read_all(write_file(tmp_path / "a.jsonl", [{"id": id, "text": text} for text in "abab"]))
    assert result.ids[:2] == result.ids[2:]
    assert result.ids[0] == id != result.ids[1]
    assert len(result.ids[1].encode()) <= 512
    assert "a.jsonl:2: the id" in result.notices


def test_distinct_padded_ids_are_kept(tmp_path):
    ids = ["1799055000120000000", "1799055000130000000"]
    assert read_all(write_file(tmp_path / "a.jsonl", [{"id": id, "text": "a"} for id in ids])).ids == ids
