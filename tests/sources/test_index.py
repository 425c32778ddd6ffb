"""Sources in an index: the stored choice serves later writes, backfill and the display of posts."""

import json

import msgspec
import pytest

from esdupe import Fields, Index
from esdupe.config import is_read_alike
from esdupe.errors import InputError
from tests.files.helpers import read_all, write_file
from tests.sources.test_exports import BRIDGE, BRIDGE_LINK, DATA
from tests.support.posts import index_documents, refresh_index


def test_unset_links_and_source_are_not_stored():
    assert list(json.loads(msgspec.json.encode(Fields("text"))))[-1] == "timezone"
    fields = Fields("text", links="url", source="x")
    assert msgspec.json.decode(msgspec.json.encode(fields), type=Fields) == fields


def test_source_and_links_decide_whether_fields_read_alike():
    assert is_read_alike(Fields("text", source="x"), Fields("text", author="user", source="x"))
    assert not is_read_alike(Fields("text", source="telegram"), Fields("text"))
    assert not is_read_alike(Fields("text"), Fields("text", links="url"))


def test_source_overrides_stored_names_that_detection_chose():
    result = read_all(DATA / "telegram_channel_1.json", stored=Fields("text", "id", "date", "from_id"))
    assert (result.ids[0], result.times[0], result.authors[0]) == ("1001:1", 1799053200000, "user1001")


def test_stored_source_does_not_apply_to_generic_records(tmp_path):
    path = write_file(tmp_path / "a.jsonl", [{"id": "1", "text": "One"}])
    result = read_all(path, stored=Fields("text", source="telegram"))
    assert (result.batches[0].fields, result.ids) == (Fields("text", "id"), ["1"])


def test_stored_source_serves_add_and_display(url, engine, index_name):
    with Index(url, index_name) as index:
        index.ingest_files([DATA / "facebook_your_posts.json"])
    with Index(url, index_name) as index:
        assert index.add(json.loads((DATA / "facebook_your_posts.json").read_bytes())[0]).is_repeat
        refresh_index(engine, index_name)
        row = index.most_shared().clusters[0]
        assert (row.count, row.sample.text, row.sample.links) == (4, BRIDGE, [BRIDGE_LINK])


@pytest.fixture
def raw_index_name(engine, index_name):
    documents = read_all(DATA / "zeeschuimer_twitter.ndjson").documents
    index_documents(engine, index_name, dict(enumerate(documents)))
    return index_name


def test_backfill_recognises_source(url, raw_index_name):
    with Index(url, raw_index_name) as index:
        index.backfill()
        assert index.layout().config.fields.source == "zeeschuimer-x"
        row = index.most_shared(by="link").clusters[0]
        assert (row.cluster, row.count) == (BRIDGE_LINK, 3)


def test_backfill_names_missing_image_field(url, raw_index_name):
    with (
        Index(url, raw_index_name, fields=Fields(image="image")) as index,
        pytest.raises(InputError, match=r"'image'; check `fields\.image`"),
    ):
        index.backfill()
