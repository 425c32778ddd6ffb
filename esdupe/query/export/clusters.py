"""The rows of a cluster export.

The scrolled posts are grouped locally, so the counts are exact and consistent with each other. Paging through
an aggregation would scan all matching posts again for each page.
"""

from collections.abc import Generator, Iterable, Iterator
from functools import partial
from pathlib import Path

from esdupe.common.time import millis_to_datetime
from esdupe.config import Fields
from esdupe.engine import Hit
from esdupe.engine.response import decode_response
from esdupe.query.export.posts import format_source_line
from esdupe.query.hits import build_post, get_dupe
from esdupe.query.ranking.eligibility import Minimums
from esdupe.query.ranking.post_database import PostRecord, open_post_database
from esdupe.records import Document

CLUSTER_COLUMNS = (
    "cluster",
    "count",
    "text",
    "authors",
    "variants",
    "first_time",
    "last_time",
    "first_id",
    "sample_id",
)
CLUSTER_TIME_COLUMNS = ("first_time", "last_time")


class ClusterRowBuilder:
    """The grouping of hits by cluster. `unenriched_count` counts the hits that have no cluster."""

    def __init__(self, database_path: Path, fields: Fields) -> None:
        self._database_path = database_path
        self._fields = fields
        self.unenriched_count = 0

    def iter_rows(self, pages: Iterable[list[Hit]]) -> Generator[Document]:
        """Yield a row for each cluster, largest first."""
        with open_post_database(partial(build_post, fields=self._fields), self._database_path) as database:
            database.load(map(self._iter_records, pages))
            for stats in database.iter_top_buckets(Minimums(posts=1)):
                first, sample = database.find_first_and_sample(stats)
                values = (
                    stats.key,
                    stats.post_count,
                    sample.get_display_text(),
                    stats.author_count,
                    database.count_variants(stats.key),
                    millis_to_datetime(stats.first_time),
                    millis_to_datetime(stats.last_time),
                    first.id,
                    sample.id,
                )
                yield dict(zip(CLUSTER_COLUMNS, values, strict=True))

    def _iter_records(self, hits: Iterable[Hit]) -> Iterator[PostRecord]:
        for hit in hits:
            source = format_source_line(hit)
            if dupe := get_dupe({"_source": decode_response(source)}):
                variant, time, arrival, author = map(dupe.get, ("variant", "time", "arrival", "author"))
                yield [dupe["cluster"]], variant, time, arrival, author, 0, False, hit.index, hit.id, source
            else:
                self.unenriched_count += 1
