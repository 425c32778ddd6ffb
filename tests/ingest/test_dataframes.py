import json
from datetime import UTC, datetime

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import esdupe
from esdupe.common.arrow_input import read_text_column
from esdupe.errors import InputError
from esdupe.query.tables import to_table
from tests.support.posts import EDITED_TEXT, ORIGINAL_TEXT, UNRELATED_TEXT, fetch_cluster_sizes, fetch_sources

TEXTS = [ORIGINAL_TEXT, EDITED_TEXT, UNRELATED_TEXT, None]
COLUMNS = {
    "id": [2**60 + number for number in range(4)],
    "text": TEXTS,
    "created_at": [datetime(2027, 1, 4, 9, 30, tzinfo=UTC)] * 3 + [None],
    "lang": ["cs", "cs", "sk", "cs"],
}
parametrize_tables = pytest.mark.parametrize("build_table", [pd.DataFrame, pl.DataFrame, pa.table])


@parametrize_tables
def test_table_is_ingested(index, engine, build_table):
    assert index.ingest(build_table(COLUMNS)).created == 4
    assert fetch_cluster_sizes(engine, index.name) == [2, 1, 1]
    assert fetch_sources(engine, index.name)[str(2**60 + 1)]["dupe"]["time"] == 1799055000000
    assert [document["text"] for document in index.enrich_many(build_table(COLUMNS))] == TEXTS


@parametrize_tables
def test_enriched_table_round_trips(build_table):
    table = to_table(esdupe.ingest.enrich(build_table(COLUMNS)))
    assert table.select(list(COLUMNS)).to_pydict() == COLUMNS
    assert table.to_pandas()["dupe.cluster"].tolist()[:3] == esdupe.cluster(TEXTS[:3])
    assert pl.DataFrame(table).height == 4


def test_pandas_row_labels_are_not_a_field():
    frame = pd.DataFrame({"text": TEXTS}).iloc[[2, 0, 1]]
    assert list(next(esdupe.ingest.enrich(frame))) == ["text", "dupe"]
    assert read_text_column(frame.rename(columns={"text": "x"})) == [TEXTS[2], *TEXTS[:2]]


def test_arrow_stream_is_read_lazily():
    batches = iter([pa.record_batch({"text": [ORIGINAL_TEXT] * 1000})] * 100)
    next(esdupe.ingest.enrich(pa.RecordBatchReader.from_batches(pa.schema({"text": pa.string()}), batches)))
    assert len(list(batches)) > 90


@pytest.mark.parametrize("data", [pd.DataFrame({"text": ["a", 1]}), pd.Series(["a"]), pa.array(["a"])])
def test_unreadable_table_is_an_input_error(data):
    with pytest.raises(InputError, match="must be a table"):
        list(esdupe.ingest.enrich(data))


@pytest.mark.parametrize(
    "build_column",
    [pd.Series, pl.Series, pa.array, lambda texts: pd.Series(texts, index=[9, 7, 5, 3], dtype="category")],
)
def test_column_gives_its_texts(build_column):
    assert read_text_column(build_column(TEXTS)) == TEXTS


@parametrize_tables
def test_table_gives_its_text_column_or_lists_the_columns(build_table):
    assert read_text_column(build_table(COLUMNS)) == TEXTS
    with pytest.raises(InputError, match="`texts`: 'a', 'b'"):
        read_text_column(build_table({"a": TEXTS, "b": TEXTS}))


def test_query_results_convert_to_tables(index):
    index.ingest(pa.table(COLUMNS))
    ranking = index.most_shared()
    [row] = pl.DataFrame(to_table(ranking)).to_dicts()
    assert (row["count"], row["first.time"]) == (2, COLUMNS["created_at"][0])
    assert json.loads(row["sample.document"])["lang"] == "cs"
    assert to_table(index.posts()).num_rows == 4
    assert to_table(index.cluster(row["cluster"])).to_pandas()["count"].sum() == 2
    assert set(to_table(index.similar(ORIGINAL_TEXT))["text"].to_pylist()) == set(TEXTS[:2])
    assert to_table(index.facets(["lang"])).to_pylist()[0] == {"field": "lang", "value": "cs", "count": 3}
    assert to_table(index.most_shared(min_count=9))["count"].to_pylist() == []


def test_offline_results_convert_to_tables():
    signatures = esdupe.signatures(TEXTS)
    assert to_table(signatures)["bands"].to_pylist() == signatures.bands.tolist()
    assert to_table(esdupe.group_values(["Brno", "Brno", "BRNO"])).to_pylist() == [
        {"suggested": "Brno", "group_count": 3, "value": "Brno", "count": 2},
        {"suggested": "Brno", "group_count": 3, "value": "BRNO", "count": 1},
    ]
    assert to_table([{"a": 1}, {"a": "x", "b": 2}]).to_pydict() == {"a": ["1", '"x"'], "b": [None, 2]}
    with pytest.raises(InputError, match="`result`"):
        to_table("text")


@parametrize_tables
def test_cluster_and_signatures_read_the_text_column(build_table):
    table = build_table(COLUMNS)
    assert esdupe.cluster(table) == esdupe.cluster(TEXTS)
    assert esdupe.signatures(table).key.tolist() == esdupe.signatures(TEXTS).key.tolist()
