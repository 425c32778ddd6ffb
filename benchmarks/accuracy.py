"""Cluster error on the labelled data sets, with `enrich`, one `index` process, and four concurrent ones."""

import subprocess

import msgspec

from benchmarks.common import (
    ESDUPE_COMMAND,
    create_temporary_directory,
    parse_arguments,
    print_table,
    read_data_set,
    reserve_temporary_index,
    scan_sources,
)
from tests.support.generator import write_documents
from tests.support.posts import compute_bcubed


def run_enrich(input_path):
    output = subprocess.run([*ESDUPE_COMMAND, "enrich", input_path], capture_output=True, check=True).stdout
    return [msgspec.json.decode(line) for line in output.split(b"\n")[:-1]]


def run_index(url, documents, writer_count):
    with reserve_temporary_index(url) as index_name, create_temporary_directory() as directory:
        options, processes = ["--index", index_name, "--url", url, "--shards", "5"], []
        for writer in range(writer_count):
            input_path = directory / f"{writer}.jsonl"
            write_documents(input_path, documents[writer::writer_count])
            command = [*ESDUPE_COMMAND, "index", input_path, *options]
            processes.append(subprocess.Popen(command, stderr=subprocess.DEVNULL))
        assert [process.wait() for process in processes] == [0] * writer_count
        return list(scan_sources(url, index_name).values())


def main():
    arguments, rows = parse_arguments(__doc__, url=True), []
    for name in ("edits_posts", "edits_articles", "retweets"):
        documents = read_data_set(arguments.data, name)
        for command, results in {
            "enrich": run_enrich(arguments.data / f"{name}.jsonl.gz"),
            "index": run_index(arguments.url, documents, 1),
            "4 x index": run_index(arguments.url, documents, 4),
        }.items():
            assert len(results) == len(documents)
            precision, recall, error = compute_bcubed(
                [result["group"] for result in results], [result["dupe"]["cluster"] for result in results]
            )
            rows.append([name, command, f"{precision:.4f}", f"{recall:.4f}", f"{error:.2%}"])
    print_table(["Data set", "Command", "Precision", "Recall", "Error"], rows)


if __name__ == "__main__":
    main()
