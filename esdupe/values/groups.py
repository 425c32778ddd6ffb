"""Grouping of spelling variants by key collision or by distance, as in OpenRefine."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, get_args

from esdupe.errors import InputError
from esdupe.text.distances import levenshtein
from esdupe.text.fingerprints import fingerprint, fold_text, ngram_fingerprint
lazy from esdupe.values.centers import assign_centers
lazy from esdupe.values.levenshtein_join import find_levenshtein_pairs, validate_radius
lazy from esdupe.values.ncd_join import find_ncd_pairs

Method = Literal["fingerprint", "ngram", "levenshtein", "ncd"]

DEFAULT_NCD_RADIUS = 0.35
_MAX_TIE_CANDIDATES = 20  # breaking a tie between equally frequent spellings takes quadratic time


@dataclass(frozen=True, slots=True)
class ValueCount:
    """One spelling and its frequency.

    Attributes:
        value: The spelling, exactly as in the input.
        count: The number of its occurrences.
    """

    value: str
    count: int


@dataclass(frozen=True, slots=True)
class ValueGroup:
    """Two or more spellings that are probably variants of one name.

    Attributes:
        suggested: The most frequent spelling. A tie goes to the spelling most similar to the others, then
            to one with normalised whitespace, mixed case and diacritics.
        count: The total number of occurrences of all the spellings.
        values: The spellings by descending count, starting with `suggested`.
    """

    suggested: str
    count: int
    values: list[ValueCount]


def group_values(
    values: Iterable[str] | Mapping[str, int],
    method: Method = "fingerprint",
    *,
    n: int = 2,
    radius: float | None = None,
) -> list[ValueGroup]:
    """Group the values that are probably spellings of one name.

    Every method ignores case, diacritics and punctuation. A value that is empty without them, such as `-`,
    joins no group. The order of `values` does not affect the result.

    Args:
        values: Strings, in which repetitions are counted, or a mapping from each string to its count.
        method: What the spellings in a group have in common. "fingerprint": the same words in any order.
            "ngram": the same character n-grams, ignoring spaces. "levenshtein": a small edit distance.
            "ncd": a small normalised compression distance; this method can miss pairs among very many
            similar values.
        n: The n-gram size for "ngram".
        radius: The maximum distance. For "levenshtein", 0 to 16 edits, capped at half the length of the
            shorter value; the default is 0 below 3 characters, 1 below 8, and otherwise 2. For "ncd", at
            least 0 and less than 1; the default is 0.35.

    Returns:
        The groups of two or more spellings, by descending count.

    Raises:
        InputError: `values` is a single string or contains a non-string; `method` is unknown; `n` or
            `radius` is out of range; `radius` is set for "fingerprint" or "ngram"; or more than 50 million
            pairs are within the Levenshtein radius.
    """
    if method not in get_args(Method):
        raise InputError(f"unknown `method` {method!r}; choose from {', '.join(get_args(Method))}")
    if radius is not None and method in ("fingerprint", "ngram"):
        raise InputError(f"the {method} method takes no `radius`; omit it, or use levenshtein or ncd")
    if isinstance(values, str):
        raise InputError("`values` must be a collection of strings, not one string")
    counts = Counter(values)
    for value in counts:
        if not isinstance(value, str):
            raise InputError(
                f"`values` must contain only strings, not {type(value).__name__}; remove or convert the rest"
            )

    if method == "fingerprint":
        spellings = _group_by_key(counts, map(fingerprint, counts))
    elif method == "ngram":
        spellings = _group_by_key(counts, (ngram_fingerprint(value, n) for value in counts))
    else:
        spellings = _group_by_distance(counts, method, radius)
    groups = [_build_group(members, counts) for members in spellings.values() if len(members) > 1]
    return sorted(groups, key=lambda group: (-group.count, -len(group.values), group.suggested))


def _group_by_key(values: Iterable[str], keys: Iterable[str]) -> dict[str, list[str]]:
    """Map each key to its values. Skip the values with an empty key, such as `-` and `???`."""
    members = defaultdict(list)
    for value, key in zip(values, keys, strict=True):
        if key:
            members[key].append(value)
    return members


def _group_by_distance(
    counts: Mapping[str, int], method: Method, radius: float | None
) -> dict[str, list[str]]:
    spellings = _group_by_key(counts, (" ".join(fold_text(value).split()) for value in counts))
    keys = sorted(spellings)
    if method == "levenshtein":
        max_edits = None if radius is None else validate_radius(radius)
        pairs = find_levenshtein_pairs(keys, lambda length: _get_effective_radius(length, max_edits))
    else:
        if radius is not None and not 0 <= radius < 1:
            raise InputError(f"`radius` must be at least 0 and less than 1 for ncd, not {radius}")
        pairs = find_ncd_pairs(keys, DEFAULT_NCD_RADIUS if radius is None else radius)
    centers = assign_centers([sum(counts[value] for value in spellings[key]) for key in keys], pairs)
    members: dict[str, list[str]] = defaultdict(list)
    for key, center in zip(keys, centers, strict=True):
        members[keys[center]] += spellings[key]
    return members


def _get_effective_radius(length: int, radius: int | None) -> int:
    if radius is None:
        return 0 if length < 3 else 1 if length < 8 else 2
    return min(radius, length // 2)  # any two short values are only a few edits apart


def _build_group(members: list[str], counts: Mapping[str, int]) -> ValueGroup:
    spellings = sorted(members, key=lambda value: (-counts[value], value))
    top_spellings = spellings[:_MAX_TIE_CANDIDATES]
    candidates = [value for value in top_spellings if counts[value] == counts[spellings[0]]]
    suggested = candidates[0] if len(candidates) == 1 else _choose_spelling(candidates, top_spellings)
    spellings.sort(key=lambda value: value != suggested)
    values = [ValueCount(value, counts[value]) for value in spellings]
    return ValueGroup(suggested, sum(entry.count for entry in values), values)


def _choose_spelling(candidates: list[str], members: list[str]) -> str:
    """Return the candidate nearest to `members`; then prefer normal whitespace, mixed case and diacritics."""
    keys = {value: fingerprint(value) for value in members}
    return min(
        candidates,
        key=lambda value: (
            sum(levenshtein(keys[value], other_key) for other_key in keys.values()),
            value != " ".join(value.split()),
            value.islower() or value.isupper(),
            value.isascii(),
        ),
    )
