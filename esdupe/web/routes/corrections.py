"""The routes that list and change an analyst's corrections."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from esdupe import Index
from esdupe.query.results import MAX_CORRECTED_KEYS, MAX_LABEL_LENGTH, Correction, CorrectionBy
from esdupe.web.responses import JsonResponse
from esdupe.web.schemas import StrictModel

RowBy = Annotated[CorrectionBy, Field(description="The `by` of the ranking.")]


class CorrectionsRequest(StrictModel):
    by: CorrectionBy | None = Field(None, description="The only kind of row to list.")


class RowsRequest(StrictModel):
    """The rows to correct."""

    ids: list[str] = Field(
        min_length=1, max_length=MAX_CORRECTED_KEYS, description="The `cluster` values of ranking entries."
    )
    by: RowBy = "cluster"


class LabelRequest(StrictModel):
    """A row and its label."""

    id: str = Field(description="The `cluster` value of a ranking entry.")
    label: str = Field(max_length=MAX_LABEL_LENGTH, description="An empty label removes the label.")
    by: RowBy = "cluster"


def create_correction_router(index: Index) -> APIRouter:
    router = APIRouter(prefix="/corrections")

    @router.get("", name="list_corrections", response_model=list[Correction])
    def list_corrections(request: Annotated[CorrectionsRequest, Query()]) -> JsonResponse:
        """List the muted, labelled and merged rows."""
        return JsonResponse(index.list_corrections(by=request.by))

    @router.post("/mute", name="mute_rows", response_model=list[Correction])
    def mute_rows(request: RowsRequest) -> JsonResponse:
        """Leave rows out of the rankings. Like the other corrections, it returns the affected rows."""
        return JsonResponse(index.mute_rows(request.ids, by=request.by))

    @router.post("/unmute", name="unmute_rows", response_model=list[Correction])
    def unmute_rows(request: RowsRequest) -> JsonResponse:
        """Rank muted rows again."""
        return JsonResponse(index.unmute_rows(request.ids, by=request.by))

    @router.post("/label", name="label_row", response_model=list[Correction])
    def label_row(request: LabelRequest) -> JsonResponse:
        """Set or remove the label of a row."""
        return JsonResponse(index.label_row(request.id, request.label, by=request.by))

    @router.post("/merge", name="merge_rows", response_model=list[Correction])
    def merge_rows(request: RowsRequest) -> JsonResponse:
        """Count several rows as one, which has the id of the first."""
        return JsonResponse(index.merge_rows(request.ids, by=request.by))

    @router.post("/unmerge", name="unmerge_rows", response_model=list[Correction])
    def unmerge_rows(request: RowsRequest) -> JsonResponse:
        """Split a merged row, or, given another member's id, revert the merge that added that member."""
        return JsonResponse(index.unmerge_rows(request.ids, by=request.by))

    return router
