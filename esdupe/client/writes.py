"""The constructor of `Index`, and its methods that enrich new documents.

The write path loads numba, so it is imported by the first call that needs it.
"""

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from esdupe.common.arrow_input import ArrowData
from esdupe.common.time import parse_duration
from esdupe.config import UNSET_FIELDS, Fields, Profile, ProfileArgument
from esdupe.errors import InputError
from esdupe.ingest.report import Added, FailureCallback, ProgressCallback, Report, ReportCollector
from esdupe.query.client import QueryClient
from esdupe.query.results import Post
from esdupe.records import Document
from esdupe.records.batch import MAX_BATCH_RECORDS
from esdupe.records.stream import ignore_notice
lazy from esdupe.files import ReadOptions, read
lazy from esdupe.images.download import HostAllowlist
lazy from esdupe.images.thumbnail import render_thumbnail
lazy from esdupe.indices.manager import IndexManager, IndexOptions
lazy from esdupe.ingest.context import IngestContext
lazy from esdupe.ingest.image_enricher import ImageAccess, get_image_values
lazy from esdupe.ingest.jobs.bulk_load import BulkLoadJob

MAX_BATCH_SIZE = 10_000  # the ids of a batch are looked up in one search


class WriteClient(QueryClient):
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
        if not 1 <= batch_size <= MAX_BATCH_SIZE:
            raise InputError(f"`batch_size` must be between 1 and {MAX_BATCH_SIZE:,}, not {batch_size}")
        if image_hosts:
            HostAllowlist(image_hosts)  # raises for a malformed host
        self._fields, self._profile, self._shard_count = fields or UNSET_FIELDS, profile, shards
        self._window, self._write_to, self._batch_size = _parse_window(window), write_to, batch_size
        self._image_root, self._image_hosts = image_root, image_hosts
        self._contexts: dict[int, IngestContext] = {}
        super().__init__(client, name)

    @property
    def can_load_images(self) -> bool:
        """Whether `image_root` or `image_hosts` was given."""
        return bool(self._image_root or self._image_hosts)

    def ingest(
        self,
        documents: Iterable[Document] | ArrowData,
        *,
        on_failure: FailureCallback | None = None,
        on_progress: ProgressCallback | None = None,
        reconcile: bool = True,
        stop: threading.Event | None = None,
    ) -> Report:
        """Enrich documents and write them, in bounded memory. The index is created if necessary.

        The documents are searchable on return, and a rerun changes nothing.

        Args:
            documents: Any iterable of dicts. It is read in the calling thread.
            on_failure: Called with each `Failure`, instead of collecting them in the report.
            on_progress: Called with the report so far, after each batch.
            reconcile: Whether to join clusters that concurrent writers split. Turn it off only if another
                process runs `reconcile`.
            stop: Set it from another thread to stop after the current batch. It is also set after an error.

        Returns:
            The numbers of documents by outcome.

        Raises:
            InputError: The text field cannot be detected, or no document has a field that `fields` names.
            ProfileError: The index was written with another profile or text field.
            ServerError: A request failed. The documents that were read and not written go to `on_failure`.
        """
        context, collector = self._get_context(), ReportCollector(on_failure, on_progress)
        job = BulkLoadJob(context, collector, reconcile, context.image_access)
        job.load_documents(documents, stop or threading.Event())
        return collector.report

    def ingest_files(
        self,
        paths: Sequence[str | Path],
        *,
        options: ReadOptions | None = None,
        on_failure: FailureCallback | None = None,
        on_progress: ProgressCallback | None = None,
        on_bytes_read: Callable[[int], None] | None = None,
        notify: Callable[[str], None] = ignore_notice,
        reconcile: bool = True,
        stop: threading.Event | None = None,
    ) -> Report:
        """Like `ingest`, for the records of files. `image_root` defaults to each file's directory.

        Args:
            paths: Files, directories, or "-" for standard input.
            options: The format, encoding and sheet, if they are not to be detected.
            on_failure: Called with each `Failure`, instead of collecting them in the report.
            on_progress: Called with the report so far, after each batch.
            on_bytes_read: Called with the number of bytes read since the last call.
            notify: Called with each notice, such as the fields that were detected.
            reconcile: As for `ingest`.
            stop: Set it from another thread to stop reading. What was taken from a pipe is still written.
                It is also set after an error.

        Returns:
            The numbers of documents by outcome.

        Raises:
            InputError: A file cannot be read, or its fields cannot be resolved.
            ProfileError: The index was written with another profile or text field.
            ServerError: A request failed. The records that were read and not written go to `on_failure`.
        """
        context, collector = self._get_context(), ReportCollector(on_failure, on_progress)
        job = BulkLoadJob(
            context,
            collector,
            reconcile,
            replace(context.image_access, defaults_to_input_directory=True),
            notify,
        )
        stop = stop or threading.Event()
        batches = read(
            paths,
            self._fields,
            options=options or ReadOptions(),
            stored=context.manager.get_stored_fields(),
            ids=True,
            notify=notify,
            progress=on_bytes_read,
            batch_size=self._batch_size,
            stop=stop,
        )
        job.load_batches(batches, stop, is_repeatable=all(map(_is_on_disk, paths)))
        return collector.report

    def add(self, document: Document, *, id: str | None = None) -> Added:
        """Enrich and write one document. It is searchable after the next refresh.

        Args:
            document: The document.
            id: Its `_id`. The default is the value of its id field, or else a random one.

        Returns:
            Its id and cluster.

        Raises:
            InputError: The document is invalid.
            ProfileError: The index was written with another profile or text field.
            ServerError: The server rejected the document.
        """
        return self._get_context().add_document(document, id)

    def enrich(self, document: Document) -> Document:
        """Like `enrich_many`, for one document.

        Args:
            document: The document.

        Returns:
            A shallow copy with `dupe` added.

        Raises:
            EsdupeError: As for `enrich_many`.
        """
        return self.enrich_many([document])[0]

    def enrich_many(self, documents: Iterable[Document] | ArrowData) -> list[Document]:
        """Cluster documents against the index, for the caller to write within a minute.

        No document is written, but the index is created or given the `dupe` mapping if necessary.

        Args:
            documents: The documents.

        Returns:
            A shallow copy of each with `dupe` added, in order. Its empty members are spelled out, so that it
            also replaces an earlier `dupe` in a partial update.

        Raises:
            InputError: A document is invalid.
            ProfileError: The index was written with another profile or text field.
            ServerError: A request failed.
        """
        return self._get_context().enrich_documents(documents)

    def render_thumbnail(self, post: Post, image_cluster: str) -> bytes:
        """Load the image that a post has in an image cluster, and shrink it.

        Args:
            post: A post from a query on this index.
            image_cluster: One of `post.image_clusters`.

        Returns:
            A JPEG that holds nothing of the original but its pixels.

        Raises:
            InputError: The post has no such image, or it cannot be loaded from `image_root` or `image_hosts`.
        """
        values = get_image_values(post.document, self.layout().require_config().fields.image)
        # An image that could not be read has no cluster, and then the two lists do not line up.
        if image_cluster not in post.image_clusters or len(values) != len(post.image_clusters):
            raise InputError(f"no image of post {post.id!r} is known to be in cluster {image_cluster!r}")
        loader = ImageAccess(self._image_root, self._image_hosts).create_loader()
        return render_thumbnail(loader.load_image(values[post.image_clusters.index(image_cluster)]))

    def _get_context(self) -> IngestContext:
        """A forked process gets its own, as it would inherit held locks and batches of other threads."""
        if os.getpid() not in self._contexts:
            self._contexts.setdefault(os.getpid(), self._create_context(self.name, self._write_to))
        return self._contexts[os.getpid()]

    def _create_context(
        self,
        name: str,
        write_to: str | None,
        source_profile: Profile | None = None,
        allows_older_format: bool = False,
    ) -> IngestContext:
        options = IndexOptions(self._fields, self._profile, write_to, self._shard_count, allows_older_format)
        manager = IndexManager(self.engine, name, options, source_profile)
        return IngestContext(
            manager, self._window, ImageAccess(self._image_root, self._image_hosts), self._batch_size
        )


def _is_on_disk(path: str | Path) -> bool:
    """A missing file counts too: nothing can be lost by reading it."""
    return str(path) != "-" and (Path(path).is_file() or Path(path).is_dir() or not Path(path).exists())


def _parse_window(window: str | timedelta | None) -> timedelta | None:
    if not isinstance(window, str):
        return window
    if not (duration := parse_duration(window.lower())):
        raise InputError(f"`window` must be a number and a unit, such as 12h, 30d or 8w, not {window!r}")
    return duration
