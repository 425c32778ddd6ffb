"""The correction methods of `Index` and `AsyncIndex`, as base classes."""

from collections.abc import Sequence

from esdupe.engine import AsyncEngine, Engine
from esdupe.query.context import IndexRef
from esdupe.query.curation import edits, listing
from esdupe.query.results import By, Correction, CorrectionBy


class CorrectionMethods:
    engine: Engine
    _index_ref: IndexRef

    def mute_rows(self, ids: str | Sequence[str], *, by: CorrectionBy = "cluster") -> list[Correction]:
        """Leave rows out of the rankings of this name. Like every correction, it changes no post.

        Args:
            ids: The `Shared.cluster` of one row or of several. A link may also be a full URL.
            by: The `by` of the ranking. The correction applies to no other.

        Returns:
            The affected rows, as they are now.

        Raises:
            InputError: An argument is invalid, no post has an id, or a limit would be exceeded.
            ServerError: A request failed, or the user may not write to the state index.
        """
        return self.engine.run(edits.set_muted(self._index_ref, ids, by, True))

    def unmute_rows(self, ids: str | Sequence[str], *, by: CorrectionBy = "cluster") -> list[Correction]:
        """Rank muted rows again. The result and the errors are those of `mute_rows`.

        Args:
            ids: As for `mute_rows`.
            by: The `by` of the ranking.
        """
        return self.engine.run(edits.set_muted(self._index_ref, ids, by, False))

    def label_row(self, id: str, label: str, *, by: CorrectionBy = "cluster") -> list[Correction]:
        """Set the `Shared.label` of a row. The result and the errors are those of `mute_rows`.

        Args:
            id: The row's `Shared.cluster`.
            label: One line of up to 200 characters. An empty one removes the label.
            by: The `by` of the ranking.
        """
        return self.engine.run(edits.set_label(self._index_ref, id, label, by))

    def merge_rows(self, ids: Sequence[str], *, by: CorrectionBy = "cluster") -> list[Correction]:
        """Count several rows as one. The result and the errors are those of `mute_rows`.

        Args:
            ids: At least two rows, none of them muted. The merged row has the id of the first.
            by: The `by` of the ranking.
        """
        return self.engine.run(edits.merge_rows(self._index_ref, ids, by))

    def unmerge_rows(self, ids: str | Sequence[str], *, by: CorrectionBy = "cluster") -> list[Correction]:
        """Undo merges. The result and the errors are those of `mute_rows`.

        Args:
            ids: The id of a merged row splits it completely. The id of another member reverts only the merge
                that added it.
            by: The `by` of the ranking.
        """
        return self.engine.run(edits.unmerge_rows(self._index_ref, ids, by))

    def list_corrections(self, *, by: CorrectionBy | None = None) -> list[Correction]:
        """List the muted, labelled and merged rows of this name.

        Args:
            by: The only kind of row to list. The default is all.

        Returns:
            The rows of each kind, in descending order of count.

        Raises:
            InputError: `by` is invalid, or the index is missing or not enriched.
            ServerError: A request failed, or the user may not read the state index.
        """
        return self.engine.run(listing.list_corrections(self._index_ref, by))

    def fetch_row_members(self, id: str, *, by: By = "cluster") -> list[str]:
        """Fetch the ids that a row counts, for `Filter.within`.

        Args:
            id: The row's `Shared.cluster`, or any of its members.
            by: The `by` of the ranking.

        Returns:
            All members if the row is merged, and otherwise `id` alone.

        Raises:
            InputError: `by` is invalid, or the index is missing or not enriched.
            ServerError: A request failed.
        """
        return self.engine.run(listing.fetch_row_members(self._index_ref, id, by))


class AsyncCorrectionMethods:
    engine: AsyncEngine
    _index_ref: IndexRef

    async def mute_rows(self, ids: str | Sequence[str], *, by: CorrectionBy = "cluster") -> list[Correction]:
        """See `Index.mute_rows`."""
        return await self.engine.run(edits.set_muted(self._index_ref, ids, by, True))

    async def unmute_rows(
        self, ids: str | Sequence[str], *, by: CorrectionBy = "cluster"
    ) -> list[Correction]:
        """See `Index.unmute_rows`."""
        return await self.engine.run(edits.set_muted(self._index_ref, ids, by, False))

    async def label_row(self, id: str, label: str, *, by: CorrectionBy = "cluster") -> list[Correction]:
        """See `Index.label_row`."""
        return await self.engine.run(edits.set_label(self._index_ref, id, label, by))

    async def merge_rows(self, ids: Sequence[str], *, by: CorrectionBy = "cluster") -> list[Correction]:
        """See `Index.merge_rows`."""
        return await self.engine.run(edits.merge_rows(self._index_ref, ids, by))

    async def unmerge_rows(
        self, ids: str | Sequence[str], *, by: CorrectionBy = "cluster"
    ) -> list[Correction]:
        """See `Index.unmerge_rows`."""
        return await self.engine.run(edits.unmerge_rows(self._index_ref, ids, by))

    async def list_corrections(self, *, by: CorrectionBy | None = None) -> list[Correction]:
        """See `Index.list_corrections`."""
        return await self.engine.run(listing.list_corrections(self._index_ref, by))

    async def fetch_row_members(self, id: str, *, by: By = "cluster") -> list[str]:
        """See `Index.fetch_row_members`."""
        return await self.engine.run(listing.fetch_row_members(self._index_ref, id, by))
