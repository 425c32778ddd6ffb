"""The time from a stored burst to its webhook, in a stream of posts, with kills and a failing receiver."""

from benchmarks.common import (
    create_temporary_directory,
    parse_arguments,
    print_table,
    reserve_temporary_index,
)
from tests.watch.receiver import Receiver
from tests.watch.stream import FAILURES_PER_ALERT, run_scenario, select_attempts

TARGET_SECONDS = 5
BURST_DESCRIPTIONS = {
    "running": "While the watch runs",
    "killed": "The watch is killed after its first attempt",
    "stopped": "While the watch is down, which then starts",
}


def main():
    arguments = parse_arguments(__doc__, data=False, url=True, rate=1000, lead_seconds=30)
    with (
        reserve_temporary_index(arguments.url) as index_name,
        create_temporary_directory() as directory,
        Receiver() as receiver,
    ):
        latencies, rate, _ = run_scenario(
            arguments.url, index_name, receiver, directory, arguments.rate, arguments.lead_seconds
        )
    print(f"{rate:,.0f} posts a second (target {arguments.rate:,}).")
    print(f"The receiver rejects the first {FAILURES_PER_ALERT} attempts of each alert.\n")
    print_table(
        ["Burst", "Seconds", "Target", "Deliveries", "Target"],
        [
            [
                label,
                f"{latencies[name]:.1f}",
                TARGET_SECONDS,
                len(select_attempts(receiver.accepted, name)),
                1,
            ]
            for name, label in BURST_DESCRIPTIONS.items()
        ],
    )


if __name__ == "__main__":
    main()
