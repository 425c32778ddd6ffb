"""The accuracy of `group_stories`, and with --index, the time of the top stories against the top clusters."""

from functools import partial

import esdupe
from benchmarks.common import measure_best_times, parse_arguments, print_table, read_data_set
from esdupe.query.story_results import DEFAULT_STORY_DEPTH
from tests.support.posts import compute_bcubed

ACCURACY_TARGETS = {"stories_cs": "F1 0.95", "stories_tweets": "F1 0.74 at precision 0.85"}
TIME_TARGET = "under 3x"


def print_accuracy(data_directory):
    rows = []
    for name, target in ACCURACY_TARGETS.items():
        documents = read_data_set(data_directory, name)
        texts, labels = ([document[field] for document in documents] for field in ("text", "group"))
        *_, cluster_error = compute_bcubed(labels, esdupe.cluster(texts))
        precision, recall, error = compute_bcubed(labels, esdupe.group_stories(texts))
        scores = 1 - cluster_error, precision, recall, 1 - error
        rows.append([name, *(f"{score:.3f}" for score in scores), target])
    print_table(["Data set", "F1 of clusters", "Precision", "Recall", "F1", "Target"], rows)


def print_times(index, depth, rounds):
    """The index must have authors."""
    rows = []
    for rank, size in (("posts", 20), ("posts", depth), ("authors", 20)):
        cluster_seconds, story_seconds = measure_best_times(
            partial(index.most_shared, depth, rank=rank),
            partial(index.most_shared, size, by="story", rank=rank, depth=depth),
            rounds=rounds,
        )
        ratio = f"{story_seconds / cluster_seconds:.2f}x"
        rows.append([rank, size, f"{story_seconds:.2f}", f"{cluster_seconds:.2f}", ratio, TIME_TARGET])
    print_table(["Rank", "Stories", "Seconds", f"Seconds for {depth:,} clusters", "Ratio", "Target"], rows)


def main():
    arguments = parse_arguments(__doc__, url=True, index="", depth=DEFAULT_STORY_DEPTH, rounds=2)
    print_accuracy(arguments.data)
    if arguments.index:
        with esdupe.Index(arguments.url, arguments.index) as index:
            print_times(index, arguments.depth, arguments.rounds)


if __name__ == "__main__":
    main()
