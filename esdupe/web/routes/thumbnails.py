"""The route that serves thumbnails of the posts' images, so that the page loads nothing from other hosts."""

from collections.abc import Iterator
from functools import lru_cache
from typing import get_args

from fastapi import APIRouter, HTTPException, Response

from esdupe import Index
from esdupe.errors import InputError
from esdupe.query import Filter
from esdupe.query.results import Order, Post
from esdupe.web.routes.search import require_post

CACHE_SIZE = 500
MAX_COPIES_PER_ORDER = 5


def create_thumbnail_router(index: Index) -> APIRouter:
    router = APIRouter()

    @lru_cache(CACHE_SIZE)
    def load_thumbnail(post_id: str, cluster: str) -> bytes:
        errors = []
        for post in _iter_copies(index, require_post(index, post_id), cluster):
            try:
                return index.render_thumbnail(post, cluster)
            except InputError as error:
                errors.append(error)
        raise HTTPException(404, str(errors[0]))

    @router.get(
        "/thumbnail",
        name="thumbnail",
        response_class=Response,
        responses={200: {"content": {"image/jpeg": {}}}},
    )
    def get_thumbnail(post: str, cluster: str) -> Response:
        """Return a JPEG thumbnail of the image of `post` that belongs to the image cluster `cluster`.

        If that image cannot be loaded, the thumbnail is of another post's image in the same cluster.
        """
        require_post(index, post)  # do not serve a cached thumbnail of a deleted post
        return Response(load_thumbnail(post, cluster), media_type="image/jpeg")

    return router


def _iter_copies(index: Index, post: Post, cluster: str) -> Iterator[Post]:
    """Yield `post`, and then the newest and the oldest of the other posts in the image cluster."""
    yield post
    if cluster not in post.image_clusters:
        return
    where, seen_ids = Filter().within(cluster, by="image"), {post.id}
    for order in get_args(Order):
        for copy in index.posts(MAX_COPIES_PER_ORDER, order=order, where=where).posts:
            if copy.id not in seen_ids:
                seen_ids.add(copy.id)
                yield copy
