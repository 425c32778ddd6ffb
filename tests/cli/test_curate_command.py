from tests.cli.output import parse_json_output
from tests.query.corpus import build_corpus_posts, create_index
from tests.support.posts import ORIGINAL_TEXT, UNRELATED_TEXT, write_jsonl

POSTS = build_corpus_posts(*[ORIGINAL_TEXT] * 3, *[UNRELATED_TEXT] * 2)


def test_corrections_show_in_top_and_its_report(run_cli, engine, url, index_name, tmp_path):
    first, second = (row.cluster for row in create_index(engine, index_name, POSTS).most_shared().clusters)
    options = "--index", index_name, "--url", url
    assert "[Knihovna]" in run_cli("curate", "label", second, "Knihovna", *options).stdout
    [muted] = parse_json_output(run_cli("curate", "mute", first, "--json", *options))["corrections"]
    assert (muted["cluster"], muted["muted"], muted["count"]) == (first, True, 3)
    result = run_cli("top", "--output", tmp_path / "a.html", *options)
    assert "3 of them belong to muted rows" in result.stderr
    page = (tmp_path / "a.html").read_text()
    assert ">Knihovna<" in page and ORIGINAL_TEXT not in page


def test_label_without_text_is_rejected(run_cli):
    result = run_cli("curate", "label", "0" * 16, "--index", "test-absent")
    assert (result.returncode, "one id and the label" in result.stderr) == (1, True)


def test_report_of_file_never_replaces_it(run_cli, tmp_path):
    input_path, output_path = write_jsonl(tmp_path / "posts.jsonl", POSTS), tmp_path / "report.csv"
    assert run_cli("top", input_path, "--output", output_path).returncode == 0
    report = output_path.read_text()
    assert ORIGINAL_TEXT in report
    result = run_cli("top", output_path, "--output", output_path)
    assert "would replace the input file" in result.stderr and output_path.read_text() == report
