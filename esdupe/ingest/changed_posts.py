"""Reads the ids, texts and images of stored posts from the change feed, with their bands."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import batched, filterfalse
from typing import Any, NamedTuple

from esdupe.clusters.kernels import Hashes, ItemBatch
from esdupe.clusters.modality import ClusterMember, Modality
from esdupe.indices.change_feed import ChangeFeed
from esdupe.indices.manager import IndexManager
from esdupe.indices.metadata import IndexMetadata
from esdupe.ingest.candidates import get_modalities, list_source_fields, parse_dupes
from esdupe.ingest.journal import WriteJournal
from esdupe.schema.dupe import Dupe

MAX_SEQ_NO_TERMS = 16_000


class HashedMembers(NamedTuple):
    modality: Modality
    members: list[ClusterMember]
    items: ItemBatch  # a row for each member


class ChangedPosts(NamedTuple):
    """One page of the feed. `ids` includes the documents that have no `dupe`."""

    ids: list[str]
    times: list[int | None]
    groups: list[HashedMembers]
    last_seq_nos: dict[int, int]

    @property
    def bands(self) -> list[Hashes]:
        return [group.items.bands for group in self.groups]


def hash_members(modalities: Sequence[Modality], dupes: Sequence[Dupe]) -> list[HashedMembers]:
    """Return the members of `dupes` for each modality that has any."""
    return [
        HashedMembers(modality, members, modality.build_items([member.content for member in members]))
        for modality in modalities
        if (members := [member for dupe in dupes for member in modality.get_members(dupe)])
    ]


def iter_changed_posts(
    manager: IndexManager,
    index: IndexMetadata,
    after: list[int],
    until: list[int],
    journal: WriteJournal | None = None,
) -> Iterator[ChangedPosts]:
    """Skip the writes in `journal`. `index` must have been refreshed since `until`."""
    modalities = get_modalities(manager.get_layout().require_config())
    body = {"_source": list_source_fields(modalities)}
    seq_nos = journal.find_other_seq_nos(index.name, after, until) if journal else None
    selections: Iterable[dict[str, Any]] = [{}]
    if seq_nos is not None:
        selections = (
            {"query": {"terms": {"_seq_no": group}}} for group in batched(seq_nos, MAX_SEQ_NO_TERMS)
        )
    for selection in selections:
        for page in ChangeFeed(manager.engine, body | selection).iter_pages(index, after, until):
            hits = list(filterfalse(journal.contains, page.hits)) if journal else page.hits
            dupes = parse_dupes(hits)
            ids, times = [hit.id for hit in hits], [dupe.time for dupe in dupes]
            yield ChangedPosts(ids, times, hash_members(modalities, dupes), page.last_seq_nos)
