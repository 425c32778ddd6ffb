import csv
import io
import zipfile
from datetime import datetime

import openpyxl
import pyarrow
import pytest
from pyarrow import parquet

from esdupe.config import Fields
from esdupe.errors import InputError
from tests.files.helpers import read_all, write_file

HEADER = ["ID", "Datum", "Autor", "Obsah"]
ROWS = [
    ["1445436149049307141", "4. 1. 2027 9:30", "ucet_1", 'Příliš žluťoučký kůň; úpěl "ďábelské"\nódy, že'],
    ["007", "4. 1. 2027 9:31", "ucet_2", "Dážď v Košiciach, ľudia čakajú na lepšie počasie"],
]
POSTS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
TITLE_ROWS = [["Report:", "Zmínky"], ["Od:", "1. 1. 2027"], []]


def build_csv(rows=(HEADER, *ROWS), **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **dialect).writerows(rows)
    return buffer.getvalue()


def build_xlsx(**sheets):
    workbook, buffer = openpyxl.Workbook(write_only=True), io.BytesIO()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(buffer)
    return buffer.getvalue()


@pytest.mark.parametrize("name", ["posts.csv", "posts.txt"])
@pytest.mark.parametrize(
    "content",
    [
        build_csv(),
        build_csv(lineterminator="\r", quoting=csv.QUOTE_ALL),
        build_csv(delimiter="|").encode("utf-8-sig"),
        build_csv(delimiter="\t").encode("utf-16"),
        build_csv([*TITLE_ROWS, HEADER, *ROWS], delimiter=";").encode("cp1250"),
        "sep=;\r\n" + build_csv(delimiter=";"),
        build_csv([HEADER, [], ROWS[0], ["", "", "", ""], HEADER, ROWS[1], ["Celkem", "", "2", ""]]),
        build_csv([["", *row, ""] for row in (HEADER, *ROWS)]),
        build_xlsx(posts=[*TITLE_ROWS, HEADER, ROWS[0], [], ROWS[1], ["Total"]]),
        build_xlsx(summary=[["Datum", "Počet"], ["4. 1. 2027", 2]], posts=[HEADER, *ROWS]),
    ],
    ids=lambda content: "",
)
def test_table_variants_give_the_same_posts(tmp_path, name, content):
    result = read_all(write_file(tmp_path / name, content))
    assert (result.documents, result.failures) == (POSTS, [])
    assert (result.ids, result.times) == (["1445436149049307141", "007"], [1799055000000, 1799055060000])


def test_skipped_rows_are_reported(tmp_path):
    notices = read_all(
        write_file(tmp_path / "a.csv", build_csv([*TITLE_ROWS, HEADER, *ROWS, ["Total", "", "", ""]]))
    ).notices
    assert "header is in row 4" in notices
    assert ":8: skipped a row of totals" in notices


def test_repeated_and_empty_names_lose_no_cell(tmp_path):
    (document,) = read_all(write_file(tmp_path / "a.csv", ",text,text,text_3,note\n0,a,b,c,\n")).documents
    assert document == {"column_1": "0", "text": "a", "text_3_": "b", "text_3": "c", "note": ""}


def test_common_field_name_as_value_is_not_a_header(tmp_path):
    path = write_file(tmp_path / "a.csv", "druh,popis\nvideo,first one\npost,second one\n")
    with pytest.raises(InputError, match=r"`fields\.text`.*'druh', 'popis'"):
        read_all(path)
    assert read_all(path, fields=Fields(("popis",))).texts == ["first one", "second one"]


def test_dupe_columns_of_an_earlier_run_are_dropped(tmp_path):
    exported = write_file(tmp_path / "a.csv", "text,dupe.cluster,dupe.key\na,b,c\n")
    unrelated = write_file(tmp_path / "b.csv", "text,dupe.note\na,b\n")
    assert read_all(exported, unrelated).documents == [{"text": "a"}, {"text": "a", "dupe.note": "b"}]


def test_single_column_keeps_its_commas(tmp_path):
    assert read_all(write_file(tmp_path / "a.csv", 'text\na, b\n"c, d"\ntext\n')).texts == [
        "a, b",
        "c, d",
        "text",
    ]


def test_invalid_rows_do_not_affect_other_rows(tmp_path):
    rows = '1,"open\n2,žluť\n3,a,b\n4,"a \\"b\\", c"\n'.encode() + b"5,\xff\n6\n"
    result = read_all(write_file(tmp_path / "a.csv", b"id,text\n" + rows))
    assert (result.ids, result.texts) == (["2", "4", "6"], ["žluť", 'a "b", c', ""])
    assert [failure.place[-1] for failure in result.failures] == ["2", "4", "6"]
    assert ":7: 1 cells under 2" in result.notices


def test_tsv_without_quoting(tmp_path):
    assert read_all(write_file(tmp_path / "a.tsv", 'id\ttext\n1\t"Yes" he said\n2\t"No\n3\tc\n')).texts == [
        '"Yes" he said',
        '"No',
        "c",
    ]


def test_encoding_is_detected_late_or_specified(tmp_path):
    content = "text\n" + ("plain " * 200 + "\n") * 1000 + ROWS[1][3]
    assert read_all(write_file(tmp_path / "a.csv", content.encode("cp1250"))).texts[-1] == ROWS[1][3]
    path = write_file(tmp_path / "b.csv", "text\nšťáva\n".encode("iso8859_2"))
    assert read_all(path, encoding="iso8859_2").texts == ["šťáva"]
    for wrong_encoding in ("ascii", "klingon"):
        with pytest.raises(InputError, match=r"`options\.encoding`"):
            read_all(path, encoding=wrong_encoding)


def test_day_order_comes_from_any_row_or_is_required(tmp_path):
    ambiguous_csv = "date,text\n" + "01/04/2027 9:30,a\n" * 2500
    with pytest.raises(InputError, match=r"'01/04/2027'.*`fields\.day_first`"):
        read_all(write_file(tmp_path / "a.csv", ambiguous_csv))
    assert (
        read_all(write_file(tmp_path / "a.csv", ambiguous_csv), fields=Fields(day_first=False)).times[0]
        == 1799055000000
    )
    assert (
        read_all(write_file(tmp_path / "a.csv", ambiguous_csv + "01/13/2027,b\n")).times[0] == 1799055000000
    )


def test_invalid_time_is_reported_once(tmp_path):
    result = read_all(write_file(tmp_path / "a.csv", "date,text\n,a\nsoon,b\nlater,c\n"))
    assert (result.texts, result.notices.count("not a time")) == (["a", "b", "c"], 1)


def test_workbook_cells_and_sheets(tmp_path):
    first = [["id", "date", "text"], [12, datetime(2027, 1, 4, 9, 30), "a", "aside"]]
    path = write_file(tmp_path / "a.xlsx", build_xlsx(first=first, second=[["text"], ["b"]]))
    result = read_all(path)
    assert result.documents == [{"id": 12, "date": "2027-01-04T09:30:00", "text": "a", "column_4": "aside"}]
    assert "only the sheet 'first'" in result.notices
    assert read_all(path, sheet="second").texts == ["b"]
    with pytest.raises(InputError, match="'first', 'second'"):
        read_all(path, sheet="third")


def test_last_sheet_column_may_be_empty(tmp_path):
    path = write_file(tmp_path / "a.xlsx", build_xlsx(posts=[["text", "image"], ["a"]]))
    assert read_all(path, fields=Fields(image="image")).documents == [{"text": "a", "image": None}]


def test_workbook_with_extreme_compression_ratio_is_rejected(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(40 * 2**20))
    with pytest.raises(InputError, match="decompresses to 40 MB"):
        read_all(tmp_path / "a.xlsx")


def test_parquet(tmp_path):
    columns = {
        "id": [1445436149049307141],
        "text": ["a"],
        "date": pyarrow.array([1799055000000000001], pyarrow.timestamp("ns", "UTC")),
        "user": [{"screen_name": "ucet_1"}],
        "score": [float("nan")],
    }
    parquet.write_table(pyarrow.table(columns), tmp_path / "a.parquet")
    result = read_all(tmp_path / "a.parquet")
    assert (result.ids, result.times, result.authors) == (
        ["1445436149049307141"],
        [1799055000000],
        ["ucet_1"],
    )
    assert result.documents[0]["score"] is None


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.xlsx", b"PK\x03\x04cut"), ("a.parquet", b"PAR1\x15"), ("a.xls", b"\xd0\xcf\x11\xe0")],
)
def test_unreadable_file_raises_one_line_error(tmp_path, name, content):
    with pytest.raises(InputError, match=rf"\A.*{name}: .*\Z"):
        read_all(write_file(tmp_path / name, content))
