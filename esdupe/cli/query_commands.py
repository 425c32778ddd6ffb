"""The commands that query: top, cluster, facets, similar and export."""

import signal
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from esdupe.cli.failures import FailureLog
from esdupe.cli.input_options import (
    FieldOptions,
    FileOptions,
    ImageOptions,
    ProfileOptions,
    build_enrichment_arguments,
)
from esdupe.cli.options import (
    AsJson,
    FilterOptions,
    IndexName,
    OptionalIndexName,
    OptionalInputPaths,
    ShowQuery,
    Timezone,
    require_files_or_index,
    split_comma_lists,
)
from esdupe.cli.output import (
    ProgressBar,
    create_file_progress_bar,
    print_json,
    print_library_message,
    print_notice,
)
from esdupe.cli.result_tables import (
    print_cluster,
    print_facets,
    print_matches,
    print_ranking,
    print_ranking_summary,
)
from esdupe.cli.server_options import ServerOptions
from esdupe.cli.stories import StoryDepth, expand_stories, print_story_summary
from esdupe.errors import InputError
from esdupe.query.results import DEFAULT_MIN_WORDS, MAX_MIN_WORDS, By, Method, Rank, Rerank
from esdupe.query.story_results import DEFAULT_STORY_DEPTH
lazy from esdupe import rank_files, write_report
lazy from esdupe.query.report import get_report_format

MinWords = Annotated[
    int, Option(min=0, max=MAX_MIN_WORDS, help="Leave out texts with fewer distinct words than this.")
]
MinAuthors = Annotated[int, Option(min=1, help="Leave out rows with fewer distinct authors than this.")]


def run_top(
    server: ServerOptions,
    filtering: FilterOptions,
    fields: FieldOptions,
    reading: FileOptions,
    profile: ProfileOptions,
    images: ImageOptions,
    files: OptionalInputPaths = None,
    index: OptionalIndexName = None,
    size: Annotated[int, Option(min=1, help="The number of rows.")] = 20,
    by: Annotated[
        By | None,
        Option(help="What the posts of a row share. Default: cluster, or image for a directory of images."),
    ] = None,
    rank: Annotated[
        Rank, Option(help="What orders the rows. growth compares with the period before --since.")
    ] = "posts",
    engagement: Annotated[
        list[str] | None, Option(metavar="FIELD", help="A numeric field to sum, such as likes; repeatable.")
    ] = None,
    min_count: Annotated[int, Option(min=1, help="The minimum number of posts in a row.")] = 2,
    min_words: MinWords = DEFAULT_MIN_WORDS,
    min_authors: MinAuthors = 1,
    depth: StoryDepth = DEFAULT_STORY_DEPTH,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Write the ranking as a report: .xlsx, .csv or .html."),
    ] = None,
    title: Annotated[str | None, Option(help="The heading of the report.")] = None,
    as_json: AsJson = False,
    show_query: ShowQuery = False,
) -> None:
    """Rank the most shared texts, links or images, in files or in an index."""
    require_files_or_index(files, index)
    if files and filtering != FilterOptions():
        raise InputError("filters need --index: run `esdupe index` on the files first")
    if index and profile != ProfileOptions():
        raise InputError("an index keeps the profile that it was written with: omit the profile options")
    if output:
        _check_report_path(output, files or [])
    elif title:
        raise InputError("--title is the heading of a report: pass --output too")
    where = filtering.build_filter(fields.timezone)
    report_arguments: dict[str, Any] = {"title": title, "where": where, "engagement": engagement}
    arguments: dict[str, Any] = {"rank": rank, "engagement": engagement, "min_count": min_count}
    arguments |= {"min_words": min_words, "min_authors": min_authors, "depth": depth}
    with FailureLog() as failures:
        if index:
            image_access = {"image_root": images.image_root, "image_hosts": images.image_host or ()}
            with server.open_index(index, show_query, **image_access) as client:
                ranking = client.most_shared(size, by=by or "cluster", where=where, **arguments)
                if output:
                    renderer = client.render_thumbnail if client.can_load_images else None
                    write_report(ranking, output, source=index, render_thumbnail=renderer, **report_arguments)
        else:
            with create_file_progress_bar("Reading", files or []) as bar:
                ranking = rank_files(
                    files or [],
                    size,
                    by=by,
                    options=reading.build_read_options(),
                    on_failure=failures.add_failure,
                    on_bytes_read=bar.advance,
                    notify=print_library_message,
                    **arguments | build_enrichment_arguments(fields, profile, images),
                )
            if output:
                source = ", ".join(Path(name).name for name in files or [] if name != "-")
                write_report(ranking, output, source=source, **report_arguments)
        if as_json:
            print_json(ranking)
        elif not output:
            print_ranking(expand_stories(ranking), fields.timezone)
        print_ranking_summary(ranking, min_count, min_words, min_authors, fields.timezone)
        print_story_summary(ranking, as_json or bool(output))
        if output:
            print_notice(f"Wrote {len(ranking.clusters):,} rows to {output}")


def _check_report_path(output: Path, files: list[str]) -> None:
    """Fail before the ranking, which can take minutes."""
    get_report_format(output)
    if not output.resolve().parent.is_dir():
        raise InputError(f"cannot write {output}: its directory does not exist")
    if output.exists() and any(output.resolve().is_relative_to(Path(name).resolve()) for name in files):
        raise InputError(f"the report would replace the input file {output}: choose another --output")


def run_cluster(
    id: Annotated[str, Argument(help="An id from the output of `esdupe top`.")],
    index: IndexName,
    server: ServerOptions,
    filtering: FilterOptions,
    timezone: Timezone = None,
    by: Annotated[By, Option(help="What the id identifies.")] = "cluster",
    size: Annotated[int, Option(min=1, help="The number of variants.")] = 20,
    as_json: AsJson = False,
    show_query: ShowQuery = False,
) -> None:
    """List the variants of one cluster, with their counts and the words that differ."""
    with server.open_index(index, show_query) as client:
        cluster = client.cluster(id, by=by, variants=size, where=filtering.build_filter(timezone))
    if cluster is None:
        raise InputError(f"no matching post in {index} has the {by} {id!r}")
    print_json(cluster) if as_json else print_cluster(cluster, timezone)


def run_facets(
    index: IndexName,
    server: ServerOptions,
    filtering: FilterOptions,
    timezone: Timezone = None,
    field: Annotated[
        list[str] | None, Option(help="A field to count; repeatable. Default: the keyword fields.")
    ] = None,
    size: Annotated[int, Option(min=1, help="The number of values for each field.")] = 10,
    as_json: AsJson = False,
    show_query: ShowQuery = False,
) -> None:
    """Count the most common values of keyword fields among the matching posts."""
    with server.open_index(index, show_query) as client:
        facets = client.facets(field, size=size, where=filtering.build_filter(timezone))
    if as_json:
        print_json({"facets": facets})
    elif facets:
        print_facets(facets)
    else:
        print_notice(f"{index} has no keyword fields")
    for facet in facets:
        if facet.error:
            print_notice(f"the counts of {facet.field} may be too low by up to {facet.error:,}")


def run_similar(
    index: IndexName,
    server: ServerOptions,
    filtering: FilterOptions,
    text: Annotated[
        str | None, Argument(metavar="[TEXT]", help="The text to look for; - is standard input.")
    ] = None,
    id: Annotated[str | None, Option(help="The id of a stored post, instead of a text.")] = None,
    image: Annotated[Path | None, Option(metavar="FILE", help="An image file, instead of a text.")] = None,
    method: Annotated[
        Method,
        Option(help="near finds copies, simhash close hashes, mlt related posts, and fuzzy misspellings."),
    ] = "near",
    size: Annotated[int, Option(min=1, help="The number of posts.")] = 20,
    threshold: Annotated[
        float | None, Option(help="The minimum similarity, for near. Default: the index's.")
    ] = None,
    radius: Annotated[int, Option(help="The maximum distance in bits, for simhash; complete up to 7.")] = 3,
    rerank: Annotated[Rerank | None, Option(help="Score the best matches again by this distance.")] = None,
    distinct: Annotated[bool, Option("--distinct", help="List one post for each variant.")] = False,
    timezone: Timezone = None,
    as_json: AsJson = False,
    show_query: ShowQuery = False,
) -> None:
    """Find the posts that are most similar to a text, a stored post or an image."""
    if [text, id, image].count(None) != 2:
        raise InputError("pass exactly one of a text, --id and --image")
    if image and (rerank or method != "near"):
        raise InputError("--method and --rerank apply to texts: omit them with --image")
    arguments: dict[str, Any] = {"size": size, "threshold": threshold, "distinct": distinct}
    arguments["where"] = filtering.build_filter(timezone)
    with server.open_index(index, show_query) as client:
        if image:
            matches = client.similar_images(image.read_bytes(), **arguments)
        else:
            text = sys.stdin.buffer.read().decode(errors="replace") if text == "-" else text
            matches = client.similar(text, id=id, method=method, radius=radius, rerank=rerank, **arguments)
    print_json(matches) if as_json else print_matches(matches, timezone)
    print_notice(f"{'' if matches.complete else 'at least '}{matches.total:,} similar posts")
    if matches.note:
        print_library_message(matches.note)


def run_export(
    index: IndexName,
    output: Annotated[
        Path, Option("--output", "-o", help="The file to write: .jsonl, .jsonl.gz, .csv, .xlsx or .parquet.")
    ],
    server: ServerOptions,
    filtering: FilterOptions,
    timezone: Timezone = None,
    clusters: Annotated[
        bool, Option("--clusters", help="Write one row for each cluster, largest first.")
    ] = False,
    columns: Annotated[
        list[str] | None, Option(help="Write only these dotted names, in this order; separated by commas.")
    ] = None,
    show_query: ShowQuery = False,
) -> None:
    """Write all matching posts, or their clusters, to a file."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the temporary files are removed
    with server.open_index(index, show_query) as client, ProgressBar("Exporting") as bar:
        result = client.export(
            output,
            filtering.build_filter(timezone),
            what="clusters" if clusters else "posts",
            columns=split_comma_lists(columns),
            progress=lambda post_count, total: bar.update(post_count, post_count, total),
        )
    summary = f"{result.rows:,} clusters of {result.posts:,} posts" if clusters else f"{result.rows:,} posts"
    print_notice(f"Wrote {summary} to {output}")
    if result.unenriched:
        print_notice(
            f"{result.unenriched:,} of the posts are in no cluster yet: run `esdupe backfill --index {index}`"
        )
