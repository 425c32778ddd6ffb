"""Files that could be read wrongly without any error."""

import pyarrow as pa
import pytest
from pyarrow import parquet

from tests.files.helpers import read_all, write_file

CZECH = ["Žádost o příspěvek můžete podat ještě dnes", "Šťastný nový rok přeje vaše radnice"]
SLOVAK = ["Ľudia v Košiciach čakajú na nový most už šesť rokov"]


@pytest.mark.parametrize(
    ("texts", "encoding"),
    [
        *((texts, encoding) for texts in (CZECH, SLOVAK) for encoding in ("iso8859_2", "cp1250")),
        (["Le pont sera fermé dès lundi à cause des travaux"], "cp1252"),
        (["Старый мост закроют с понедельника"], "cp1251"),
    ],
)
def test_legacy_encoding_is_detected(tmp_path, texts, encoding):
    content = "id,text\n" + "".join(f"{number},{text}\n" for number, text in enumerate(texts))
    assert read_all(write_file(tmp_path / "a.csv", content.encode(encoding))).texts == texts


@pytest.mark.parametrize("template", ["{id}\t{text}\n", "{text}\t{id}\n", "{id}\t{text}\tx\n"])
@pytest.mark.parametrize("last_text", ['a screen of 15"', "no quote", 'he said "no" twice'])
def test_unquoted_tsv_keeps_rows_after_opening_quote(tmp_path, template, last_text):
    texts = ["first", '"We will build it', "third", last_text, "fifth"]
    lines = [template.format(id=id, text=text) for id, text in [("id", "text"), *enumerate(texts)]]
    assert read_all(write_file(tmp_path / "a.tsv", "".join(lines))).texts == texts


def test_quoted_tsv_cell_keeps_line_breaks(tmp_path):
    path = write_file(tmp_path / "a.tsv", 'id\ttext\tauthor\n1\t"one\ntwo"\tx\n2\tthree\ty\n')
    assert read_all(path).texts == ["one\ntwo", "three"]


@pytest.mark.parametrize("units", [",,,-", ",,UTC,count", "[-],[text],[ISO 8601],[1000]"])
def test_units_row_is_skipped(tmp_path, units):
    result = read_all(write_file(tmp_path / "a.csv", f"id,text,date,likes\n{units}\n1,a,2027-01-04,5\n"))
    assert result.texts == ["a"]
    assert "a.csv:2: skipped a row of units" in result.notices


@pytest.mark.parametrize("row", ["1,,anna,5", ",,anna,", ",[deleted],anna,NA"])
def test_sparse_first_post_is_kept(tmp_path, row):
    assert len(read_all(write_file(tmp_path / "a.csv", f"id,text,author,likes\n{row}\n2,a,b,5\n")).texts) == 2


def test_markdown_fence_is_not_a_row(tmp_path):
    assert read_all(write_file(tmp_path / "a.csv", "```csv\nid,text\n1,a\n2,b\n```\n")).texts == ["a", "b"]


def test_parquet_binary_text_and_nested_nanoseconds_are_read(tmp_path):
    time_type, nanoseconds = pa.timestamp("ns", "UTC"), 1799055000000000001
    table = {
        "text": pa.array([CZECH[0].encode()]),
        "digest": pa.array([b"\xff"]),
        "record": pa.array([{"created_at": nanoseconds}], pa.struct({"created_at": time_type})),
        "edits": pa.array([[nanoseconds]], pa.list_(time_type)),
        "seen": pa.array([[("a", nanoseconds)]], pa.map_(pa.string(), time_type)),
    }
    parquet.write_table(pa.table(table), tmp_path / "a.parquet")
    result = read_all(tmp_path / "a.parquet")
    assert (result.texts, result.times) == (CZECH[:1], [1799055000000])
    assert result.documents[0]["digest"] == "/w=="
    assert result.documents[0]["edits"] == ["2027-01-04T09:30:00Z"]
