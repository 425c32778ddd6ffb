"""The condition under which a watch alerts."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from esdupe.errors import InputError
from esdupe.query.results import DEFAULT_MIN_WORDS, MAX_MIN_WORDS
lazy from esdupe.common.time import parse_duration
lazy from esdupe.query.arguments import check_choice, check_range

WatchBy = Literal["cluster", "link", "image"]

DEFAULT_MIN_COUNT = 50
DEFAULT_TIME_WINDOW = "10m"
DEFAULT_MAX_DELAY = "15m"
MAX_WINDOW_POSTS = 10_000  # the posts of one row that are read; the server's limit on the hits of a search
MAX_DURATION = timedelta(days=31)


@dataclass(frozen=True)
class Rule:
    """When a watch alerts: a row reaches all minimums among the posts published within `time_window`.

    Attributes:
        by: What the posts of a row share: "cluster", "link" or "image".
        min_count: The minimum number of posts, up to 10,000. The default is 50, or `min_authors` if that
            is above 1.
        min_authors: The minimum number of distinct authors, up to 10,000. 1 also accepts posts without one.
        min_words: As for `Index.most_shared`.
        time_window: The longest time between the first and the last of those posts, such as "10m".
        max_delay: How long ago the window may have ended. Older posts raise no alert.

    Raises:
        InputError: An attribute is invalid.
    """

    by: WatchBy = "cluster"
    min_count: int | None = None
    min_authors: int = 1
    min_words: int = DEFAULT_MIN_WORDS
    time_window: str | timedelta = DEFAULT_TIME_WINDOW
    max_delay: str | timedelta = DEFAULT_MAX_DELAY

    def __post_init__(self) -> None:
        check_choice("by", self.by, WatchBy)
        check_range("min_authors", self.min_authors, 1, MAX_WINDOW_POSTS)
        check_range("min_words", self.min_words, 0, MAX_MIN_WORDS)
        if self.min_count is not None:
            check_range("min_count", self.min_count, 1, MAX_WINDOW_POSTS)
        _convert_to_millis("time_window", self.time_window)
        _convert_to_millis("max_delay", self.max_delay)

    @property
    def min_post_count(self) -> int:
        """`min_count` with its default applied."""
        default = self.min_authors if self.min_authors > 1 else DEFAULT_MIN_COUNT
        return max(self.min_count or default, self.min_authors)

    @property
    def window_millis(self) -> int:
        """`time_window` in milliseconds."""
        return _convert_to_millis("time_window", self.time_window)

    @property
    def max_age_millis(self) -> int:
        """The age of the oldest post that counts: `time_window` plus `max_delay`, in milliseconds."""
        return self.window_millis + _convert_to_millis("max_delay", self.max_delay)


def _convert_to_millis(parameter: str, value: str | timedelta) -> int:
    duration = parse_duration(value) if isinstance(value, str) else value
    if not (isinstance(duration, timedelta) and timedelta(seconds=1) <= duration <= MAX_DURATION):
        raise InputError(
            f"`{parameter}` must be a duration from 1s to {MAX_DURATION.days}d, such as 90s, 10m or 2h, "
            f"not {str(value)[:40]!r}"
        )
    return duration // timedelta(milliseconds=1)
