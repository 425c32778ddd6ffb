"""The arguments that all readers share."""

from collections.abc import Callable
from dataclasses import dataclass

from esdupe.config import Fields


@dataclass(frozen=True)
class ReaderContext:
    """The settings for reading one input."""

    origin: str  # the input's name in messages
    fields: Fields  # the explicit fields, which help to recognise a header or a post
    notify: Callable[[str], None]
    batch_size: int
