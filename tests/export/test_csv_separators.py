import csv

import pytest

from esdupe.files.writers.flatten import build_table
from esdupe.files.writers.table import write_csv


def write_text_cell(directory, text, delimiter):
    """Write `text` in the second column, and return the cells that a reader with `delimiter` sees."""
    output_path = directory / "posts.csv"
    write_csv(build_table(lambda: [{"id": "1", "text": text}], [], []), output_path)
    with output_path.open(encoding="utf-8-sig", newline="") as file:
        return [cell for row in csv.reader(file, delimiter=delimiter) for cell in row]


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
@pytest.mark.parametrize("text", ["ahoj;=1+1;svete", "a\t=1+1\tb", 'a; "=1+1";b', "a\n=1+1;b", "a;\t@b"])
def test_cell_is_no_formula_under_any_delimiter(tmp_path, text, delimiter):
    cells = write_text_cell(tmp_path, text, delimiter)
    assert not [cell for cell in cells if cell.lstrip(' \t"').startswith(("=", "@"))]


def test_separator_without_formula_is_unchanged(tmp_path):
    assert write_text_cell(tmp_path, "a; b=1\nc-d", ",")[-1] == "a; b=1\nc-d"
