"""An index that esdupe 0.1.0 wrote.

The two data files are the mapping and the documents that `esdupe index --shards 2 --image-field image` stored
for invented posts and drawn images. The image files are not kept, so any attempt to load one fails.
"""

import gzip
import json
from pathlib import Path

from esdupe.engine import BulkAction, Request, path, send_bulk
from esdupe.indices.metadata import resolve_indices
from tests.support.posts import refresh_index

DATA_DIRECTORY = Path(__file__).parent
MAPPING_JSON = (DATA_DIRECTORY / "format1_mapping.json").read_text()
LINES = gzip.decompress((DATA_DIRECTORY / "format1_sources.jsonl.gz").read_bytes()).splitlines()
LINES_BY_ID = {json.loads(line)["id"]: line for line in LINES}


def restore_index(engine, name, ids=LINES_BY_ID, **mapping_options):
    mappings = json.loads(MAPPING_JSON) | mapping_options
    settings = {"number_of_shards": 2, "number_of_replicas": 0}
    engine.send(Request("PUT", path(name), {"settings": settings, "mappings": mappings}))
    write_old_documents(engine, name, ids)
    if ids is LINES_BY_ID:  # the stored reconcile checkpoint covers exactly these writes
        mappings["_meta"]["esdupe_progress"]["uuid"] = fetch_metadata(engine, name).uuid
        engine.send(Request("PUT", path(name, "_mapping"), {"_meta": mappings["_meta"]}))


def write_old_documents(engine, name, ids):
    actions = [BulkAction(json.dumps({"index": {"_id": id}}).encode(), LINES_BY_ID[id]) for id in ids]
    assert not any(result.error for result in send_bulk(engine, actions, index=name))
    refresh_index(engine, name)


def fetch_metadata(engine, name):
    [index] = engine.run(resolve_indices(name)).indices
    return index
