import gzip
import json
import os
import subprocess
import sys
import threading
import tracemalloc
from compression import zstd
from types import SimpleNamespace

import pytest

from esdupe.config import Fields
from esdupe.errors import InputError
from esdupe.files import get_total_bytes, read
from esdupe.records.limits import MAX_RECORD_BYTES
from tests.files.helpers import read_all, write_file

MB = 2**20
JANUARY_2 = 1798848000000  # 2027, midnight UTC
FEBRUARY_1 = 1801440000000


@pytest.fixture
def pipe(monkeypatch):
    """The write end of standard input."""
    read_fd, write_fd = os.pipe()
    with open(read_fd, "rb") as stdin, open(write_fd, "wb", buffering=0) as writer:
        monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=stdin))
        yield writer


@pytest.mark.parametrize("compress", [gzip.compress, zstd.compress])
def test_compressed_frames_are_joined_and_truncation_raises(tmp_path, compress):
    compressed = compress(b'{"text": "a"}\n{"te') + compress(b'xt": "b"}\n')
    assert read_all(write_file(tmp_path / "a.jsonl.gz", compressed)).texts == ["a", "b"]
    with pytest.raises(InputError, match="is truncated"):
        read_all(write_file(tmp_path / "a.jsonl.gz", compressed[:-3]))


def test_plain_text_keeps_every_line(tmp_path):
    result = read_all(write_file(tmp_path / "a.txt", "[video] Hello, world\r\n\r\none\u2028post, too\n"))
    assert (result.texts, result.positions) == (["[video] Hello, world", "one\u2028post, too"], [1, 3])


def test_directory_is_read_with_fields_detected_per_file(tmp_path):
    files = [
        write_file(tmp_path / "a.csv", "Obsah\na\n"),
        write_file(tmp_path / "b.jsonl.gz", gzip.compress(b'{"message": "b"}')),
    ]
    for ignored_name in ("image.png", ".hidden.csv", "~$open.xlsx"):
        write_file(tmp_path / ignored_name, b"\0")
    assert read_all(tmp_path, files[0]).texts == ["a", "b"]
    byte_counts = []
    list(read([tmp_path], progress=byte_counts.append))
    assert sum(byte_counts) == get_total_bytes([tmp_path]) == sum(file.stat().st_size for file in files)


def test_missing_file_raises_before_any_is_read(tmp_path):
    with pytest.raises(InputError, match=r"cannot read .*gone\.csv"):
        next(read([write_file(tmp_path / "a.csv", "text\na\n"), tmp_path / "gone.csv"]))


def test_explicit_field_must_occur_in_at_least_one_record(tmp_path):
    path = write_file(tmp_path / "a.jsonl", [*[{"text": "a"}] * 25_000, {"text": "b", "who": "ucet_1"}])
    assert read_all(path, fields=Fields(author="who")).authors[-1] == "ucet_1"
    with pytest.raises(InputError, match="'whom'"):
        next(read([path], Fields(author="whom")))


def test_text_and_details_are_optional(tmp_path):
    (batch,) = read(
        [write_file(tmp_path / "a.csv", "name,date,author\na,01/02/2027,b\n")],
        require_text=False,
        details=False,
    )
    assert (batch.texts, batch.ids, batch.times, batch.authors) == ([""], [None], [None], [None])


def test_slow_pipe_yields_lines_immediately_and_keeps_repeated_ids(pipe):
    watchdog = threading.Timer(30, pipe.close)
    watchdog.start()
    stream = read(["-"], Fields(author="who"), ids=True)
    for post in ({"id": 1, "text": "a"}, {"id": 1, "text": "b", "who": "ucet_1"}):
        pipe.write(json.dumps(post).encode() + b"\n")
        batch = next(stream)
        assert (batch.ids, batch.texts, pipe.closed) == (["1"], [post["text"]], False)
    watchdog.cancel()
    pipe.close()
    assert list(stream) == []


@pytest.mark.parametrize("content", [b'{"text": "a"}\n', gzip.compress(b"text;likes\na;1\n"), b"a\n"])
def test_pipe_and_file_give_the_same_ids(pipe, tmp_path, content):
    pipe.write(content)
    pipe.close()
    pipe_result = read_all("-")
    assert (pipe_result.texts, pipe_result.ids) == (
        ["a"],
        read_all(write_file(tmp_path / "posts", content)).ids,
    )


@pytest.mark.parametrize(
    ("name", "start", "line"),
    [("a.jsonl", "", '{"text": "%s"}\n'), ("a.csv", "id,text\n", ',"%s"\n'), ("a.txt", "", "%s\n")],
)
def test_only_records_over_the_size_limit_fail(tmp_path, name, start, line):
    texts = ["a" * MB, "b" * (MAX_RECORD_BYTES + 3 * MB), "c"]
    result = read_all(write_file(tmp_path / name, start + "".join(line % text for text in texts)))
    assert list(map(len, result.texts)) == [MB, 1]
    assert ["larger than the limit" in failure.reason for failure in result.failures] == [True]


def measure_peak_memory(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("name", "start"), [("a.jsonl", b'{"text": "'), ("a.json", b'[{"text": "'), ("a.csv", b"text\n")]
)
def test_unterminated_line_is_rejected_in_bounded_memory(tmp_path, name, start):
    path = write_file(tmp_path / f"{name}.gz", gzip.compress(start) + gzip.compress(b"a" * MB) * 2048)

    def assert_rejected():
        with pytest.raises(InputError, match="larger than the limit"):
            read_all(path)

    assert measure_peak_memory(assert_rejected) < 120 * MB


@pytest.mark.parametrize(("start", "end"), [(b"[", b"]"), (b'{"meta": {}, "data": [', b'], "next": 1}')])
def test_large_array_on_one_line_is_streamed(tmp_path, start, end):
    post = json.dumps({"text": "a" * 20_000}).encode()
    first, middle, last = map(gzip.compress, [start, (post + b",") * 50, post + end])
    path, sizes = write_file(tmp_path / "a.json.gz", first + middle * 200 + last), []
    assert measure_peak_memory(lambda: sizes.extend(map(len, read([path])))) < 120 * MB
    assert sum(sizes) == 10_001


def test_json_lines_import_no_large_library(tmp_path):
    script = "import sys, esdupe.files as f; list(f.read(sys.argv[1:], ids=True)); print(*sys.modules)"
    path = write_file(tmp_path / "a.jsonl", [{"id": 1, "text": "ž"}])
    modules = subprocess.check_output([sys.executable, "-c", script, path], text=True).split()
    assert not {"numpy", "pyarrow", "openpyxl", "chardet"} & set(modules)


@pytest.mark.parametrize("text", ["body", ["body"]])
def test_text_field_is_a_name_or_a_list(tmp_path, text):
    path = write_file(tmp_path / "a.jsonl", [{"text": "a", "body": "b"}])
    (batch,) = read([path], Fields(text=text))
    assert (batch.fields.text, batch.texts) == (("body",), ["b"])


@pytest.mark.parametrize(("day_first", "expected"), [(True, FEBRUARY_1), (False, JANUARY_2)])
def test_stored_day_first_decides_ambiguous_dates(tmp_path, day_first, expected):
    path = write_file(tmp_path / "a.csv", "date,text\n01/02/2027,a\n03/04/2027,b\n")
    assert read_all(path, stored=Fields(day_first=day_first)).times[0] == expected


@pytest.mark.parametrize("batch_size", [1, 2])
@pytest.mark.parametrize(
    ("day_first", "unambiguous_date", "expected"),
    [(True, "01/13/2027", JANUARY_2), (False, "13/01/2027", FEBRUARY_1)],
)
def test_input_day_order_overrides_stored_day_first(
    tmp_path, batch_size, day_first, unambiguous_date, expected
):
    path = write_file(tmp_path / "a.csv", f"date,text\n01/02/2027,a\n{unambiguous_date},b\n")
    assert read_all(path, stored=Fields(day_first=day_first), batch_size=batch_size).times[0] == expected


def test_explicit_day_first_and_timezone_override_stored_ones(tmp_path):
    path = write_file(tmp_path / "a.csv", "date,text\n01/02/2027 1:00,a\n")
    stored = Fields(day_first=True, timezone="Europe/Prague")
    assert read_all(path, stored=stored).times == [FEBRUARY_1]
    explicit = Fields(day_first=False, timezone="UTC")
    assert read_all(path, fields=explicit, stored=stored).times == [JANUARY_2 + 3_600_000]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", [{"text": text} for text in "abcde"]),
        ("a.jsonl", [{"data": [{"text": text} for text in "abcde"]}]),
        ("a.json", json.dumps([{"text": text} for text in "abcde"])),
        ("a.csv", "text\na\nb\nc\nd\ne\n"),
        ("a.txt", "a\nb\nc\nd\ne\n"),
    ],
    ids=["jsonl", "page", "json", "csv", "text"],
)
def test_batch_size_limits_batches_and_does_not_change_ids(tmp_path, name, content):
    path = write_file(tmp_path / name, content)
    result = read_all(path, batch_size=2)
    assert [batch.texts for batch in result.batches] == [["a", "b"], ["c", "d"], ["e"]]
    assert result.ids == read_all(path).ids


def test_batch_size_must_be_positive(tmp_path):
    with pytest.raises(InputError, match="`batch_size` must be at least 1, not 0"):
        read_all(write_file(tmp_path / "a.txt", "a\n"), batch_size=0)
