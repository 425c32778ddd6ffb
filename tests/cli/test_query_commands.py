import json

from tests.cli.output import parse_json_output
from tests.query.corpus import build_corpus_posts, create_index, generate_sentence
from tests.support.drawing import draw_scene
from tests.support.posts import EDITED_TEXT, ORIGINAL_TEXT

POSTS = build_corpus_posts(ORIGINAL_TEXT, ORIGINAL_TEXT, EDITED_TEXT, source="web") + build_corpus_posts(
    *[f"\x1b[2J{generate_sentence(1)}"] * 2, prefix="tv", source="tv"
)


def test_top_ranks_stdin(run_cli):
    lines = "\n".join(map(json.dumps, POSTS))
    ranking = parse_json_output(run_cli("top", "-", "--size", 1, "--json", input=lines))
    assert (ranking["total"], ranking["exact"]) == (5, True)
    assert [(row["count"], row["text"], row["first"]["id"]) for row in ranking["clusters"]] == [
        (3, ORIGINAL_TEXT, "0")
    ]
    table_result = run_cli("top", "-", input=lines + "\n{broken")
    assert table_result.returncode == 1
    assert "Město od pondělí" in table_result.stdout
    assert "\x1b" not in table_result.stdout


def test_top_reports_short_posts_and_single_accounts(run_cli):
    posts = [{"text": "Díky", "author": f"ucet_{n}"} for n in range(3)]
    posts += [{"text": "Salt &amp; pepper cost more today", "author": "bot"}] * 2
    lines = "\n".join(map(json.dumps, posts))
    result = run_cli("top", "-", input=lines)
    assert "one account" in result.stdout
    assert "Salt & pepper" in result.stdout
    assert "3 of them are not ranked" in result.stderr
    result = run_cli("top", "-", "--min-words", 1, "--min-authors", 2, "--json", input=lines)
    assert [row["text"] for row in parse_json_output(result)["clusters"]] == ["Díky"]


def test_top_ranks_image_directory(run_cli, tmp_path):
    for name, image in {
        "a": draw_scene(1),
        "b": draw_scene(1).resize((240, 180)),
        "c": draw_scene(2),
    }.items():
        image.save(tmp_path / f"{name}.jpg")
    [row] = parse_json_output(run_cli("top", tmp_path, "--json"))["clusters"]
    assert (row["count"], row["sample"]["document"]["image"]) == (2, "a.jpg")


def test_query_commands_read_an_index(run_cli, engine, url, index_name):
    create_index(engine, index_name, POSTS)

    def run_query(*arguments):
        return run_cli(*arguments, "--index", index_name, "--url", url)

    top_result = run_query(
        "top", "--where", "source=web", "--since", "2024-05-01T01:00", "--json", "--show-query"
    )
    [row] = parse_json_output(top_result)["clusters"]
    assert row["count"] == 2
    assert "dupe.cluster" in top_result.stderr
    assert "[středy]" in run_query("cluster", row["cluster"]).stdout
    [facet] = parse_json_output(run_query("facets", "--field", "source", "--search", "most", "--json"))[
        "facets"
    ]
    assert facet["values"] == [{"value": "web", "count": 3}]
    hits = parse_json_output(run_query("similar", EDITED_TEXT, "--threshold", 0.9, "--size", 2, "--json"))[
        "hits"
    ]
    assert [(hit["id"], hit["text"], hit["score"] == 1) for hit in hits] == [
        ("2", EDITED_TEXT, True),
        ("0", ORIGINAL_TEXT, False),
    ]
    invalid_result = run_query("top", "--query", "most")
    assert (invalid_result.returncode, invalid_result.stderr.count("\n")) == (1, 1)
    assert "--search" in invalid_result.stderr
