from tests.cli.output import parse_json_output
from tests.support.posts import EDITED_TEXT, ORIGINAL_TEXT


def test_compare_prints_metrics_and_differences(run_cli):
    metrics = parse_json_output(run_cli("compare", ORIGINAL_TEXT, EDITED_TEXT, "--json"))
    assert 0.9 < metrics["similarity"] < 1
    assert metrics["hamming"] > 0 < metrics["ncd"] < 1 < metrics["levenshtein"]
    assert "Město od [pondělí] uzavře" in run_cli("compare", ORIGINAL_TEXT, EDITED_TEXT).stdout


def test_values_groups_column_of_file(run_cli, tmp_path):
    input_file = tmp_path / "shops.csv"
    input_file.write_text("town;n\nPlzeň;1\nPLZEN;2\nPlzeň;3\n;4\nBrno;5\n", encoding="utf-8")
    [group] = parse_json_output(run_cli("values", input_file, "--field", "town", "--json"))["groups"]
    assert group["values"] == [{"value": "Plzeň", "count": 2}, {"value": "PLZEN", "count": 1}]
    assert "check --field" in run_cli("values", input_file, "--field", "city").stderr
