"""The blocking query client. The logic of each method is a plan, which `AsyncIndex` runs too."""

from collections.abc import Sequence
from typing import Any, Self

from esdupe.engine import connect
from esdupe.indices.metadata import Layout
from esdupe.query.cluster_details import fetch_cluster
from esdupe.query.collapse import CollapsedMatches, search_collapsed
from esdupe.query.context import IndexRef, fetch_layout
from esdupe.query.facets import count_facets, fetch_facet_fields, fetch_numeric_fields
from esdupe.query.filters import Filter
from esdupe.query.pagination import count_new_posts, create_mark, fetch_page, fetch_post
from esdupe.query.ranking.top_k import rank_most_shared
from esdupe.query.results import (
    DEFAULT_MIN_WORDS,
    By,
    Cluster,
    Facet,
    Matches,
    Method,
    Order,
    Page,
    Post,
    Rank,
    Ranking,
    Rerank,
)
from esdupe.query.similarity.search import find_similar_images, find_similar_posts
from esdupe.query.story_results import DEFAULT_STORY_DEPTH


class QueryClient:
    """A thread-safe, read-only client of enriched posts. As a context manager, it closes itself on exit.

    Args:
        client: A URL, a list of URLs, an `Engine`, or an Elasticsearch or OpenSearch client.
        name: An index, alias, data stream or pattern.

    Attributes:
        engine: The engine that sends the requests.
        name: The `name` argument.

    Raises:
        InputError: `client` is invalid. The constructor sends no request.
    """

    def __init__(self, client: Any, name: str) -> None:
        self.engine = connect(client)
        self.name = name
        self._owns_engine = self.engine is not client
        self._index_ref = IndexRef(name)

    def layout(self) -> Layout:
        """Fetch the concrete indices behind `name`, with their mappings and stored configuration.

        Returns:
            The layout, for `Filter.to_query` and `filter_query`.

        Raises:
            InputError: The index is missing or not enriched.
            ProfileError: The indices have different profiles, or an unknown stored format.
            ServerError: The server rejected the request.
        """
        return self.engine.run(fetch_layout(self._index_ref))

    def most_shared(
        self,
        size: int = 20,
        *,
        by: By = "cluster",
        rank: Rank = "posts",
        engagement: str | Sequence[str] | None = None,
        min_count: int = 2,
        min_words: int = DEFAULT_MIN_WORDS,
        min_authors: int = 1,
        depth: int = DEFAULT_STORY_DEPTH,
        where: Filter | None = None,
        query: Any = None,
    ) -> Ranking:
        """Rank the most shared content. Counts, sums and their order are exact across shards.

        Args:
            size: The maximum number of rows, up to 10,000.
            by: What the posts of a row share: "cluster", "key", "ngram_key", "link", "image", or "story",
                which groups the clusters that say the same thing in other words.
            rank: The metric that orders the rows: "posts", "authors", "engagement", or "growth", which is
                the number of posts in the filter's period minus that in the equally long period before it.
            engagement: A numeric field, or several, to sum over the posts of each row. Required if `rank`
                is "engagement".
            min_count: The minimum number of posts in a row.
            min_words: The number of distinct words, up to 100, that at least half of a row's posts must
                have. The row then counts all its posts. Placeholders such as "[deleted]", and texts of only
                links or emoji, are never ranked. Ignored if `by` is "link" or "image".
            min_authors: The minimum number of distinct authors in a row. A post without an author adds
                none, but 1 also keeps the rows that have no author.
            depth: How many of the leading clusters are grouped if `by` is "story": at least `size`, and up
                to 10,000.
            where: The conditions that the posts must meet.
            query: An additional condition, as an `elasticsearch.dsl` query or a dict.

        Returns:
            The rows, and the number of matching posts. It is a `StoryRanking` if `by` is "story".

        Raises:
            InputError: An argument is invalid, or the index is missing or not enriched.
            ServerError: The server rejected a request, or a shard failed or timed out.
        """
        plan = rank_most_shared(
            self._index_ref,
            size,
            by,
            rank,
            engagement,
            min_count,
            min_words,
            min_authors,
            where,
            query,
            depth,
        )
        return self.engine.run(plan)

    def cluster(
        self,
        id: str,
        *,
        by: By = "cluster",
        variants: int = 20,
        engagement: str | Sequence[str] | None = None,
        where: Filter | None = None,
        query: Any = None,
    ) -> Cluster | None:
        """Fetch one row of a ranking with its most frequent variants.

        Args:
            id: The row's `Shared.cluster`.
            by: The `by` of the ranking.
            variants: The maximum number of variants, up to 1,000.
            engagement: A numeric field, or several, to sum over the posts.
            where: The conditions that the posts must meet.
            query: An additional condition, as an `elasticsearch.dsl` query or a dict.

        Returns:
            The row and its variants, or None if none of its posts matches.

        Raises:
            InputError: An argument is invalid, or the index is missing or not enriched.
            ServerError: The server rejected a request, or a shard failed or timed out.
        """
        plan = fetch_cluster(self._index_ref, id, by, variants, engagement, where, query)
        return self.engine.run(plan)

    def facet_fields(self) -> list[str]:
        """List the keyword fields by which posts can be counted and filtered.

        Returns:
            The sorted names, without nested fields and the text, id, time and image fields.

        Raises:
            InputError: The index is missing or not enriched.
            ServerError: The server rejected the request.
        """
        return self.engine.run(fetch_facet_fields(self._index_ref))

    def numeric_fields(self) -> list[str]:
        """List the numeric fields that a ranking can sum as `engagement`.

        Returns:
            The sorted names, without nested fields and the id and time fields.

        Raises:
            InputError: The index is missing or not enriched.
            ServerError: The server rejected the request.
        """
        return self.engine.run(fetch_numeric_fields(self._index_ref))

    def facets(
        self,
        fields: Sequence[str] | None = None,
        *,
        size: int = 10,
        where: Filter | None = None,
        query: Any = None,
    ) -> list[Facet]:
        """Count the most frequent values of each field among the matching posts.

        Args:
            fields: Keyword or numeric fields. The default is the first 20 of `facet_fields()`.
            size: The maximum number of values for each field, up to 1,000.
            where: The conditions that the posts must meet.
            query: An additional condition, as an `elasticsearch.dsl` query or a dict.

        Returns:
            A facet for each field. Its counts are exact if the field has at most 1,000 values.

        Raises:
            InputError: An argument is invalid, or the index is missing or not enriched.
            ServerError: The server rejected a request, or a shard failed or timed out.
        """
        return self.engine.run(count_facets(self._index_ref, fields, size, where, query))

    def posts(
        self,
        size: int = 20,
        *,
        order: Order = "newest",
        cursor: str | None = None,
        where: Filter | None = None,
        query: Any = None,
    ) -> Page:
        """Fetch one page of the posts that match, by time. Unenriched posts and those without one come last.

        Args:
            size: The maximum number of posts, up to 9,999.
            order: "newest" or "oldest" first.
            cursor: The `Page.cursor` of the previous page, which had the same order and filter.
            where: The conditions that the posts must meet.
            query: An additional condition, as an `elasticsearch.dsl` query or a dict.

        Returns:
            The posts, and the cursor of the next page. A cursor never expires.

        Raises:
            InputError: An argument is invalid, or the index is missing or not enriched.
            ServerError: The server rejected a request, or a shard failed or timed out.
        """
        return self.engine.run(fetch_page(self._index_ref, size, order, cursor, where, query))

    def post(self, id: str) -> Post | None:
        """Fetch one post.

        Args:
            id: The document id. If several indices have it, the post that arrived last is returned.

        Returns:
            The post, or None if there is none with this id.

        Raises:
            InputError: The index is missing or not enriched.
            ServerError: The server rejected a request, or a shard failed or timed out.
        """
        return self.engine.run(fetch_post(self._index_ref, id))

    def mark(self, *, where: Filter | None = None, query: Any = None) -> str:
        """Record which matching posts are searchable now, as the baseline for `new_since`.

        Args:
            where: The conditions that the posts must meet.
            query: An additional condition, as an `elasticsearch.dsl` query or a dict.

        Returns:
            An opaque token that never expires.

        Raises:
            InputError: An argument is invalid, or the index is missing or not enriched.
            ServerError: The server rejected a request, or a shard failed or timed out.
        """
        return self.engine.run(create_mark(self._index_ref, where, query))

    def new_since(self, mark: str, *, where: Filter | None = None, query: Any = None) -> int:
        """Count the matching posts that have arrived since a mark, regardless of their publication times.

        Args:
            mark: The result of `mark()` with the same `where` and `query`.
            where: The conditions that the posts must meet.
            query: An additional condition, as an `elasticsearch.dsl` query or a dict.

        Returns:
            The number of new posts. Edited posts do not count.

        Raises:
            InputError: An argument is invalid, or the index is missing or not enriched.
            ServerError: The server rejected a request, or a shard failed or timed out.
        """
        return self.engine.run(count_new_posts(self._index_ref, mark, where, query))

    def similar(
        self,
        text: str | None = None,
        *,
        id: str | None = None,
        method: Method = "near",
        size: int = 20,
        threshold: float | None = None,
        radius: int = 3,
        rerank: Rerank | None = None,
        distinct: bool = False,
        where: Filter | None = None,
        query: Any = None,
    ) -> Matches:
        """Search for the posts that are most similar to a text or to a stored post.

        Args:
            text: The text to search for. Pass either this or `id`.
            id: The id of the post to search for, which is excluded from the result.
            method: "near" for verified near-duplicates, "simhash" for posts within `radius` bits, "mlt" for
                Lucene's more-like-this, or "fuzzy" for the same words with up to two edits each.
            size: The maximum number of hits, up to 10,000.
            threshold: The minimum similarity for "near", from 0.1 to 1. The default is the index's.
            radius: The maximum Hamming distance for "simhash". The result is complete up to 7 bits.
            rerank: "levenshtein" or "ncd", to rescore the best hits by that measure.
            distinct: Whether to return one hit for each variant, with the number of its `copies`.
            where: The conditions that the posts must meet.
            query: An additional condition, as an `elasticsearch.dsl` query or a dict.

        Returns:
            The hits, best first, and whether a limit was reached.

        Raises:
            InputError: An argument is invalid, no post has `id`, or the index is missing or not enriched.
            ProfileError: This installation computes other hashes than the index holds.
            ServerError: The server rejected a request, or a shard failed or timed out.
        """
        plan = find_similar_posts(
            self._index_ref, text, id, method, size, threshold, radius, rerank, distinct, where, query
        )
        return self.engine.run(plan)

    def similar_images(
        self,
        data: bytes,
        *,
        size: int = 20,
        threshold: float | None = None,
        distinct: bool = False,
        where: Filter | None = None,
        query: Any = None,
    ) -> Matches:
        """Search for the posts that have a similar image.

        Args:
            data: The content of an image file.
            size: The maximum number of hits, up to 10,000.
            threshold: The minimum similarity, from 0.1 to 1. The default is that of image clusters.
            distinct: Whether to return one hit for each image variant, with the number of its `copies`.
            where: The conditions that the posts must meet.
            query: An additional condition, as an `elasticsearch.dsl` query or a dict.

        Returns:
            The hits, best first, and whether a limit was reached.

        Raises:
            InputError: An argument is invalid, or the index is missing or has no image hashes.
            ServerError: The server rejected a request, or a shard failed or timed out.
        """
        plan = find_similar_images(self._index_ref, data, size, threshold, distinct, where, query)
        return self.engine.run(plan)

    def collapsed(
        self, search: Any, size: int | None = None, *, offset: int | None = None
    ) -> CollapsedMatches:
        """Run a search, and keep the best hit of each cluster and every unenriched hit.

        Args:
            search: An `elasticsearch.dsl` search or query, or either as a dict. Its query, post filter,
                sort, `from`, highlighting and aggregations are used.
            size: The maximum number of hits, up to 1,000. The default is 20, or the size of a search that
                also has `from`, such as `Search()[20:30]`.
            offset: The number of hits to skip, below 10,000. The default is the search's `from`, or 0.

        Returns:
            One page of `CollapsedMatch` in the search's sort order. `copies` counts a cluster's matches.

        Raises:
            InputError: An argument is invalid, or the index is missing or not enriched.
            ServerError: The server rejected a request, or a shard failed or timed out.
        """
        return self.engine.run(search_collapsed(self._index_ref, search, size, offset))

    def close(self) -> None:
        """Close the connections that this object opened. An `Engine` or client passed to it stays open."""
        if self._owns_engine:
            self.engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
