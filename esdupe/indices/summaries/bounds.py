"""Upper bounds on the scores of keys, and the `terms` aggregation that proves them.

A shard reports only its own top buckets, so a merged count is a lower bound. Adding the server's error bound
makes it an upper bound.
"""

from collections.abc import Iterable
from itertools import islice
from operator import itemgetter
from typing import Any, NamedTuple

type Json = dict[str, Any]

MAX_POSTS_WITHOUT_ORDINALS = 100_000  # reading their values costs less than building global ordinals
SHARD_SIZE_FACTOR = 3
MAX_SHARD_DOCUMENTS = 2**31 - 1  # above Lucene's limit, so `terminate_after` never takes effect


class Bounds(NamedTuple):
    listed: dict[str, float]  # by key
    unlisted: float  # applies to every other key

    def sort_descending(self) -> Bounds:
        return Bounds(dict(sorted(self.listed.items(), key=itemgetter(1), reverse=True)), self.unlisted)

    def truncate(self, size: int) -> Bounds:
        """List only the first `size` keys, which must be in descending order."""
        items = list(islice(self.listed.items(), size + 1))
        return Bounds(dict(items[:size]), max(items[size][1], self.unlisted)) if items[size:] else self


def add_bounds(terms: Iterable[Bounds]) -> Bounds:
    """Bound the sum of the scores that each of `terms` bounds. Their unlisted bounds must be finite."""
    excesses: dict[str, float] = {}
    total_unlisted = 0.0
    for listed, unlisted in terms:
        total_unlisted += unlisted
        for key, bound in listed.items():
            excesses[key] = excesses.get(key, 0) + bound - unlisted
    return Bounds({key: excess + total_unlisted for key, excess in excesses.items()}, total_unlisted)


def build_terms_agg(field: str, size: int, extra_shard_size: int = 0) -> Json:
    return {
        "terms": {"field": field, "size": size, "shard_size": SHARD_SIZE_FACTOR * size + extra_shard_size}
    }


def tune_terms_agg(terms_agg: Json, post_count: int) -> Json:
    """Avoid global ordinals, whose cost grows with the index, if at most `post_count` posts match."""
    if post_count > MAX_POSTS_WITHOUT_ORDINALS:
        return terms_agg
    return terms_agg | {"terms": terms_agg["terms"] | {"execution_hint": "map"}}


def build_per_shard_body(aggs: Json, is_opensearch: bool) -> Json:
    """Run `aggs` so that each shard truncates its buckets once, as the bounds assume.

    OpenSearch's concurrent segment search truncates them in each slice. `terminate_after` disables it.
    """
    return {"size": 0, "aggs": aggs} | ({"terminate_after": MAX_SHARD_DOCUMENTS} if is_opensearch else {})


def compute_count_bounds(terms_result: Json) -> Bounds:
    counts = {bucket["key"]: bucket["doc_count"] for bucket in terms_result["buckets"]}
    if not terms_result["sum_other_doc_count"]:
        return Bounds(counts, 0)
    error = terms_result["doc_count_error_upper_bound"]
    return Bounds({key: count + error for key, count in counts.items()}, min(counts.values()) + error)
