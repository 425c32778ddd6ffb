"""Coordination among the posts of an index, which are read with a scroll."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import batched

import msgspec

from esdupe.coordination.criteria import Criteria
from esdupe.coordination.network import (
    build_edge_posts,
    build_network,
    check_edge_arguments,
    check_network_size,
    list_paired_objects,
)
from esdupe.coordination.results import Coordination, EdgePosts
from esdupe.coordination.shares import PostColumns, PostRecord, ShareCollector, extract_objects
from esdupe.engine import Engine, Hit
from esdupe.engine.response import decode_response
from esdupe.engine.scroll import SlicedScroll, estimate_page_size
from esdupe.errors import InputError
from esdupe.indices.mapped_fields import (
    STRING_TYPES,
    check_not_nested,
    check_query_fields,
    resolve_keyword_field,
)
from esdupe.query.arguments import MAX_RESULT_WINDOW, get_group_field
from esdupe.query.clauses import Json, match_all_of, match_any_of, match_documents, match_exists, match_terms
from esdupe.query.context import IndexRef, SearchContext, create_context, translate_query_errors
from esdupe.query.curation.store import fetch_overlay
from esdupe.query.filters import Filter
from esdupe.query.hits import build_post, get_dupe, get_hits
from esdupe.query.results import Post
from esdupe.records.extractor import extract_texts
from esdupe.schema.dupe import Dupe
from esdupe.schema.fields import AUTHOR, CLUSTER, TIME
from esdupe.text.placeholders import PLACEHOLDER_TEXTS

type ProgressCallback = Callable[[int, int], None]

_MAX_SLICES = 4
_FETCH_SIZE = 250
_MAX_TERMS = 50_000  # the server's default limit is 65,536


def scan_network(
    engine: Engine,
    index_ref: IndexRef,
    criteria: Criteria,
    where: Filter | None,
    size: int | None,
    max_posts: int,
    progress: ProgressCallback | None,
) -> Coordination:
    check_network_size(size)
    context = engine.run(create_context(index_ref, where))
    if not context.config.fields.author or not context.config.fields.time:
        _check_details_exist(engine, context)
    total = engine.run(context.count_posts())
    enriched_count = engine.run(context.with_queries(match_exists(CLUSTER)).count_posts())
    with _collect_shares(engine, context, criteria, max_posts, progress) as collector:
        if criteria.object_field and collector.post_count and not collector.has_objects:
            _check_object_field_exists(context, criteria.object_field)
        # The counts may differ from the scroll's snapshot by the writes between them.
        collector.unread_counts["unenriched"] = max(total - enriched_count, 0)
        if criteria.by != "cluster":
            collector.unread_counts["no_object"] = max(enriched_count - collector.post_count, 0)
        return build_network(collector, size, context.config.fields.timezone)


def scan_edge_posts(
    engine: Engine,
    index_ref: IndexRef,
    source: str,
    target: str,
    criteria: Criteria,
    where: Filter | None,
    size: int,
    max_posts: int,
) -> EdgePosts:
    """Read the two accounts' posts, and then all posts of their common objects, to exclude the viral ones."""
    check_edge_arguments(source, target, size)
    context = engine.run(create_context(index_ref, where))
    author_query = match_terms(AUTHOR, [source, target])
    with _collect_shares(engine, context.with_queries(author_query), criteria, max_posts) as collector:
        objects = list_paired_objects(collector, source, target)
        if not objects:
            return build_edge_posts(collector, source, target, size)
        objects = [member for name in objects for member in collector.overlay.get_members(name)]
    context = context.with_queries(_match_objects(context, criteria, objects, author_query))
    with _collect_shares(engine, context, criteria, max_posts) as collector:
        return build_edge_posts(collector, source, target, size)


def _check_details_exist(engine: Engine, context: SearchContext) -> None:
    unfiltered_context = SearchContext(context.index_ref, context.layout, match_all_of())
    for role, field in (("an author", AUTHOR), ("a time", TIME)):
        if not engine.run(unfiltered_context.has_post_with(field)):
            raise InputError(f"no post in index {context.layout.name!r} has {role}, which coordination needs")


def _check_object_field_exists(context: SearchContext, name: str) -> None:
    """A field need not be mapped, so a misspelled name shows only once no post has had a value."""
    check_query_fields(context.layout, match_terms(name, ()))


def _match_objects(
    context: SearchContext, criteria: Criteria, objects: list[str], author_query: Json
) -> Json | None:
    """Match at least the posts of `objects`. None matches every post."""
    if len(objects) > _MAX_TERMS:
        return None
    if not criteria.object_field:
        return match_terms(get_group_field(criteria.by), objects)
    try:
        field = resolve_keyword_field(context.layout, criteria.object_field, [STRING_TYPES])
        check_not_nested(context.layout, field, "")
    except InputError:  # its values cannot be searched exactly
        return None
    # A value above the field's `ignore_above` is not indexed.
    return match_any_of([match_terms(field, objects), author_query])


@contextmanager
def _collect_shares(
    engine: Engine,
    context: SearchContext,
    criteria: Criteria,
    max_posts: int,
    progress: ProgressCallback | None = None,
) -> Iterator[ShareCollector]:
    context = context.with_queries(match_exists(get_group_field(criteria.by)))
    post_count = engine.run(context.count_posts())
    if post_count > max_posts:
        raise InputError(
            f"{post_count:,} posts match, and coordination reads at most {max_posts:,}: "
            "choose a shorter period, or add search words or a facet"
        )
    overlay = None if criteria.object_field else engine.run(fetch_overlay(context, criteria.by))
    load_posts = partial(_fetch_posts, engine, context)
    with ShareCollector(criteria, load_posts, replaces_ids=False, overlay=overlay) as collector:
        for hits in _iter_pages(engine, context):
            collector.add_posts(_convert_hits(hits, context, criteria))
            if progress:
                progress(collector.post_count, post_count)
        yield collector


def _iter_pages(engine: Engine, context: SearchContext) -> Iterator[list[Hit]]:
    """Read entire sources: the fields with a post's text or its repost marker differ between platforms."""
    name, query, indices = context.index_ref.name, context.filter_query, context.layout.indices
    max_hits = min(int(index.settings.get("index.max_result_window", MAX_RESULT_WINDOW)) for index in indices)
    slice_count = min(_MAX_SLICES, *(index.shard_count for index in indices))
    with translate_query_errors(context.layout):
        page_size = engine.run(estimate_page_size(name, query, max_hits))
        with SlicedScroll(engine, name, query, page_size, slice_count) as scroll:
            yield from scroll


def _convert_hits(hits: list[Hit], context: SearchContext, criteria: Criteria) -> PostColumns:
    fields = context.config.fields
    decoded_hits = list(map(_decode_hit, hits))
    documents = [hit["_source"] for hit in decoded_hits]
    dupes = msgspec.convert(list(map(get_dupe, decoded_hits)), list[Dupe], strict=False)
    texts = extract_texts(documents, fields)
    for row, dupe in enumerate(dupes):
        if dupe.fields or dupe.unmapped:
            post = build_post(decoded_hits[row], fields)
            documents[row], texts[row] = post.document, post.text
    word_counts = [dupe.words or _count_format_1_words(dupe.format_1_text) for dupe in dupes]
    return PostColumns(
        indices=[hit.index for hit in hits],
        ids=[hit.id for hit in hits],
        documents=documents,
        fields=[dupe.fields or fields for dupe in dupes],
        texts=texts,
        times=[dupe.time for dupe in dupes],
        authors=[dupe.author for dupe in dupes],
        objects=extract_objects(criteria, documents, dupes),
        word_counts=word_counts if criteria.compares_texts else None,
        sources=[b""] * len(hits),
    )


def _count_format_1_words(text: str) -> int:
    """Stored format 1 has no word count."""
    return 0 if text.strip() in PLACEHOLDER_TEXTS else len(set(text.split()))


def _decode_hit(hit: Hit) -> Json:
    return {"_index": hit.index, "_id": hit.id, "_source": decode_response(bytes(hit.source) or b"{}")}


def _fetch_posts(engine: Engine, context: SearchContext, records: Sequence[PostRecord]) -> list[Post | None]:
    posts: dict[tuple[str, str], Post] = {}
    for batch in batched(records, _FETCH_SIZE):
        indices = {record.index_name for record in batch}
        query = match_any_of(
            match_documents(index, (record.id for record in batch if record.index_name == index))
            for index in indices
        )
        for hit in get_hits(engine.run(context.search({"query": query, "size": len(batch)}))):
            posts[hit["_index"], hit["_id"]] = build_post(hit, context.config.fields)
    return [posts.get((record.index_name, record.id)) for record in records]
