"""The checkpoints: for each job key, the last sequence number processed in each shard.

A changed job key restarts that job on every existing index.
"""

import json

from tests.golden.helpers import assert_expected_json, create_mentions_index, send_request


def assert_expected_progress(url, index, name, source_index=None):
    """Compare with expected/progress/`name`.json, masking the UUIDs of `index` and `source_index`."""
    state = send_request("GET", f"{url}/esdupe-state/_source/{get_index_uuid(url, index)}").json()
    state["checkpoints"].pop("written by copies", None)
    text = json.dumps({"uuid": "<uuid>", "done": state["checkpoints"]})
    if source_index:
        text = text.replace(get_index_uuid(url, source_index), "<source uuid>")
    assert_expected_json(json.loads(text), f"progress/{name}.json", sort_keys=True)


def get_index_uuid(url, index):
    return send_request("GET", f"{url}/{index}/_settings").json()[index]["settings"]["index"]["uuid"]


def test_index_progress(url, posts_index):
    assert_expected_progress(url, posts_index.name, "index")


def test_backfill_progress(url, backfilled_index):
    assert_expected_progress(url, backfilled_index.name, "backfill")


def test_backfill_progress_with_images(url, backfilled_images_index):
    assert_expected_progress(url, backfilled_images_index.name, "backfill_images")


def test_backfill_progress_with_slice(url, index_name, run_write_command):
    create_mentions_index(url, index_name)
    run_write_command("backfill", "--index", index_name, "--slice", "1/2")
    assert_expected_progress(url, index_name, "backfill_slice")


def test_backfill_into_progress(url, copied_index, unenriched_index_name):
    assert_expected_progress(url, copied_index.name, "backfill_into", source_index=unenriched_index_name)
