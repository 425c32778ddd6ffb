import random
from collections import Counter
from contextlib import closing

from esdupe.records.id_store import IdStore


def test_store_matches_dict_after_spilling_to_disk():
    rng = random.Random(1)
    hashes = [rng.getrandbits(64) - 2**63 for _ in range(2000)]
    reference = {}
    with closing(IdStore(max_cached_keys=100)) as store:
        for _ in range(60):
            keys, values = rng.choices(hashes, k=70), rng.choices(hashes, k=70)
            assert store.set_defaults(keys, values) == list(
                map(reference.setdefault, keys, values, strict=True)
            )


def test_counts_match_counter_after_spilling_to_disk():
    rng = random.Random(1)
    hashes = [rng.getrandbits(64) - 2**63 for _ in range(300)]
    reference = Counter()
    with closing(IdStore(max_cached_keys=100)) as store:
        for _ in range(60):
            keys = rng.choices(hashes, k=40)
            for key, count in zip(keys, store.increment_counts(keys), strict=True):
                reference[key] += 1
                assert count == reference[key]
