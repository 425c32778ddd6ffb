"""Sample texts, and helpers that write, read and score documents without `esdupe.Index`."""

import json
from collections import Counter

from esdupe.engine import BulkAction, Request, path, search, send_bulk

ORIGINAL_TEXT = (
    "Město od pondělí uzavře starý most přes řeku, řidiči musí počítat s objížďkou přes průmyslovou zónu"
)
EDITED_TEXT = ORIGINAL_TEXT.replace("pondělí", "středy")
UNRELATED_TEXT = (
    "Knihovna v lednu prodlouží otevírací dobu a nabídne čtenářům večerní kurzy tvůrčího psaní zdarma"
)


def write_jsonl(file_path, records):
    file_path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
    return file_path


def refresh_index(engine, index):
    engine.send(Request("POST", path(index, "_refresh")))


def index_documents(engine, index, documents, **metadata):
    """Index `documents`, a mapping of ids to sources, without enrichment. `metadata` goes in each action."""
    actions = [
        BulkAction(
            json.dumps({"index": {"_id": str(document_id), **metadata}}).encode(), json.dumps(source).encode()
        )
        for document_id, source in documents.items()
    ]
    errors = [result.error for result in send_bulk(engine, actions, index=index) if result.error]
    assert not errors


def fetch_hits(engine, index):
    refresh_index(engine, index)
    hits = engine.run(search(index, {"size": 10_000, "version": True, "track_total_hits": True}))["hits"]
    assert hits["total"]["value"] == len(hits["hits"])
    return hits["hits"]


def fetch_sources(engine, index):
    hits = fetch_hits(engine, index)
    sources = {hit["_id"]: hit["_source"] for hit in hits}
    assert len(sources) == len(hits), f"{index} has duplicate ids"
    return sources


def fetch_clusters(engine, index):
    return {
        document_id: source["dupe"]["cluster"] for document_id, source in fetch_sources(engine, index).items()
    }


def fetch_cluster_sizes(engine, index):
    return sorted(Counter(fetch_clusters(engine, index).values()).values(), reverse=True)


def compute_bcubed(true_labels, predicted_labels):
    """Return the B-cubed precision, recall and error (1 - F1)."""
    overlaps = Counter(zip(true_labels, predicted_labels, strict=True))
    true_sizes, predicted_sizes = Counter(true_labels), Counter(predicted_labels)
    precision = sum(size**2 / predicted_sizes[label] for (_, label), size in overlaps.items()) / len(
        true_labels
    )
    recall = sum(size**2 / true_sizes[label] for (label, _), size in overlaps.items()) / len(true_labels)
    return precision, recall, 1 - 2 * precision * recall / (precision + recall)
