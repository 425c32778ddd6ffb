"""The stored bytes of `_source` after each kind of write."""

import json

import esdupe
from tests.golden.helpers import (
    CZECH_TEXT,
    CZECH_VARIANT,
    FIRST_ARRIVAL,
    assert_expected_json,
    assert_expected_text,
    get_document_ids,
    get_sources,
    get_stdout,
    mask_arrival,
    restore_posts_index,
    send_request,
    write_sources,
)

EDITED_TEXT = "Tramvaje budou o víkendu jezdit odklonem kolem nádraží"


def get_source(url, index, document_id):
    return send_request("GET", f"{url}/{index}/_source/{document_id}").text


def test_index_source(url, posts_index):
    assert_expected_text(get_sources(url, posts_index.name), "source/index.jsonl")


def test_index_source_with_custom_profile(url, articles_index):
    assert_expected_text(get_sources(url, articles_index.name), "source/index_custom_profile.jsonl")


def test_backfill_source(url, backfilled_index):
    assert_expected_text(get_sources(url, backfilled_index.name), "source/backfill.jsonl")


def test_backfill_source_with_images(url, backfilled_images_index):
    assert_expected_text(get_sources(url, backfilled_images_index.name), "source/backfill_images.jsonl")


def test_backfill_into_source(url, copied_index):
    assert_expected_text(get_sources(url, copied_index.name), "source/backfill.jsonl")


def test_add_source_with_fields_and_unmapped(url, index_name):
    index = esdupe.Index(url, index_name, shards=1)
    index.add(
        {"text": CZECH_TEXT, "author": "jana", "created_at": "2024-03-04T06:00:00Z", "tag": "a"}, id="1"
    )
    index.add({"id": "2", "text": CZECH_VARIANT})
    index.add({"id": "3", "content": CZECH_TEXT, "username": "petr", "timestamp": "2024-03-04T07:00:00Z"})
    index.add({"id": "4", "text": EDITED_TEXT, "tag": {"name": "b"}, "_index": "other", "likes": 3})
    assert_expected_text(get_sources(url, index_name), "source/add.jsonl")


def test_index_enrich_source(url, index_name):
    restore_posts_index(url, index_name)
    index = esdupe.Index(url, index_name)
    documents = [
        index.enrich(
            {"id": "n1", "text": CZECH_VARIANT, "author": "ota", "created_at": "2024-03-06T06:00:00Z"}
        ),
        index.enrich({"id": "n2", "text": EDITED_TEXT}),
    ]
    write_sources(url, index_name, [json.dumps(document, ensure_ascii=False) for document in documents])
    sources = get_source(url, index_name, "n1") + "\n" + get_source(url, index_name, "n2") + "\n"
    assert_expected_text(mask_arrival(sources), "source/index_enrich.jsonl")


def test_ingest_source_after_edit(url, index_name):
    """The expected file has the original `arrival`, unmasked, because an edit keeps it."""
    restore_posts_index(url, index_name)
    esdupe.Index(url, index_name).ingest([{"id": "p02", "text": EDITED_TEXT, "author": "petr"}])
    assert_expected_text(get_source(url, index_name, "p02") + "\n", "source/ingest_edit.jsonl")


def test_backfill_source_after_edit(url, index_name):
    restore_posts_index(url, index_name)
    edited = json.loads(get_source(url, index_name, "p02")) | {"text": EDITED_TEXT}
    write_sources(url, index_name, [json.dumps(edited, ensure_ascii=False, separators=(",", ":"))])
    esdupe.Index(url, index_name).backfill()
    assert_expected_text(get_source(url, index_name, "p02") + "\n", "source/backfill_edit.jsonl")


def test_reconcile_source_and_report(url, index_name, run_cli):
    restore_posts_index(url, index_name)
    # Enriched without the index, the post founds a second cluster, as it would under a concurrent writer.
    [document] = esdupe.ingest.enrich([{"id": "n1", "text": CZECH_TEXT.replace("pondělí", "pátku")}])
    document["dupe"]["arrival"] = FIRST_ARRIVAL + 10**10
    write_sources(url, index_name, [json.dumps(document, ensure_ascii=False, separators=(",", ":"))])
    report = json.loads(get_stdout(run_cli("reconcile", "--index", index_name, "--url", url, "--json")))
    assert_expected_json(report, "reports/reconcile.json")
    assert_expected_text(get_source(url, index_name, "n1") + "\n", "source/reconcile.jsonl")


def test_generated_document_ids(url, index_name):
    records = [{"text": CZECH_TEXT}, {"text": CZECH_TEXT}, {"text": EDITED_TEXT, "likes": 1}]
    esdupe.Index(url, index_name, shards=1).ingest(records)
    assert_expected_json(get_document_ids(url, index_name), "source/generated_ids.json")
