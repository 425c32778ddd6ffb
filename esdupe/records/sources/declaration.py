"""`Source`, the declaration of one platform's or collector's records, and the helpers of declarations."""

import html
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from esdupe.records.batch import Document
from esdupe.records.field_paths import convert_to_text, flatten_values, get_field_value, has_field

_BLOCK_END = re.compile(r"<br\b[^<>]*>|</(?:p|div|li|h\d|tr|td|blockquote)>", re.IGNORECASE)
_TAG = re.compile(r"</?[a-zA-Z][^<>]*>")
_ANCHOR = re.compile(r"<a\s[^<>]*>", re.IGNORECASE)
_HREF = re.compile(r"""\bhref=["']([^"']+)""", re.IGNORECASE)
_MENTION_OR_HASHTAG = re.compile(r"""\b(?:class|rel)=["'][^"']*\b(?:mention|hashtag|tag)\b""")


@dataclass(frozen=True)
class Source:
    """How to recognise and read the records of one kind of export. All field names are dotted.

    Attributes:
        name: The value of `Fields.source`. Indices store it, so it never changes.
        markers: The fields that a record must have. `a|b` is satisfied by either.
        text: The text fields. Each record uses the first that is not empty, as for `id`, `time` and `author`.
            Indices store this tuple, so changing it needs a migration.
        id: The id fields.
        time: The time fields.
        author: The author fields.
        links: The fields with full links, all of which are used.
        marker_patterns: For each field, a regular expression that the start of its value must match.
        has_shape: A further condition, where markers and patterns do not suffice.
        records: The lists that hold the records in a JSON document.
        replies: The list in a record that holds further records.
        get_text: Replaces the lookup of `text`.
        get_id: Replaces the lookup of `id`.
        get_scoped_id: Builds an id from the object that holds a list of `records`, and one record.
        get_links: Replaces the lookup of `links`. It returns None if the record does not list its links.
        is_post: Returns False for an event that a file reader skips, such as a like.
    """

    name: str
    markers: tuple[str, ...]
    text: tuple[str, ...]
    id: tuple[str, ...] = ()
    time: tuple[str, ...] = ()
    author: tuple[str, ...] = ()
    links: tuple[str, ...] = ()
    marker_patterns: Mapping[str, str] = field(default_factory=dict)
    has_shape: Callable[[Document], bool] | None = None
    records: tuple[str, ...] = ()
    replies: str | None = None
    get_text: Callable[[Document], str] | None = None
    get_id: Callable[[Document], str] | None = None
    get_scoped_id: Callable[[Document, Document], str] | None = None
    get_links: Callable[[Document], list[Any] | None] | None = None
    is_post: Callable[[Document], bool] | None = None

    def matches(self, document: Document) -> bool:
        for marker in self.markers:
            if marker not in document and not any(has_field(document, name) for name in marker.split("|")):
                return False
        patterns = self.marker_patterns.items()
        return all(re.match(pattern, get_string(document, name)) for name, pattern in patterns) and (
            not self.has_shape or self.has_shape(document)
        )


def nest_source(source: Source, key: str, **overrides: Any) -> Source:
    """Return the source whose records hold those of `source` under `key`."""

    def add_prefix(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(f"{key}.{name}".replace("|", f"|{key}.") for name in names)

    def wrap_function(function: Callable[[Document], Any] | None) -> Callable[[Document], Any] | None:
        return (lambda document: function(get_object(document, key))) if function else None

    attributes: dict[str, Any] = {
        name: add_prefix(getattr(source, name))
        for name in ("markers", "text", "id", "time", "author", "links")
    }
    attributes |= {name: wrap_function(getattr(source, name)) for name in ("get_text", "get_id", "get_links")}
    patterns = {f"{key}.{name}": pattern for name, pattern in source.marker_patterns.items()}
    # A list under `key` would be a page of records.
    attributes["has_shape"] = lambda document: not isinstance(document.get(key), list)
    attributes |= {"marker_patterns": patterns, "is_post": None, **overrides}
    return replace(source, **attributes)


def get_first_value(document: Document, *names: str) -> Any:
    """Return the first of the fields' values that is not null or empty, or None."""
    for name in names:
        if (value := get_field_value(document, name)) not in (None, "", []):
            return value
    return None


def get_string(document: Document, *names: str) -> str:
    return convert_to_text(get_first_value(document, *names))


def get_object(document: Document, *names: str) -> Document:
    value = get_first_value(document, *names)
    return value if isinstance(value, dict) else {}


def get_values(document: Document, *names: str) -> list[Any]:
    """Return the values of all the fields as one flat list."""
    return flatten_values(get_field_value(document, name) for name in names)


def join_texts(*texts: str) -> str:
    """Join the distinct, non-empty `texts` with newlines."""
    return "\n".join(dict.fromkeys(filter(None, texts)))


def convert_html_to_text(markup: str) -> str:
    """Inline tags leave no space, because Mastodon splits links and mentions into several spans."""
    return html.unescape(_TAG.sub("", _BLOCK_END.sub("\n", markup))).strip()


def find_html_links(markup: str) -> list[str]:
    """Return the targets of the anchors that are neither mentions nor hashtags."""
    return [
        html.unescape(match[1])
        for anchor in _ANCHOR.findall(markup)
        if not _MENTION_OR_HASHTAG.search(anchor) and (match := _HREF.search(anchor))
    ]
