"""Indices that are written once for each test session. Tests only read them."""

import json
from typing import NamedTuple

import pytest

pytest.register_assert_rewrite("tests.golden.helpers")

from tests.golden.helpers import (  # noqa: E402
    DATA_DIRECTORY,
    FORMAT_1_DIRECTORY,
    create_mentions_index,
    get_stdout,
    reserve_index_name,
    restore_posts_index,
)


class WrittenIndex(NamedTuple):
    name: str
    report: dict  # the --json output of the command that wrote the index


@pytest.fixture(scope="session")
def run_write_command(url, run_cli, tmp_path_factory):
    """Run a command that writes to the server, and return its --json output."""

    def run_command(*arguments):
        rejects_path = tmp_path_factory.mktemp("rejects") / "rejects.jsonl"
        return json.loads(get_stdout(run_cli(*arguments, "--url", url, "--rejects", rejects_path, "--json")))

    return run_command


@pytest.fixture(scope="session")
def posts_index(url, run_write_command):
    """data/posts.jsonl after `esdupe index`, with images."""
    with reserve_index_name(url) as name:
        options = ["--index", name, "--shards", 1, "--image-field", "image"]
        yield WrittenIndex(name, run_write_command("index", DATA_DIRECTORY / "posts.jsonl", *options))


@pytest.fixture(scope="session")
def articles_index(url, run_write_command):
    """data/articles.jsonl after `esdupe index`, with two text fields and a non-default profile."""
    with reserve_index_name(url) as name:
        options = ["--index", name, "--shards", 1, "--text-field", "title", "--text-field", "content.body"]
        options += ["--threshold", 0.9, "--language", "cs", "--stopwords"]
        yield WrittenIndex(name, run_write_command("index", DATA_DIRECTORY / "articles.jsonl", *options))


@pytest.fixture(scope="session")
def backfilled_index(url, run_write_command):
    """data/mentions.jsonl after `esdupe backfill`, without images."""
    with reserve_index_name(url) as name:
        create_mentions_index(url, name)
        yield WrittenIndex(name, run_write_command("backfill", "--index", name))


@pytest.fixture(scope="session")
def backfilled_images_index(url, run_write_command):
    """data/mentions.jsonl after `esdupe backfill`, with images and two text fields."""
    with reserve_index_name(url) as name:
        create_mentions_index(url, name)
        options = ["--text-field", "title", "--text-field", "text", "--image-field", "image"]
        yield WrittenIndex(name, run_write_command("backfill", "--index", name, *options))


@pytest.fixture(scope="session")
def unenriched_index_name(url):
    """data/mentions.jsonl without `dupe`."""
    with reserve_index_name(url) as name:
        create_mentions_index(url, name)
        yield name


@pytest.fixture(scope="session")
def copied_index(url, run_write_command, unenriched_index_name):
    """The destination of `esdupe backfill --into`."""
    with reserve_index_name(url) as name:
        yield WrittenIndex(
            name, run_write_command("backfill", "--index", unenriched_index_name, "--into", name)
        )


@pytest.fixture(scope="session")
def restored_index_name(url):
    """data/posts.jsonl in format 2, with fixed `dupe.arrival` values."""
    with reserve_index_name(url) as name:
        restore_posts_index(url, name)
        yield name


@pytest.fixture(scope="session")
def format_1_index_name(url):
    """data/posts.jsonl as esdupe 0.1.0 stored it, with fixed `dupe.arrival` values."""
    with reserve_index_name(url) as name:
        restore_posts_index(url, name, FORMAT_1_DIRECTORY)
        yield name
