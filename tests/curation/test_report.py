import csv
import html
import re
from dataclasses import replace
from datetime import datetime

import openpyxl
import pytest

from esdupe import Index, write_report
from esdupe.errors import InputError
from esdupe.query import Filter
from esdupe.query.ranking.offline import rank_batches
from tests.query.corpus import HOUR, START, add_alias, build_corpus_posts, create_index, enrich_posts
from tests.support.posts import ORIGINAL_TEXT, UNRELATED_TEXT

MARKUP = '=1+1 <script>alert("x")</script> & more'
POSTS = build_corpus_posts(*[ORIGINAL_TEXT] * 3, *[UNRELATED_TEXT] * 2, likes=10)


@pytest.fixture(scope="module")
def ranking():
    ranking = rank_batches(enrich_posts(POSTS), engagement="likes")
    first, second = ranking.clusters
    origin = replace(second.first, author=MARKUP)
    return replace(ranking, clusters=[first, replace(second, label=MARKUP, text=MARKUP, origin=origin)])


def read_csv_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_csv_has_every_column_and_no_formula(ranking, tmp_path):
    write_report(ranking, tmp_path / "a.csv", timezone="Europe/Prague")
    first, second = read_csv_rows(tmp_path / "a.csv")
    assert list(first.items())[:10] == [
        ("Rank", "1"),
        ("Label", ""),
        ("Text", ORIGINAL_TEXT),
        ("Posts", "3"),
        ("Authors", "3"),
        ("Engagement", "30"),
        ("Started by", "ucet_0"),
        ("Started (Europe/Prague)", "2024-05-01 02:00:00"),
        ("Latest post (Europe/Prague)", "2024-05-01 04:00:00"),
        ("Posts from 2024-05-01 02:00", "1"),
    ]
    assert sum(int(value) for name, value in first.items() if name.startswith("Posts from")) == 3
    assert second["Label"] == second["Text"] == second["Started by"] == f"'{MARKUP}"


def test_xlsx_has_numbers_dates_and_timelines(ranking, tmp_path):
    write_report(ranking, tmp_path / "a.xlsx", where=Filter(timezone="Europe/Prague"), title=MARKUP)
    workbook = openpyxl.load_workbook(tmp_path / "a.xlsx")
    _, first, second = workbook["Ranking"].values
    assert first[:8] == (1, None, ORIGINAL_TEXT, 3, 3, 30, "ucet_0", datetime(2024, 5, 1, 2))
    assert second[1:3] == (MARKUP, MARKUP)
    assert not [cell for sheet in workbook for row in sheet for cell in row if cell.data_type == "f"]
    _, *columns = workbook["Timeline"].iter_cols(min_row=2, values_only=True)
    assert list(map(list, columns)) == [row.timeline.counts for row in ranking.clusters]


def test_html_is_self_contained_and_escapes_all_text(ranking, tmp_path):
    where = Filter(text=MARKUP, facets={MARKUP: [MARKUP]})
    options = {"title": MARKUP, "source": MARKUP, "engagement": MARKUP, "timezone": "Asia/Kolkata"}
    write_report(replace(ranking, corrections_unreadable=True), tmp_path / "a.html", where=where, **options)
    page = (tmp_path / "a.html").read_text()
    assert not re.search(r"<script|<link|src=|href=|url\(", page)
    assert page.count(html.escape(MARKUP)) == 10
    assert "2024-05-01 05:30" in page and "merges are not applied" in page


@pytest.mark.parametrize("extension", ["csv", "xlsx", "html"])
@pytest.mark.parametrize(
    "posts",
    [
        [{"id": "0", "text": ORIGINAL_TEXT}],
        [{"id": str(number), "text": f"{ORIGINAL_TEXT} " * 400} for number in range(2)],
        [
            {"id": str(number), "text": ORIGINAL_TEXT, "created_at": f"{year}-06-01T00:00:00Z"}
            for number, year in enumerate([1850, 2024])
        ],
    ],
    ids=["no rows", "long text without time", "time before spreadsheet epoch"],
)
def test_unusual_ranking_is_written(tmp_path, posts, extension):
    output = tmp_path / f"a.{extension}"
    write_report(rank_batches(enrich_posts(posts)), output, timezone="America/New_York")
    content = (
        str(list(openpyxl.load_workbook(output).active.values)) if extension == "xlsx" else output.read_text()
    )
    assert (ORIGINAL_TEXT in content) == (len(posts) == 2)


def test_invalid_arguments_write_nothing(ranking, tmp_path):
    for name, options, message in [
        ("a.pdf", {}, "end the name with"),
        ("a.csv", {"timezone": "Mars"}, "unknown `timezone`"),
        ("a.csv", {"title": "a" * 201}, "`title`"),
    ]:
        with pytest.raises(InputError, match=message):
            write_report(ranking, tmp_path / name, **options)
    assert not list(tmp_path.iterdir())


def test_started_ignores_filter_but_not_alias(engine, index_name, tmp_path):
    posts = build_corpus_posts(*[ORIGINAL_TEXT] * 4, tenant="a")
    create_index(engine, index_name, [posts[0] | {"tenant": "b"}, *posts[1:]])
    add_alias(engine, index_name, f"{index_name}-a", filter={"term": {"tenant": "a"}})
    ranking = Index(engine, f"{index_name}-a").most_shared(where=Filter(since=START + 2 * HOUR))
    write_report(ranking, tmp_path / "a.csv")
    [row] = read_csv_rows(tmp_path / "a.csv")
    assert (row["Posts"], row["Started by"], row["Started (UTC)"]) == ("2", "ucet_1", "2024-05-01 01:00:00")
