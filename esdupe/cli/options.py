"""The options that several commands share.

A group of options is a dataclass. `expand_option_groups` turns a parameter of such a type into its options.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import partial, wraps
from typing import Annotated, Any
lazy from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec
from typer import Argument, BadParameter, Option

from esdupe.errors import InputError
lazy from esdupe.query import Filter, parse_facets


def expand_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Replace each dataclass parameter of `command` with the dataclass's fields, as Typer needs."""
    groups = {}
    parameters: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        if isinstance(parameter.annotation, type) and is_dataclass(parameter.annotation):
            members = inspect.signature(parameter.annotation).parameters
            groups[name] = parameter.annotation, list(members)
            parameters += members.values()
        else:
            parameters.append(parameter)

    @wraps(command)
    def run_command(**arguments: Any) -> None:
        for name, (group, members) in groups.items():
            arguments[name] = group(**{member: arguments.pop(member) for member in members})
        command(**arguments)

    signature = inspect.Signature(
        [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    )
    run_command.__signature__ = signature  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command


def create_option_factory(panel: str) -> Callable[..., Any]:
    """Return an `Option` constructor for one panel of the help text."""
    return partial(Option, rich_help_panel=panel, show_default=False)


def _validate_timezone(name: str | None) -> str | None:
    try:
        return name and ZoneInfo(name).key
    except ZoneInfoNotFoundError, ValueError, OSError:
        raise BadParameter(f"unknown time zone {name!r}: use a name such as Europe/Prague") from None


_filter_option = create_option_factory("Filter")

_INDEX_HELP = "An index, alias, data stream or pattern."
_FILES_HELP = "Files or directories; - is standard input."

IndexName = Annotated[str, Option("--index", "-i", help=_INDEX_HELP)]
OptionalIndexName = Annotated[str | None, Option("--index", "-i", help=_INDEX_HELP)]
InputPaths = Annotated[list[str], Argument(metavar="FILE...", help=_FILES_HELP)]
OptionalInputPaths = Annotated[list[str] | None, Argument(metavar="[FILE]...", help=_FILES_HELP)]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
ShowQuery = Annotated[bool, Option("--show-query", help="Print each request to the server on stderr.")]
Timezone = Annotated[
    str | None,
    Option(
        callback=_validate_timezone,
        show_default=False,
        help="The zone of times that name none, and of times shown, such as Europe/Prague. Default: UTC.",
    ),
]


def require_files_or_index(files: list[str] | None, index: str | None) -> None:
    if bool(files) == bool(index):
        raise InputError("pass either files or --index")


@dataclass(frozen=True)
class FilterOptions:
    search: Annotated[str | None, _filter_option(help="Words that must all occur.")] = None
    syntax: Annotated[bool, _filter_option("--syntax", help="Parse --search as a Lucene query string.")] = (
        False
    )
    query: Annotated[str | None, _filter_option(help="A query in the server's query DSL, as JSON.")] = None
    since: Annotated[
        str | None,
        _filter_option(help="The start, inclusive, such as 2024-05-31, 2024-05-31T14:00+02:00 or 7d."),
    ] = None
    until: Annotated[str | None, _filter_option(help="The end, exclusive, in the same forms as --since.")] = (
        None
    )
    where: Annotated[
        list[str] | None,
        _filter_option(metavar="FIELD=VALUE", help="A value that a field must have; repeatable."),
    ] = None

    def build_filter(self, timezone: str | None) -> Filter:
        try:
            query = None if self.query is None else msgspec.json.decode(self.query, type=dict)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise InputError(f"--query must be a JSON object ({error}): for words, use --search") from None
        facets = parse_facets(self.where or ())
        return Filter(self.search or "", query, self.since, self.until, facets, self.syntax, timezone)


def split_comma_lists(values: list[str] | None) -> list[str]:
    return [item.strip() for value in values or () for item in value.split(",") if item.strip()]
