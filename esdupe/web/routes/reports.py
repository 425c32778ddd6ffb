"""The route that returns a ranking as a report file."""

from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import Field

from esdupe import Index, write_report
from esdupe.query.report import ReportFormat
from esdupe.web.schemas import FilterRequest, MostSharedRequest

_MEDIA_TYPES = {
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "csv": "text/csv",
    "html": "text/html",
}


class ReportRequest(MostSharedRequest):
    format: ReportFormat = "xlsx"
    timezone: str | None = Field(None, description="The reader's IANA time zone. Defaults to UTC.")
    title: str | None = Field(None, description="The heading of the report.")


def create_report_router(index: Index) -> APIRouter:
    router = APIRouter()

    @router.get(
        "/report",
        name="report",
        response_class=Response,
        responses={200: {"content": {media_type: {} for media_type in _MEDIA_TYPES.values()}}},
    )
    def get_report(request: Annotated[ReportRequest, Query()]) -> Response:
        """Download the ranking of /api/most-shared as xlsx, CSV or one self-contained HTML page."""
        file_name = f"report-{datetime.now(UTC):%Y%m%d-%H%M%S}.{request.format}"
        options = request.model_dump(
            include=MostSharedRequest.model_fields.keys() - FilterRequest.model_fields.keys()
        )
        ranking = index.most_shared(where=request.build_filter(), **options)
        with TemporaryDirectory(prefix="esdupe-") as directory:
            path = Path(directory, file_name)
            write_report(
                ranking,
                path,
                timezone=request.timezone,
                title=request.title,
                source=index.name,
                where=request.model_copy(update={"as_of": None}).build_filter(),  # a mark is no criterion
                engagement=request.engagement,
                render_thumbnail=index.render_thumbnail if index.can_load_images else None,
            )
            headers = {"content-disposition": f'attachment; filename="{file_name}"'}
            return Response(path.read_bytes(), media_type=_MEDIA_TYPES[request.format], headers=headers)

    return router
