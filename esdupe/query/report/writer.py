"""`esdupe.write_report`."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal, get_args
from unicodedata import category

from esdupe.errors import InputError
from esdupe.files.writers.output import atomic_write
from esdupe.query.arguments import normalize_names
from esdupe.query.filters import Filter
from esdupe.query.report.content import build_content
from esdupe.query.report.page import render_page
from esdupe.query.report.spreadsheets import write_csv_report, write_xlsx_report
from esdupe.query.results import Post, Ranking, Shared
from esdupe.query.time_values import resolve_timezone

ReportFormat = Literal["xlsx", "csv", "html"]

MAX_TITLE_LENGTH = 200
MAX_THUMBNAILS = 100
_THUMBNAIL_THREADS = 8


def write_report(
    ranking: Ranking,
    output: str | os.PathLike[str],
    *,
    timezone: str | None = None,
    title: str | None = None,
    source: str = "",
    where: Filter | None = None,
    engagement: str | Sequence[str] | None = None,
    render_thumbnail: Callable[[Post, str], bytes] | None = None,
) -> None:
    """Write a ranking as a report for a reader. The file appears only when it is complete.

    Args:
        ranking: The result of `Index.most_shared` or `rank_files`.
        output: The file. Its extension selects the format: .xlsx, .csv or .html.
        timezone: The reader's IANA zone. The default is that of `where`, or else UTC.
        title: The heading, of up to 200 characters. The default names what is ranked.
        source: The name of the index or the files, which the report states.
        where: The filter of the ranking, which the report states.
        engagement: The engagement fields of the ranking, which the report states.
        render_thumbnail: `Index.render_thumbnail`, to show the first 100 images of an HTML report.

    Raises:
        InputError: An argument is invalid, or the file cannot be written.
    """
    report_format, where = get_report_format(output), where or Filter()
    title = " ".join((title or "").split())
    if len(title) > MAX_TITLE_LENGTH or any(category(character) in ("Cc", "Cs") for character in title):
        raise InputError(
            f"`title` must have at most {MAX_TITLE_LENGTH} characters, and no control characters"
        )
    zone = resolve_timezone(timezone or where.timezone)
    content = build_content(ranking, title, source, where, normalize_names(engagement), zone)
    with atomic_write(Path(output)) as path:
        match report_format:
            case "csv":
                write_csv_report(content, path)
            case "xlsx":
                write_xlsx_report(content, path)
            case "html":
                thumbnails = _render_thumbnails(ranking, render_thumbnail) if render_thumbnail else {}
                path.write_text(render_page(content, thumbnails), encoding="utf-8", errors="replace")


def get_report_format(output: str | os.PathLike[str]) -> ReportFormat:
    """Return the format that the extension selects, or raise `InputError`."""
    name = Path(output).name
    report_formats: tuple[ReportFormat, ...] = get_args(ReportFormat)
    for report_format in report_formats:
        if name.lower().endswith(f".{report_format}"):
            return report_format
    raise InputError(f"cannot infer the format of {name!r}; end the name with .xlsx, .csv or .html")


def _render_thumbnails(ranking: Ranking, render_thumbnail: Callable[[Post, str], bytes]) -> dict[str, bytes]:
    def render_row(row: Shared) -> bytes:
        for post in (row.sample, row.first):
            for cluster in set(post.image_clusters).intersection(row.members or [row.cluster]):
                try:
                    return render_thumbnail(post, cluster)
                except InputError:  # the row is then shown without its image
                    continue
        return b""

    rows = ranking.clusters[:MAX_THUMBNAILS] if ranking.by == "image" else []
    with ThreadPoolExecutor(_THUMBNAIL_THREADS) as executor:
        return dict(zip((row.cluster for row in rows), executor.map(render_row, rows), strict=True))
