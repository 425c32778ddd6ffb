"""The routes that enrich or compare content from the request body."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import msgspec
from fastapi import APIRouter, HTTPException, Request
from starlette.concurrency import run_in_threadpool

from esdupe import Index, compare
from esdupe.errors import InputError
from esdupe.query.results import Comparison
from esdupe.web.admission import LARGE_BODY_BYTES
from esdupe.web.responses import JsonResponse
from esdupe.web.schemas import CompareRequest

MAX_DOCUMENTS = 10_000
MAX_DOCUMENT_BYTES = 2 * 2**20  # hashing a text takes about 80 bytes of memory for each of its bytes

EnrichBody = dict[str, Any] | list[dict[str, Any]]
_ENRICH_BODY_SCHEMA = {
    "required": True,
    "content": {
        "application/json": {
            "schema": {"anyOf": [{"type": "object"}, {"type": "array", "items": {"type": "object"}}]}
        }
    },
}


def create_enrich_router(index: Index) -> APIRouter:
    router = APIRouter()
    # malloc keeps freed memory in an arena for each thread, so all large bodies use the same thread.
    large_body_executor = ThreadPoolExecutor(1, thread_name_prefix="enrich")

    def enrich_body(body: bytes) -> JsonResponse:
        _check_documents(body)
        documents = _decode_body(body, EnrichBody)
        if isinstance(documents, dict):
            return JsonResponse(index.enrich(documents))
        return JsonResponse(index.enrich_many(documents))

    @router.post(
        "/enrich",
        name="enrich",
        response_model=EnrichBody,
        openapi_extra={"requestBody": _ENRICH_BODY_SCHEMA},
    )
    async def enrich_documents(request: Request) -> JsonResponse:
        """Return a document, or an array of documents, with `dupe` added and clustered against the index.

        No document is written: index the result yourself. The index may be created or given the `dupe`
        mapping.
        """
        body = await request.body()
        if len(body) > LARGE_BODY_BYTES:
            return await asyncio.wrap_future(large_body_executor.submit(enrich_body, body))
        return await run_in_threadpool(enrich_body, body)

    @router.post("/compare", name="compare", response_model=Comparison)
    def compare_texts(request: CompareRequest) -> JsonResponse:
        """Return the similarity measures of two texts under the index's profile, and the differing words."""
        return JsonResponse(compare(request.a, request.b, index.layout().require_config().profile))

    return router


def _check_documents(body: bytes) -> None:
    """Check the number and the size of the documents without decoding them."""
    is_array = body.lstrip().startswith(b"[")
    sizes = list(map(len, _decode_body(body, list[msgspec.Raw]))) if is_array else [len(body)]
    if len(sizes) > MAX_DOCUMENTS:
        raise HTTPException(
            413, f"the body has {len(sizes):,} documents; send at most {MAX_DOCUMENTS:,} per request"
        )
    if max(sizes, default=0) > MAX_DOCUMENT_BYTES:
        raise HTTPException(
            413, f"a document has {max(sizes):,} bytes; the limit is {MAX_DOCUMENT_BYTES // 2**20} MiB"
        )


def _decode_body(body: bytes, body_type: Any) -> Any:
    try:
        return msgspec.json.decode(body, type=body_type)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"the body must be a JSON object or an array of objects: {error}") from None
