"""The export job, which scrolls through the matching posts and writes a file."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import tzinfo
from itertools import chain
from pathlib import Path
from typing import Literal

from esdupe.common.json_codec import encode_json
from esdupe.engine import Engine, Hit
from esdupe.engine.scroll import ScrollLostError, SlicedScroll, estimate_page_size
from esdupe.errors import EsdupeError, InputError
from esdupe.files.writers.output import (
    atomic_write,
    check_row_limit,
    get_extension,
    is_table,
    write_lines,
    write_table,
)
from esdupe.indices.metadata import Layout, build_source_option
from esdupe.query.arguments import MAX_RESULT_WINDOW, check_choice, normalize_names
from esdupe.query.clauses import Json
from esdupe.query.client import QueryClient
from esdupe.query.context import translate_query_errors
from esdupe.query.export.clusters import CLUSTER_COLUMNS, CLUSTER_TIME_COLUMNS, ClusterRowBuilder
from esdupe.query.export.posts import (
    DUPE_COLUMNS,
    ID_COLUMN,
    convert_times,
    decode_document,
    format_source_line,
    format_table_line,
    sort_by_time,
)
from esdupe.query.filters import Filter
from esdupe.query.time_values import resolve_timezone
from esdupe.records import Document
from esdupe.records.field_paths import get_field_value, has_field
from esdupe.schema.fields import TIME

ExportKind = Literal["posts", "clusters"]

MAX_ATTEMPTS = 3
MAX_SLICES = 4


class ExportCancelledError(EsdupeError):
    """The `cancelled` callback of an export returned true."""


@dataclass(frozen=True)
class ExportResult:
    """A finished export.

    Attributes:
        path: The output file.
        rows: The number of posts or clusters in the file.
        posts: The number of matching posts.
        bytes: The size of the file.
        unenriched: How many of `posts` an export of clusters omitted, because they are not enriched.
    """

    path: Path
    rows: int
    posts: int
    bytes: int
    unenriched: int = 0


def export(
    index: QueryClient,
    output: str | os.PathLike[str],
    filter: Filter | None = None,
    *,
    what: ExportKind = "posts",
    columns: Sequence[str] | None = None,
    progress: Callable[[int, int | None], None] | None = None,
    cancelled: Callable[[], bool] | None = None,
) -> ExportResult:
    """Write the posts that match when the export starts, or their clusters, to a file.

    The file is replaced atomically: after any error, an existing file at `output` is unchanged.

    Args:
        index: The index to export.
        output: The file to write. Its extension selects the format: .jsonl or .ndjson, either with an
            optional .gz, or .csv, .xlsx or .parquet.
        filter: The conditions that the posts must meet. The default is all posts. Its `timezone` is also
            that of the dates in xlsx.
        what: "posts" for a row for each post, which only xlsx sorts by time, or "clusters" for a row for
            each cluster, largest first.
        columns: The only columns to write, in order. For posts, any dotted field name or "_id".
        progress: Called with the number of posts read and their total. The number restarts from zero if
            the export is retried after a lost scroll.
        cancelled: Called regularly. If it returns true, the export stops.

    Returns:
        The path, the size and the row count of the file.

    Raises:
        InputError: An argument is invalid, the rows do not fit the format, or `output` cannot be written.
        ServerError: The server rejected a request, a shard failed, or three attempts lost their scroll.
        ExportCancelledError: `cancelled` returned true.
    """
    output = Path(output)
    get_extension(output)  # rejects an unknown format before any request
    check_choice("what", what, ExportKind)
    columns = normalize_names(columns)
    if what == "clusters" and (unknown_names := [name for name in columns if name not in CLUSTER_COLUMNS]):
        raise InputError(
            f"clusters have no column {unknown_names[0]!r}: "
            f"choose `columns` from {', '.join(CLUSTER_COLUMNS)}"
        )
    layout = index.layout()
    filter = filter or Filter()
    query, zone = filter.to_query(layout), resolve_timezone(filter.timezone)
    exporter = _Exporter(index.engine, layout, query, what, columns, zone, progress, cancelled)
    with translate_query_errors(layout):
        for _ in range(MAX_ATTEMPTS - 1):
            try:
                return exporter.write_file(output)
            except ScrollLostError:
                exporter.reduce_page_size()
        return exporter.write_file(output)


@dataclass
class _Exporter:
    engine: Engine
    layout: Layout
    query: Json
    what: ExportKind
    columns: list[str]
    zone: tzinfo
    on_progress: Callable[[int, int | None], None] | None
    is_cancelled: Callable[[], bool] | None
    _page_size: int = 0

    def reduce_page_size(self) -> None:
        # A response can be lost because its page was too large for the server or for a gateway.
        self._page_size = max(self._page_size // 4, 1)

    def write_file(self, output: Path) -> ExportResult:
        with atomic_write(output) as temporary_path, self._create_scroll() as scroll:
            if self.what == "clusters":
                row_count, unenriched_count = self._write_clusters(scroll, temporary_path)
            else:
                row_count, unenriched_count = self._write_posts(scroll, temporary_path), 0
            self._check_cancelled()
            return ExportResult(
                output, row_count, scroll.total, temporary_path.stat().st_size, unenriched_count
            )

    def _write_posts(self, scroll: SlicedScroll, path: Path) -> int:
        check_row_limit(path, scroll.total)
        hits = chain.from_iterable(self._iter_pages(scroll))
        if not (self.columns or is_table(path)):
            return write_lines(map(format_source_line, hits), path, self._check_cancelled)
        with closing(self._iter_documents(hits, path)) as documents:
            if self.columns:
                return self._write_rows(self._select_columns(documents), path, self.columns)
            return self._write_rows(map(format_table_line, documents), path, [ID_COLUMN], DUPE_COLUMNS)

    def _iter_documents(self, hits: Iterable[Hit], path: Path) -> Generator[Document]:
        """A spreadsheet is for people, so it is sorted and has dates. Parquet keeps the user's own fields."""
        match get_extension(path):
            case ".xlsx":
                time_field = self.layout.require_config().fields.time
                with closing(sort_by_time(hits, path.with_name("posts"))) as documents:
                    yield from (convert_times(document, time_field) for document in documents)
            case ".parquet" if TIME in self.columns:
                yield from (convert_times(decode_document(hit)) for hit in hits)
            case _:
                yield from map(decode_document, hits)

    def _write_clusters(self, scroll: SlicedScroll, path: Path) -> tuple[int, int]:
        """Return the numbers of rows and of unenriched posts."""
        builder = ClusterRowBuilder(path.with_name("clusters"), self.layout.require_config().fields)
        with closing(builder.iter_rows(self._iter_pages(scroll))) as rows:
            lines = self._select_columns(rows) if self.columns else map(encode_json, rows)
            row_count = self._write_rows(lines, path, self.columns or CLUSTER_COLUMNS)
        return row_count, builder.unenriched_count

    def _write_rows(
        self,
        lines: Iterable[bytes],
        path: Path,
        first_columns: Sequence[str],
        last_columns: Sequence[str] = (),
    ) -> int:
        if not is_table(path):
            return write_lines(lines, path, self._check_cancelled)
        time_columns = CLUSTER_TIME_COLUMNS if self.what == "clusters" else {TIME}.intersection(self.columns)
        return write_table(
            lines, path, first_columns, last_columns, self._check_cancelled, time_columns, self.zone
        )

    def _create_scroll(self) -> SlicedScroll:
        self._check_cancelled()
        name, indices = self.layout.name, self.layout.indices
        source = build_source_option(indices) if self.what == "posts" else None
        if not self._page_size:
            windows = (
                int(index.settings.get("index.max_result_window", MAX_RESULT_WINDOW)) for index in indices
            )
            self._page_size = self.engine.run(estimate_page_size(name, self.query, min(windows), source))
        shard_counts = [index.shard_count for index in indices]
        slice_count = min(MAX_SLICES, *shard_counts)
        return SlicedScroll(self.engine, name, self.query, self._page_size, slice_count, source)

    def _iter_pages(self, scroll: SlicedScroll) -> Iterator[list[Hit]]:
        read_count = 0
        for page in scroll:
            read_count += len(page)
            if self.on_progress:
                self.on_progress(read_count, scroll.total)
            self._check_cancelled()
            yield page

    def _select_columns(self, documents: Iterable[Document]) -> Iterator[bytes]:
        """Encode only `columns`. A column need not be mapped, so a typo is detected only at the end."""
        missing_names = [
            name for name in self.columns if not any(name in index.fields for index in self.layout.indices)
        ]
        document = None
        for document in documents:
            missing_names = [name for name in missing_names if not has_field(document, name)]
            yield encode_json({name: get_field_value(document, name) for name in self.columns})
        if missing_names and document:
            raise InputError(
                f"no mapping and no matching post has the field {missing_names[0]!r}: check `columns`"
            )

    def _check_cancelled(self) -> None:
        if self.is_cancelled and self.is_cancelled():
            raise ExportCancelledError("the export was cancelled")
