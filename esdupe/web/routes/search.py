"""The routes that query the index."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query

from esdupe import Fields, Index
from esdupe.query.results import Cluster, Facet, Matches, Page, Post, Ranking
from esdupe.query.story_results import StoryRanking
from esdupe.web import schemas
from esdupe.web.responses import JsonResponse


@dataclass(frozen=True)
class IndexInfo:
    """The configuration of the served index.

    Attributes:
        index: The name of the index.
        fields: The names of its text, id, time, author and image fields.
        threshold: The minimum similarity at which a post joins a cluster.
        facet_fields: The keyword fields that can be used as facets.
        thumbnails: Whether /api/thumbnail is available.
        numeric_fields: The fields that can be summed as engagement.
    """

    index: str
    fields: Fields
    threshold: float
    facet_fields: list[str]
    thumbnails: bool
    numeric_fields: list[str]


@dataclass(frozen=True)
class MarkBody:
    """A watermark of the posts indexed so far.

    Attributes:
        mark: An opaque value for /api/new-posts and for the `as_of` parameter.
        since: The filter's start, with an age such as 24h converted to a time.
        until: The filter's end, converted likewise.
    """

    mark: str
    since: datetime | None
    until: datetime | None


@dataclass(frozen=True)
class NewPostsBody:
    """The result of /api/new-posts.

    Attributes:
        count: The number of matching posts indexed since the mark.
    """

    count: int


def create_search_router(index: Index) -> APIRouter:
    router = APIRouter()

    @router.get("/about", name="about", response_model=IndexInfo)
    def get_index_info() -> JsonResponse:
        """Return the index's name, fields and similarity threshold."""
        layout = index.layout()
        config = layout.require_config()
        info = IndexInfo(
            index=layout.name,
            fields=config.fields,
            threshold=config.profile.threshold,
            facet_fields=index.facet_fields(),
            thumbnails=index.can_load_images,
            numeric_fields=index.numeric_fields(),
        )
        return JsonResponse(info)

    @router.get("/most-shared", name="most_shared", response_model=Ranking | StoryRanking)
    def get_most_shared(request: Annotated[schemas.MostSharedRequest, Query()]) -> JsonResponse:
        """Rank the most shared texts, stories, links or images."""
        ranking = index.most_shared(
            request.size,
            by=request.by,
            rank=request.rank,
            engagement=request.engagement,
            min_count=request.min_count,
            min_words=request.min_words,
            min_authors=request.min_authors,
            depth=request.depth,
            where=request.build_filter(),
        )
        return JsonResponse(ranking)

    @router.get("/cluster", name="cluster", response_model=Cluster)
    def get_cluster(request: Annotated[schemas.ClusterRequest, Query()]) -> JsonResponse:
        """Return the summary and the variants of one cluster. /api/posts lists its posts."""
        cluster = index.cluster(
            request.id,
            by=request.by,
            variants=request.variants,
            engagement=request.engagement,
            where=request.build_filter(),
        )
        if cluster is None:
            raise HTTPException(404, f"no post of cluster {request.id[:80]!r} matches the filter")
        return JsonResponse(cluster)

    @router.get("/posts", name="posts", response_model=Page)
    def list_posts(request: Annotated[schemas.PostsRequest, Query()]) -> JsonResponse:
        """Return a page of posts. Paging with `cursor` never repeats or skips a post, even during writes."""
        where = request.build_row_filter(index)
        page = index.posts(request.size, order=request.order, cursor=request.cursor, where=where)
        return JsonResponse(page)

    @router.get("/post", name="post", response_model=Post)
    def get_post(id: str) -> JsonResponse:
        """Return the post with this id."""
        return JsonResponse(require_post(index, id))

    @router.get("/facets", name="facets", response_model=list[Facet])
    def get_facets(request: Annotated[schemas.FacetsRequest, Query()]) -> JsonResponse:
        """Return the most frequent values of keyword fields among the matching posts, with their counts."""
        facets = index.facets(request.field or None, size=request.size, where=request.build_row_filter(index))
        return JsonResponse(facets)

    @router.post("/similar", name="similar", response_model=Matches)
    def find_similar_posts(request: schemas.SimilarRequest) -> JsonResponse:
        """Find the posts that are similar to a text or to another post, best match first."""
        matches = index.similar(
            request.text,
            id=request.id,
            method=request.method,
            size=request.size,
            threshold=request.threshold,
            radius=request.radius,
            rerank=request.rerank,
            distinct=request.distinct,
            where=request.build_filter(),
        )
        return JsonResponse(matches)

    @router.get("/mark", name="mark", response_model=MarkBody)
    def get_mark(request: Annotated[schemas.ClusterFilterRequest, Query()]) -> JsonResponse:
        """Return a watermark of the posts indexed so far, to pass to /api/new-posts."""
        where = request.build_row_filter(index)
        since, until = where.resolve_period()
        return JsonResponse(
            MarkBody(index.mark(where=replace(where, since=since, until=until)), since, until)
        )

    @router.get("/new-posts", name="new_posts", response_model=NewPostsBody)
    def count_new_posts(request: Annotated[schemas.NewPostsRequest, Query()]) -> JsonResponse:
        """Count the matching posts indexed since `mark`, regardless of their timestamps."""
        return JsonResponse(
            NewPostsBody(index.new_since(request.mark, where=request.build_row_filter(index)))
        )

    return router


def require_post(index: Index, post_id: str) -> Post:
    """Return the post, or raise an HTTP 404 error."""
    post = index.post(post_id)
    if post is None:
        raise HTTPException(404, f"no post has the id {post_id[:80]!r}")
    return post
