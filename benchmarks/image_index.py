"""Image cluster accuracy with `enrich` and `index`, and look-up latency among many stored hashes.

`--set` is a directory of labelled copies: images, and a set.jsonl of {image, group}. After indexing it, the
benchmark adds `--stored` synthetic hashes and looks the images up one by one.
"""

import argparse
import subprocess
from pathlib import Path

import msgspec
import numpy as np

import esdupe
from benchmarks.common import ESDUPE_COMMAND, print_table, reserve_temporary_index, scan_sources, time_call
from esdupe.clusters.modality import ClusterMember, ImageModality, replace_images
from esdupe.engine import BulkAction, connect, send_bulk
from esdupe.images.hashing import DCT_BYTES
from esdupe.images.matching import THRESHOLD, features, picture_similarity
from esdupe.schema.dupe import Dupe, append_dupe
from esdupe.schema.terms import encode_band_lines
from tests.support.posts import compute_bcubed, refresh_index

BATCH_SIZE = 5000
QUERY_COUNT = 300
WARM_UP_QUERY_COUNT = 20


def generate_unrelated_hashes(real_hashes, count, rng):
    """Return hashes with the statistics of photographs: each outline byte is from a random real hash."""
    real_rows = features(real_hashes).view(np.uint8)
    rows = real_rows[rng.integers(len(real_rows), size=count)]
    source_rows = rng.integers(len(real_rows), size=(count, DCT_BYTES))
    rows[:, :DCT_BYTES] = real_rows[source_rows, np.arange(DCT_BYTES)]
    detail_words = rows[:, DCT_BYTES:].copy().view(np.uint32)
    rows[:, DCT_BYTES:] = rng.permuted(detail_words, axis=1).view(np.uint8)
    return [row.tobytes().hex() for row in rows]


def index_hashes(engine, index_name, hashes):
    """Index each hash as a cluster of its own. Uses internals, as the public API accepts only images."""
    items, actions = ImageModality().build_items(hashes), []
    band_lines = encode_band_lines(items.bands).decode().splitlines()
    clusters = items.bands[:, 0].view(np.int64).tolist()
    for image_hash, band_line, cluster in zip(hashes, band_lines, clusters, strict=True):
        dupe = Dupe(f"{cluster % 2**64:016x}", image_bands=band_line)
        dupe = replace_images(dupe, [ClusterMember(image_hash, cluster, 0)])
        actions.append(BulkAction(b'{"index":{}}', append_dupe(b"{}", dupe)))
    assert not any(result.error for result in send_bulk(engine, actions, index=index_name))


def print_accuracy(documents_by_command):
    rows = []
    for command, documents in documents_by_command.items():
        groups = [document["group"] for document in documents]
        clusters = [document["dupe"]["image_cluster"] for document in documents]
        precision, _, error = compute_bcubed(groups, clusters)
        rows.append([command, f"{precision:.4f}", f"{error:.2%}"])
    print_table(["Command", "Precision", "Error"], rows)


def measure_lookups(index, set_directory, sources):
    """Return the latency of each look-up in seconds, and the recall relative to brute force."""
    hashes = [source["dupe"]["image_hash"] for source in sources.values()]
    features_by_id = dict(zip(sources, features(hashes), strict=True))
    latencies, expected_count, true_positive_count = [], 0, 0
    for query_id in list(sources)[:QUERY_COUNT]:
        image = (set_directory / sources[query_id]["image"]).read_bytes()
        seconds, result = time_call(index.similar_images, image, size=100)
        latencies.append(seconds)
        expected_ids = {
            other_id
            for other_id, other_features in features_by_id.items()
            if other_id != query_id
            and picture_similarity(features_by_id[query_id], other_features) >= THRESHOLD
        }
        expected_count += len(expected_ids)
        true_positive_count += len(expected_ids & {hit.id for hit in result.hits})
    return latencies[WARM_UP_QUERY_COUNT:], true_positive_count / expected_count


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", type=Path, required=True)
    parser.add_argument("--url", required=True)
    parser.add_argument("--stored", type=int, default=1_000_000)
    arguments = parser.parse_args()
    url, options = arguments.url, [arguments.set / "set.jsonl", "--image-field", "image"]
    output = subprocess.run([*ESDUPE_COMMAND, "enrich", *options], capture_output=True, check=True).stdout
    enriched_documents = [msgspec.json.decode(line) for line in output.splitlines()]
    with reserve_temporary_index(url) as index_name, connect(url) as engine:
        subprocess.run([*ESDUPE_COMMAND, "index", *options, "--url", url, "--index", index_name], check=True)
        sources = scan_sources(url, index_name)
        print_accuracy({"enrich": enriched_documents, "index": sources.values()})

        hashes, rng = [source["dupe"]["image_hash"] for source in sources.values()], np.random.default_rng(0)
        for _ in range(arguments.stored // BATCH_SIZE):
            index_hashes(engine, index_name, generate_unrelated_hashes(hashes, BATCH_SIZE, rng))
        refresh_index(engine, index_name)
        latencies, recall = measure_lookups(esdupe.Index(url, index_name), arguments.set, sources)
    percentiles = [f"{seconds * 1000:.0f} ms" for seconds in np.percentile(latencies, [50, 99])]
    print_table(
        ["Stored hashes", "Median look-up", "99th percentile", "Recall against brute force over the set"],
        [[f"{arguments.stored + len(hashes):,}", *percentiles, f"{recall:.1%}"]],
    )


if __name__ == "__main__":
    main()
