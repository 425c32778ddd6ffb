import pytest

from esdupe import Index


@pytest.fixture
def index(engine, index_name):
    return Index(engine, index_name)
