"""Images: cluster accuracy, band recall, agreement with findimagedupes, and speed compared with imagehash.

`--set` is a directory of labelled copies: images, and a set.jsonl of {image, group}.
"""

import argparse
import base64
import io
import random
import subprocess
import timeit
from collections import Counter, defaultdict
from itertools import combinations
from pathlib import Path

import imagehash
import msgspec
import numpy as np
from PIL import Image

import esdupe
from benchmarks.common import create_temporary_directory, print_header, print_row
from esdupe.images import classic
from esdupe.images.hashing import picture_hash
from esdupe.images.matching import THRESHOLD, compute_bands, features, picture_similarity
from tests.support.posts import compute_bcubed


def print_result(measure, value, baseline_value="", ratio="", target=""):
    print_row(measure, value, baseline_value, ratio, target)


def cluster_with_phash(distances, radius):
    """Assign each image to the cluster of its nearest predecessor within `radius`."""
    clusters = [0]
    for i in range(1, len(distances)):
        nearest = distances[i, :i].argmin()
        clusters.append(clusters[nearest] if distances[i, nearest] <= radius else i)
    return clusters


def find_candidate_pairs(feature_rows):
    """Return the pairs of row numbers that share an LSH band."""
    buckets = defaultdict(list)
    for i, bands in enumerate(compute_bands(feature_rows).tolist()):
        for band in bands:
            buckets[band].append(i)
    return {pair for bucket in buckets.values() for pair in combinations(bucket, 2)}


def print_accuracy(set_directory, image_paths, groups):
    documents = esdupe.ingest.enrich(
        ({"image": str(path)} for path in image_paths),
        fields=esdupe.Fields(image="image"),
        image_root=set_directory,
    )
    dupes = [document["dupe"] for document in documents]
    # An image with too little detail has no hash, and counts as a cluster of its own.
    clusters = [dupe["image_cluster"] if dupe.get("image_hash") else i for i, dupe in enumerate(dupes)]
    precision, _, error = compute_bcubed(groups, clusters)

    bits = np.array([imagehash.phash(Image.open(path)).hash.ravel() for path in image_paths])
    distances = (bits[:, None] != bits).sum(axis=2)
    scores = [compute_bcubed(groups, cluster_with_phash(distances, radius)) for radius in range(0, 24, 2)]
    phash_precision, _, phash_error = min(scores, key=lambda score: score[2])
    ratio = f"{phash_error / error:.0f}x" if error else ""
    print_result("Error vs. phash at its best radius", f"{error:.2%}", f"{phash_error:.2%}", ratio, "1.5%")
    print_result("Precision", f"{precision:.4f}", f"{phash_precision:.4f}", target="0.995")

    rows = features([dupe["image_hash"] for dupe in dupes if dupe.get("image_hash")])
    pairs = combinations(range(len(rows)), 2)
    matches = {(i, j) for i, j in pairs if picture_similarity(rows[i], rows[j]) >= THRESHOLD}
    recall = len(matches & find_candidate_pairs(rows)) / len(matches)
    print_result("Brute-force matches that share a band", f"{recall:.1%}")


def print_false_positives(photograph_paths, crop_count):
    """Use random crops of different photographs to simulate a large collection of unrelated images."""
    rng, hashes, origins = random.Random(0), [], []
    for origin, path in enumerate(photograph_paths):
        image = Image.open(path).convert("L")
        for _ in range(crop_count):
            scale = rng.uniform(0.55, 1)
            x, y = rng.uniform(0, 1 - scale), rng.uniform(0, 1 - scale)
            box, buffer = np.multiply((x, y, x + scale, y + scale), image.size * 2).tolist(), io.BytesIO()
            image.crop(box).save(buffer, "BMP")
            if image_hash := picture_hash(buffer.getvalue()):
                hashes.append(image_hash)
                origins.append(origin)
    rows = features(hashes)
    pair_count = (len(origins) ** 2 - sum(count**2 for count in Counter(origins).values())) // 2
    candidates = [(i, j) for i, j in find_candidate_pairs(rows) if origins[i] != origins[j]]
    match_count = sum(picture_similarity(rows[i], rows[j]) >= THRESHOLD for i, j in candidates)
    print_result(
        "False candidates per look-up in a million images", f"{len(candidates) / pair_count * 1e6:.0f}"
    )
    print_result(f"False matches in {pair_count:,} unrelated pairs", match_count)


def find_classic_matches(fingerprints):
    pairs = combinations(range(len(fingerprints)), 2)
    return {
        (i, j) for i, j in pairs if classic.similarity(fingerprints[i], fingerprints[j]) >= classic.THRESHOLD
    }


def print_classic_agreement(image_paths):
    command = ["findimagedupes", "--no-compare", "--verbosity=fingerprint", "--", *map(str, image_paths)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    reference_fingerprints = {
        Path(name): base64.b64decode(encoded) for encoded, name in (line.split(maxsplit=1) for line in lines)
    }
    matches = find_classic_matches([classic.fingerprint(path.read_bytes()) for path in image_paths])
    reference_matches = find_classic_matches([reference_fingerprints[path] for path in image_paths])
    common_count = len(matches & reference_matches)
    recall, precision = common_count / len(reference_matches), common_count / len(matches)
    print_result("Recall of the classic fingerprint vs. findimagedupes", f"{recall:.1%}", target="90%")
    print_result("Precision of the classic fingerprint vs. findimagedupes", f"{precision:.1%}", target="90%")


def measure_milliseconds_per_file(function, paths):
    return min(timeit.repeat(lambda: list(map(function, paths)), number=1, repeat=5)) / len(paths) * 1e3


def print_speed(photograph_paths, long_side):
    with create_temporary_directory() as directory:
        paths = [directory / f"{i}.jpg" for i in range(len(photograph_paths))]
        for source_path, path in zip(photograph_paths, paths, strict=True):
            image = Image.open(source_path).convert("RGB")
            size = [length * long_side // max(image.size) for length in image.size]
            image.resize(size).save(path, quality=85)
        esdupe_time = measure_milliseconds_per_file(lambda path: picture_hash(path.read_bytes()), paths)
        phash_time = measure_milliseconds_per_file(lambda path: imagehash.phash(Image.open(path)), paths)
    label, ratio = f"JPEG of {long_side:,} pixels to hash, one core", f"{phash_time / esdupe_time:.1f}x"
    print_result(label, f"{esdupe_time:.2f} ms", f"{phash_time:.2f} ms", ratio, "2x")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, required=True, help="the directory with photographs in pictures/"
    )
    parser.add_argument("--set", type=Path, required=True)
    parser.add_argument(
        "--views", type=int, default=24, help="crops per photograph, to count false positives"
    )
    parser.add_argument("--timed", type=int, default=100, help="the number of photographs to time")
    arguments = parser.parse_args()
    photograph_paths = sorted((arguments.data / "pictures").iterdir())
    labels = msgspec.json.Decoder().decode_lines((arguments.set / "set.jsonl").read_bytes())
    image_paths = [(arguments.set / label["image"]).resolve() for label in labels]

    print_header("Measure", "esdupe", "imagehash", "Ratio", "Target")
    print_accuracy(arguments.set, image_paths, [label["group"] for label in labels])
    print_false_positives(photograph_paths, arguments.views)
    print_classic_agreement(image_paths)
    for long_side in (450, 1600):
        print_speed(photograph_paths[: arguments.timed], long_side)


if __name__ == "__main__":
    main()
