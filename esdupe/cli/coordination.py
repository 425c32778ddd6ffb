"""The `coordination` command."""

from dataclasses import asdict, dataclass
from datetime import UTC
from pathlib import Path
from typing import Annotated, Any
lazy from zoneinfo import ZoneInfo

from typer import Option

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
    OptionalIndexName,
    OptionalInputPaths,
    ShowQuery,
    create_option_factory,
    require_files_or_index,
)
from esdupe.cli.output import (
    ProgressBar,
    create_file_progress_bar,
    print_json,
    print_library_message,
    print_notice,
    print_table,
)
from esdupe.cli.server_options import ServerOptions
from esdupe.coordination.criteria import DEFAULT_CRITERIA, Criteria, ObjectKind
from esdupe.coordination.results import Coordination, EdgePosts, SharedObject
from esdupe.errors import InputError
lazy from esdupe.coordination import check_network_path, find_coordination, find_edge_posts, write_network

MAX_PRINTED_GROUPS = 20
MAX_PRINTED_EDGES = 20
MAX_PRINTED_VIRAL_OBJECTS = 3
MAX_TEXT_CHARACTERS = 160

_edge_option = create_option_factory("Edges")


@dataclass(frozen=True)
class CriteriaOptions:
    by: Annotated[
        ObjectKind, _edge_option(show_default=True, help="The object that two posts must have in common.")
    ] = DEFAULT_CRITERIA.by
    object_field: Annotated[
        str | None, _edge_option(help="A field whose values are the objects, instead of --by.")
    ] = None
    time_window: Annotated[
        str, _edge_option(show_default=True, help="The maximum time between two posts, such as 10s or 5m.")
    ] = str(DEFAULT_CRITERIA.time_window)
    min_weight: Annotated[
        int, _edge_option(show_default=True, help="The number of distinct objects that an edge needs.")
    ] = DEFAULT_CRITERIA.min_weight
    min_words: Annotated[
        int, _edge_option(show_default=True, help="Leave out texts with fewer distinct words than this.")
    ] = DEFAULT_CRITERIA.min_words
    reposts: Annotated[bool, _edge_option("--reposts", help="Count retweets and other reposts too.")] = False
    max_accounts: Annotated[
        int,
        _edge_option(show_default=True, help="Leave out objects that more accounts post in one time window."),
    ] = DEFAULT_CRITERIA.max_accounts


def run_coordination(
    server: ServerOptions,
    edges: CriteriaOptions,
    filtering: FilterOptions,
    fields: FieldOptions,
    reading: FileOptions,
    profile: ProfileOptions,
    images: ImageOptions,
    files: OptionalInputPaths = None,
    index: OptionalIndexName = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Also write the network: .graphml, .gexf, .csv or .xlsx.")
    ] = None,
    edge: Annotated[
        tuple[str, str] | None,
        Option(metavar="ACCOUNT ACCOUNT", help="List the posts behind this edge, instead of the network."),
    ] = None,
    as_json: AsJson = False,
    show_query: ShowQuery = False,
) -> None:
    """Find accounts that repeatedly post the same thing at the same time, in files or in an index."""
    require_files_or_index(files, index)
    if index and profile != ProfileOptions():
        raise InputError("an index keeps the profile that it was written with: omit the profile options")
    if index and fields != FieldOptions(timezone=fields.timezone):
        raise InputError("an index keeps the fields that it was written with: omit the field options")
    if output and edge:
        raise InputError("--output writes the network: omit it with --edge")
    if output:
        check_network_path(output)
    criteria, where = Criteria(**asdict(edges)), filtering.build_filter(fields.timezone)
    result: Coordination | EdgePosts
    with FailureLog() as failures:
        if index:
            with server.open_index(index, show_query) as client, ProgressBar("Reading") as bar:
                if edge:
                    result = client.edge_posts(*edge, criteria, where=where)
                else:
                    result = client.coordination(
                        criteria, where=where, progress=lambda count, total: bar.update(count, count, total)
                    )
        else:
            paths = files or []
            with create_file_progress_bar("Reading", paths) as bar:
                arguments: dict[str, Any] = build_enrichment_arguments(fields, profile, images) | {
                    "where": where,
                    "options": reading.build_read_options(),
                    "on_failure": failures.add_failure,
                    "on_bytes_read": bar.advance,
                    "notify": print_library_message,
                }
                if edge:
                    result = find_edge_posts(paths, *edge, criteria, **arguments)
                else:
                    result = find_coordination(paths, criteria, **arguments)
        if isinstance(result, EdgePosts):
            print_json(result) if as_json else _print_edge_posts(result, fields.timezone)
            _print_edge_summary(result)
            return
        if output:
            write_network(result, output)
        print_json(result) if as_json else _print_network(result, criteria)
        _print_network_summary(result, criteria)
        if output:
            print_notice(f"Wrote {_format_count(len(result.edges), 'edge')} to {output}")


def _print_network(network: Coordination, criteria: Criteria) -> None:
    if not network.edges:
        return
    group_rows = [
        (
            group.id,
            len(group.accounts),
            group.edge_count,
            group.object_count,
            group.post_count,
            _describe_object(group.objects[0], criteria),
        )
        for group in network.groups[:MAX_PRINTED_GROUPS]
    ]
    print_table(["Group", "Accounts", "Edges", "Objects", "Posts", "Leading object"], group_rows)
    print()
    edge_rows = [
        (edge.group, edge.weight, edge.post_pairs, f"{edge.source} – {edge.target}")
        for edge in network.edges[:MAX_PRINTED_EDGES]
    ]
    print_table(["Group", "Weight", "Pairs", "Edge"], edge_rows)


def _print_network_summary(network: Coordination, criteria: Criteria) -> None:
    posts = _format_count(network.total, "post")
    if network.edges:
        counts = (
            (network.account_count, "account"),
            (network.edge_count, "edge"),
            (network.group_count, "group"),
        )
        print_notice("{}: {}, {} and {}".format(posts, *(_format_count(*count) for count in counts)))
    else:
        objects = _format_count(criteria.min_weight, "object")
        print_notice(f"{posts}: no two accounts posted {objects} within {criteria.time_window} of each other")
    object_name = criteria.object_field or ("a link" if criteria.by == "link" else "an image")
    reasons = {
        "unenriched": "not enriched (run `esdupe backfill`)",
        "no_object": f"without {object_name}",
        "no_time": "without a time",
        "date_only": "with a date but no time of day (--time-window 1d)",
        "no_author": "without an author",
        "too_short": f"with fewer than {max(criteria.min_words, 1)} words (--min-words)",
        "reposts": "reposted (--reposts)",
        "muted": "muted",
        "viral": f"viral, with over {criteria.max_accounts:,} accounts in one time window (--max-accounts)",
    }
    if phrases := [f"{count:,} {reasons[name]}" for name, count in asdict(network.excluded).items() if count]:
        print_notice(f"Posts left out: {'; '.join(phrases)}")
    if network.corrections_unreadable:
        print_notice("Mutes and merges are not applied, because this user may not read them")
    for viral in network.viral[:MAX_PRINTED_VIRAL_OBJECTS]:
        print_notice(f"Viral, {viral.account_count:,} accounts: {_describe_object(viral, criteria)}")
    if network.edges:
        print_notice(
            "Timing is evidence, not proof: read the posts behind an edge with --edge ACCOUNT ACCOUNT"
        )


def _print_edge_posts(edge: EdgePosts, timezone: str | None) -> None:
    zone = ZoneInfo(timezone) if timezone else UTC
    if rows := [
        (
            number,
            post.time and f"{post.time.astimezone(zone):%Y-%m-%d %H:%M:%S}",
            post.author,
            post.id,
            _truncate_text(post.get_display_text() or paired.object),
        )
        for number, paired in enumerate(edge.objects, 1)
        for post in paired.posts
    ]:
        print_table(["Object", f"Time ({zone})", "Author", "Id", "Text"], rows)


def _print_edge_summary(edge: EdgePosts) -> None:
    if not edge.weight:
        print_notice(f"{edge.source} and {edge.target} have posted nothing together")
        return
    listed_count = sum(len(paired.posts) for paired in edge.objects)
    unlisted = f"; {listed_count:,} of the {edge.post_count:,} posts are listed" * (
        listed_count < edge.post_count
    )
    print_notice(
        f"{_format_count(edge.weight, 'object')}, {_format_count(edge.post_pairs, 'pair')} of posts{unlisted}"
    )


def _describe_object(shared: SharedObject, criteria: Criteria) -> str:
    is_readable = criteria.object_field or criteria.by == "link"
    return _truncate_text(shared.object if is_readable else shared.text or shared.object)


def _truncate_text(text: str) -> str:
    return text if len(text) <= MAX_TEXT_CHARACTERS else f"{text[:MAX_TEXT_CHARACTERS]}…"


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
