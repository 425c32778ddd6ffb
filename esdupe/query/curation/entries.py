"""The stored form of the corrections for one value of `by`, and the edits of it. Nothing here does I/O."""

from collections.abc import Iterable, Sequence

import msgspec

from esdupe.query.curation.overlay import Overlay


class Entries(msgspec.Struct, omit_defaults=True):
    """Mutes and labels belong to single keys, so that each key has its own again after an unmerge."""

    muted: set[str] = set()
    labels: dict[str, str] = {}
    merges: list[tuple[str, str]] = []  # the target and the source of each merge, oldest first
    anchors: dict[str, list[str]] = {}  # for each cluster, see `anchors.py`

    def get_keys(self) -> set[str]:
        return self.muted.union(self.labels, *self.merges)

    def to_overlay(self) -> Overlay:
        members_by_key: dict[str, tuple[str, ...]] = {}
        for target, source in self.merges:
            target_members = members_by_key.get(target, (target,))
            if source not in target_members:
                members = target_members + members_by_key.get(source, (source,))
                members_by_key |= dict.fromkeys(members, members)
        labels: dict[str, str] = {}
        for key in self.labels:
            members = members_by_key.get(key, (key,))
            labels[members[0]] = next(self.labels[member] for member in members if member in self.labels)
        return Overlay(
            frozenset(member for key in self.muted for member in members_by_key.get(key, (key,))),
            {members[0]: members for members in members_by_key.values()},
            labels,
        )

    def set_muted(self, keys: Iterable[str], is_muted: bool) -> None:
        overlay = self.to_overlay()
        members = {member for key in keys for member in overlay.get_members(key)}
        self.muted = self.muted | members if is_muted else self.muted - members

    def set_label(self, key: str, label: str) -> None:
        """Label the row that has `key`. An empty label removes those of all its members."""
        members = self.to_overlay().get_members(key)
        if label:
            self.labels[members[0]] = label
        else:
            self.labels = {member: text for member, text in self.labels.items() if member not in members}

    def merge_rows(self, keys: Sequence[str]) -> None:
        target, *sources = dict.fromkeys(map(self.to_overlay().get_row_key, keys))
        self.merges += [(target, source) for source in sources]

    def unmerge_rows(self, keys: Iterable[str]) -> None:
        """Split a row completely given its own key. Given another member, revert that member's merge."""
        for key in keys:
            overlay = self.to_overlay()
            sources = overlay.merged.get(key, (key,))
            self.merges = [(target, source) for target, source in self.merges if source not in sources]
            if overlay.get_row_key(key) in self.to_overlay().get_members(key):
                # A reconciliation has made `key` the target of a merge within its own row.
                self.merges = [merge for merge in self.merges if key not in merge]

    def copy_key(self, key: str, destination: str) -> None:
        """Give `destination` the corrections of `key` as well. A label of its own takes precedence."""
        if key in self.muted:
            self.muted.add(destination)
        if key in self.labels:
            self.labels.setdefault(destination, self.labels[key])
        if any(key in merge for merge in self.merges):
            self.merges.append((key, destination))
        self.anchors.setdefault(destination, self.anchors.pop(key))

    def rename_key(self, key: str, destination: str) -> None:
        self.copy_key(key, destination)
        self.muted.discard(key)
        self.labels.pop(key, None)
        names = {key: destination}
        merges = ((names.get(target, target), names.get(source, source)) for target, source in self.merges)
        self.merges = [(target, source) for target, source in merges if target != source]
