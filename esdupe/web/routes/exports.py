"""The routes that start, monitor, download and cancel exports."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from fastapi import APIRouter, HTTPException
from fastapi.responses import FileResponse

from esdupe import Index
from esdupe.query import Filter
from esdupe.query.arguments import MAX_RESULT_WINDOW
from esdupe.query.clauses import match_any_of, match_documents
from esdupe.query.export import ExportResult
from esdupe.web.export_jobs import ExportJob, ExportJobQueue, ProgressCallback, QueueFullError
from esdupe.web.responses import JsonResponse
from esdupe.web.schemas import ExportRequest, SimilarOptions

MAX_LISTED_TEXT_LENGTH = 200


def create_export_router(index: Index, jobs: ExportJobQueue) -> APIRouter:
    router = APIRouter(prefix="/exports")

    def require_job(job_id: str) -> ExportJob:
        for job in jobs.list_jobs():
            if job.id == job_id:
                return job
        raise HTTPException(404, f"export {job_id[:80]!r} not found; it may have been deleted or expired")

    @router.post("", name="start_export", status_code=202, response_model=ExportJob)
    def start_export(request: ExportRequest) -> JsonResponse:
        """Start a background job that writes all matching posts or clusters to a file."""
        where = replace(request.build_row_filter(index), timezone=request.timezone)
        where.to_query(index.layout())  # reject an invalid filter now instead of failing the job later

        def run_export(
            output_path: Path, on_progress: ProgressCallback, is_cancelled: Callable[[], bool]
        ) -> ExportResult:
            selection = _select_hits(index, request.similar, where) if request.similar else where
            return index.export(
                output_path, selection, what=request.what, progress=on_progress, cancelled=is_cancelled
            )

        file_name = f"{request.what}-{datetime.now(UTC):%Y%m%d-%H%M%S}.{request.format}"
        parameters = request.model_dump()
        if request.similar and request.similar.text:  # every job list repeats the parameters
            parameters["similar"]["text"] = request.similar.text[:MAX_LISTED_TEXT_LENGTH]
        try:
            return JsonResponse(jobs.submit_job(parameters, file_name, run_export), 202)
        except QueueFullError as error:
            raise HTTPException(429, str(error)) from None

    @router.get("", name="list_exports", response_model=list[ExportJob])
    def list_exports() -> JsonResponse:
        """List the export jobs, newest first."""
        return JsonResponse(jobs.list_jobs())

    @router.get("/{id}", name="export_progress", response_model=ExportJob)
    def get_export(id: str) -> JsonResponse:
        """Return the state and progress of an export."""
        return JsonResponse(require_job(id))

    @router.get("/{id}/file", name="download_export", response_class=FileResponse)
    def download_export(id: str) -> FileResponse:
        """Download the file of an export whose state is `done`."""
        job = require_job(id)
        if job.state != "done":
            raise HTTPException(409, job.error or f"the export is {job.state}; retry when it is done")
        return FileResponse(
            jobs.get_output_path(job), filename=job.file, media_type="application/octet-stream"
        )

    @router.delete("/{id}", name="delete_export", status_code=204)
    def delete_export(id: str) -> None:
        """Cancel an unfinished export, or delete a finished one and its file."""
        jobs.remove_job(require_job(id).id)

    return router


def _select_hits(index: Index, options: SimilarOptions, where: Filter) -> Filter:
    ids_by_index = defaultdict(list)
    for hit in index.similar(**options.model_dump(), size=MAX_RESULT_WINDOW, where=where).hits:
        ids_by_index[hit.post.index].append(hit.id)
    query = match_any_of(match_documents(name, ids) for name, ids in ids_by_index.items())
    return Filter(query=query, timezone=where.timezone)
