"""The settings that decide what is stored, and the one place where their sources are merged.

Precedence is always: explicit arguments, then what the index stores, then what is detected in the input.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

from msgspec import UNSET, UnsetType

from esdupe.errors import InputError

if TYPE_CHECKING:
    Unset = UnsetType | None
else:
    Unset = None  # the HTTP API's schema is built from the annotations, and has no such type

Guard = Literal["version", "seq_no"]
"""How a rewrite detects a concurrent change: by `_version`, which it keeps, or by `if_seq_no`."""


@dataclass(frozen=True)
class Profile:
    """The text settings of an index. The first write stores them, and they cannot change afterwards.

    Attributes:
        threshold: The minimum similarity at which a post joins a cluster, from 0.5 to 1.
        languages: ISO 639-1 codes of the languages that `stopwords` and `lemmas` apply to.
        stopwords: Whether to drop stop words.
        lemmas: Whether to replace each word with its dictionary form.

    Raises:
        InputError: `threshold` is out of range.
    """

    threshold: float = 0.75
    languages: tuple[str, ...] = ("cs", "en", "sk")
    stopwords: bool = False
    lemmas: bool = False

    def __post_init__(self) -> None:
        if not 0.5 <= self.threshold <= 1:
            raise InputError(f"`threshold` must be between 0.5 and 1, not {self.threshold}")
        languages = {language.lower() for language in _to_tuple(self.languages)}
        object.__setattr__(self, "languages", tuple(sorted(languages)))


@dataclass(frozen=True)
class Fields:
    """The dotted names of the fields that esdupe reads, and how it parses the time field.

    An unset attribute is taken from the index's stored configuration, or else detected in the input.

    Attributes:
        text: The text field, or several whose texts are joined in order. Normalised to a tuple.
        id: The field with the document id.
        time: The field with the publication time.
        author: The field with the author.
        image: The field with a path, base64 data or a URL, or a list of them. Never detected.
        day_first: Whether 01/02/2027 is 1 February (True) or 2 January (False).
        timezone: The IANA zone of times that name none, such as "Europe/Prague". The default is UTC.
        links: The field with a post's full links, or several. They replace the short links of the text.
        source: The kind of export, such as "telegram", whose declaration supplies the unset attributes.
            "generic" turns recognition off. Like `links`, it is `msgspec.UNSET`, which is false, if unset.
    """

    # The JSON of this class is stored, and hashed into the key of a backfill's checkpoint: renaming or
    # reordering an attribute changes the stored format. So does adding one, unless its unset value is
    # `UNSET`, which is omitted from the JSON.
    text: Sequence[str] = ()
    id: str | None = None
    time: str | None = None
    author: str | None = None
    image: str | None = None
    day_first: bool | None = None
    timezone: str | None = None
    links: Sequence[str] | Unset = None
    source: str | Unset = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "text", _to_tuple(self.text))
        object.__setattr__(self, "links", _to_tuple(self.links or ()) or UNSET)
        object.__setattr__(self, "source", self.source or UNSET)


def _to_tuple(names: Sequence[str] | None) -> tuple[str, ...]:
    if not names:
        return ()
    return (names,) if isinstance(names, str) else tuple(names)


DEFAULT_PROFILE = Profile()
UNSET_FIELDS = Fields()

type ProfileArgument = Profile | Mapping[str, Any] | None
"""A complete profile, or only the attributes that override the stored one."""


def resolve_fields(
    explicit: Fields, stored: Fields = UNSET_FIELDS, detected: Fields = UNSET_FIELDS
) -> Fields:
    """Take each attribute from the first of `explicit`, `stored` and `detected` that sets it."""
    values: dict[str, Any] = {}
    for fields in (detected, stored, explicit):
        values |= {name: value for name, value in vars(fields).items() if value not in (None, (), "", UNSET)}
    return Fields(**values)


def is_read_alike(used: Fields, stored: Fields) -> bool:
    """Return whether `stored` reads a document as `used` did. Names that `used` lacks are ignored."""
    roles = [role for role in ("text", "time", "author", "image") if getattr(used, role)]
    roles += ["links", "source", *(("day_first", "timezone") if used.time else ())]
    return all(getattr(used, role) == getattr(stored, role) for role in roles)


def resolve_profile(explicit: ProfileArgument, stored: Profile | None = None) -> Profile:
    """Take each attribute from `explicit` if it sets it, else from `stored`, else the default."""
    if isinstance(explicit, Profile):
        return explicit
    if unknown := sorted((explicit or {}).keys() - vars(DEFAULT_PROFILE).keys()):
        raise InputError(f"`profile` has no attribute {unknown[0]!r}")
    return replace(stored or DEFAULT_PROFILE, **(explicit or {}))
