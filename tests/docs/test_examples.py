"""Runs every example of the manual, and compares its output with what the page shows.

`sh` and `python` blocks must succeed. `console` and `pycon` blocks must also print what they show, where
`...` matches any text. With ESDUPE_UPDATE_DOCS=1, an output that differs is rewritten in the page.
"""

import doctest
import json
import os
from pathlib import Path

import pytest

import esdupe
from esdupe.engine import Request, path
from tests.docs.pages import PAGES, ROOT, parse_examples, read_page
from tests.docs.test_erasure import create_copies
from tests.migration.format1 import restore_index
from tests.support.drawing import draw_scene

# Commands that install software, start servers, or run checks or benchmarks.
# test_pages.py checks their options.
UNRUNNABLE_COMMANDS = (
    "python3 -m venv",
    "pip install",
    "docker compose",
    "export ESDUPE_TOKEN",  # a line of the Docker example
    "python -m benchmarks",
    "python -m tests.support.servers",
    "tools/test",
    "pytest",
    "ESDUPE_STATEFUL_MINUTES=",
    "ruff",
    "mypy",
    "lint-imports",
    "ESDUPE_TEST_",  # a variable before a test command
)
ENGLISH_POSTS = ROOT / "examples/english.jsonl"


def load_documents():
    return [json.loads(line) for line in ENGLISH_POSTS.read_text(encoding="utf-8").splitlines()]


def create_posts_index(engine, sandbox):
    """Create `posts` as the tutorial does."""
    esdupe.Index(engine, f"{sandbox.index_prefix}posts").ingest(load_documents())


def create_mentions_index(engine, sandbox, documents=None):
    """Create `mentions` without `dupe`, as another program would."""
    index = f"{sandbox.index_prefix}mentions"
    lines = [line for document in documents or load_documents() for line in ({"index": {}}, document)]
    engine.send(Request("POST", path(index, "_bulk"), lines, {"refresh": "true"}, ndjson=True))


def create_format_1_index(engine, sandbox):
    restore_index(engine, f"{sandbox.index_prefix}archive")


def create_image_inputs(engine, sandbox):
    """Write three images, of which two are copies, and refer to them from a file and from `mentions`."""
    Path("photos").mkdir()
    draw_scene(1).save("photos/harbour.jpg")
    draw_scene(1).resize((360, 270)).save("photos/harbour-small.png")
    draw_scene(2).save("photos/market.jpg")
    posts = [
        {"id": "1", "text": "The harbour this morning", "image": "photos/harbour.jpg"},
        {"id": "2", "text": "Look at this view", "image": "photos/harbour-small.png"},
        {"id": "3", "text": "Market day", "image": "photos/market.jpg"},
    ]
    Path("photos.jsonl").write_text("".join(json.dumps(post) + "\n" for post in posts))
    images = ["harbour.jpg", f"http://{sandbox.image_host}/photos/market.jpg"]
    create_mentions_index(engine, sandbox, [{"text": "Two photos", "image": images}])


# What a page assumes to exist, besides the files in examples/.
PAGE_SETUP = {
    "docs/how-to/backfill.md": create_mentions_index,
    "docs/how-to/images.md": create_image_inputs,
    "docs/how-to/connecting.md": create_posts_index,
    "docs/how-to/corrections.md": create_posts_index,
    "docs/how-to/dashboards.md": create_posts_index,
    "docs/how-to/erasing-an-author.md": create_copies,
    "docs/how-to/monitoring.md": create_posts_index,
    "docs/how-to/removing.md": create_posts_index,
    "docs/how-to/export.md": create_posts_index,
    "docs/how-to/migrating.md": create_format_1_index,
    "docs/how-to/operating.md": create_posts_index,
    "docs/how-to/queries.md": create_posts_index,
    "docs/how-to/reports.md": create_posts_index,
    "docs/how-to/value-clustering.md": create_posts_index,
    "docs/how-to/web-ui.md": create_posts_index,
    "docs/reference/http-api.md": create_posts_index,
    "docs/reference/index-schema.md": create_posts_index,
}


def list_runnable_examples(page):
    examples = parse_examples(read_page(page))
    return [example for example in examples if not example.source.startswith(UNRUNNABLE_COMMANDS)]


def is_expected_output(example, output):
    if example.expected_output is None:
        return True
    return doctest.OutputChecker().check_output(example.expected_output, output, doctest.ELLIPSIS)


@pytest.mark.parametrize("page", [page for page in PAGES if list_runnable_examples(page)])
def test_examples_print_what_page_shows(page, sandbox, engine):
    if page in PAGE_SETUP:
        PAGE_SETUP[page](engine, sandbox)
    outputs = [(example, sandbox.run_example(example)) for example in list_runnable_examples(page)]
    mismatches = [(example, output) for example, output in outputs if not is_expected_output(example, output)]

    if os.environ.get("ESDUPE_UPDATE_DOCS"):
        text = read_page(page)
        for example, output in reversed(mismatches):
            start, end = example.output_span
            text = text[:start] + output + text[end:]
        (ROOT / page).write_text(text, encoding="utf-8")
    else:
        assert not mismatches, "\n".join(
            f"{example.source}Expected:\n{example.expected_output}Got:\n{output}"
            for example, output in mismatches
        )


def test_parser_separates_commands_from_output():
    text = "```console\n$ a \\\n  b\none\n\ntwo\n$ c\n```\n\n```pycon\n>>> if x:\n...     y\n3\n```\n"
    assert [(example.source, example.expected_output) for example in parse_examples(text)] == [
        ("a \\\n  b\n", "one\n\ntwo\n"),
        ("c\n", ""),
        ("if x:\n    y\n", "3\n"),
    ]


def test_missing_output_is_mismatch():
    [example] = parse_examples("```pycon\n>>> rank()\n2 posts in ... ms\n```\n")
    assert is_expected_output(example, "2 posts in 5 ms\n")
    assert not is_expected_output(example, "")
