"""The routes that find accounts that post together."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from pydantic import Field

from esdupe import Index
from esdupe.coordination.criteria import DEFAULT_CRITERIA, MAX_MAX_ACCOUNTS, Criteria, ObjectKind
from esdupe.coordination.results import Coordination, EdgePosts
from esdupe.errors import InputError
from esdupe.query.results import MAX_MIN_WORDS
from esdupe.web.responses import JsonResponse
from esdupe.web.schemas import FilterRequest, ResultSize
lazy from esdupe.coordination import write_network

MAX_SCANNED_POSTS = 500_000
# Below `RESPONSE_TIMEOUT_SECONDS`, after which the page would repeat the request while its scan goes on.
MAX_SCAN_SECONDS = 22
MAX_FILE_EDGES = 100_000
MAX_LISTED_EDGES = 10_000

_MEDIA_TYPES = {"graphml": "application/graphml+xml", "gexf": "application/gexf+xml", "csv": "text/csv"}


class CriteriaRequest(FilterRequest):
    """A filter, and what counts as posting together."""

    by: ObjectKind = Field("cluster", description="The object that two posts must have in common.")
    object_field: str | None = Field(
        None, description="A field whose values are the objects, instead of `by`."
    )
    time_window: str = Field(
        str(DEFAULT_CRITERIA.time_window),
        description="The maximum time between two posts, such as 10s or 5m.",
    )
    min_weight: int = Field(
        DEFAULT_CRITERIA.min_weight, ge=1, description="The number of distinct objects that an edge needs."
    )
    min_words: int = Field(
        DEFAULT_CRITERIA.min_words,
        ge=0,
        le=MAX_MIN_WORDS,
        description="The distinct words that a text needs.",
    )
    reposts: bool = Field(False, description="Count retweets and other reposts too.")
    max_accounts: int = Field(
        DEFAULT_CRITERIA.max_accounts,
        ge=2,
        le=MAX_MAX_ACCOUNTS,
        description="An object that more accounts post within one time window is viral, and does not count.",
    )

    def build_criteria(self) -> Criteria:
        return Criteria(**{name: getattr(self, name) for name in Criteria.__match_args__})


class CoordinationRequest(CriteriaRequest):
    size: int = Field(
        1_000, ge=1, le=MAX_LISTED_EDGES, description="The maximum number of edges, and of groups, to list."
    )


class NetworkFileRequest(CriteriaRequest):
    format: Literal["graphml", "gexf", "csv"] = "graphml"


class EdgePostsRequest(CriteriaRequest):
    source: str = Field(description="One account of the edge.")
    target: str = Field(description="The other account.")
    size: ResultSize = 200


def create_coordination_router(index: Index) -> APIRouter:
    router = APIRouter()

    @router.get("/coordination", name="coordination", response_model=Coordination)
    def get_coordination(request: Annotated[CoordinationRequest, Query()]) -> JsonResponse:
        """Find accounts that post the same things at the same time. Timing is evidence, not proof."""
        return JsonResponse(_find_network(index, request, request.size))

    @router.get(
        "/network-file",
        name="network_file",
        response_class=Response,
        responses={200: {"content": {media_type: {} for media_type in _MEDIA_TYPES.values()}}},
    )
    def get_network_file(request: Annotated[NetworkFileRequest, Query()]) -> Response:
        """Download all edges of /api/coordination as GraphML, GEXF or CSV."""
        network = _find_network(index, request, MAX_FILE_EDGES)
        if network.edge_count > MAX_FILE_EDGES:
            raise InputError(
                f"the network has {network.edge_count:,} edges, and a download holds {MAX_FILE_EDGES:,}: "
                "raise `min_weight`, or use the command line"
            )
        with TemporaryDirectory(prefix="esdupe-") as directory:
            path = Path(directory, f"network.{request.format}")
            write_network(network, path)
            headers = {"content-disposition": f'attachment; filename="{path.name}"'}
            return Response(path.read_bytes(), media_type=_MEDIA_TYPES[request.format], headers=headers)

    @router.get("/edge-posts", name="edge_posts", response_model=EdgePosts)
    def list_edge_posts(request: Annotated[EdgePostsRequest, Query()]) -> JsonResponse:
        """Return the posts behind one edge of /api/coordination. Pass the same filter and criteria."""
        posts = index.edge_posts(
            request.source,
            request.target,
            request.build_criteria(),
            size=request.size,
            where=request.build_filter(),
            max_posts=MAX_SCANNED_POSTS,
        )
        return JsonResponse(posts)

    return router


def _find_network(index: Index, request: CriteriaRequest, size: int) -> Coordination:
    deadline = time.monotonic() + MAX_SCAN_SECONDS

    def check_deadline(read_count: int, total: int) -> None:
        if read_count < total and time.monotonic() > deadline:
            raise InputError(
                f"only {read_count:,} of the {total:,} matching posts were read in {MAX_SCAN_SECONDS} s: "
                "choose a shorter period, or use the command line"
            )

    return index.coordination(
        request.build_criteria(),
        size=size,
        where=request.build_filter(),
        max_posts=MAX_SCANNED_POSTS,
        progress=check_deadline,
    )
