"""The corrections of one kind of row, in the form in which a query applies them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property


@dataclass(frozen=True)
class Overlay:
    """The corrections for one value of `by`. A key is a cluster id, a fingerprint key or a link.

    Attributes:
        muted: The keys that are in no row. It has all members of a merged row or none.
        merged: The keys of each merged row, muted or not, by the row's key, which is the first of them.
        labels: The label of each row, by the row's key.
        is_readable: False if the user may not read the state index, so that the corrections are unknown.
    """

    muted: frozenset[str] = frozenset()
    merged: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    is_readable: bool = True

    @cached_property
    def _row_keys(self) -> dict[str, str]:
        return {member: key for key, members in self.merged.items() for member in members}

    @cached_property
    def excluded_keys(self) -> frozenset[str]:
        """The keys that are not a row by themselves: the muted ones, and all members of merged rows."""
        return self.muted.union(self._row_keys)

    @cached_property
    def unmuted_merged(self) -> dict[str, tuple[str, ...]]:
        """The entries of `merged` that a ranking counts."""
        return {key: members for key, members in self.merged.items() if key not in self.muted}

    def get_row_key(self, key: str) -> str:
        return self._row_keys.get(key, key)

    def get_members(self, key: str) -> tuple[str, ...]:
        """Return all keys of the row that has `key`."""
        return self.merged.get(self.get_row_key(key), (key,))

    def get_label(self, key: str) -> str | None:
        return self.labels.get(self.get_row_key(key))
