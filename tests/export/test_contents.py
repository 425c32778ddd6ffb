import csv
import gzip
import json
import random
from datetime import UTC, datetime

import openpyxl
import pyarrow.parquet as pq
import pytest

from esdupe.engine import Request, path
from esdupe.errors import InputError
from esdupe.query import Filter
from esdupe.query.export import export

TEXTS = ["Žďár", "=1+1", "@ucet díky"]
STORIES = [
    "Most přes Vltavu bude od pondělí na tři měsíce uzavřen kvůli opravě nosníků, objížďka vede přes nádraží",
    "Heavy rain is expected across the whole region tonight and several rivers may burst their banks by dawn",
    "Nová linka električky spojí sídlisko s centrom mesta už na jeseň, cesta potrvá necelých dvanásť minút",
]


def read_rows(file):
    if file.suffix == ".parquet":
        return pq.read_table(file).to_pylist()
    if file.suffix == ".xlsx":
        names, *rows = openpyxl.load_workbook(file).active.values
        return [dict(zip(names, row, strict=True)) for row in rows]
    if file.suffix == ".csv":
        with file.open(encoding="utf-8-sig", newline="") as text:
            return list(csv.DictReader(text))
    content = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
    return [json.loads(line) for line in content.splitlines()]


@pytest.mark.parametrize("extension", ["jsonl", "jsonl.gz", "csv", "xlsx", "parquet"])
def test_texts_and_long_ids_round_trip(index_factory, tmp_path, extension):
    ids = [2**62 + n for n in (1, 2, 3)]
    index = index_factory({"id": id, "text": text} for id, text in zip(ids, TEXTS, strict=True))
    expected_texts = ["Žďár", "'=1+1", "'@ucet díky"] if extension == "csv" else TEXTS
    rows = read_rows(export(index, tmp_path / f"a.{extension}").path)
    assert {int(row["id"]): row["text"] for row in rows} == dict(zip(ids, expected_texts, strict=True))
    empty_result = export(index, tmp_path / f"b.{extension}", Filter(text="absent"))
    assert (empty_result.rows, read_rows(empty_result.path)) == (0, [])


def test_json_lines_are_the_stored_bytes(index_factory, source_writer, engine, tmp_path):
    index = index_factory([{"id": "1", "text": "Žďár", "note": "unmapped"}])
    unusual_source = (
        rb'{"text": "half \ud83d \u017d",  "extra":[1.10, 1e2, 123456789012345678901234567890.5]}'
    )
    source_writer("2", unusual_source)
    source_writer("3", b'{\r\n"text":"lines"\n}')
    stored_source = engine.send(Request("GET", path(index.name, "_source", "1"), raw=True))
    lines = export(index, tmp_path / "a.jsonl").path.read_bytes().splitlines()
    assert set(lines) == {stored_source, unusual_source, b'{  "text":"lines" }'}
    texts = {row["text"] for row in read_rows(export(index, tmp_path / "a.xlsx").path)}
    assert texts == {"Žďár", "half \ufffd Ž", "lines"}


def test_unmapped_fields_are_restored(index_factory, tmp_path):
    index_factory([{"id": "1", "text": "one", "place": "Brno"}])
    index = index_factory([{"id": "2", "text": "two", "place": {"city": "Žďár"}}])
    assert index.engine.send(Request("GET", path(index.name, "_source", "2")))["dupe"]["unmapped"]
    [row] = read_rows(export(index, tmp_path / "a.jsonl", Filter(text="two")).path)
    assert row["place"] == {"city": "Žďár"} and "unmapped" not in row["dupe"]
    rows = read_rows(export(index, tmp_path / "a.csv").path)
    assert {(row["place"], row["place.city"]) for row in rows} == {("Brno", ""), ("", "Žďár")}


def test_tables_have_user_columns_and_dupe_columns(index_factory, source_writer, tmp_path):
    index = index_factory(
        [{"id": "1", "text": "viz https://example.org/a", "user": {"name": "ucet_1"}}], shards=1
    )
    source_writer("2", {"text": "not enriched", "late": 5})
    first, late = read_rows(export(index, tmp_path / "a.parquet").path)
    assert list(first.items()) == [
        ("_id", "1"),
        ("id", "1"),
        ("text", "viz https://example.org/a"),
        ("user.name", "ucet_1"),
        ("late", None),
        ("dupe.cluster", index.post("1").cluster),
        ("dupe.links", ["example.org/a"]),
        ("dupe.image_cluster", None),
    ]
    assert (late["_id"], late["late"], late["dupe.cluster"]) == ("2", 5, None)


@pytest.mark.parametrize("extension", ["jsonl", "xlsx"])
def test_columns_select_and_order_fields(index_factory, tmp_path, extension):
    index = index_factory([{"id": "1", "text": "one", "user": {"name": "ucet_1"}}])
    file = tmp_path / f"a.{extension}"
    [row] = read_rows(export(index, file, columns=["user.name", "dupe.author", "_id"]).path)
    assert list(row.items()) == [("user.name", "ucet_1"), ("dupe.author", "ucet_1"), ("_id", "1")]
    for what in ("posts", "clusters"):
        with pytest.raises(InputError, match="'txet'"):
            export(index, file, what=what, columns=["text", "txet"])
    assert read_rows(file) == [row]


def test_invalid_arguments_are_named(index_factory, tmp_path):
    index = index_factory([{"text": "one"}])
    with pytest.raises(InputError, match=r"end the name with \.jsonl"):
        export(index, tmp_path / "a.xls")
    with pytest.raises(InputError, match="the query is invalid"):
        export(index, tmp_path / "a.csv", Filter(query={"no_such_query": {}}))


@pytest.mark.parametrize("where", [Filter(), Filter(facets={"source": "web"})])
def test_clusters_agree_with_most_shared(index_factory, source_writer, tmp_path, where):
    rng = random.Random(1)
    texts = [f"RT @ucet_1: {STORIES[0]}"] * 9 + [STORIES[0]] * 5 + [f"{STORIES[0]} dnes"] * 3
    texts += [f"{STORIES[1][:85]}…"] * 7 + [STORIES[1]] * 4 + [STORIES[2]]
    index = index_factory(
        {
            "id": n,
            "text": text,
            "author": f"ucet_{rng.randrange(6)}",
            "created_at": f"2024-05-01T10:{n:02}:00Z",
            "source": "web" if n % 2 == 0 else "app",
        }
        for n, text in enumerate(texts)
    )
    source_writer("plain", {"text": "not enriched", "source": "web"})
    result = export(index, tmp_path / "a.jsonl", where, what="clusters")
    rows, ranking = read_rows(result.path), index.most_shared(min_count=1, where=where)
    assert (result.rows, result.posts, result.unenriched) == (3, ranking.total, 1)
    assert [row["text"] for row in rows] == STORIES
    for row, shared in zip(rows, ranking.clusters, strict=True):
        assert row | {name: datetime.fromisoformat(row[name]) for name in ("first_time", "last_time")} == {
            "cluster": shared.cluster,
            "count": shared.count,
            "text": shared.text,
            "authors": shared.authors,
            "variants": len(index.cluster(shared.cluster, where=where).variants),
            "first_time": shared.first_time,
            "last_time": shared.last_time,
            "first_id": shared.first.id,
            "sample_id": shared.sample.id,
        }
    for extension, zone in (("xlsx", None), ("parquet", UTC)):
        table_rows = read_rows(export(index, tmp_path / f"a.{extension}", where, what="clusters").path)
        for row, table_row in zip(rows, table_rows, strict=True):
            times = {name: datetime.fromisoformat(row[name]) for name in ("first_time", "last_time")}
            assert table_row == row | {name: time.replace(tzinfo=zone) for name, time in times.items()}


def test_xlsx_is_sorted_and_formatted_for_reading(index_factory, tmp_path):
    start = datetime(2024, 5, 1, 10, tzinfo=UTC).timestamp()
    documents = [
        {"id": str(hour), "text": f"{STORIES[0]} https://example.org/a https://example.org/b"}
        | ({"created_at": int(start) + 3600 * hour} if hour else {})
        for hour in (3, 0, 10, 2, 1)
    ]
    result = export(index_factory(documents), tmp_path / "a.xlsx", Filter(timezone="Europe/Prague"))
    rows, sheet = read_rows(result.path), openpyxl.load_workbook(result.path).active
    expected_times = [datetime(2024, 5, 1, hour) for hour in (13, 14, 15, 22)]
    assert [row["created_at"] for row in rows] == [*expected_times, None]
    assert rows[0]["dupe.links"] == "example.org/a\nexample.org/b"
    assert (sheet.freeze_panes, sheet.auto_filter.ref) == ("A2", "A1:G6")
    assert sheet.column_dimensions["C"].width > 60 and sheet["C2"].alignment.wrap_text
    assert all(sheet.row_dimensions[row].height >= 30 for row in range(2, 7))
    assert "CEST" in sheet["D2"].number_format


def test_parquet_has_dupe_time_as_timestamp(index_factory, tmp_path):
    index = index_factory([{"text": "one", "created_at": "2024-05-01T12:00:00+02:00"}, {"text": "two"}], 1)
    rows = read_rows(export(index, tmp_path / "a.parquet", columns=["created_at", "dupe.time"]).path)
    assert [tuple(row.values()) for row in rows] == [
        ("2024-05-01T12:00:00+02:00", datetime(2024, 5, 1, 10, tzinfo=UTC)),
        (None, None),
    ]
