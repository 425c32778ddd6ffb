"""Value grouping: B-cubed scores on labelled names, and the Levenshtein join compared with RapidFuzz."""

import random
import string
from itertools import accumulate

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from benchmarks.common import parse_arguments, print_header, print_row, read_data_set, time_call
from esdupe.values import group_values, levenshtein_pairs
from tests.support.posts import compute_bcubed

CONFIGURATIONS = [
    ("fingerprint", {}),
    ("ngram", {"n": 2}),
    ("ngram", {"n": 1}),
    ("levenshtein", {}),
    ("levenshtein", {"radius": 1}),
    ("levenshtein", {"radius": 2}),
    ("levenshtein", {"radius": 3}),
    ("ncd", {}),
    ("ncd", {"radius": 0.25}),
    ("ncd", {"radius": 0.5}),
]


def print_scores(data_directory):
    print_header("Data set", "Method", "Precision", "Recall", "F1")
    for name in ("company_names", "person_names"):
        records = read_data_set(data_directory, name)
        texts, true_labels = [record["text"] for record in records], [record["group"] for record in records]
        predictions = {"equal text": texts}
        for method, options in CONFIGURATIONS:
            groups = group_values(texts, method, **options)
            suggestions = {entry.value: group.suggested for group in groups for entry in group.values}
            label = " ".join([method, *(f"{option}={value}" for option, value in options.items())])
            predictions[label] = [suggestions.get(text, text) for text in texts]
        for label, predicted_labels in predictions.items():
            precision, recall, error = compute_bcubed(true_labels, predicted_labels)
            print_row(name, label, f"{precision:.3f}", f"{recall:.3f}", f"{1 - error:.3f}")


def build_word_sampler(rng, vocabulary_size, suffixes):
    """Return a function that samples a synthetic word from a Zipf distribution."""

    def generate_syllable():
        return rng.choice("bcdhjklmnprstvzčš") + rng.choice("aeiouyá") + rng.choice(["", "", "", "n", "r"])

    words = [
        ("".join(generate_syllable() for _ in range(rng.randint(2, 3))) + rng.choice(suffixes)).title()
        for _ in range(vocabulary_size)
    ]
    weights = list(accumulate(1 / (rank + 10) for rank in range(vocabulary_size)))
    return lambda: rng.choices(words, cum_weights=weights)[0]


def generate_names(count, kind):
    """Return distinct names of "people" or "companies". One in five is a misspelling of another."""
    rng, names = random.Random(1), {}
    sample_first_name = build_word_sampler(rng, 400, [""])
    sample_surname = build_word_sampler(rng, max(count // 2, 100), ["", "", "ek", "ová"])
    while len(names) < count:
        if kind == "people":
            name = f"{sample_first_name()} {sample_surname()}"
        else:
            name = sample_surname() + rng.choice(["", " Group", f" {sample_first_name()}"])
            name += rng.choice([" s.r.o."] * 3 + [" a.s."])
        names[name] = None
        if rng.random() < 0.25:
            offset = rng.randrange(len(name))
            typo = name[:offset] + rng.choice(string.ascii_lowercase) + name[offset + rng.randint(0, 1) :]
            names[typo] = None
    return list(names)[:count]


def find_pairs_with_rapidfuzz(names, radius, chunk_size=500):
    """Compare all pairs on every core, except the lower triangle and lengths more than `radius` apart."""
    order = np.argsort([len(name) for name in names], kind="stable")
    sorted_names = [names[index] for index in order]
    lengths = np.array([len(name) for name in sorted_names])
    pair_chunks = []
    for start in range(0, len(names), chunk_size):
        queries = sorted_names[start : start + chunk_size]
        end = np.searchsorted(lengths, len(queries[-1]) + radius, side="right")
        distances = cdist(
            queries,
            sorted_names[start:end],
            scorer=Levenshtein.distance,
            score_cutoff=radius,
            dtype=np.uint8,
            workers=-1,
        )
        rows, columns = np.divmod(np.flatnonzero(distances <= radius), end - start)
        pair_chunks.append(order[start + np.column_stack([rows, columns])[rows < columns]])
    return np.sort(np.concatenate(pair_chunks), axis=1)


def print_speed(name_count):
    print_header("Names", "Radius", "Pairs", "Same pairs", "esdupe", "RapidFuzz", "Ratio", "Target")
    levenshtein_pairs(["compile", "compiled"], 1)  # loads the kernels
    for kind in ("people", "companies"):
        names = generate_names(name_count, kind)
        for radius in (1, 2, 3):
            seconds, pairs = time_call(levenshtein_pairs, names, radius)
            baseline_seconds, expected_pairs = time_call(find_pairs_with_rapidfuzz, names, radius)
            is_equal = np.array_equal(pairs[:, :2], np.unique(expected_pairs, axis=0))
            cells = [f"{name_count:,} {kind}", radius, f"{len(pairs):,}", "yes" if is_equal else "NO"]
            cells += [f"{seconds:.2f} s", f"{baseline_seconds:.2f} s", f"{baseline_seconds / seconds:.1f}x"]
            print_row(*cells, "2x")


def main():
    arguments = parse_arguments(__doc__, names=100_000)
    print_scores(arguments.data)
    print()
    print_speed(arguments.names)


if __name__ == "__main__":
    main()
