"""`index`, `add`, `backfill` and `enrich` against the baseline scripts, and the server's CPU time and disk.

Each result is the median of three paired runs, followed by the runs.
"""

import random
import statistics
import threading
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import batched

import esdupe
from benchmarks.common import (
    BASELINE_COMMAND,
    ESDUPE_COMMAND,
    RUN_COUNT,
    connect_baseline_client,
    fetch_server_cpu_seconds,
    format_runs,
    measure_best_times,
    measure_process,
    open_input_directory,
    parse_arguments,
    prepare_posts,
    print_header,
    print_row,
    read_data_set,
    reserve_temporary_index,
    wait_for_merges,
)
from tests.support.generator import generate_posts, generate_text, write_documents

KEYWORD = {"type": "keyword"}
# The baselines get the mapping that a careful user would write, which is cheaper than a dynamic one.
PLAIN_PROPERTIES = {
    "id": KEYWORD,
    "text": {"type": "text"},
    "created_at": {"type": "date"},
    "author": KEYWORD,
    "source": KEYWORD,
}
ENRICHED_PROPERTIES = PLAIN_PROPERTIES | {"dupe": {"properties": {"cluster": KEYWORD, "key": KEYWORD}}}
REAL_SETS = ("posts", "campaign_ira", "control_congress", "posts_cs")
ADD_CALL_COUNT = 200
SECOND_WRITER_INTERVAL_SECONDS = 0.1
TEMPLATES = (
    "Právě jsem podepsal petici za záchranu starého mostu přes řeku, přidejte se také {} {}",
    "Nabídka práce na plný úvazek, ihned volejte {} {} {} {} {}",
)


class Competitors:
    """An index each for esdupe, the peer and plain bulk requests, which get the same posts."""

    def __init__(self, stack, url):
        self.url, self.client = url, connect_baseline_client(url)
        self.names = {
            job: stack.enter_context(reserve_temporary_index(url)) for job in ("esdupe", "index", "plain")
        }
        for job, properties in (("index", ENRICHED_PROPERTIES), ("plain", PLAIN_PROPERTIES)):
            self.client.indices.create(index=self.names[job], body={"mappings": {"properties": properties}})

    def build_command(self, job, input_path):
        if job == "esdupe":
            return [*ESDUPE_COMMAND, "index", input_path, "--url", self.url, "--index", self.names[job]]
        return [*BASELINE_COMMAND, job, input_path, self.url, self.names[job]]

    def load_file(self, job, input_path):
        """Return the seconds of the process, and the server's CPU seconds until its merges have ended."""
        cpu_seconds = fetch_server_cpu_seconds(self.client)
        seconds = measure_process(self.build_command(job, input_path))[0]
        wait_for_merges(self.client)
        return seconds, fetch_server_cpu_seconds(self.client) - cpu_seconds

    @contextmanager
    def run_second_writer(self, add_post):
        def write_posts():
            for post in generate_posts(10**6, seed=random.randrange(10, 2**16)):
                add_post(post)
                if stop.wait(SECOND_WRITER_INTERVAL_SECONDS):
                    return

        stop, thread = threading.Event(), threading.Thread(target=write_posts)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def index_post(self, job, post):
        self.client.index(index=self.names[job], id=post["id"], body=post)

    def measure_disk_bytes(self, job):
        name = self.names[job]
        self.client.indices.forcemerge(index=name, max_num_segments=1)
        self.client.indices.flush(index=name)
        self.client.indices.refresh(index=name)
        stats = self.client.indices.stats(index=name)["_all"]["primaries"]
        return stats["store"]["size_in_bytes"] / stats["docs"]["count"]


def print_ratios(label, values, baseline_values, unit, target, is_cost=False):
    """`values` are rates, or with `is_cost` times."""
    ratios = [value / baseline for value, baseline in zip(values, baseline_values, strict=True)]
    medians = (f"{statistics.median(column):,.{int(is_cost)}f}{unit}" for column in (values, baseline_values))
    print_row(label, *medians, format_runs(ratios), target)


def measure_index(label, url, initial_path, input_paths, count):
    """Load `count` posts at a time into indices that hold `initial_path`. No machine keeps any state."""
    with ExitStack() as stack:
        competitors = Competitors(stack, url)
        for job in competitors.names:
            competitors.load_file(job, initial_path)
        rates, cpu_times = {job: [] for job in competitors.names}, {job: [] for job in competitors.names}
        for input_path in input_paths[:RUN_COUNT]:
            for job in competitors.names:
                seconds, cpu_seconds = competitors.load_file(job, input_path)
                rates[job].append(count / seconds)
                cpu_times[job].append(cpu_seconds / count * 1e6)
        print_ratios(f"{label}: `index` vs. the peer", rates["esdupe"], rates["index"], "/s", "1.7x")
        print_ratios(f"{label}: `index` vs. plain bulk", rates["esdupe"], rates["plain"], "/s", "")
        cpu_label = f"{label}: server CPU for a post"
        print_ratios(cpu_label, cpu_times["esdupe"], cpu_times["plain"], " µs", "at most 2.2x", is_cost=True)

        index = esdupe.Index(url, competitors.names["esdupe"])
        writers = {"esdupe": index.add, "index": partial(competitors.index_post, "index")}
        rates = {job: [] for job in writers}
        for input_path in input_paths[RUN_COUNT:]:
            for job, add_post in writers.items():
                with competitors.run_second_writer(add_post):
                    rates[job].append(count / competitors.load_file(job, input_path)[0])
        if rates["esdupe"]:
            print_ratios(f"{label}: beside a second writer", rates["esdupe"], rates["index"], "/s", "1.4x")
        measure_add(label, index, partial(competitors.index_post, "plain"))


def measure_add(label, index, index_plain_post):
    posts = generate_posts(10**6, seed=9)

    def time_calls(function):
        batch = [next(posts) for _ in range(ADD_CALL_COUNT)]
        return 1000 * measure_best_times(lambda: list(map(function, batch)), rounds=1)[0] / ADD_CALL_COUNT

    runs = [(time_calls(index.add), time_calls(index_plain_post)) for _ in range(2 * RUN_COUNT)][RUN_COUNT:]
    print_ratios(
        f"{label}: `add` vs. an index call", *zip(*runs, strict=True), " ms", "at most 2.5x", is_cost=True
    )


def measure_generated(url, directory, initial_count, count, is_viral):
    starts = range(initial_count, initial_count + 2 * RUN_COUNT * count, count)
    input_paths = [prepare_posts(directory, start, count, is_viral) for start in starts]
    initial_path = prepare_posts(directory, 0, initial_count, is_viral)
    measure_index("Viral" if is_viral else "Flat", url, initial_path, input_paths, count)


def measure_real(url, directory, data_directory):
    """Each quarter of the shuffled real posts is one file."""
    texts = [post["text"] for name in REAL_SETS for post in read_data_set(data_directory, name)]
    random.Random(0).shuffle(texts)
    posts, count = ({"id": str(id), "text": text} for id, text in enumerate(texts)), len(texts) // 4
    input_paths = [directory / f"real-{number}.jsonl" for number in range(4)]
    for input_path, group in zip(input_paths, batched(posts, count), strict=False):
        write_documents(input_path, group)
    measure_index("Real", url, input_paths[0], input_paths[1:], count)


def measure_disk(url, directory, data_directory, count):
    write_documents(tweets_path := directory / "tweets.jsonl", read_data_set(data_directory, "posts"))
    for label, input_path in (("tweet", tweets_path), ("generated post", prepare_posts(directory, 0, count))):
        with ExitStack() as stack:
            competitors, sizes = Competitors(stack, url), []
            for job in ("esdupe", "plain"):
                competitors.load_file(job, input_path)
                sizes.append(competitors.measure_disk_bytes(job))
        cells = [*(f"{size:.0f} B" for size in sizes), f"{sizes[0] - sizes[1]:+.0f} B"]
        print_row(f"Disk for a {label}", *cells, "at most +400 B")


def measure_templates(url, directory, count):
    """The second half of the posts is loaded by another process, which must look the first half up."""
    words = sorted({word for number in range(20_000) for word in generate_text(number).lower()[:-1].split()})

    def measure_cpu_seconds(template, post_count):
        rng, cpu_seconds = random.Random(0), 0
        posts = ({"id": str(id), "text": template.format(*rng.sample(words, 5))} for id in range(post_count))
        with ExitStack() as stack:
            competitors = Competitors(stack, url)
            for half in batched(posts, post_count // 2):
                write_documents(directory / "template.jsonl", half)
                cpu_seconds += competitors.load_file("esdupe", directory / "template.jsonl")[1]
        return cpu_seconds

    for template in TEMPLATES:
        runs = [
            [measure_cpu_seconds(template, size) for size in (count, count // 10)] for _ in range(RUN_COUNT)
        ]
        label = f"Server CPU for {count:,} posts of a template with {template.count('{}')} slots vs. a tenth"
        print_ratios(label, *zip(*runs, strict=True), " s", "at most 12x", is_cost=True)


def measure_backfill(url, directory, count):
    with ExitStack() as stack:
        competitors, input_path = Competitors(stack, url), prepare_posts(directory, 0, count)
        rates = []
        for name, command in (
            (competitors.names["plain"], [*ESDUPE_COMMAND, "backfill", "--url", url, "--index"]),
            (competitors.names["index"], [*BASELINE_COMMAND, "backfill", url]),
        ):
            measure_process([*BASELINE_COMMAND, "plain", input_path, url, name])
            wait_for_merges(competitors.client)
            rates.append([count / measure_process([*command, name])[0]])
    print_ratios("`backfill` vs. `scan`, rensa and bulk updates", *rates, "/s", "2x")


def measure_enrich(directory, count):
    input_path = prepare_posts(directory, 0, count)
    commands = ([*ESDUPE_COMMAND, "enrich", input_path], [*BASELINE_COMMAND, "enrich", input_path])
    runs = [[count / measure_process(command)[0] for command in commands] for _ in range(RUN_COUNT)]
    print_ratios("`enrich` vs. a rensa and orjson script", *zip(*runs, strict=True), "/s", "2x")


def main():
    arguments = parse_arguments(__doc__, url=True, held=1_000_000, more=200_000, only="", inputs="")
    url, data_directory, held, more = arguments.url, arguments.data, arguments.held, arguments.more
    with open_input_directory(arguments.inputs) as directory:
        tasks = {
            "viral": partial(measure_generated, url, directory, held, more, is_viral=True),
            "flat": partial(measure_generated, url, directory, held, more, is_viral=False),
            "real": partial(measure_real, url, directory, data_directory),
            "disk": partial(measure_disk, url, directory, data_directory, more),
            "templates": partial(measure_templates, url, directory, more // 2),
            "backfill": partial(measure_backfill, url, directory, more),
            "enrich": partial(measure_enrich, directory, held),
        }
        print_header("Work", "esdupe", "Baseline", "Ratio", "Target")
        for name in arguments.only.split(",") if arguments.only else tasks:
            tasks[name]()


if __name__ == "__main__":
    main()
