"""Finds the documents in a `_bulk`, index or create request, as the server would.

Whatever is in doubt is left as it is, for the server to judge.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote

import msgspec

from esdupe.proxy.messages import DECODABLE_ENCODINGS, CallerRequest, get_header

MAX_BULK_LINES = 1_000_000

_WRITE_PATH = re.compile(
    r"(?:/(?P<index>[^/]+))?/(?P<bulk>_bulk)/?"
    r"|/(?P<document_index>[^/]+)/(?:_doc|(?:_doc|_create)/(?P<id>[^/]+))/?"
)
_JSON_MEDIA_TYPE = re.compile(rb"application/(?:vnd\.\w+\+)?(?:json|x-ndjson)\s*(?:;.*)?")


@dataclass(frozen=True)
class WriteRoute:
    """What the URL of a write request says."""

    is_bulk: bool
    index: str | None
    id: str | None
    params: dict[str, str]


class Destination(NamedTuple):
    """Where a request sends a document."""

    name: str  # an index, alias or data stream
    pipeline: str | None
    may_create_index: bool


class DocumentWrite(NamedTuple):
    position: int  # among the request's actions, and so among the reply's items
    line_number: int  # from 0
    id: Any
    routing: Any


@dataclass
class WriteBody:
    """A request's body. Joining `lines` with line feeds restores it."""

    lines: list[bytes]
    action_count: int = 0
    writes: dict[Destination, list[DocumentWrite]] = field(default_factory=dict)


class _Metadata(msgspec.Struct, gc=False):
    index: str | None = msgspec.field(name="_index", default=None)
    id: Any = msgspec.field(name="_id", default=None)
    routing: Any = None
    pipeline: str | None = None
    require_alias: Any = False
    require_data_stream: Any = False


class _Action(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    index: _Metadata | None = None
    create: _Metadata | None = None
    update: _Metadata | None = None
    delete: _Metadata | None = None


_decode_action = msgspec.json.Decoder(_Action).decode


def match_write_route(request: CallerRequest) -> WriteRoute | None:
    """Return None unless the request may hold whole documents in JSON."""
    match = _WRITE_PATH.fullmatch(request.path.decode())
    if not (
        match
        and request.method in ("POST", "PUT")
        and _JSON_MEDIA_TYPE.fullmatch(get_header(request.headers, b"content-type"))
        and get_header(request.headers, b"content-encoding") in DECODABLE_ENCODINGS
    ):
        return None
    index, id = match["index"] or match["document_index"], match["id"]
    params = dict(parse_qsl(request.query.decode().replace(";", "&"), keep_blank_values=True))
    return WriteRoute(bool(match["bulk"]), index and unquote(index), id and unquote(id), params)


def parse_write_body(route: WriteRoute, body: bytes) -> WriteBody:
    """Return a body without writes if it is malformed or has over `MAX_BULK_LINES` lines."""
    pipeline, routing = route.params.get("pipeline"), route.params.get("routing")
    may_create_index = all(
        route.params.get(name, "false") == "false" for name in ("require_alias", "require_data_stream")
    )
    if not route.is_bulk:
        destination = Destination(route.index or "", pipeline, may_create_index)
        return WriteBody([body], 1, {destination: [DocumentWrite(0, 0, route.id, routing)]})
    if not body.endswith(b"\n") or body.count(b"\n") > MAX_BULK_LINES:
        return WriteBody([body])
    lines, writes = body.split(b"\n"), defaultdict(list)
    position, line_number, line_count = 0, 0, len(lines) - 1
    while line_number < line_count:
        try:
            action = _decode_action(lines[line_number])
        except ValueError, RecursionError, msgspec.DecodeError:
            if lines[line_number].strip(b" \t\r"):
                return WriteBody([body])
            line_number += 1  # the server skips a blank line where it expects an action
            continue
        if [action.index, action.create, action.update, action.delete].count(None) != 3:
            return WriteBody([body])
        if (metadata := action.index or action.create) and line_number + 1 < line_count:
            key = (
                metadata.index or route.index or "",
                metadata.pipeline or pipeline,
                may_create_index and not (metadata.require_alias or metadata.require_data_stream),
            )
            writes[key].append(
                DocumentWrite(position, line_number + 1, metadata.id, metadata.routing or routing)
            )
        position += 1
        line_number += 1 if action.delete else 2
    return WriteBody(lines, position, {Destination(*key): group for key, group in writes.items()})
