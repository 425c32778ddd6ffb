"""Ranking of the most shared content in enriched batches, without a server."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from esdupe.config import DEFAULT_PROFILE, Fields, Profile
from esdupe.errors import InputError
from esdupe.query.arguments import check_ranking_arguments, normalize_names
from esdupe.query.clauses import Json
from esdupe.query.curation.overlay import Overlay
from esdupe.query.hits import build_post, convert_to_list
from esdupe.query.ranking.bucket_details import build_row
from esdupe.query.ranking.eligibility import Minimums, resolve_minimums
from esdupe.query.ranking.post_database import PostRecord, open_post_database
from esdupe.query.ranking.stories import StorySelection
from esdupe.query.ranking.story_sources import select_file_stories
from esdupe.query.ranking.timeline import choose_time_axis
from esdupe.query.results import DEFAULT_MIN_WORDS, By, Post, Rank, Ranking
from esdupe.query.story_results import DEFAULT_STORY_DEPTH
from esdupe.records import Batch, Document, get_field_value
from esdupe.schema.dupe import Dupe, append_dupe


def rank_batches(
    enriched: Iterable[tuple[Batch, list[Dupe]]],
    size: int = 20,
    *,
    by: By = "cluster",
    rank: Rank = "posts",
    engagement: str | Sequence[str] | None = None,
    min_count: int = 2,
    min_words: int = DEFAULT_MIN_WORDS,
    min_authors: int = 1,
    overlay: Overlay | None = None,
    depth: int = DEFAULT_STORY_DEPTH,
    profile: Profile = DEFAULT_PROFILE,
) -> Ranking:
    """Rank the most shared content, as `Index.most_shared` does for an index.

    A record replaces an earlier one with the same id, and author counts are exact. The posts are kept in a
    temporary file until the function returns.

    Args:
        enriched: Each batch with the `Dupe` of each of its records.
        size: The maximum number of rows, up to 10,000.
        by: What the posts of a row share: "cluster", "key", "ngram_key", "link", "image" or "story".
        rank: The metric that orders the rows: "posts", "authors" or "engagement".
        engagement: A numeric field, or several, to sum over the posts of each row.
        min_count: The minimum number of posts in a row.
        min_words: As for `Index.most_shared`.
        min_authors: As for `Index.most_shared`.
        overlay: The muted, merged and labelled rows.
        depth: As for `Index.most_shared`.
        profile: How texts are cleaned, if `by` is "story".

    Returns:
        The rows, and the number of posts.

    Raises:
        InputError: An argument is invalid, or no record has a field that the ranking needs.
        OSError: The temporary file cannot be written.
    """
    engagement_names = normalize_names(engagement)
    check_ranking_arguments(size, by, rank, engagement_names)
    minimums = resolve_minimums(by, min_count, min_words, min_authors)
    if rank == "growth":
        raise InputError("ranking by growth needs an index: run `ingest_files()` first")
    overlay = overlay or Overlay()
    stories = StorySelection(rank, size, depth, minimums) if by == "story" else None
    converter = _BatchConverter("cluster" if stories else by, engagement_names, minimums, overlay)
    with open_post_database(converter.build_post) as database:
        database.load(converter.iter_records(batch, dupes) for batch, dupes in enriched)
        converter.check_required_fields(rank)
        post_count, short_count = database.remove_replaced_posts()
        if stories:
            top_buckets = select_file_stories(stories, database, profile, overlay)
        else:
            top_buckets = list(islice(database.iter_top_buckets(minimums, rank), size))
        axis = choose_time_axis(top_buckets)
        rows = []
        for stats in top_buckets:
            if not engagement_names:
                stats.engagement = None
            timeline = axis and axis.build_timeline(database.count_posts_by_time(stats.key))
            rows.append(build_row(stats, 0, timeline, *database.find_first_and_sample(stats), overlay))
    too_short = short_count - sum(stats.short_post_count for stats in top_buckets)
    ranking = Ranking(post_count, True, rows, by, rank, too_short=too_short, muted=len(converter.muted_ids))
    return stories.build_ranking(ranking) if stories else ranking


class _BatchConverter:
    """The conversion of batches to database records, and of the database's hits to posts."""

    def __init__(self, by: By, engagement_names: Sequence[str], minimums: Minimums, overlay: Overlay) -> None:
        self._overlay = overlay
        self._by = by
        self._minimums = minimums
        self._engagement_names = engagement_names
        self._names_with_numbers: set[str] = set()
        self._has_authors = False
        self._fields_by_origin: dict[str, Fields] = {}
        self._record_count = 0
        self.muted_ids: set[str] = set()

    def iter_records(self, batch: Batch, dupes: list[Dupe]) -> Iterator[PostRecord]:
        self._has_authors = self._has_authors or any(batch.authors)
        self._fields_by_origin[batch.origin] = batch.fields
        for dupe, document, encoded, id in zip(dupes, batch.documents, batch.encoded, batch.ids, strict=True):
            self._record_count += 1
            engagement = self._sum_engagement(document) if self._engagement_names else 0
            # A post in no bucket still counts, and still replaces an earlier record.
            keys = _get_bucket_keys(dupe, self._by)
            id, author = id or str(self._record_count), dupe.author or None
            if self._overlay.excluded_keys:
                keys = self._apply_overlay(id, keys)
            source = append_dupe(encoded, dupe) if keys else b""
            is_short = (dupe.words or 0) < self._minimums.words
            yield keys, dupe.variant, dupe.time, None, author, engagement, is_short, batch.origin, id, source

    def check_required_fields(self, rank: Rank) -> None:
        if not self._record_count:
            return
        for name in self._engagement_names:
            if name not in self._names_with_numbers:
                raise InputError(f"no record has a number in the field {name!r}: check `engagement`")
        if (rank == "authors" or self._minimums.authors) and not self._has_authors:
            raise InputError("no record has an author: set `fields.author`")

    def build_post(self, hit: Json) -> Post:
        return build_post(hit, self._fields_by_origin[hit["_index"]])

    def _apply_overlay(self, id: str, keys: list[str]) -> list[str]:
        """Return the distinct row keys of a post, without the muted ones."""
        unmuted_keys = [key for key in keys if key not in self._overlay.muted]
        if len(unmuted_keys) < len(keys):
            self.muted_ids.add(id)
        else:
            self.muted_ids.discard(id)  # the post may replace a muted record
        return list(dict.fromkeys(map(self._overlay.get_row_key, unmuted_keys)))

    def _sum_engagement(self, document: Document) -> float:
        total = 0.0
        for name in self._engagement_names:
            if (number := _parse_number(get_field_value(document, name))) is not None:
                self._names_with_numbers.add(name)
                total += number
        return total


def _get_bucket_keys(dupe: Dupe, by: By) -> list[str]:
    if by == "link":
        return dupe.links
    if by == "image":
        return list(set(convert_to_list(dupe.image_cluster)))
    return [getattr(dupe, by)] if dupe.key else []


def _parse_number(value: object) -> float | None:
    """Accept strings too, because tables hold their numbers as text. Sum a list."""
    if isinstance(value, list):
        return sum(_parse_number(item) or 0 for item in value)
    try:
        number = float(value)  # type: ignore[arg-type]
    except TypeError, ValueError, OverflowError:
        return None
    return number if math.isfinite(number) else None
