import json
from types import SimpleNamespace

from esdupe.config import UNSET_FIELDS
from esdupe.files import ReadOptions, read
from esdupe.records.batch import MAX_BATCH_RECORDS

BATCH_LISTS = ("positions", "documents", "encoded", "ids", "texts", "times", "authors", "failures")


def write_file(path, content):
    """Write bytes, text, or a list of documents as JSON Lines."""
    if isinstance(content, list):
        content = "".join(json.dumps(document) + "\n" for document in content)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def read_all(*paths, fields=UNSET_FIELDS, stored=UNSET_FIELDS, batch_size=MAX_BATCH_RECORDS, **overrides):
    """Read files to the end, and concatenate the lists of their batches."""
    notices = []
    options = ReadOptions(**overrides)
    batches = list(
        read(
            paths,
            fields,
            options=options,
            stored=stored,
            ids=True,
            notify=notices.append,
            batch_size=batch_size,
        )
    )
    lists = {name: [item for batch in batches for item in getattr(batch, name)] for name in BATCH_LISTS}
    return SimpleNamespace(**lists, notices="\n".join(notices), batches=batches)


def split_blocks(data, block_size):
    return (data[offset : offset + block_size] for offset in range(0, len(data), block_size))
