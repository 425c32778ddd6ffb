"""The `dupe` object, and how it is added to and removed from a document's JSON.

docs/reference/index-schema.md describes each field.
"""

import re
from importlib.resources import files
from typing import Any

import msgspec

from esdupe.common.json_codec import decode_json, replace_lone_surrogates
from esdupe.config import Fields
from esdupe.schema.tokens import decode_tokens

QUOTE = ord('"')  # a serialised object has one unless it is empty
_COMMA = re.compile(rb"\s*,")
_DUPE_KEY = re.compile(rb'(,\s*)?"dupe"\s*:\s*')


class Dupe(msgspec.Struct, omit_defaults=True, gc=False):
    """The members are serialised in this order."""

    cluster: str = ""
    key: str | None = None
    ngram_key: str | None = None
    simhash: str | None = None
    simhash_bands: list[str] = []
    links: list[str] = []
    hashtags: list[str] = []
    words: int | None = None  # absent only in format 1
    format_1_text: str = msgspec.field(name="text", default="")  # read, and never computed
    tokens: str = ""
    bands: str | None = None
    variant: int | None = None
    drift: int = 0
    time: int | None = None
    author: str | None = None
    # A scalar for one image, and parallel lists for several.
    image_hash: str | list[str | None] | None = None
    image_cluster: str | list[str] | None = None
    image_drift: int | list[int] = 0
    image_bands: str | None = None
    image_variant: int | None = None
    image_source: str | None = None
    # These exist only in an index.
    arrival: int | None = None
    fields: Fields | None = None
    unmapped: dict[str, Any] | None = None

    @property
    def text(self) -> str:
        """The cleaned text."""
        return decode_tokens(self.tokens) or self.format_1_text

    def to_members(self) -> dict[str, Any]:
        """Return every member, also the empty ones, under its stored name."""
        return dict(zip(self.__struct_encode_fields__, msgspec.structs.astuple(self), strict=True))


class _Source(msgspec.Struct):
    dupe: Dupe | None = None


class _RawSource(msgspec.Struct):
    dupe: msgspec.Raw = msgspec.Raw()


_SOURCE_DECODER = msgspec.json.Decoder(_Source)
_decode_raw_source = msgspec.json.Decoder(_RawSource).decode


def load_mapping_file(name: str) -> dict[str, Any]:
    """Return the JSON file `name` of mappings/."""
    return msgspec.json.decode(files("esdupe.mappings").joinpath(name).read_bytes(), type=dict[str, Any])


def load_dupe_mapping() -> dict[str, Any]:
    return load_mapping_file("dupe.json")


def format_cluster_id(cluster: int) -> str:
    """Convert a signed 64-bit number to the hex id in `dupe.cluster`."""
    return f"{cluster & 0xFFFFFFFFFFFFFFFF:016x}"


def parse_cluster_id(cluster: str) -> int:
    return int.from_bytes(bytes.fromhex(cluster), signed=True)


def parse_dupe(source: bytes | msgspec.Raw) -> Dupe | None:
    """Return the document's `dupe`, or None if it has none or one that esdupe did not write."""
    try:
        dupe: Dupe | None = decode_json(source, _SOURCE_DECODER).dupe
    except msgspec.DecodeError:
        return None
    return dupe if dupe and len(dupe.cluster) == 16 else None


def append_dupe(document: bytes, dupe: Dupe) -> bytes:
    """Add `dupe` as the last member of a serialised JSON object, whose other bytes stay as they are."""
    separator = b"," if QUOTE in document else b""
    return b'%b%b"dupe":%b}' % (document[:-1], separator, msgspec.json.encode(dupe))


def remove_dupe(source: bytes | msgspec.Raw) -> bytes:
    """Return the document without `dupe`, on one line, and otherwise byte for byte as it was written."""
    document = bytes(source).strip().replace(b"\n", b" ").replace(b"\r", b" ")
    if b'"dupe"' not in document:
        return document
    # The same length, so that its offsets apply to `document`.
    parsable = replace_lone_surrogates(document) if b"\\u" in document else document
    value = bytes(_decode_raw_source(parsable).dupe)
    for key in reversed(list(_DUPE_KEY.finditer(parsable))) if value else ():
        if parsable.startswith(value, key.end()):
            start, end = key.start(), key.end() + len(value)
            if not key[1] and (comma := _COMMA.match(parsable, end)):  # the first member has no leading comma
                end = comma.end()
            if not _decode_raw_source(parsable[:start] + parsable[end:]).dupe:  # else it was a nested `dupe`
                return document[:start] + document[end:]
    return document
