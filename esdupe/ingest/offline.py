"""Enrichment with no server: the clusters of one call are kept in memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from pathlib import Path

from esdupe.common.arrow_input import ArrowData
from esdupe.common.concurrency import map_in_order
from esdupe.config import UNSET_FIELDS, Fields, ProfileArgument, resolve_profile
from esdupe.ingest.assigner import Assigner
from esdupe.ingest.enricher import EnrichmentTask
from esdupe.ingest.executor import MAX_CONCURRENT_BATCHES, Sequencer
from esdupe.ingest.image_enricher import ImageAccess
from esdupe.ingest.report import FailureCallback, raise_failure
from esdupe.ingest.serializer import EnrichedBatch
from esdupe.ingest.service import EnrichmentService
from esdupe.records import Batch, Document, Failure
from esdupe.records.batching import chunk_documents
from esdupe.records.stream import ChunkSource, ExtractionOptions, extract_batches


def enrich(
    documents: Iterable[Document] | ArrowData,
    *,
    fields: Fields | None = None,
    profile: ProfileArgument = None,
    image_root: str | Path | None = None,
    image_hosts: Sequence[str] = (),
    on_failure: FailureCallback = raise_failure,
) -> Iterator[Document]:
    """Add `dupe` to documents, lazily and with no server. Clusters span this one call.

    `documents` is read in the calling thread, up to 20,000 documents ahead of the results.

    Args:
        documents: Any iterable of dicts, or a pandas, Polars or Arrow table.
        fields: The fields to read. Unset ones are detected.
        profile: How texts are cleaned and compared.
        image_root: The directory that image paths must stay inside.
        image_hosts: The hosts that image URLs may name.
        on_failure: Called for each invalid document or unreadable image. The default raises `InputError`.

    Yields:
        A shallow copy of each valid document with `dupe` added, in order.

    Raises:
        InputError: The text field cannot be detected, or no document has a field that `fields` names.
    """
    source = ChunkSource("document", chunk_documents(documents))
    batches = extract_batches(source, ExtractionOptions(fields or UNSET_FIELDS))
    image_access = ImageAccess(image_root, image_hosts)
    for enriched_documents in _map_enriched_batches(
        EnrichedBatch.iter_documents, batches, profile, image_access, on_failure, read_ahead=True
    ):
        yield from enriched_documents


def enrich_batches(
    batches: Iterable[Batch],
    profile: ProfileArgument,
    image_access: ImageAccess,
    on_failure: FailureCallback,
    *,
    read_ahead: bool = False,
    input_bytes: int = 0,
) -> Iterator[EnrichedBatch]:
    """With `read_ahead`, other threads enrich the batches after the first while further ones are read."""
    return _map_enriched_batches(
        lambda enriched: enriched, batches, profile, image_access, on_failure, read_ahead, input_bytes
    )


def _map_enriched_batches[Result](
    convert: Callable[[EnrichedBatch], Result],
    batches: Iterable[Batch],
    profile: ProfileArgument,
    image_access: ImageAccess,
    on_failure: FailureCallback,
    read_ahead: bool,
    input_bytes: int = 0,
) -> Iterator[Result]:
    """`convert` runs in the thread that enriched the batch; `batches` and `on_failure` in the caller's."""
    service = EnrichmentService(resolve_profile(profile), Assigner(input_bytes))

    def enrich_batch(item: tuple[Batch, Sequencer]) -> tuple[Result, list[Failure]]:
        batch, sequencer = item
        try:
            transaction = service.begin(EnrichmentTask(batch, image_access), sequencer)
        except BaseException:
            with sequencer.run_in_order():  # or the later batches would wait forever
                raise
        service.commit(transaction)
        return convert(transaction.enriched), batch.failures + transaction.enriched.image_failures

    items = _attach_sequencers(batches)
    with ThreadPoolExecutor(MAX_CONCURRENT_BATCHES, "esdupe") as pool:
        # The first batch runs in this thread, so that a small input starts no other.
        for result, failures in chain(
            map(enrich_batch, islice(items, 1 if read_ahead else None)),
            map_in_order(pool, enrich_batch, items, MAX_CONCURRENT_BATCHES),
        ):
            for failure in failures:
                on_failure(failure)
            yield result


def _attach_sequencers(batches: Iterable[Batch]) -> Iterator[tuple[Batch, Sequencer]]:
    sequencer = Sequencer()
    for batch in batches:
        yield batch, sequencer
        sequencer = Sequencer(sequencer.done)
