"""The commands that compare strings: compare and values."""

from collections.abc import Mapping
from typing import Annotated

from typer import Argument, Option

from esdupe.cli.failures import FailureLog
from esdupe.cli.input_options import FileOptions, ProfileOptions
from esdupe.cli.options import (
    AsJson,
    OptionalIndexName,
    OptionalInputPaths,
    ShowQuery,
    require_files_or_index,
)
from esdupe.cli.output import highlight_differences, print_json, print_notice, print_table
from esdupe.cli.server_options import ServerOptions
from esdupe.config import Profile
from esdupe.values import Method, ValueGroup, group_values
lazy from esdupe import compare, count_file_values
lazy from esdupe.values.sources import count_in_index


def run_compare(
    a: Annotated[str, Argument(help="The first text.")],
    b: Annotated[str, Argument(help="The second text.")],
    profile: ProfileOptions,
    as_json: AsJson = False,
) -> None:
    """Show every measure for two texts, and the words that differ. Needs no server."""
    result = compare(a, b, Profile(**profile.get_overrides()))
    if as_json:
        print_json(result)
        return
    verdict = "near-duplicates" if result.near_duplicates else "not near-duplicates"
    print_table(
        ["Measure", "Value"],
        [
            ("Similarity", f"{result.similarity:.3f}: {verdict} at the threshold {result.threshold}"),
            ("SimHash distance", f"{result.hamming} of 64 bits"),
            ("Levenshtein distance", f"{result.levenshtein:,} ({result.levenshtein_similarity:.0%} alike)"),
            ("Compression distance", f"{result.ncd:.3f}"),
            ("Word key", "same" if result.same_key else "different"),
            ("N-gram key", "same" if result.same_ngram_key else "different"),
            ("A", highlight_differences(result.spans_a)),
            ("B", highlight_differences(result.spans_b)),
        ],
    )


def run_values(
    field: Annotated[str, Option(help="A column of the files, or a keyword field of the index.")],
    server: ServerOptions,
    reading: FileOptions,
    files: OptionalInputPaths = None,
    index: OptionalIndexName = None,
    method: Annotated[
        Method, Option(help="How values are compared, from the strictest to the loosest.")
    ] = "fingerprint",
    ngram: Annotated[int, Option(min=1, help="The n-gram size, for ngram.")] = 2,
    radius: Annotated[
        float | None, Option(help="The maximum distance: edits for levenshtein, 0 to 1 for ncd.")
    ] = None,
    size: Annotated[int | None, Option(min=1, help="The number of groups. Default: all.")] = None,
    as_json: AsJson = False,
    show_query: ShowQuery = False,
) -> None:
    """Group the spellings of names, such as authors, brands or towns."""
    require_files_or_index(files, index)
    counts: Mapping[str, int]
    with FailureLog() as failures:
        if index:
            with server.connect(show_query) as engine:
                counts = engine.run(count_in_index(index, field))
        else:
            options = reading.build_read_options()
            counts = count_file_values(files or [], field, options=options, on_failure=failures.add_failure)
        groups = group_values(counts, method, n=ngram, radius=radius)
        if as_json:
            print_json({"groups": groups[:size]})
        elif groups:
            rows = [(group.count, group.suggested, _format_spellings(group)) for group in groups[:size]]
            print_table(["Count", "Suggested", "Spellings"], rows)
        print_notice(f"{len(groups):,} groups among {len(counts):,} distinct values")


def _format_spellings(group: ValueGroup) -> str:
    return " | ".join(f"{entry.value} ({entry.count:,})" for entry in group.values)
