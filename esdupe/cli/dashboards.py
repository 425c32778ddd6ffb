"""The dashboards command."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Option

from esdupe.cli.options import IndexName, create_option_factory
from esdupe.cli.output import print_notice, sanitize_text
from esdupe.cli.query_commands import MinAuthors, MinWords
from esdupe.cli.server_options import ServerOptions
from esdupe.query.results import DEFAULT_MIN_WORDS
lazy from esdupe.dashboards import write_dashboards

_field_option = create_option_factory("Fields")


def run_dashboards(
    index: IndexName,
    output: Annotated[
        Path, Option("--output", "-o", help="The directory for kibana.ndjson and grafana.json.")
    ],
    server: ServerOptions,
    text_field: Annotated[
        str | None,
        _field_option(help="The field shown as the sample. Default: the index's first text field."),
    ] = None,
    time_field: Annotated[
        str | None, _field_option(help="A date field. Default: the time that esdupe stores.")
    ] = None,
    author_field: Annotated[
        str | None, _field_option(help="A keyword field. Default: the author that esdupe stores.")
    ] = None,
    min_words: MinWords = DEFAULT_MIN_WORDS,
    min_authors: MinAuthors = 1,
    offline: Annotated[bool, Option("--offline", help="Query no server, and check no field.")] = False,
    opensearch: Annotated[
        bool, Option("--opensearch", help="Use Grafana's OpenSearch plugin; needed only with --offline.")
    ] = False,
) -> None:
    """Write Kibana and Grafana dashboards for an index."""
    with nullcontext() if offline else server.connect() as engine:
        result = write_dashboards(
            output,
            index,
            engine,
            text_field=text_field,
            time_field=time_field,
            author_field=author_field,
            opensearch=opensearch,
            min_words=min_words,
            min_authors=min_authors,
        )
    for path in result.paths:
        print(sanitize_text(path))
    if min_authors > 1:
        print_notice("--min-authors applies to Grafana's tables only: Kibana cannot filter rows by a metric")
    if not result.has_time_field:
        print_notice(
            f"{index} has no time field, and Grafana shows only posts with a time: name one with --time-field"
        )
