"""Comparison with the files in expected/, masks, and raw Elasticsearch requests.

The files in expected/ are the output of stored format 2, and those in format1/ are that of esdupe 0.1.0.
Existing indices and API clients depend on them, so a mismatch is a compatibility break: fix the code and
leave the file as it is.
"""

import base64
import json
import re
import uuid
from contextlib import contextmanager
from pathlib import Path

import httpx

DATA_DIRECTORY = Path(__file__).parent / "data"
EXPECTED_DIRECTORY = Path(__file__).parent / "expected"
FORMAT_1_DIRECTORY = Path(__file__).parent / "format1"
HTTP_CLIENT = httpx.Client(timeout=60, trust_env=False)

# As long as a name from reserve_index_name(), so that it can replace one inside a binary cursor.
MASKED_INDEX = "test-000000000000"
MASKED_ARRIVAL = '"arrival":"<arrival>"'
FIRST_ARRIVAL = 1_710_000_000_000_000  # microseconds since the epoch
ARRIVAL_STEP = 240_000_000  # four minutes, so that the ten-minute window of a mark holds three posts

CZECH_TEXT = "Město od pondělí uzavře starý most přes řeku, řidiči pojedou objížďkou"
CZECH_VARIANT = "Mesto od stredy uzavre stary most pres reku, ridici pojedou objizdkou"
CZECH_CLUSTER = "27632a2cd9f8ae6a"


def read_expected(name, directory=EXPECTED_DIRECTORY):
    return (directory / name).read_bytes().decode()


def read_data_lines(name):
    return (DATA_DIRECTORY / name).read_bytes().decode().splitlines()


def assert_expected_text(actual, name):
    """Assert that `actual` equals expected/`name` byte for byte."""
    assert actual.split("\n") == read_expected(name).split("\n")


def assert_expected_json(actual, name, *, sort_keys=False):
    """Assert equal values, types and key order. `sort_keys` is for objects that the server reorders."""

    def serialize(value):
        return json.dumps(value, indent=1, ensure_ascii=False, sort_keys=sort_keys)

    assert serialize(actual) == serialize(json.loads(read_expected(name)))


def mask_arrival(text):
    """Mask each `dupe.arrival` in the JSON `text`. Only an integer count of microseconds is masked."""
    return re.sub(r'"arrival": ?\d{16}(?=[,}])', MASKED_ARRIVAL, text)


def mask_message(reply, key):
    """Mask the wording of `reply[key]`, which must be a non-empty string."""
    assert isinstance(reply[key], str)
    assert reply[key].strip()
    return reply | {key: "<message>"}


def mask_matches(reply, method):
    """Mask the wording of `note`, and the Lucene scores of the method `mlt`."""
    if method == "mlt":
        assert all(isinstance(hit["score"], float) for hit in reply["hits"])
        reply = reply | {"hits": [hit | {"score": "<score>"} for hit in reply["hits"]]}
    return reply if reply["note"] is None else mask_message(reply, "note")


def replace_cursor_index(cursor, old_index, new_index):
    """Replace the index name that `cursor` contains, and keep all its other bytes."""
    assert len(old_index) == len(new_index)
    assert re.fullmatch(r"[A-Za-z0-9_-]+", cursor)
    payload = base64.urlsafe_b64decode(cursor + "==").replace(old_index.encode(), new_index.encode())
    return base64.urlsafe_b64encode(payload).decode().rstrip("=")


def sort_lines(text):
    return "".join(sorted(text.splitlines(keepends=True)))


def get_stdout(process):
    """Return the standard output of `process`, which must have exited with status 0."""
    assert process.returncode == 0, process.stderr
    return process.stdout


def send_request(method, url, **options):
    response = HTTP_CLIENT.request(method, url, **options)
    assert response.is_success, response.text
    return response


@contextmanager
def reserve_index_name(url):
    """Yield a unique index name. Every index that starts with it is deleted on exit."""
    name = f"test-{uuid.uuid4().hex[:12]}"
    try:
        yield name
    finally:
        for index in send_request("GET", f"{url}/{name}*/_alias").json():
            send_request("DELETE", f"{url}/{index}")


def create_index(url, index, mappings):
    settings = {"number_of_shards": 1, "number_of_replicas": 0}
    send_request("PUT", f"{url}/{index}", json={"settings": settings, "mappings": mappings})


def write_sources(url, index, sources):
    """Write the JSON strings `sources` in order, without esdupe. The field `id` becomes the `_id`."""
    actions = (json.dumps({"index": {"_id": json.loads(source)["id"]}}) for source in sources)
    body = "".join(f"{action}\n{source}\n" for action, source in zip(actions, sources, strict=True))
    headers = {"Content-Type": "application/x-ndjson"}
    reply = send_request("POST", f"{url}/{index}/_bulk?refresh=true", content=body, headers=headers).json()
    assert not reply["errors"], reply


def create_mentions_index(url, index):
    """Create an index of data/mentions.jsonl that has no `dupe` yet."""
    properties = {
        "id": {"type": "keyword"},
        "text": {"type": "text"},
        "title": {"type": "text"},
        "author": {"type": "keyword"},
        "created_at": {"type": "date"},
    }
    create_index(url, index, {"dynamic": False, "_meta": {"owner": "crawler"}, "properties": properties})
    write_sources(url, index, read_data_lines("mentions.jsonl"))


def restore_posts_index(url, index, directory=EXPECTED_DIRECTORY):
    """Recreate the index of data/posts.jsonl from `directory`, with fixed `dupe.arrival` values."""
    properties = json.loads(read_expected("mapping/columns.json", directory))
    properties["dupe"] = json.loads(read_expected("mapping/dupe.json", directory))
    meta = {"esdupe": json.loads(read_expected("meta/index_images.json", directory))}
    create_index(url, index, {"dynamic": False, "_meta": meta, "properties": properties})
    sources = [
        source.replace(MASKED_ARRIVAL, f'"arrival":{FIRST_ARRIVAL + position * ARRIVAL_STEP}')
        for position, source in enumerate(read_expected("source/index.jsonl", directory).splitlines())
    ]
    write_sources(url, index, sources)


def get_document_ids(url, index):
    send_request("POST", f"{url}/{index}/_refresh")
    hits = send_request("GET", f"{url}/{index}/_search?size=100&_source=false").json()["hits"]["hits"]
    return sorted(hit["_id"] for hit in hits)


def get_sources(url, index):
    """Return the stored bytes of each `_source`, one line each, ordered by `_id`, with `arrival` masked."""
    sources = [
        send_request("GET", f"{url}/{index}/_source/{document_id}").text
        for document_id in get_document_ids(url, index)
    ]
    return mask_arrival("".join(f"{source}\n" for source in sources))


def get_mappings(url, index):
    return send_request("GET", f"{url}/{index}/_mapping").json()[index]["mappings"]
