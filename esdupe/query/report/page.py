"""A report as one HTML page. It has no script and loads nothing, so it can be sent, archived and printed."""

import base64
import html
from collections.abc import Iterable, Mapping
from string.templatelib import Template

from esdupe.query.report.content import COLUMN_HEADERS, ReportContent, ReportRow, format_time

MAX_TEXT_CHARACTERS = 600

_NUMBER_COLUMNS = ("posts", "growth", "authors", "engagement")
_CHART_HEIGHT = 30
_MIN_BAR_HEIGHT = 1.5
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_STYLE = """
@page { size: A4 landscape; margin: 12mm 12mm 14mm;
  @bottom-right { content: counter(page) " / " counter(pages); font: 8pt sans-serif; color: #566273; } }
body { font: 14px/1.4 system-ui, "Segoe UI", Helvetica, Arial, sans-serif; color: #1b2430; background: #fff;
  max-width: 1180px; margin: 32px auto; padding: 0 24px; print-color-adjust: exact; }
h1 { font-size: 1.8em; line-height: 1.2; margin: 0 0 .5em; overflow-wrap: anywhere; }
dl { display: flex; flex-wrap: wrap; gap: .5em 2.4em; margin: 0 0 1.4em; }
dt, small, footer, .rank { color: #566273; }
dt, small, footer { font-size: .86em; }
dd { margin: 0; font-weight: 600; overflow-wrap: anywhere; }
small { display: block; font-weight: 400; white-space: nowrap; }
table { width: 100%; border-collapse: collapse; }
th, td { padding: .55em .7em; text-align: left; vertical-align: top; border-bottom: 1px solid #d5dbe3; }
th { background: #e8edf3; border-bottom-color: #7a8796; white-space: nowrap; }
tr, footer { break-inside: avoid; }
.rank, .number { text-align: right; font-variant-numeric: tabular-nums; white-space: nowrap; width: 1%; }
.ranked { font-weight: 700; }
.content { min-width: 16em; overflow-wrap: anywhere; }
.label { font-weight: 700; }
.link { color: #24508f; white-space: pre-line; }
.content img { float: left; max-width: 8em; max-height: 6em; margin-right: .8em; }
.timeline { width: 15em; min-width: 15em; }
.timeline svg { display: block; width: 100%; height: 2.3em; fill: #2f62ad; border-bottom: 1px solid #aab3bf; }
.axis { display: flex; justify-content: space-between; gap: 1em; }
.origin { width: 11em; min-width: 9em; overflow-wrap: anywhere; }
footer p { margin: .3em 0; }
footer { margin-top: 1.2em; }
@media print { body { font-size: 9pt; max-width: none; margin: 0; padding: 0; } }
"""


class _Markup(str):
    """HTML that `_render` inserts unescaped."""


def render_page(content: ReportContent, thumbnails: Mapping[str, bytes]) -> str:
    facts = _join(
        _render(t"<div><dt>{name}</dt><dd>{value}</dd></div>") for name, value in content.facts.items()
    )
    notes = [*content.notes]
    if content.step_starts:
        notes.append(f"Each bar of a timeline is {content.step_name}. Each row has its own vertical scale.")
    body = (
        _render_table(content, thumbnails) if content.rows else _Markup("<p>No row meets the criteria.</p>")
    )
    return _render(t"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{_Markup(_POLICY)}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{content.title}</title>
<style>{_Markup(_STYLE)}</style>
</head>
<body>
<h1>{content.title}</h1>
<dl>{facts}</dl>
{body}
<footer>{_join(_render(t"<p>{note}</p>") for note in notes)}</footer>
</body>
</html>
""")


def _render(template: Template) -> _Markup:
    """Escape each interpolated value that is not `_Markup`."""

    def render_value(value: object, format_spec: str) -> str:
        return value if isinstance(value, _Markup) else html.escape(format(value, format_spec))

    parts = (
        part if isinstance(part, str) else render_value(part.value, part.format_spec) for part in template
    )
    return _Markup("".join(parts))


def _join(parts: Iterable[_Markup]) -> _Markup:
    return _Markup("\n".join(parts))


def _render_table(content: ReportContent, thumbnails: Mapping[str, bytes]) -> _Markup:
    names = content.list_filled_columns()
    number_names = [name for name in _NUMBER_COLUMNS if name in names]
    subject = {"link": "Link", "image": "Image"}.get(content.ranking.by, "Text")
    headers = [_render(t'<th class="number">Rank</th><th>{subject}</th>')]
    headers += (_render(t'<th class="number">{COLUMN_HEADERS[name]}</th>') for name in number_names)
    if content.step_starts:
        headers += [_render_timeline_header(content), _Markup("<th>Started by</th>")]
    rows = []
    for row in content.rows:
        cells = [_render(t'<td class="rank">{row.rank}</td>'), _render_subject(row, thumbnails)]
        cells += (_render_number(row, name, name == content.ranking.rank) for name in number_names)
        if content.step_starts:
            cells += [_render_timeline(row), _render_origin(row)]
        rows.append(_render(t"<tr>{_join(cells)}</tr>"))
    return _render(t"<table><thead><tr>{_join(headers)}</tr></thead><tbody>{_join(rows)}</tbody></table>")


def _render_timeline_header(content: ReportContent) -> _Markup:
    first = content.step_starts[0]
    last = max((row.latest for row in content.rows if row.latest), default=first)
    time_format = "%b %Y" if (last - first).days >= 3 else "%b %H:%M"
    labels = [f"{time.day} {time:{time_format}}" for time in (first, last)]
    axis = _render(t'<small class="axis"><span>{labels[0]}</span><span>{labels[1]}</span></small>')
    return _render(t'<th class="timeline">Timeline{axis}</th>')


def _render_subject(row: ReportRow, thumbnails: Mapping[str, bytes]) -> _Markup:
    parts = []
    if thumbnail := thumbnails.get(row.shared.cluster):
        parts.append(
            _render(t'<img alt="" src="data:image/jpeg;base64,{base64.b64encode(thumbnail).decode()}">')
        )
    text = row.text if len(row.text) <= MAX_TEXT_CHARACTERS else f"{row.text[:MAX_TEXT_CHARACTERS]}…"
    for style, value in (("label", row.label), ("link", row.link), ("text", text)):
        if value:
            parts.append(_render(t'<div class="{style}" dir="auto">{value}</div>'))
    return _render(t'<td class="content">{_join(parts)}</td>')


def _render_number(row: ReportRow, name: str, is_ranked: bool) -> _Markup:
    value = getattr(row, name)
    text = "" if value is None else format(value, "," if isinstance(value, int) else ",.2f")
    prefix = "+" if name == "growth" else "~" if name == "authors" and row.shared.authors_error else ""
    return _render(t'<td class="{"number ranked" if is_ranked else "number"}">{prefix}{text}</td>')


def _render_timeline(row: ReportRow) -> _Markup:
    counts = row.shared.timeline.counts if row.shared.timeline else []
    if not any(counts):
        return _Markup("<td></td>")
    peak = max(counts)
    heights = {
        x: max(count / peak * _CHART_HEIGHT, _MIN_BAR_HEIGHT) for x, count in enumerate(counts) if count
    }
    bars = "".join(
        f"M{x + 0.1:.1f} {_CHART_HEIGHT}v-{height:.1f}h.8V{_CHART_HEIGHT}z" for x, height in heights.items()
    )
    return _render(
        t'<td class="timeline"><svg viewBox="0 0 {len(counts)} {_CHART_HEIGHT}" preserveAspectRatio="none" '
        t'role="img" aria-label="Posts over time, with a peak of {peak:,}"><path d="{bars}"/></svg></td>'
    )


def _render_origin(row: ReportRow) -> _Markup:
    time = format_time(row.started) if row.started else ""
    return _render(t'<td class="origin"><bdi>{row.started_by or ""}</bdi><small>{time}</small></td>')
