"""The FastAPI application: API routes, static pages and the security middleware."""

import mimetypes
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import Depends, FastAPI
from fastapi.responses import FileResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles

from esdupe import Index
from esdupe.web.admission import AdmissionMiddleware
from esdupe.web.api_description import build_api_description
from esdupe.web.export_jobs import ExportJobQueue
from esdupe.web.responses import ErrorBody, install_error_handlers
from esdupe.web.routes.coordination import create_coordination_router
from esdupe.web.routes.corrections import create_correction_router
from esdupe.web.routes.enrich import create_enrich_router
from esdupe.web.routes.exports import create_export_router
from esdupe.web.routes.reports import create_report_router
from esdupe.web.routes.search import create_search_router
from esdupe.web.routes.status import create_status_router
from esdupe.web.routes.thumbnails import create_thumbnail_router
from esdupe.web.security import SecurityMiddleware

CLIENT_TIMEOUT_SECONDS = 20.0
RESPONSE_TIMEOUT_SECONDS = 28.0

_STATIC_DIRECTORY = Path(__file__).with_name("static")
_ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    "default": {"model": ErrorBody, "description": "The request failed."}
}


def create_app(
    index: Index,
    jobs: ExportJobQueue,
    *,
    token: str | None = None,
    export_index: Index | None = None,
    client_timeout: float = CLIENT_TIMEOUT_SECONDS,
    response_timeout: float = RESPONSE_TIMEOUT_SECONDS,
) -> FastAPI:
    """Create the application, which closes `jobs` on shutdown.

    Without `token` there is no authentication, so the caller must listen on a loopback address.
    """

    @asynccontextmanager
    async def close_jobs_on_shutdown(_: FastAPI) -> AsyncIterator[None]:
        yield
        jobs.close()

    app = FastAPI(
        title="esdupe",
        summary="Near-duplicate search and most shared content for one index.",
        description=build_api_description(has_token=bool(token), response_timeout=response_timeout),
        version=version("esdupe"),
        docs_url=None,  # FastAPI's documentation pages load scripts from other hosts
        redoc_url=None,
        lifespan=close_jobs_on_shutdown,
        # A route's `name` is its operationId, from which generated clients take their method names.
        generate_unique_id_function=lambda route: route.name,
    )
    # SecurityMiddleware checks the token; this dependency only declares it in the OpenAPI schema.
    dependencies = [Depends(HTTPBearer(auto_error=False))] if token else []
    routers = [
        create_search_router(index),
        create_coordination_router(index),
        create_correction_router(index),
        create_report_router(index),
        create_status_router(index),
        create_enrich_router(index),
        create_export_router(export_index or index, jobs),
    ]
    if index.can_load_images:
        routers.append(create_thumbnail_router(index))
    for router in routers:
        app.include_router(router, prefix="/api", responses=_ERROR_RESPONSES, dependencies=dependencies)

    @app.get("/", include_in_schema=False)
    def get_main_page() -> FileResponse:
        return FileResponse(_STATIC_DIRECTORY / "index.html")

    @app.get("/docs", include_in_schema=False)
    def get_reference_page() -> FileResponse:
        return FileResponse(_STATIC_DIRECTORY / "reference.html")

    mimetypes.add_type("text/javascript", ".js")  # Windows may report text/plain, which browsers do not run
    app.mount("/static", StaticFiles(directory=_STATIC_DIRECTORY))
    install_error_handlers(app)
    login_page = (_STATIC_DIRECTORY / "login.html").read_bytes()
    app.add_middleware(AdmissionMiddleware, client_timeout=client_timeout, response_timeout=response_timeout)
    app.add_middleware(SecurityMiddleware, token=token, login_page=login_page)
    return app
