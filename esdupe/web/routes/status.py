"""The route that reports the state of the index's enrichment."""

from fastapi import APIRouter

from esdupe import Index
from esdupe.ingest import Status
from esdupe.web.responses import JsonResponse


def create_status_router(index: Index) -> APIRouter:
    router = APIRouter()

    @router.get("/status", name="status", response_model=Status)
    def get_status() -> JsonResponse:
        """Return the format, the profile, the numbers of enriched and stale documents, and each job's lag."""
        return JsonResponse(index.get_status())

    return router
