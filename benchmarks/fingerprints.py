"""Text fingerprints: agreement with OpenRefine, and speed compared with the usual Unidecode one-liner."""

import string
import timeit

import msgspec
from unidecode import unidecode

from benchmarks.common import parse_arguments, print_header, print_row, read_data_set
from esdupe import fingerprint, ngram_fingerprint

PUNCTUATION_TABLE = str.maketrans("", "", string.punctuation)


def compute_baseline_fingerprint(text):
    return " ".join(sorted(set(unidecode(text).lower().translate(PUNCTUATION_TABLE).split())))


def compute_key(vector):
    if vector["keyer"] == "ngram":
        return ngram_fingerprint(vector["input"], vector["n"])
    return fingerprint(vector["input"])


def measure_microseconds_per_text(function, texts):
    return min(timeit.repeat(lambda: list(map(function, texts)), number=1, repeat=5)) / len(texts) * 1e6


def main():
    arguments = parse_arguments(__doc__, texts=10_000)
    vectors_path = arguments.data / "openrefine_keyer_vectors.jsonl"
    vectors = msgspec.json.Decoder().decode_lines(vectors_path.read_bytes())
    match_count = sum(compute_key(vector) == vector["expected"] for vector in vectors)
    print(f"Keys equal to OpenRefine's: {match_count} of {len(vectors)}\n")

    print_header("Texts", "esdupe", "One-liner", "Ratio", "Target")
    for name in ("company_names", "posts", "posts_cs"):
        texts = [record["text"] for record in read_data_set(arguments.data, name)[: arguments.texts]]
        esdupe_time = measure_microseconds_per_text(fingerprint, texts)
        baseline_time = measure_microseconds_per_text(compute_baseline_fingerprint, texts)
        ratio = f"{baseline_time / esdupe_time:.1f}x"
        print_row(name, f"{esdupe_time:.2f} µs", f"{baseline_time:.2f} µs", ratio, "1x")
    raise SystemExit(match_count != len(vectors))


if __name__ == "__main__":
    main()
