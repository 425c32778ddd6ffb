import csv
import json
import os

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl.utils.escape import unescape

from esdupe.errors import InputError
from esdupe.files.writers.output import atomic_write, check_row_limit, write_table

LONG_ID = 1234567890123456789


def write_documents(path, documents):
    lines = (item if isinstance(item, bytes) else json.dumps(item).encode() for item in documents)
    with atomic_write(path) as temporary_path:
        write_table(lines, temporary_path, [], [], lambda: None)
    return path


def read_csv_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def read_xlsx_cells(path):
    return [row[0] for row in openpyxl.load_workbook(path).active.iter_rows(min_row=2)]


def test_csv_cells_and_headers_are_never_formulas(tmp_path):
    formulas = ["=1+1", "@ucet díky", "+420 1", "-2+3", " =1", "\t1", "＝1"]
    plain = ["Žďár", "-5", "a=b", 'two\r\nlines, "quoted"']
    path = write_documents(tmp_path / "a.csv", [{"=name": text} for text in formulas + plain])
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")
    assert [row["'=name"] for row in read_csv_rows(path)] == [f"'{text}" for text in formulas] + plain


def test_csv_numbers_keep_their_digits(tmp_path):
    path = write_documents(
        tmp_path / "a.csv", [b'{"a":%d,"b":-0.12345678901234567890123,"c":true}' % LONG_ID**2]
    )
    assert read_csv_rows(path) == [{"a": str(LONG_ID**2), "b": "-0.12345678901234567890123", "c": "true"}]


def test_lone_surrogate_is_replaced_and_numbers_keep_their_digits(tmp_path):
    path = write_documents(tmp_path / "a.csv", [rb'{"a":"x\ud83d","b":"\ude00\ud83d\ude00","c":1.10}'])
    assert read_csv_rows(path) == [{"a": "x\ufffd", "b": "\ufffd😀", "c": "1.10"}]


def test_xlsx_texts_stay_texts(tmp_path):
    texts = ["Žďár", "=1+1", "@ucet díky", "{=A1}", "007", "http://example.org", " a ", "bell\x07", "_x0041_"]
    texts += ["<r><t>x</t></r>", "<r>&</r>"]
    cells = read_xlsx_cells(write_documents(tmp_path / "a.xlsx", [{"text": text} for text in texts]))
    assert [(unescape(cell.value), cell.data_type) for cell in cells] == [(text, "s") for text in texts]


def test_xlsx_long_numbers_become_text(tmp_path):
    values = [LONG_ID, -LONG_ID, 10**15 - 1, 2.5, True]
    cells = read_xlsx_cells(write_documents(tmp_path / "a.xlsx", [{"a": value} for value in values]))
    assert [cell.value for cell in cells] == [str(LONG_ID), str(-LONG_ID), 10**15 - 1, 2.5, True]


@pytest.mark.parametrize("text", ["a" * 32_768, "😀" * 16_384], ids=["letters", "emoji"])
def test_xlsx_continues_long_text_in_further_columns(tmp_path, text):
    path = write_documents(tmp_path / "a.xlsx", [{"text": text[1:], "a": 1}, {"text": text, "a": 2}])
    assert list(openpyxl.load_workbook(path).active.values) == [
        ("text", "text (2)", "a"),
        (text[1:], None, 1),
        (text[1:], text[0], 2),
    ]


def test_xlsx_keeps_invalid_and_inexact_times_as_text(tmp_path):
    texts = ["2024-13-01T10:00:00Z", "0001-01-01T00:00:00+02:00", "2024-05-01T10:00:00.123456Z"]
    cells = read_xlsx_cells(write_documents(tmp_path / "a.xlsx", [{"time": text} for text in texts]))
    assert [cell.value for cell in cells] == texts


def test_xlsx_rejects_too_many_rows(tmp_path):
    check_row_limit(tmp_path / "a.xlsx", 2**20 - 1)
    with pytest.raises(InputError, match="xlsx holds 1,048,575 rows and this export has 1,048,576"):
        write_documents(tmp_path / "a.xlsx", [b"{}"] * 2**20)
    assert not os.listdir(tmp_path)


def test_parquet_types_fit_the_last_row_too(tmp_path, monkeypatch):
    monkeypatch.setattr("esdupe.files.writers.table.ROW_GROUP_BYTES", 2000)
    typical = {"long": 1, "real": 1, "mixed": 1, "inexact": 0.5, "flag": True, "tags": ["a"], "none": None}
    last = {"long": LONG_ID, "real": 1.5, "mixed": "number/a", "inexact": LONG_ID, "late": {"a": [{"b": 1}]}}
    path = write_documents(tmp_path / "a.parquet", [typical] * 20 + [last])
    table = pq.read_table(path)
    assert pq.ParquetFile(path).num_row_groups > 1
    assert table.schema.field("long").type == pa.int64()
    first, *_, final = table.to_pylist()
    assert first == typical | {"mixed": "1", "inexact": "0.5", "late.a": None}
    assert {name: value for name, value in final.items() if value is not None} == {
        "long": LONG_ID,
        "real": 1.5,
        "mixed": "number/a",
        "inexact": str(LONG_ID),
        "late.a": '[{"b":1}]',
    }


def test_object_keyed_by_data_stays_one_column(tmp_path):
    documents = [
        {"user": {"name": "a"}, "votes": {f"ucet_{number}": {"up": number}}} for number in range(1000)
    ]
    rows = read_csv_rows(write_documents(tmp_path / "a.csv", documents))
    assert list(rows[0]) == ["user.name", "votes"]
    assert [json.loads(row["votes"]) for row in rows] == [document["votes"] for document in documents]


def test_conflicting_names_lose_no_value(tmp_path):
    rows = read_csv_rows(write_documents(tmp_path / "a.csv", [{"a.b": 1, "a": {"b": 2}}, {"a": 3}]))
    assert rows == [{"a.b": "[1,2]", "a": ""}, {"a.b": "", "a": "3"}]


def test_too_many_columns_are_rejected(tmp_path):
    with pytest.raises(InputError, match="over 16,384 fields"):
        write_documents(tmp_path / "a.csv", [{f"f{number}": 1} for number in range(16_385)])


def test_replaced_file_keeps_its_mode_and_symlinks(tmp_path):
    target, link = tmp_path / "real.csv", tmp_path / "link.csv"
    target.touch(0o600)
    link.symlink_to(target)
    write_documents(link, [{"a": 1}])
    assert (read_csv_rows(target), target.stat().st_mode & 0o777, link.is_symlink()) == (
        [{"a": "1"}],
        0o600,
        True,
    )


def test_unwritable_path_is_named_in_the_error(tmp_path):
    (tmp_path / "directory.csv").mkdir()
    for path in (tmp_path / "directory.csv", tmp_path / "absent" / "a.csv"):
        with pytest.raises(InputError, match=f"cannot write {path}"):
            write_documents(path, [{"a": 1}])
