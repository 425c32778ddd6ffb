"""Checks of the manual that run no example: links, options, generated pages and stated facts."""

import json
import re

import pytest
from typer.main import get_command

from esdupe.cli import app
from tests.docs.pages import CODE_BLOCK, EXAMPLE_PATTERNS, PAGES, ROOT, parse_examples, read_page
from tools.generate_reference import RENDERERS

COMMANDS = get_command(app).commands
OPTION = re.compile(r"(?<![\w-])--[a-z][a-z_-]*")


def list_anchors(page):
    """Return the anchors that GitHub generates for the page's headings."""
    headings = re.findall(r"^#+ (.+)", CODE_BLOCK.sub("", read_page(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def list_links(page):
    """Return the path and the anchor of each relative link."""
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", CODE_BLOCK.sub("", read_page(page)))
    return [
        (((ROOT / page).parent / target).resolve() if target else ROOT / page, anchor)
        for target, anchor in links
    ]


def list_options(command):
    return {"--help", *(name for option in command.params for name in (*option.opts, *option.secondary_opts))}


@pytest.mark.parametrize("page", PAGES)
def test_links_and_anchors_exist(page):
    for target, anchor in list_links(page):
        assert target.exists(), target
        assert not anchor or anchor in list_anchors(target), f"{target.name}#{anchor}"


def test_readme_links_to_every_page():
    assert {ROOT / page for page in PAGES[1:]} <= {target for target, _ in list_links("README.md")}


@pytest.mark.parametrize("page", PAGES)
def test_code_blocks_have_known_language(page):
    """An example in another language, or an output in a `json` block, would go unchecked."""
    languages = {block[1] for block in CODE_BLOCK.finditer(read_page(page))}
    assert languages <= {*EXAMPLE_PATTERNS, "text", "mermaid"}


@pytest.mark.parametrize("page", PAGES)
def test_command_options_exist(page):
    for name, arguments in re.findall(rf"(?:esdupe |`)({'|'.join(COMMANDS)}) ([^`#|\n]*)", read_page(page)):
        assert set(OPTION.findall(arguments)) <= list_options(COMMANDS[name]), name


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "internals" not in page and "benchmarks" not in page]
)
def test_options_in_prose_exist(page):
    known_options = {"--version"}.union(*map(list_options, COMMANDS.values()))
    assert set(re.findall(rf"`({OPTION.pattern})", read_page(page))) <= known_options


@pytest.mark.parametrize("page", PAGES)
def test_unrunnable_commands_name_existing_targets(page):
    services = re.findall(r"^  (\w+):$", (ROOT / "docker-compose.yml").read_text(), re.MULTILINE)
    for example in parse_examples(read_page(page)):
        command = example.source.split(" #")[0].split(" -- ")[0]
        if match := re.match(r"docker compose up (?:-d )?(\w+)", command):
            assert match[1] in services
        elif match := re.match(r"pip install .*\[(.+)\]", command):
            for extra in match[1].split(","):
                assert f"\n{extra} = [" in (ROOT / "pyproject.toml").read_text()
        elif match := re.match(r"python -m ((?:benchmarks|tests)[\w.]*)", command):
            module = ROOT / match[1].replace(".", "/")
            files = list(module.glob("*.py")) if module.is_dir() else [module.with_suffix(".py")]
            if module.parent.name == "benchmarks":
                files.append(module.with_name("common.py"))
            source = "".join(file.read_text() for file in files)
            assert [option for option in OPTION.findall(command) if f'"{option}"' not in source] == []
        elif command.startswith("tools/"):
            assert (ROOT / command.split()[0]).is_file()


def test_benchmark_modules_exist():
    names = re.findall(r"`benchmarks[./](\w+)", read_page("docs/benchmarks.md"))
    assert names
    assert [name for name in names if not (ROOT / "benchmarks" / f"{name}.py").exists()] == []


@pytest.mark.parametrize("name", RENDERERS)
def test_generated_reference_is_current(name):
    assert read_page(f"docs/reference/{name}") == RENDERERS[name](), "run python -m tools.generate_reference"


def test_schema_page_lists_every_dupe_field():
    mapping = json.loads((ROOT / "mappings/dupe.json").read_text())
    field_names = mapping["properties"]["dupe"]["properties"]
    page = read_page("docs/reference/index-schema.md")
    assert [name for name in field_names if f"`{name}`" not in page] == []


def read_source_code():
    return "".join(path.read_text(encoding="utf-8") for path in (ROOT / "esdupe").rglob("*.py"))


def test_troubleshooting_quotes_existing_messages():
    errors_section = read_page("docs/troubleshooting.md").partition("## Unexpected results")[0]
    messages, source = re.findall(r"^\| `([^`]+)` \|", errors_section, re.MULTILINE), read_source_code()
    assert len(messages) > 20
    assert [message for message in messages if message not in source] == []


def test_architecture_names_existing_code():
    page, source = read_page("docs/internals/architecture.md"), read_source_code()
    for path in re.findall(r"`(\w+/[\w/.]*)`", page):
        assert (ROOT / "esdupe" / path).exists(), path
    for class_name, method in re.findall(r"`([A-Z][a-z]\w+)(?:\.(\w+))?`", page):
        assert re.search(rf"^(class|type) {class_name}\b", source, re.MULTILINE), class_name
        assert f"def {method}" in source, method
