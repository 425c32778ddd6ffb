"""`AsyncIndex`: the methods of `Index` for asyncio. Each query runs the same plan as its blocking twin."""

import os
from collections.abc import AsyncIterable, Callable, Iterable, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, Self

from esdupe.async_worker import AsyncWorker, bind_to_loop
from esdupe.common.arrow_input import ArrowData
from esdupe.config import Fields, ProfileArgument
from esdupe.engine import connect_async
from esdupe.indices.metadata import Layout
from esdupe.ingest.operation_results import DEFAULT_STALE_SAMPLE_SIZE, Status
from esdupe.ingest.report import Added, Report
from esdupe.query.cluster_details import fetch_cluster
from esdupe.query.collapse import CollapsedMatches, search_collapsed
from esdupe.query.context import IndexRef, fetch_layout
from esdupe.query.curation.methods import AsyncCorrectionMethods
from esdupe.query.facets import count_facets, fetch_facet_fields, fetch_numeric_fields
from esdupe.query.filters import Filter
from esdupe.query.pagination import count_new_posts, create_mark, fetch_page, fetch_post
from esdupe.query.ranking.top_k import rank_most_shared
from esdupe.query.results import (
    DEFAULT_MIN_WORDS,
    By,
    Cluster,
    Facet,
    Matches,
    Method,
    Order,
    Page,
    Post,
    Rank,
    Ranking,
    Rerank,
)
from esdupe.query.similarity.search import find_similar_images, find_similar_posts
from esdupe.query.story_results import DEFAULT_STORY_DEPTH
from esdupe.records import Document, Failure
from esdupe.records.batch import MAX_BATCH_RECORDS
lazy from esdupe.query.export import ExportKind, ExportResult


class AsyncIndex(AsyncCorrectionMethods):
    """The queries and writes of `Index` for asyncio. As an async context manager, it closes itself on exit.

    Args:
        client: A URL, a list of URLs, an `AsyncEngine` or an `AsyncElasticsearch` client.
        name: An index, alias, data stream or pattern.
        fields: As for `Index`.
        profile: As for `Index`.
        shards: As for `Index`.
        window: As for `Index`.
        write_to: As for `Index`.
        image_root: As for `Index`.
        image_hosts: As for `Index`.
        batch_size: As for `Index`.

    Attributes:
        engine: The engine that sends the requests.
        name: The `name` argument.

    Raises:
        InputError: An argument is invalid. The constructor sends no request.
    """

    def __init__(
        self,
        client: Any,
        name: str,
        *,
        fields: Fields | None = None,
        profile: ProfileArgument = None,
        shards: int | None = None,
        window: str | timedelta | None = None,
        write_to: str | None = None,
        image_root: str | Path | None = None,
        image_hosts: Sequence[str] = (),
        batch_size: int = MAX_BATCH_RECORDS,
    ) -> None:
        self.engine = connect_async(client)
        self.name = name
        self._owns_engine = self.engine is not client
        self._index_ref = IndexRef(name)
        self._worker = AsyncWorker(
            self.engine,
            name,
            fields=fields,
            profile=profile,
            shards=shards,
            window=window,
            write_to=write_to,
            image_root=image_root,
            image_hosts=image_hosts,
            batch_size=batch_size,
        )

    async def add(self, document: Document, *, id: str | None = None) -> Added:
        """See `Index.add`. After a cancellation, a write that was already sent may still be applied."""
        return await self._worker.run_call(lambda index: index.add(document, id=id))

    async def enrich(self, document: Document) -> Document:
        """See `Index.enrich`."""
        return await self._worker.run_call(lambda index: index.enrich(document))

    async def enrich_many(self, documents: Iterable[Document] | ArrowData) -> list[Document]:
        """See `Index.enrich_many`."""
        return await self._worker.run_call(lambda index: index.enrich_many(documents))

    async def ingest(
        self,
        documents: Iterable[Document] | AsyncIterable[Document] | ArrowData,
        *,
        on_failure: Callable[[Failure], object] | None = None,
        on_progress: Callable[[Report], object] | None = None,
        reconcile: bool = True,
    ) -> Report:
        """Like `Index.ingest`. Cancellation stops the reading, and waits until what was read is written.

        Args:
            documents: An async iterable of dicts, or any other iterable, which is read in a worker thread.
            on_failure: As for `Index.ingest`. It runs on the event loop, and may be a coroutine function.
            on_progress: Likewise.
            reconcile: As for `Index.ingest`.

        Returns:
            The numbers of documents by outcome.

        Raises:
            EsdupeError: As for `Index.ingest`.
        """
        return await self._worker.ingest_documents(documents, on_failure, on_progress, reconcile)

    async def export(
        self,
        output: str | os.PathLike[str],
        filter: Filter | None = None,
        *,
        what: ExportKind = "posts",
        columns: Sequence[str] | None = None,
        progress: Callable[[int, int | None], object] | None = None,
    ) -> ExportResult:
        """See `Index.export`. `progress` runs on the event loop. A cancelled export leaves no file."""
        report_progress = bind_to_loop(progress)
        return await self._worker.run_job(
            lambda index, stop: index.export(
                output, filter, what=what, columns=columns, progress=report_progress, cancelled=stop.is_set
            )
        )

    async def get_status(self, *, sample_size: int | None = DEFAULT_STALE_SAMPLE_SIZE) -> Status:
        """See `Index.get_status`."""
        return await self._worker.run_call(lambda index: index.get_status(sample_size=sample_size))

    async def layout(self) -> Layout:
        """See `QueryClient.layout`."""
        return await self.engine.run(fetch_layout(self._index_ref))

    async def most_shared(
        self,
        size: int = 20,
        *,
        by: By = "cluster",
        rank: Rank = "posts",
        engagement: str | Sequence[str] | None = None,
        min_count: int = 2,
        min_words: int = DEFAULT_MIN_WORDS,
        min_authors: int = 1,
        depth: int = DEFAULT_STORY_DEPTH,
        where: Filter | None = None,
        query: Any = None,
    ) -> Ranking:
        """See `QueryClient.most_shared`."""
        plan = rank_most_shared(
            self._index_ref,
            size,
            by,
            rank,
            engagement,
            min_count,
            min_words,
            min_authors,
            where,
            query,
            depth,
        )
        return await self.engine.run(plan)

    async def cluster(
        self,
        id: str,
        *,
        by: By = "cluster",
        variants: int = 20,
        engagement: str | Sequence[str] | None = None,
        where: Filter | None = None,
        query: Any = None,
    ) -> Cluster | None:
        """See `QueryClient.cluster`."""
        plan = fetch_cluster(self._index_ref, id, by, variants, engagement, where, query)
        return await self.engine.run(plan)

    async def facet_fields(self) -> list[str]:
        """See `QueryClient.facet_fields`."""
        return await self.engine.run(fetch_facet_fields(self._index_ref))

    async def numeric_fields(self) -> list[str]:
        """See `QueryClient.numeric_fields`."""
        return await self.engine.run(fetch_numeric_fields(self._index_ref))

    async def facets(
        self,
        fields: Sequence[str] | None = None,
        *,
        size: int = 10,
        where: Filter | None = None,
        query: Any = None,
    ) -> list[Facet]:
        """See `QueryClient.facets`."""
        return await self.engine.run(count_facets(self._index_ref, fields, size, where, query))

    async def posts(
        self,
        size: int = 20,
        *,
        order: Order = "newest",
        cursor: str | None = None,
        where: Filter | None = None,
        query: Any = None,
    ) -> Page:
        """See `QueryClient.posts`."""
        return await self.engine.run(fetch_page(self._index_ref, size, order, cursor, where, query))

    async def post(self, id: str) -> Post | None:
        """See `QueryClient.post`."""
        return await self.engine.run(fetch_post(self._index_ref, id))

    async def mark(self, *, where: Filter | None = None, query: Any = None) -> str:
        """See `QueryClient.mark`."""
        return await self.engine.run(create_mark(self._index_ref, where, query))

    async def new_since(self, mark: str, *, where: Filter | None = None, query: Any = None) -> int:
        """See `QueryClient.new_since`."""
        return await self.engine.run(count_new_posts(self._index_ref, mark, where, query))

    async def similar(
        self,
        text: str | None = None,
        *,
        id: str | None = None,
        method: Method = "near",
        size: int = 20,
        threshold: float | None = None,
        radius: int = 3,
        rerank: Rerank | None = None,
        distinct: bool = False,
        where: Filter | None = None,
        query: Any = None,
    ) -> Matches:
        """See `QueryClient.similar`."""
        plan = find_similar_posts(
            self._index_ref, text, id, method, size, threshold, radius, rerank, distinct, where, query
        )
        return await self.engine.run(plan)

    async def similar_images(
        self,
        data: bytes,
        *,
        size: int = 20,
        threshold: float | None = None,
        distinct: bool = False,
        where: Filter | None = None,
        query: Any = None,
    ) -> Matches:
        """See `QueryClient.similar_images`."""
        plan = find_similar_images(self._index_ref, data, size, threshold, distinct, where, query)
        return await self.engine.run(plan)

    async def collapsed(
        self, search: Any, size: int | None = None, *, offset: int | None = None
    ) -> CollapsedMatches:
        """See `QueryClient.collapsed`."""
        return await self.engine.run(search_collapsed(self._index_ref, search, size, offset))

    async def close(self) -> None:
        """See `QueryClient.close`."""
        if self._owns_engine:
            await self.engine.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
