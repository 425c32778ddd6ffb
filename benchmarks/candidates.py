"""The recall of the bands against brute force, and the number of false candidates for each post."""

import random

import numpy as np
from numba import njit

import esdupe
from benchmarks.common import parse_arguments, print_table, read_data_set
from esdupe.clusters import kernels
from esdupe.clusters.modality import TextModality, build_text_items
from esdupe.text.dice import compute_text_similarity
from esdupe.text.hash_kernels import compute_hashes
from esdupe.text.normalization import CleanedTexts
from esdupe.text.signatures import compute_signatures
from tests.support.generator import generate_posts

DATA_SETS = ("campaign_ira", "posts", "posts_cs", "headline_pairs_en")
THRESHOLD = 0.75
MIN_SCORE = THRESHOLD - 0.0005  # clustering rounds to three decimals
MIN_SHARED_FRACTION = THRESHOLD / (2 - THRESHOLD)
EDITED_PAIR_COUNT = 3000


def read_texts(data_directory, name):
    records = read_data_set(data_directory, name)
    return [record[field] for record in records for field in ("text", "a", "b") if field in record]


def build_variants(texts):
    """Return the distinct cleaned texts, in order of arrival, and their items."""
    cleaned, _, hashes = compute_signatures(texts)
    identities = zip(hashes.bands[:, 0].tolist(), hashes.truncation_offsets.tolist(), strict=True)
    variants = list(filter(None, dict(zip(identities, cleaned.to_strings(), strict=True)).values()))
    return variants, build_text_items(compute_hashes(CleanedTexts.from_strings(variants)))


@njit
def scan_postings(items, word_ids, postings, posting_starts):
    _, features, offsets, truncations = items
    lengths = np.where(truncations > 0, truncations, offsets[1:] - offsets[:-1])
    has_match, shared_counts = np.zeros(len(lengths), np.bool_), np.zeros(len(lengths), np.int32)
    for row in range(len(lengths)):
        shared_counts[:row] = 0
        for word_id in word_ids[offsets[row] : offsets[row + 1]]:
            position = posting_starts[word_id]
            while postings[position] < row:
                shared_counts[postings[position]] += 1
                position += 1
        for other in range(row):
            if shared_counts[other] >= MIN_SHARED_FRACTION * min(lengths[row], lengths[other]) - 0.01:
                a, b = (
                    features[offsets[row] : offsets[row + 1]],
                    features[offsets[other] : offsets[other + 1]],
                )
                if compute_text_similarity(a, truncations[row], b, truncations[other]) >= MIN_SCORE:
                    has_match[row] = True
                    break
    return has_match


def find_matches_by_brute_force(items):
    """Return whether each item has an earlier match. Only pairs with too few shared words are skipped."""
    words, word_ids = np.unique(items.features, return_inverse=True)
    rows = np.repeat(np.arange(len(items.bands)), np.diff(items.feature_offsets))
    order = np.argsort(word_ids, kind="stable")
    return scan_postings(
        items, word_ids, rows[order], np.searchsorted(word_ids[order], np.arange(len(words)))
    )


@njit
def count_candidates(lsh, items, rule, candidates):
    counts = np.zeros((len(items.bands), 2), np.int64)
    for row in range(len(items.bands)):
        for index in range(kernels.score_candidates(lsh, items, row, rule, candidates)):
            if candidates[index, 0] <= row:  # variant `row + 1` is the item itself
                counts[row, int(candidates[index, 1] < rule.threshold)] += 1
    return counts


def measure_candidates(items):
    """Return the numbers of earlier candidates that each item has above and below the threshold."""
    modality = TextModality(THRESHOLD)
    clusterer = modality.create_clusterer(len(items.bands))
    clusterer.assign_clusters(items)
    return count_candidates(clusterer._lsh, items, modality.rule, clusterer._candidates).T


def edit_words(words, vocabulary, rng):
    """Replace one word, or add up to five hashtags before or after the text."""
    if rng.random() < 0.5:
        position = rng.randrange(len(words))
        return [*words[:position], rng.choice(vocabulary), *words[position + 1 :]]
    hashtags = [f"#{word}" for word in rng.sample(vocabulary, rng.randint(1, 5))]
    split = rng.choice([0, 0, len(hashtags), rng.randint(0, len(hashtags))])
    return [*hashtags[:split], *words, *hashtags[split:]]


def measure_edited_pairs(variants):
    """Return the share of edited short posts that stay apart from their originals, among all the posts."""
    rng, vocabulary = random.Random(1), sorted(set(" ".join(variants).split()))
    short_texts = [text for text in variants if 4 <= len(text.split()) <= 12 and "\t" not in text]
    originals = rng.sample(short_texts, min(EDITED_PAIR_COUNT, len(short_texts)))
    pairs = [(text, " ".join(edit_words(text.split(), vocabulary, rng))) for text in originals]
    pairs = [pair for pair in pairs if esdupe.similarity(*pair) >= MIN_SCORE]
    alone = np.mean([len(set(esdupe.cluster(pair))) > 1 for pair in pairs])
    texts = [*(text.replace("\t", "… ") for text in variants), *(edited for _, edited in pairs)]
    clusters = dict(zip(texts, esdupe.cluster(texts), strict=True))
    return alone, np.mean([clusters[original] != clusters[edited] for original, edited in pairs])


def main():
    arguments, rows = parse_arguments(__doc__, generated_count=10**6), []
    for name in DATA_SETS:
        variants, items = build_variants(read_texts(arguments.data, name))
        has_match, (true_counts, false_counts) = find_matches_by_brute_force(items), measure_candidates(items)
        shares = np.mean(true_counts[has_match] == 0), *measure_edited_pairs(variants)
        means = false_counts.mean(), np.count_nonzero(items.bands) / len(variants)
        rows.append(
            [name, len(variants), has_match.sum(), *(f"{share:.2%}" for share in shares), *np.round(means, 2)]
        )
    headers = ["Variants", "With a match", "Missed", "Edited pairs apart, alone", "Among all posts"]
    print_table(["Data set", *headers, "False candidates", "Bands"], rows)

    real_names = (*DATA_SETS, "control_congress", "ads_cs", "retweets")
    inputs = {
        "All real posts": [text for name in real_names for text in read_texts(arguments.data, name)],
        "Generated": [post["text"] for post in generate_posts(arguments.generated_count, seed=5)],
    }
    rows = []
    for label, texts in inputs.items():
        _, false_counts = measure_candidates(build_variants(texts)[1])
        means = false_counts.mean(), false_counts[-len(false_counts) // 10 :].mean()
        rows.append([label, len(texts), len(false_counts), *np.round(means, 2)])
    print_table(["Input", "Posts", "Variants", "False candidates", "In the last tenth"], rows)


if __name__ == "__main__":
    main()
