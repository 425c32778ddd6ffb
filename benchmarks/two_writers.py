"""Whether two concurrent `index` processes keep their ratio to two plain bulk loads as an index grows.

The posts have no viral clusters. The first and the last fifth are loaded in three steps, which gives
three paired runs. The top 20 is timed at three tenths, and at the end beside an index of the first tenth.
"""

import statistics
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from benchmarks.common import (
    RUN_COUNT,
    format_runs,
    measure_process,
    open_input_directory,
    parse_arguments,
    prepare_posts,
    print_header,
    print_row,
    time_call,
    wait_for_merges,
)
from benchmarks.ingest import Competitors
from benchmarks.queries import measure_growth, measure_rankings
from esdupe.engine import connect

# The ends of the steps, in fiftieths of the posts.
FIRST_STEPS, MIDDLE_STEPS, LAST_STEPS = (2, 5, 10), (15, 40), (42, 45, 50)
SMALL_INDEX_END, RANKED_END = 5, 15
RANKING_ROUNDS = 5


def split_file(input_path, directory):
    """Deal the lines to two files, so that both writers have copies of the same posts at the same time."""
    paths = [directory / f"writer-{number}.jsonl" for number in (1, 2)]
    with open(input_path, "rb") as file, open(paths[0], "wb") as first, open(paths[1], "wb") as second:
        for number, line in enumerate(file):
            (first, second)[number // 2 % 2].write(line)  # in pairs, as every copy has an odd number
    return paths


def time_commands(commands):
    with ThreadPoolExecutor() as pool:
        return time_call(lambda: list(pool.map(measure_process, commands)))[0]


def main():
    arguments = parse_arguments(__doc__, data=False, url=True, posts=5_000_000, inputs="")
    url, unit, ratios = arguments.url, arguments.posts // 50, {}
    print_header("Measure", "esdupe", "Baseline", "Ratio", "Target")
    with ExitStack() as stack:
        directory, competitors = (
            stack.enter_context(open_input_directory(arguments.inputs)),
            Competitors(stack, url),
        )
        engine, names, start = stack.enter_context(connect(url)), competitors.names, 0
        for end in (*FIRST_STEPS, *MIDDLE_STEPS, *LAST_STEPS):
            count = (end - start) * unit
            paths = split_file(prepare_posts(directory, start * unit, count, is_viral=False), directory)
            times = []
            for job in ("esdupe", "plain"):
                times.append(time_commands([competitors.build_command(job, path) for path in paths]))
                wait_for_merges(competitors.client)
            ratios[end], start = times[1] / times[0], end
            rates = (f"{count / seconds:,.0f}/s" for seconds in times)
            print_row(f"Two writers, up to {end * unit:,} posts", *rates, f"{ratios[end]:.2f}", "")
            for _ in range(RUN_COUNT if end == RANKED_END else 0):
                measure_rankings(engine, names["esdupe"], RANKING_ROUNDS)
        small = Competitors(stack, url)
        small.load_file("esdupe", prepare_posts(directory, 0, SMALL_INDEX_END * unit, is_viral=False))
        measure_growth(engine, small.names["esdupe"], names["esdupe"], RANKING_ROUNDS)
    shares = [ratios[last] / ratios[first] for first, last in zip(FIRST_STEPS, LAST_STEPS, strict=True)]
    medians = (statistics.median(ratios[end] for end in steps) for steps in (LAST_STEPS, FIRST_STEPS))
    label = "The ratio to plain bulk in the last fifth vs. the first"
    print_row(label, *(f"{median:.2f}" for median in medians), format_runs(shares, "{:.0%}"), "90%")


if __name__ == "__main__":
    main()
