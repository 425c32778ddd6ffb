"""Reads from the server's reply which documents it stored. The reply itself is never changed."""

import zlib
from collections.abc import Container

import msgspec

from esdupe.proxy.messages import Reply, get_header, iter_decoded
from esdupe.proxy.writes import WriteRoute

_ITEM_ERROR_FILTERS = {"items.*.error", "items.**.error", "**.error"}


class _Item(msgspec.Struct, gc=False):
    status: int = 0


class _BulkReply(msgspec.Struct):
    errors: bool | None = None
    items: msgspec.Raw = msgspec.Raw()


def find_stored_positions(route: WriteRoute, action_count: int, reply: Reply) -> Container[int]:
    """Return the positions of the actions that certainly succeeded.

    A `filter_path` or a format other than JSON may hide that, and the action then counts as rejected.
    """
    if reply.status not in (200, 201):
        return ()
    if not route.is_bulk:
        return range(action_count)
    filters = {name.strip() for name in route.params.get("filter_path", "").split(",")}
    shows_item_errors = filters & _ITEM_ERROR_FILTERS and not any(name.startswith("-") for name in filters)
    try:
        bulk = msgspec.json.decode(decode_reply_body(reply), type=_BulkReply)
        if bulk.errors is False or (bulk.errors is None and shows_item_errors and not bulk.items):
            return range(action_count)
        items = msgspec.json.decode(bulk.items, type=list[dict[str, _Item]])
    except ValueError, msgspec.DecodeError, zlib.error:
        return ()
    if len(items) != action_count:  # a filter omits the items of which it leaves nothing
        return ()
    return {
        position
        for position, item in enumerate(items)
        if any(result.status in (200, 201) for result in item.values())
    }


def decode_reply_body(reply: Reply) -> bytes:
    is_compressed = get_header(reply.headers, b"content-encoding") in (b"gzip", b"deflate")
    return b"".join(iter_decoded(reply.body)) if is_compressed else reply.body
