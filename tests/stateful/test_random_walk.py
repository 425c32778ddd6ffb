"""Interleaves an owner's writes and index administration with esdupe's jobs, kills and injected faults.

The seed fixes the sequence of steps. The timing of threads, and so the request that a fault hits, may vary.
"""

import itertools
import os
import time
import traceback
from collections import Counter
from contextlib import closing

from esdupe.engine import Request, path
from tests.stateful.walk import RandomWalk

STEPS_PER_EXAMPLE = 40
MIN_EXAMPLE_COUNT = 2


def test_indices_match_the_model_after_a_final_backfill(engine, url, index_name, tmp_path):
    first_seed = int(os.environ.get("ESDUPE_STATEFUL_SEED", "0"))
    deadline = time.monotonic() + 60 * float(os.environ.get("ESDUPE_STATEFUL_MINUTES", "0"))
    totals, failed_seeds = Counter(), []
    for seed in itertools.count(first_seed):
        if totals["example"] >= MIN_EXAMPLE_COUNT and time.monotonic() > deadline:
            break
        alias = f"{index_name}-{seed}"
        with closing(RandomWalk(engine, url, alias, seed, tmp_path)) as walk:
            try:
                walk.run_steps(STEPS_PER_EXAMPLE)
            except Exception:  # a long run continues, to find other failures
                print(f"ESDUPE_STATEFUL_SEED={seed} failed:", *walk.history, traceback.format_exc(), sep="\n")
                failed_seeds.append(seed)
        engine.send(Request("DELETE", path(",".join(engine.send(Request("GET", path(alias, "_alias")))))))
        totals += walk.counts + Counter(example=1)
        print(f"seed {seed} finished; totals: {dict(sorted(totals.items()))}", flush=True)
    assert not failed_seeds
