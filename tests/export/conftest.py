import pytest

from esdupe import Index
from esdupe.engine import Request, path


@pytest.fixture
def index_factory(url, index_name):
    """A function that ingests documents and returns their index."""

    def ingest_documents(documents, shards=3):
        index = Index(url, index_name, shards=shards)
        assert not index.ingest(documents).failures
        return index

    return ingest_documents


@pytest.fixture
def source_writer(engine, index_name):
    """A function that stores a source unchanged, as another writer would."""

    def write_source(id, source):
        engine.send(Request("PUT", path(index_name, "_doc", id), source, {"refresh": True}))

    return write_source


@pytest.fixture
def scroll_counter(engine, index_name):
    """A function that returns the number of open scroll contexts of the index."""

    def count_open_scrolls():
        stats = engine.send(Request("GET", path(index_name, "_stats", "search")))
        return stats["_all"]["total"]["search"]["scroll_current"]

    return count_open_scrolls
