"""`signatures`, `cluster` and `simhash` on a list of strings, compared with rensa and the simhash package."""

import multiprocessing
import re
from functools import partial

from rensa import RMinHash, RMinHashDeduplicator
from simhash import Simhash

import esdupe
from benchmarks.common import measure_best_times, parse_arguments, print_table, read_data_set
from tests.support.generator import generate_posts


def split_words(texts):
    return [text.lower().split() for text in texts]


def split_bigrams(texts):
    return [list(map(str.__add__, text, text[1:], strict=False)) for text in texts]


def compute_rensa_signatures(texts, tokenize):
    """Hash in batches, which is faster than one call because the token lists stay in the CPU cache."""
    batches = (texts[start : start + 2048] for start in range(0, len(texts), 2048))
    return [RMinHash.digest_matrix_from_token_sets(tokenize(batch), 128, 42) for batch in batches]


def cluster_with_rensa(texts, tokenize=split_words):
    deduplicator = RMinHashDeduplicator(0.8, 128, True)
    for start in range(0, len(texts), 256):
        batch = enumerate(tokenize(texts[start : start + 256]), start)
        deduplicator.add_pairs([(str(row), tokens) for row, tokens in batch])


def measure_memory_growth(function, texts):
    """Return the peak resident megabytes above the level after a warm-up. Linux only."""

    def read_megabytes(key):
        with open("/proc/self/status") as file:
            return int(re.search(rf"{key}:\s*(\d+)", file.read())[1]) / 1024

    function(texts[:100])
    with open("/proc/self/clear_refs", "w") as file:
        file.write("5")  # resets VmHWM
    initial_megabytes = read_megabytes("VmRSS")
    function(texts)
    return read_megabytes("VmHWM") - initial_megabytes


def main():
    data_directory = parse_arguments(__doc__).data

    def read_texts(name):
        return [record["text"] for record in read_data_set(data_directory, name)]

    tweets, multilingual_texts = read_texts("posts"), read_texts("edits_posts")
    cyrillic_texts = [text for text in multilingual_texts if re.search("[а-я]{4}", text)]
    chinese_texts = [text for text in multilingual_texts if re.search("[一-龥]{4}", text)]
    inputs = {
        "posts": (tweets, split_words),
        "posts, the first 1,000": (tweets[:1000], split_words),
        "posts, the first": (tweets[:1], split_words),
        "generated, a million": ([post["text"] for post in generate_posts(10**6, seed=5)], split_words),
        "ads_cs": (read_texts("ads_cs"), split_words),
        "edits_articles": (read_texts("edits_articles"), split_words),
        "Cyrillic of edits_posts": (cyrillic_texts, split_words),
        "Chinese of edits_posts": (chinese_texts, split_bigrams),
    }
    rows = []
    for label, (texts, tokenize) in inputs.items():
        times = measure_best_times(
            partial(esdupe.signatures, texts),
            partial(compute_rensa_signatures, texts, tokenize),
            partial(esdupe.cluster, texts),
            partial(cluster_with_rensa, texts, tokenize),
            rounds=max(2, min(50, 10**6 // len(texts))),
        )
        rates = [f"{len(texts) / seconds:,.0f}" for seconds in times]
        ratios = [f"{rensa_time / esdupe_time:.2f}x" for esdupe_time, rensa_time in (times[:2], times[2:])]
        rows.append([label, *rates[:2], ratios[0], *rates[2:], ratios[1]])
    print_table(["Texts a second", "`signatures`", "rensa", "Ratio", "`cluster`", "rensa", "Ratio"], rows)

    memory_cells = []
    for function in (esdupe.cluster, cluster_with_rensa):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            memory_cells.append(f"{pool.apply(measure_memory_growth, (function, tweets)):.0f} MB")
    sample = tweets[:2000]
    esdupe_time, baseline_time = measure_best_times(
        lambda: list(map(esdupe.simhash, sample)), lambda: [Simhash(text).value for text in sample]
    )
    time_cells = [f"{seconds / len(sample) * 1e6:.0f} µs" for seconds in (esdupe_time, baseline_time)]
    print_table(
        ["On posts", "esdupe", "Baseline", "Ratio"],
        [
            ["Memory growth of `cluster` vs. rensa", *memory_cells, ""],
            ["`simhash` of one string", *time_cells, f"{baseline_time / esdupe_time:.1f}x"],
        ],
    )


if __name__ == "__main__":
    main()
