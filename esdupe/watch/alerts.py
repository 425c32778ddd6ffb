"""The results of a watch, and the link from an alert to the page."""

from dataclasses import dataclass
from datetime import datetime
from urllib.parse import quote, urlencode

from esdupe.watch.rule import WatchBy
lazy from esdupe.query.filters import Filter

DEFAULT_PAGE_URL = "http://127.0.0.1:8000/"

_PAGE_VIEWS = {"cluster": "texts", "link": "links", "image": "pictures"}


@dataclass(frozen=True)
class Alert:
    """A row that has reached the minimums of a `Rule`. The counts are those of its fullest window so far.

    Attributes:
        id: Identifies the event. It is the same in every delivery attempt.
        watch: The `name` of the watch, if it has one.
        index: The watched index, alias, data stream or pattern.
        by: What the posts share.
        cluster: The cluster id or the link.
        count: The number of posts.
        authors: The number of distinct authors.
        first_time: The publication time of the first post.
        last_time: The publication time of the last post.
        text: The text of the first post, or "" if that has been deleted.
        label: The label that an analyst gave the row, if any.
        url: The link to the row in the page.
    """

    id: str
    watch: str | None
    index: str
    by: WatchBy
    cluster: str
    count: int
    authors: int
    first_time: datetime
    last_time: datetime
    text: str
    label: str | None
    url: str


@dataclass
class WatchStatus:
    """The counters of one run of a watch.

    Attributes:
        posts: The new or changed posts that were checked.
        delivered: The alerts that were delivered.
        pending: The alerts that wait for delivery.
        failed_deliveries: The delivery attempts that failed.
        poll_seconds: The duration of the last complete poll.
    """

    posts: int = 0
    delivered: int = 0
    pending: int = 0
    failed_deliveries: int = 0
    poll_seconds: float = 0


def build_row_url(page_url: str, by: WatchBy, key: str, where: Filter, first_time: datetime) -> str:
    """Open the row under `where`, from `first_time` on. The page has no form of `where.query`."""
    parameters = [("view", _PAGE_VIEWS[by]), ("cluster", key), ("since", f"{first_time:%Y-%m-%dT%H:%MZ}")]
    if where.text:
        parameters += [("q", where.text), *[("syntax", "true")] * where.syntax]
    for name, value in where.facets.items():
        values = value if isinstance(value, list | tuple | set) else [value]
        parameters += [("facet", f"{name}={item}") for item in values]
    return f"{page_url.partition('#')[0]}#{urlencode(parameters, quote_via=quote)}"
