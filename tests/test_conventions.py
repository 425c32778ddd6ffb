"""Rules of the architecture that import-linter cannot check."""

import ast
import inspect
import re
from pathlib import Path

import pytest
from typer.main import get_command

import esdupe
from esdupe.cli import app
from esdupe.cli.flags import REPLACEMENTS, replace_parameter_names

PACKAGE = Path(esdupe.__file__).parent


def list_packages_with_node(predicate):
    """Return the top-level packages that have a matching node outside a docstring."""
    packages = set()
    for path in PACKAGE.rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        docstrings = {
            node.value
            for node in nodes
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        }
        if any(predicate(node) for node in nodes if node not in docstrings):
            packages.add(path.relative_to(PACKAGE).parts[0])
    return packages


def list_packages_with_string(pattern):
    return list_packages_with_node(
        lambda node: (
            isinstance(node, ast.Constant) and isinstance(node.value, str) and re.search(pattern, node.value)
        )
    )


def test_only_schema_spells_dupe_fields():
    assert list_packages_with_string(r"(?<![\w`])dupe\.") == {"schema"}


def test_only_cli_spells_options_and_commands():
    assert list_packages_with_string(r"(?<![\w-])--[a-z]{2}|`esdupe [a-z]") == {"cli"}


def test_only_engine_builds_requests():
    assert list_packages_with_node(
        lambda node: isinstance(node, ast.Call) and getattr(node.func, "id", "") == "Request"
    ) - {
        "web"  # Starlette's class of that name
    } == {"engine"}


def test_parameter_names_translate_to_existing_options():
    commands = get_command(app).commands.values()
    options = {
        name
        for command in commands
        for option in command.params
        for name in (*option.opts, *option.secondary_opts)
    }
    assert set(re.findall(r"--[a-z-]+", " ".join(REPLACEMENTS.values()))) <= options
    assert replace_parameter_names("set `fields.text`, not `dupe`") == "set --text-field, not `dupe`"


@pytest.mark.parametrize(
    "name", [name for name in esdupe.__all__ if not inspect.ismodule(getattr(esdupe, name))]
)
def test_public_parameters_are_documented(name):
    value = getattr(esdupe, name)
    assert value.__doc__
    members = [
        member for key, member in inspect.getmembers(value, inspect.isfunction) if not key.startswith("_")
    ]
    for function in [value] if inspect.isfunction(value) else members:
        docstring = inspect.getdoc(function)
        if not docstring.startswith(
            ("See `QueryClient.", "See `Index.")
        ):  # an async method refers to its synchronous twin
            parameters = inspect.signature(function).parameters.keys() - {"self"}
            assert [parameter for parameter in parameters if f"{parameter}:" not in docstring] == [], function
