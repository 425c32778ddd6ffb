"""Standard output and the rejects file under partial writes, full disks and control characters."""

import json
import os
import resource
import stat
import subprocess
import sys

import esdupe

COMMAND = [sys.executable, "-m", "esdupe"]
UNBUFFERED_ENV = os.environ | {"PYTHONUNBUFFERED": "1"}
LONG_TEXT = " ".join(f"word{number}" for number in range(5_000))
LARGE_OUTPUT_COMMAND = [*COMMAND, "compare", LONG_TEXT, "other text", "--json"]
CONTROLS = "\x7f\x85\x9b\u061c\u200f\u2028\u202e\u2066"
VALID_LINES = "".join(f'{{"id": "p{number}", "text": "post number {number}"}}\n' for number in range(100))


def limit_file_size(max_bytes):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, max_bytes))


def test_non_blocking_pipe_receives_all_output():
    with subprocess.Popen(
        LARGE_OUTPUT_COMMAND,
        stdout=subprocess.PIPE,
        env=UNBUFFERED_ENV,
        preexec_fn=lambda: os.set_blocking(1, False),
    ) as process:
        assert len(json.load(process.stdout)["only_a"]) > 1
    assert process.returncode == 0


def test_file_size_limit_on_stdout_is_an_error(tmp_path):
    with (tmp_path / "out.json").open("wb") as output:
        process = subprocess.run(
            LARGE_OUTPUT_COMMAND,
            stdout=output,
            stderr=subprocess.PIPE,
            env=UNBUFFERED_ENV,
            preexec_fn=limit_file_size(20_000),
        )
    assert process.returncode == 1
    assert b"File too large" in process.stderr


def test_closed_pipe_prints_no_error():
    with subprocess.Popen(LARGE_OUTPUT_COMMAND, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_json_and_query_output_escape_control_characters(run_cli, engine, url, index_name):
    text = f"a widely shared {CONTROLS} text"
    esdupe.Index(engine, index_name).ingest([{"id": name, "text": text} for name in "ab"])
    process = run_cli("top", "--url", url, "--index", index_name, "--json", "--show-query", "--search", text)
    assert json.loads(process.stdout)["clusters"][0]["text"] == text
    assert "\\u009b" in process.stderr
    assert not set(CONTROLS) & set(process.stdout + process.stderr)


def test_full_rejects_disk_loses_no_record(run_cli, engine, url, index_name, tmp_path):
    arguments = ["index", "-", "--url", url, "--index", index_name, "--rejects", "/dev/full"]
    process = run_cli(*arguments, input=VALID_LINES + "{invalid\n", env={"TMPDIR": str(tmp_path)})
    [fallback_path] = tmp_path.glob("*.rejects.jsonl")
    assert process.returncode == 1
    assert "cannot write the rejects file /dev/full" in process.stderr
    assert str(fallback_path) in process.stderr
    assert "{invalid" in fallback_path.read_text()
    assert esdupe.Index(engine, index_name).posts().total == 100


def test_rejects_continue_on_stderr_without_partial_lines(tmp_path):
    process = subprocess.run(
        [*COMMAND, "enrich", "-", "--rejects", tmp_path / "first.rejects.jsonl"],
        input=VALID_LINES + f"{{{'x' * 200}\n" * 30,
        text=True,
        capture_output=True,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        preexec_fn=limit_file_size(2_000),
    )
    lines = [line for line in process.stderr.splitlines() if line.startswith("{")]
    lines += [line for path in tmp_path.glob("*.rejects.jsonl") for line in path.read_text().splitlines()]
    assert len([json.loads(line) for line in lines]) == 30
    assert (process.returncode, len(process.stdout.splitlines())) == (1, 100)


def run_enrich_into_file(directory, input_path):
    """Run `enrich` in `directory` with out.jsonl as its stdout, and return its stderr."""
    with (directory / "out.jsonl").open("wb") as output:
        command = [*COMMAND, "enrich", input_path, "--rejects", "failed.jsonl"]
        return subprocess.run(
            command, cwd=directory, stdout=output, stderr=subprocess.PIPE, text=True, timeout=120
        ).stderr


def test_directory_listing_skips_stdout_and_private_rejects_file(tmp_path):
    (tmp_path / "in.jsonl").write_text(VALID_LINES + "{invalid\n")
    assert "out.jsonl: skipped" in run_enrich_into_file(tmp_path, ".")
    assert stat.S_IMODE((tmp_path / "failed.jsonl").stat().st_mode) == 0o600
    assert "failed.jsonl: skipped" in run_enrich_into_file(tmp_path, ".")
    assert len((tmp_path / "out.jsonl").read_text().splitlines()) == 100


def test_input_file_that_is_stdout_is_refused(tmp_path):
    assert "also the standard output" in run_enrich_into_file(tmp_path, "out.jsonl")
