"""Generate docs/reference/cli.md, library.md and results.md: `python -m tools.generate_reference`."""

import dataclasses
import inspect
import pkgutil
import re
import textwrap
import typing
from annotationlib import Format, get_annotations
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from typer import Context
from typer.main import get_command

import esdupe
from esdupe import errors
from esdupe.cli import app
from esdupe.query import results
from esdupe.query.story_results import StoryRanking

OUTPUT_DIRECTORY = Path(__file__).parent.parent / "docs" / "reference"
HEADER = "<!-- Generated from the source by `python -m tools.generate_reference`. Do not edit. -->"
MAX_SIGNATURE_WIDTH = 100
ROOT_COMMAND = get_command(app)

# Public names beyond `esdupe.__all__` and `esdupe.query.__all__`.
OTHER_PUBLIC_NAMES = {
    "esdupe.query.export": ["export", "ExportCancelledError"],
    "esdupe.ingest": ["enrich"],
    "esdupe.coordination": ["Criteria", "find_coordination", "find_edge_posts", "write_network"],
    "esdupe.watch": ["Rule", "Alert"],
    "esdupe.proxy": ["serve"],
    "esdupe.files": ["read", "ReadOptions"],
    "esdupe.values": ["group_values", "levenshtein_pairs"],
    "esdupe.values.sources": ["count_in_index"],
    "esdupe.text.comparing": ["compare"],
    "esdupe.images.hashing": ["picture_hash"],
    "esdupe.images.matching": ["features", "picture_similarity", "THRESHOLD"],
    "esdupe.images.classic": ["fingerprint", "similarity", "THRESHOLD"],
    "esdupe.engine": ["connect", "connect_async", "Engine", "AsyncEngine", "Request", "path"],
}

CLI_INTRODUCTION = """\
Results go to standard output; progress and errors go to standard error. The exit status is 0 only if every
document was handled. A file argument may be a directory, or `-` for standard input. `esdupe COMMAND --help`
prints a command's options, and `esdupe --version` the version."""
LIBRARY_INTRODUCTION = """\
The public functions and classes, by import path. [Result types](results.md) lists what they return, and the
[tutorial](../tutorial.md#use-the-library) shows them in use. Every error that esdupe raises on purpose is an
`esdupe.EsdupeError`."""
RESULTS_INTRODUCTION = """\
What the [library](library.md) returns. Query results are frozen dataclasses.
`msgspec.json.encode(result)` gives the JSON that `--json` prints and the [HTTP API](http-api.md) returns."""


def join_lines(text: str) -> str:
    return " ".join(text.split())


def render_table(headers: list[str], rows: Iterable[list[str]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in [headers, *rows]]
    return "\n".join([lines[0], "|" + "---|" * len(headers), *lines[1:]])


def render_page(title: str, blocks: Iterable[str]) -> str:
    return "\n\n".join(filter(None, [HEADER, f"# {title}", *blocks])) + "\n"


def describe_option(option: Any) -> tuple[str, str]:
    """Return the usage and the help text of a Click option or argument."""
    description = join_lines(option.help or "")
    if option.param_type_name == "argument":
        return f"`{format_argument(option)}`", description
    usage = ", ".join(option.opts) + "".join(f" / {name}" for name in option.secondary_opts)
    if not option.is_flag:
        usage += f" {option.metavar or option.display_type(Context(ROOT_COMMAND))}"
        if option.required:
            description += " Required."
        elif option.default is not None and "default" not in description.lower():
            description += f" Default: {getattr(option.default, 'value', option.default)}."
    return f"`{usage}`", description.strip()


def format_argument(argument: Any) -> str:
    name = (argument.metavar or argument.name).upper().strip("[].") + ("..." if argument.nargs == -1 else "")
    return name if argument.required else f"[{name}]"


def render_cli_page() -> str:
    """Render each command. Options that several commands show in one help panel are described once."""
    commands = ROOT_COMMAND.commands
    use_counts = Counter(
        (option.rich_help_panel, describe_option(option))
        for command in commands.values()
        for option in command.params
        if option.rich_help_panel
    )
    shared_rows: dict[str, list[tuple[str, str]]] = {}
    for (panel, row), count in use_counts.items():
        if count > 1:
            shared_rows.setdefault(panel, []).append(row)

    summaries, sections = [], []
    for name, command in commands.items():
        paragraphs = [join_lines(paragraph) for paragraph in inspect.cleandoc(command.help).split("\n\n")]
        summaries.append([f"[`{name}`](#esdupe-{name})", paragraphs[0].split(". ")[0].rstrip(".")])
        own_rows, arguments, shared_flags = [], [], {}
        for option in command.params:
            row = describe_option(option)
            if option.param_type_name == "argument":
                arguments.append(format_argument(option))
            if row in shared_rows.get(option.rich_help_panel, ()):
                shared_flags.setdefault(option.rich_help_panel, []).append(f"`{option.opts[0]}`")
            else:
                own_rows.append(list(row))
        sections += [
            f"## esdupe {name}",
            f"```text\n{' '.join(['esdupe', name, *arguments, '[OPTIONS]'])}\n```",
            *paragraphs,
            render_table(["Option", "Description"], own_rows),
            "\n".join(
                f"- [{panel}](#{panel.lower().replace(' ', '-')}): {', '.join(flags)}"
                for panel, flags in shared_flags.items()
            ),
        ]
    sections.append("## Shared options")
    for panel, rows in shared_rows.items():
        sections += [f"### {panel}", render_table(["Option", "Description"], map(list, rows))]
    overview = render_table(["Command", "Description"], summaries)
    return render_page("Command line", [CLI_INTRODUCTION, overview, *sections])


def parse_docstring(value: Any) -> tuple[str, dict[str, str]]:
    """Split a Google-style docstring into its description and its sections."""
    docstring = inspect.getdoc(value) or ""
    if inspect.isclass(value) and docstring.startswith(f"{value.__name__}("):  # generated by @dataclass
        return "", {}
    description, *pieces = re.split(r"^([A-Z]\w+):\n", docstring, flags=re.MULTILINE)
    bodies = (textwrap.dedent(body).strip() for body in pieces[1::2])
    return description.strip(), dict(zip(pieces[::2], bodies, strict=True))


def parse_entries(section: str) -> list[tuple[str, str]]:
    """Parse `name: description` entries, whose continuation lines are indented."""
    entries = (entry.partition(":") for entry in re.split(r"\n(?=\S)", section) if entry)
    return [(name, join_lines(description)) for name, _, description in entries]


def render_docstring(value: Any, skipped_section: str = "") -> Iterator[str]:
    description, sections = parse_docstring(value)
    yield description
    for title, body in sections.items():
        if title == skipped_section:
            continue
        if title in ("Args", "Attributes"):
            yield "\n".join(f"- `{name}`: {text}" for name, text in parse_entries(body))
        elif title == "Raises":
            yield "Raises:\n\n" + "\n".join(f"- `{name}`: {text}" for name, text in parse_entries(body))
        else:
            yield f"{title}: {join_lines(body)}"


def render_signature(name: str, value: Any) -> str:
    function = getattr(value, "py_func", value)  # a numba kernel wraps its Python function
    signature = inspect.signature(function, annotation_format=Format.STRING)
    parameters = [
        parameter.replace(default=format_default(parameter.default))
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    return_annotation = signature.empty if inspect.isclass(value) else signature.return_annotation
    signature = signature.replace(parameters=parameters, return_annotation=return_annotation)
    text = signature.format(max_width=MAX_SIGNATURE_WIDTH - len(name), quote_annotation_strings=False)
    return f"```text\n{'async ' if inspect.iscoroutinefunction(function) else ''}{name}{text}\n```"


class SourceText(str):
    """A string that a signature shows without quotes."""

    __repr__ = str.__str__


def format_default(default: Any) -> Any:
    """Shorten a default such as `Profile()`, and keep memory addresses out of the page."""
    if dataclasses.is_dataclass(default):
        return SourceText(f"{type(default).__name__}()")
    return SourceText(default.__name__) if inspect.isroutine(default) else default


def list_public_names() -> dict[str, list[str]]:
    error_names = [name for name, value in vars(errors).items() if inspect.isclass(value)]
    return {
        "esdupe": [name for name in esdupe.__all__ if not inspect.ismodule(getattr(esdupe, name))],
        "esdupe.query": esdupe.query.__all__,
        **OTHER_PUBLIC_NAMES,
        "esdupe.errors": error_names,
    }


def list_members(cls: type) -> dict[str, Any]:
    """Return the public methods and properties that esdupe defines on `cls` and its bases."""
    return {
        name: member
        for base in cls.__mro__
        if base.__module__.startswith("esdupe")
        for name in vars(base)
        if not name.startswith("_")
        and (inspect.isfunction(member := getattr(cls, name, None)) or isinstance(member, property))
    }


def format_link(path: str, label: str) -> str:
    return f"[`{label}`](#{path.replace('.', '').lower()})"


def render_members(path: str, cls: type) -> Iterator[str]:
    """Render each member. The query methods are described once, under `Index`."""
    members = list_members(cls)
    if cls in (esdupe.AsyncIndex, esdupe.query.QueryClient):
        common_names = [name for name in members if hasattr(esdupe.Index, name)]
        links = ", ".join(format_link(f"esdupe.Index.{name}", name) for name in common_names)
        yield f"Methods with the same parameters as those of `Index`: {links}."
        members = {name: member for name, member in members.items() if name not in common_names}
    for name, member in members.items():
        yield f"#### {path}.{name}"
        if not isinstance(member, property):
            yield render_signature(name, member)
        yield from render_docstring(member)


def render_library_page() -> str:
    contents, sections = [], []
    documented_paths: dict[int, str] = {}
    for module, names in list_public_names().items():
        sections.append(f"## Module {module}")
        links = []
        for name in sorted(names, key=lambda name: name != "Index"):
            path = f"{module}.{name}"
            value = pkgutil.resolve_name(f"{module}:{name}")
            first_path = documented_paths.setdefault(id(value), path) if callable(value) else path
            links.append(format_link(first_path, name))
            if first_path != path:
                sections.append(f"`{path}` is {format_link(first_path, first_path)}.")
            elif not callable(value):
                sections += [f"### {path}", f"The constant `{value!r}`."]
            elif inspect.isclass(value) and issubclass(value, Exception):
                bases = " and ".join(f"`{base.__name__}`" for base in value.__bases__)
                sections += [f"### {path}", *render_docstring(value), f"A subclass of {bases}."]
            else:
                sections += [f"### {path}", render_signature(name, value), *render_docstring(value)]
                if inspect.isclass(value):
                    sections += render_members(path, value)
        contents.append([f"`{module}`", ", ".join(links)])
    overview = render_table(["Module", "Names"], contents)
    return render_page("Library", [LIBRARY_INTRODUCTION, overview, *sections])


def find_result_types() -> list[type]:
    """Return the dataclasses that public functions return, and those that their fields contain."""
    public_values = [
        pkgutil.resolve_name(f"{module}:{name}")
        for module, names in list_public_names().items()
        for name in names
    ]
    result_types: list[type] = []

    def visit_annotation(annotation: Any) -> None:
        if dataclasses.is_dataclass(annotation) and annotation not in result_types + public_values:
            result_types.append(annotation)
            for field_type in typing.get_type_hints(annotation).values():
                visit_annotation(field_type)
        for argument in typing.get_args(annotation):
            visit_annotation(argument)

    visit_annotation(StoryRanking)  # a subclass that `most_shared` may return
    for function in [*list_members(esdupe.Index).values(), *public_values]:
        if inspect.isfunction(function):
            visit_annotation(typing.get_type_hints(function).get("return"))
    return sorted(result_types, key=lambda cls: cls.__name__)


def render_results_page() -> str:
    result_types = find_result_types()
    sections = [", ".join(format_link(cls.__name__, cls.__name__) for cls in result_types)]
    for cls in result_types:
        descriptions = dict(parse_entries(parse_docstring(cls)[1].get("Attributes", "")))
        rows = [
            [f"`{name}`", f"`{annotation}`", descriptions.get(name, "")]
            for name, annotation in get_annotations(cls, format=Format.STRING).items()
            if not name.startswith("_")
        ]
        for name, member in list_members(cls).items():
            if isinstance(member, property):
                annotation = get_annotations(member.fget, format=Format.STRING)["return"]
                description = descriptions.get(name) or join_lines(parse_docstring(member)[0])
                rows.append([f"`{name}`", f"`{annotation}`", description])
        sections += [f"## {cls.__name__}", *render_docstring(cls, skipped_section="Attributes")]
        sections.append(render_table(["Attribute", "Type", "Description"], rows))

    aliases = {name: getattr(alias, "__value__", alias) for name, alias in vars(results).items()}
    literal_rows = [
        [f"`{name}`", ", ".join(f'`"{choice}"`' for choice in typing.get_args(alias))]
        for name, alias in aliases.items()
        if typing.get_origin(alias) is typing.Literal
    ]
    sections += ["## Literal types", render_table(["Type", "Values"], literal_rows)]
    return render_page("Result types", [RESULTS_INTRODUCTION, *sections])


RENDERERS = {"cli.md": render_cli_page, "library.md": render_library_page, "results.md": render_results_page}


def main() -> None:
    for name, render in RENDERERS.items():
        (OUTPUT_DIRECTORY / name).write_text(render(), encoding="utf-8")


if __name__ == "__main__":
    main()
