"""Coordination among the posts of files."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from esdupe.config import UNSET_FIELDS, Fields, ProfileArgument
from esdupe.coordination.criteria import DEFAULT_CRITERIA, Criteria
from esdupe.coordination.file_filter import PostSelector
from esdupe.coordination.network import (
    build_edge_posts,
    build_network,
    check_edge_arguments,
    check_network_size,
)
from esdupe.coordination.results import Coordination, EdgePosts
from esdupe.coordination.shares import PostColumns, PostRecord, ShareCollector, extract_objects
from esdupe.engine.response import decode_response
from esdupe.errors import InputError
from esdupe.files import ReadOptions, get_total_bytes, read
from esdupe.files.input_paths import list_input_files
from esdupe.ingest.report import FailureCallback, raise_failure
from esdupe.query.filters import Filter
from esdupe.query.hits import build_post
from esdupe.query.results import Post
from esdupe.records import Batch
from esdupe.records.id_collisions import resolve_collisions_offline
from esdupe.records.stream import ignore_notice
from esdupe.schema.dupe import Dupe, append_dupe
lazy from esdupe.ingest.image_enricher import ImageAccess
lazy from esdupe.ingest.offline import enrich_batches
lazy from esdupe.ingest.serializer import EnrichedBatch

_NO_CLUSTER = "-"


def find_coordination(
    paths: Sequence[str | Path],
    criteria: Criteria = DEFAULT_CRITERIA,
    *,
    size: int | None = None,
    where: Filter | None = None,
    fields: Fields = UNSET_FIELDS,
    profile: ProfileArgument = None,
    options: ReadOptions | None = None,
    image_root: str | Path | None = None,
    image_hosts: Sequence[str] = (),
    on_failure: FailureCallback = raise_failure,
    on_bytes_read: Callable[[int], None] | None = None,
    notify: Callable[[str], None] = ignore_notice,
) -> Coordination:
    """Find the accounts in files that post the same things at the same time. Posts count as in an index.

    Args:
        paths: Files, directories, or "-" for standard input.
        criteria: What counts as posting together. With `criteria.object_field`, records need no text.
        size: The maximum number of edges, and of groups, to list. The default is all.
        where: A period and facets that the posts must match. Its text and query need an index.
        fields: As for `enrich_files`.
        profile: As for `enrich_files`.
        options: As for `enrich_files`.
        image_root: As for `enrich_files`.
        image_hosts: As for `enrich_files`.
        on_failure: As for `enrich_files`.
        on_bytes_read: As for `enrich_files`.
        notify: As for `enrich_files`.

    Returns:
        The network, as from `Index.coordination`.

    Raises:
        InputError: An argument is invalid, a file cannot be read, no record has a field that is needed,
            or the network has more than 1,000,000 edges.
    """
    check_network_size(size)
    with _collect_shares(
        paths,
        criteria,
        where,
        fields,
        profile,
        options,
        image_root,
        image_hosts,
        on_failure,
        on_bytes_read,
        notify,
    ) as collector:
        return build_network(collector, size, fields.timezone)


def find_edge_posts(
    paths: Sequence[str | Path],
    source: str,
    target: str,
    criteria: Criteria = DEFAULT_CRITERIA,
    *,
    size: int = 1000,
    **arguments: Any,
) -> EdgePosts:
    """List the posts in files that two accounts published together.

    Args:
        paths: Files, directories, or "-" for standard input.
        source: One account.
        target: The other account.
        criteria: What counts as posting together. `criteria.min_weight` is ignored.
        size: The maximum number of posts, up to 10,000.
        **arguments: `where` and the later keyword arguments of `find_coordination`.

    Returns:
        The posts by object, as from `Index.edge_posts`.

    Raises:
        InputError: An argument is invalid, a file cannot be read, or no record has a field that is needed.
    """
    check_edge_arguments(source, target, size)
    with _collect_shares(paths, criteria, **arguments, keeps_dupes=True) as collector:
        return build_edge_posts(collector, source, target, size)


@contextmanager
def _collect_shares(
    paths: Sequence[str | Path],
    criteria: Criteria,
    where: Filter | None = None,
    fields: Fields = UNSET_FIELDS,
    profile: ProfileArgument = None,
    options: ReadOptions | None = None,
    image_root: str | Path | None = None,
    image_hosts: Sequence[str] = (),
    on_failure: FailureCallback = raise_failure,
    on_bytes_read: Callable[[int], None] | None = None,
    notify: Callable[[str], None] = ignore_notice,
    keeps_dupes: bool = False,
) -> Iterator[ShareCollector]:
    """Without `keeps_dupes`, a loaded post has only its text and fields, and reading is twice as fast."""
    if criteria.by == "image" and not fields.image:
        raise InputError("`by` is image, which needs `fields.image`")
    selector = PostSelector(where or Filter(), criteria.object_field)
    batches = read(
        paths,
        fields,
        options=options or ReadOptions(),
        ids=True,
        require_text=not criteria.object_field,
        notify=notify,
        progress=on_bytes_read,
    )
    if len(list_input_files(paths, ignore_notice)) > 1:
        batches = resolve_collisions_offline(batches, notify)
    if criteria.object_field:
        converted = _convert_unenriched_batches(batches, criteria, on_failure)
    else:
        access = ImageAccess(image_root, image_hosts, defaults_to_input_directory=True)
        input_bytes = get_total_bytes(paths) or 0
        enriched_batches = enrich_batches(
            batches, profile, access, on_failure, read_ahead=True, input_bytes=input_bytes
        )
        converted = (_convert_enriched_batch(item, criteria, keeps_dupes) for item in enriched_batches)
    fields_by_origin: dict[str, Fields] = {}

    def load_posts(records: Sequence[PostRecord]) -> list[Post | None]:
        return [_build_file_post(record, fields_by_origin[record.index_name]) for record in records]

    with ShareCollector(criteria, load_posts, replaces_ids=True) as collector:
        for batch, posts in converted:
            fields_by_origin[batch.origin] = batch.fields
            collector.add_posts(posts, selector.find_unmatched_rows(batch))
        selector.check_required_fields()
        yield collector


def _convert_enriched_batch(
    enriched: EnrichedBatch, criteria: Criteria, keeps_dupes: bool
) -> tuple[Batch, PostColumns]:
    batch = enriched.batch
    word_counts = enriched.to_word_counts() if criteria.compares_texts else None
    if criteria.compares_texts and not keeps_dupes:
        return batch, _build_columns(
            batch, [[id] for id in enriched.to_cluster_ids()], word_counts, batch.encoded
        )
    dupes = enriched.to_dupes()
    sources = list(map(append_dupe, batch.encoded, dupes, strict=True))
    return batch, _build_columns(
        batch, extract_objects(criteria, batch.documents, dupes), word_counts, sources
    )


def _convert_unenriched_batches(
    batches: Iterator[Batch], criteria: Criteria, on_failure: FailureCallback
) -> Iterator[tuple[Batch, PostColumns]]:
    """`build_post` reads the time and the author from a `dupe` that has a cluster, hence `_NO_CLUSTER`."""
    for batch in batches:
        for failure in batch.failures:
            on_failure(failure)
        sources = [
            append_dupe(encoded, Dupe(_NO_CLUSTER, time=time, author=author))
            for encoded, time, author in zip(batch.encoded, batch.times, batch.authors, strict=True)
        ]
        yield batch, _build_columns(batch, extract_objects(criteria, batch.documents, ()), None, sources)


def _build_columns(
    batch: Batch, objects: list[list[str]], word_counts: list[int] | None, sources: list[bytes]
) -> PostColumns:
    origins, ids = [batch.origin] * len(batch), list(map(str, batch.ids))
    return PostColumns(
        origins,
        ids,
        batch.documents,
        [batch.fields] * len(batch),
        batch.texts,
        batch.times,
        batch.authors,
        objects,
        word_counts,
        sources,
    )


def _build_file_post(record: PostRecord, fields: Fields) -> Post:
    hit = {"_index": record.index_name, "_id": record.id, "_source": decode_response(record.source)}
    post = build_post(hit, fields)
    return replace(post, cluster=None) if post.cluster == _NO_CLUSTER else post
