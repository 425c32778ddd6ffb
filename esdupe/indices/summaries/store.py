"""The summaries in the state index. Writers store them, so that a read-only user has them too."""

import base64
import logging
import zlib
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from esdupe.engine import Plan, fetch_server_info
from esdupe.errors import ServerError
from esdupe.indices.metadata import IndexMetadata
from esdupe.indices.state import StateDocument, fetch_state_documents, store_state_document
from esdupe.indices.summaries import builder
from esdupe.indices.summaries.summary import Summary
from esdupe.schema.fields import CLUSTER, IMAGE_CLUSTER, KEY, LINKS

KIND = "summary"
STORED_FIELDS = (CLUSTER, KEY, LINKS, IMAGE_CLUSTER)

_logger = logging.getLogger(__name__)


def fetch_summaries(indices: Sequence[IndexMetadata], field: str) -> Plan[list[Summary]]:
    """Return the summary of each index. It is empty if it is missing, damaged or unreadable."""
    try:
        documents = yield from _fetch_documents(indices, field)
    except ServerError:
        return [Summary()] * len(indices)
    return list(map(_decode_summary, documents))


def refresh_summaries(indices: Sequence[IndexMetadata]) -> Plan[None]:
    """Advance the stored summaries of `indices` if their tail is long. A failure costs only ranking speed."""
    try:
        checkpoints = yield from builder.fetch_checkpoints(builder.select_indices(indices, CLUSTER))
        write_count = sum(
            builder.count_unsummarized_writes(index, Summary(), checkpoints) for index in indices
        )
        if write_count >= builder.MAX_TAIL_POSTS:
            for field in STORED_FIELDS:
                yield from _refresh_field(builder.select_indices(indices, field), field, checkpoints)
    except ServerError as error:
        _logger.debug("the ranking summaries were not advanced: %s", error)


def _refresh_field(indices: Sequence[IndexMetadata], field: str, checkpoints: dict[str, int]) -> Plan[None]:
    documents = yield from _fetch_documents(indices, field)
    summaries = list(map(_decode_summary, documents))
    tail_count = sum(
        builder.count_unsummarized_writes(index, summary, checkpoints)
        for index, summary in zip(indices, summaries, strict=True)
    )
    if tail_count < builder.MAX_TAIL_POSTS:
        return
    is_opensearch = (yield from fetch_server_info()).is_opensearch
    for index, document, summary in zip(indices, documents, summaries, strict=True):
        checkpoint = checkpoints.get(index.uuid, -1)
        advanced = yield from builder.advance_summary(index, field, summary, checkpoint, is_opensearch)
        if advanced is not summary:
            # A conflict means that another writer has just done the same.
            yield from store_state_document(replace(document, value=_encode_summary(advanced)))


def _fetch_documents(indices: Sequence[IndexMetadata], field: str) -> Plan[list[StateDocument]]:
    return fetch_state_documents(KIND, [(index.uuid, field) for index in indices])


def _encode_summary(summary: Summary) -> dict[str, str]:
    """The checksum of zlib reveals damage."""
    return {"data": base64.b64encode(zlib.compress(msgspec.json.encode(summary))).decode()}


def _decode_summary(document: StateDocument) -> Summary:
    try:
        return msgspec.json.decode(zlib.decompress(base64.b64decode(document.value["data"])), type=Summary)
    except KeyError, TypeError, ValueError, zlib.error, msgspec.DecodeError:
        return Summary()
