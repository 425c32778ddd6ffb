"""The loop of every job that reads the change feed: read a page, process it, advance the checkpoint."""

import math
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from esdupe.config import Guard
from esdupe.engine import Engine
from esdupe.errors import InputError
from esdupe.indices.change_feed import ChangeFeed, ChangePage
from esdupe.indices.checkpoints import CheckpointStore, JobCheckpoint
from esdupe.indices.metadata import IndexMetadata, Layout
from esdupe.ingest.executor import BatchTask, OrderedExecutor
from esdupe.ingest.jobs.retries import RetrySchedule

type PageProcessor = Callable[[ChangePage], Iterable[BatchTask]]
"""Handles a page at once, or returns the tasks that will."""


@dataclass(frozen=True)
class JobOptions:
    stop: threading.Event = field(default_factory=threading.Event)
    guard: Guard = "version"
    slice_number: int = 1  # from 1
    slice_count: int = 1
    rate: float | None = None  # the maximum number of documents to read in a second
    on_pass: Callable[[float], None] | None = None  # gets the seconds that each pass of `follow` took

    def __post_init__(self) -> None:
        if not 1 <= self.slice_number <= self.slice_count:
            raise InputError(
                f"`share` names slice {self.slice_number} of {self.slice_count}: slices count from 1"
            )
        if self.rate is not None and self.rate <= 0:
            raise InputError(f"`rate` must be above 0, not {self.rate}")
        if self.guard not in ("version", "seq_no"):
            raise InputError(f"`guard` must be version or seq_no, not {self.guard!r}")


@dataclass(frozen=True)
class JobRunner:
    engine: Engine
    options: JobOptions
    checkpoints: CheckpointStore
    retries: RetrySchedule = field(default_factory=RetrySchedule)

    def process_changes(
        self,
        layout: Layout | None,
        checkpoint: JobCheckpoint,
        until: Sequence[int],
        body: dict[str, Any],
        process_page: PageProcessor,
        deadline: float = math.inf,
    ) -> bool:
        """Process the writes after `checkpoint` that `layout` selects. Return False if it ended early."""
        pages = self._create_feed(layout, body).iter_pages(checkpoint.index, checkpoint.seq_nos, until)
        return self.process_pages(pages, process_page, checkpoint, deadline)

    def process_matches(
        self,
        layout: Layout,
        index: IndexMetadata,
        seq_no_range: tuple[Sequence[int], Sequence[int]],
        body: dict[str, Any],
        process_page: PageProcessor,
    ) -> bool:
        """Process the hits of `body`'s query, in every slice, and move no checkpoint."""
        return self.process_pages(
            self._create_feed(layout, body).iter_pages(index, *seq_no_range), process_page
        )

    def retry_failures(
        self, layout: Layout, checkpoint: JobCheckpoint, body: dict[str, Any], process_page: PageProcessor
    ) -> None:
        """Process again the failed documents that are due, and forget those that are gone."""
        missing_ids = {id for id in checkpoint.retry_ids if self.retries.is_due(checkpoint, id)}
        seen = set[tuple[str, str | None]]()

        def process_retries(page: ChangePage) -> Iterable[BatchTask]:
            """After a refresh, the feed returns the documents that this call has rewritten."""
            hits = [hit for hit in page.hits if (hit.id, hit.routing) not in seen]
            seen.update((hit.id, hit.routing) for hit in hits)
            missing_ids.difference_update(hit.id for hit in hits)
            return process_page(page._replace(hits=hits)) if hits else ()

        seq_no_range = [-1] * len(checkpoint.seq_nos), [2**62] * len(checkpoint.seq_nos)
        body = body | {"query": {"ids": {"values": sorted(missing_ids)}}}
        if missing_ids and self.process_matches(
            layout, checkpoint.index, seq_no_range, body, process_retries
        ):
            self.retries.forget_ids(checkpoint, missing_ids)

    def _create_feed(self, layout: Layout | None, body: dict[str, Any]) -> ChangeFeed:
        return ChangeFeed(
            self.engine,
            body,
            layout=layout,
            slice_index=self.options.slice_number - 1,
            slice_count=self.options.slice_count,
            max_page_size=math.ceil(self.options.rate) if self.options.rate else None,
        )

    def process_pages(
        self,
        pages: Iterable[ChangePage],
        process_page: PageProcessor,
        checkpoint: JobCheckpoint | None = None,
        deadline: float = math.inf,
    ) -> bool:
        """`checkpoint` advances past a page only when that page and all earlier ones have succeeded."""
        stop, rate = self.options.stop, self.options.rate
        with OrderedExecutor() as executor:
            for page in pages:
                if stop.is_set() or time.monotonic() > deadline:
                    return False
                for task in process_page(page):
                    executor.submit(task)
                if checkpoint:
                    executor.call_when_done(partial(checkpoint.advance_shards, page.last_seq_nos.items()))
                self.checkpoints.save_if_due()
                if rate:
                    stop.wait(page.read_at + len(page.hits) / rate - time.monotonic())
        return True
