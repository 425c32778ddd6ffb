"""Grouping of the spelling variants of names. NumPy and numba are imported only if a method needs them."""

from collections.abc import Sequence

from esdupe.values.groups import Method, ValueCount, ValueGroup, group_values
lazy from esdupe.values.centers import Pairs
lazy from esdupe.values.levenshtein_join import find_levenshtein_pairs, validate_radius

__all__ = ["Method", "ValueCount", "ValueGroup", "group_values", "levenshtein_pairs"]


def levenshtein_pairs(values: Sequence[str], radius: int) -> Pairs:
    """Find every pair of values within a Levenshtein distance, with the PassJoin algorithm.

    Unlike `group_values`, this compares the values without normalising them, and does not reduce `radius`
    for short values.

    Args:
        values: The strings to compare, by code point.
        radius: The maximum number of insertions, deletions and substitutions, from 0 to 16.

    Returns:
        An int32 NumPy array with one row `(i, j, distance)` for each pair, where `i < j` are indices into
        `values`. The rows are sorted by `i`, then by `j`.

    Raises:
        InputError: `radius` is not an integer from 0 to 16, or there are more than 50 million pairs.
    """
    max_edits = validate_radius(radius)
    return find_levenshtein_pairs(values, lambda _: max_edits)
