"""Cursors and marks: opaque tokens that hold no state on the server.

They never expire, so the tags and the order of the attributes must not change.
"""

import base64
from typing import Annotated

import msgspec

from esdupe.errors import InputError


class Cursor(msgspec.Struct, array_like=True, tag="_Cursor"):
    order: str
    sort_values: tuple[int, int, int]
    returned_posts: list[tuple[str, str]]  # the index and id of each one with exactly these sort values


class Mark(msgspec.Struct, array_like=True, tag="_Mark"):
    after_arrival: int
    post_count: int  # of the matching posts that arrived after `after_arrival`
    # Adjacent ranges of earlier arrivals, latest first: the exclusive start and the post count of each.
    earlier_ranges: Annotated[tuple[tuple[int, int], ...], msgspec.Meta(max_length=10)] = ()
    since_millis: int | None = None
    until_millis: int | None = None


def encode_token(token: msgspec.Struct) -> str:
    return base64.urlsafe_b64encode(msgspec.msgpack.encode(token)).decode().rstrip("=")


def decode_token[Token: msgspec.Struct](text: str, token_type: type[Token], parameter: str) -> Token:
    try:
        return msgspec.msgpack.decode(base64.urlsafe_b64decode(text + "=="), type=token_type)
    except ValueError, msgspec.DecodeError:
        raise InputError(
            f"invalid `{parameter}` {text[:40]!r}: pass it unchanged, or request a new one"
        ) from None
