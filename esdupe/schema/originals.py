"""Turns an enriched document back into its owner's."""

from collections.abc import Mapping

import msgspec

from esdupe.common.json_codec import decode_json
from esdupe.schema.dupe import QUOTE, remove_dupe
from esdupe.schema.fields import ROOT


class _RestorableDupe(msgspec.Struct):
    """`cluster` identifies it as esdupe's, so that a later backfill keeps `unmapped`."""

    cluster: str
    unmapped: dict[str, msgspec.Raw] | None = None


class _Source(msgspec.Struct):
    dupe: _RestorableDupe


_SOURCE_DECODER = msgspec.json.Decoder(_Source)
_MEMBERS_DECODER = msgspec.json.Decoder(dict[str, msgspec.Raw])


def restore_original(source: bytes | msgspec.Raw) -> bytes:
    """Return the document without its `dupe`, and with the unmapped fields as its last members."""
    document, unmapped = remove_dupe(source), _parse_dupe(source).unmapped
    if not unmapped:
        return document
    present = decode_json(document, _MEMBERS_DECODER)  # a value that the owner has set since is newer
    return _append_members(document, {key: value for key, value in unmapped.items() if key not in present})


def keep_only_unmapped(source: bytes | msgspec.Raw) -> bytes | None:
    """Return the document with a `dupe` that only holds its unmapped fields, or None if it has none."""
    dupe = _parse_dupe(source)
    return _append_members(remove_dupe(source), {ROOT: dupe}) if dupe.unmapped else None


def _parse_dupe(source: bytes | msgspec.Raw) -> _RestorableDupe:
    dupe: _RestorableDupe = decode_json(source, _SOURCE_DECODER).dupe
    return dupe


def _append_members(document: bytes, members: Mapping[str, object]) -> bytes:
    separator = b"," if members and QUOTE in document else b""
    encoded = msgspec.json.encode(members).replace(b"\n", b" ").replace(b"\r", b" ")
    return document[:-1] + separator + encoded[1:]
