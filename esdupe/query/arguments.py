"""Validation of the arguments of the query methods."""

from collections.abc import Sequence
from typing import Any, get_args

from esdupe.errors import InputError
from esdupe.query.results import By, Rank
from esdupe.schema.fields import CLUSTER, IMAGE_CLUSTER, KEY, LINKS, NGRAM_KEY

MAX_RESULT_WINDOW = 10_000  # the server's default limit on the hits of one search

_GROUP_FIELDS: dict[By, str] = {
    "cluster": CLUSTER,
    "key": KEY,
    "ngram_key": NGRAM_KEY,
    "link": LINKS,
    "image": IMAGE_CLUSTER,
    "story": CLUSTER,
}


def check_choice(parameter: str, value: object, literal_type: Any) -> None:
    choices = get_args(literal_type)
    if value not in choices:
        raise InputError(f"`{parameter}` must be one of {', '.join(choices)}, not {value!r}")


def check_range(parameter: str, value: float, minimum: float, maximum: float) -> None:
    if not minimum <= value <= maximum:
        raise InputError(f"`{parameter}` must be between {minimum:,} and {maximum:,}, not {value}")


def check_ranking_arguments(size: int, by: By, rank: Rank, engagement: Sequence[str]) -> None:
    check_range("size", size, 1, MAX_RESULT_WINDOW)
    check_choice("by", by, By)
    check_choice("rank", rank, Rank)
    if rank == "engagement" and not engagement:
        raise InputError("ranking by engagement needs a numeric field to sum: set `engagement`")


def get_group_field(by: By) -> str:
    """Return the stored field whose values are the bucket keys of a ranking."""
    check_choice("by", by, By)
    return _GROUP_FIELDS[by]


def normalize_names(names: str | Sequence[str] | None) -> list[str]:
    """Convert one name or a sequence of names to a list without duplicates."""
    if not names:
        return []
    return [names] if isinstance(names, str) else list(dict.fromkeys(names))
