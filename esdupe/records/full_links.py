"""The links in the value of a link field, and the recognition of short links."""

import re
from collections.abc import Iterable
from typing import Any

from esdupe.records.field_paths import convert_to_text

_SHORTENER_HOSTS = """t.co bit.ly buff.ly ow.ly dlvr.it ift.tt tinyurl.com goo.gl fb.me lnkd.in trib.al is.gd
    cutt.ly rb.gy shorturl.at tiny.cc t.ly wp.me amzn.to rebrand.ly j.mp 1url.cz vk.cc clck.ru"""
_SHORT_LINK = re.compile(rf"(?:https?://)?(?:{'|'.join(map(re.escape, _SHORTENER_HOSTS.split()))})(?:/|$)")
# A cell may list several links, with a delimiter or as JSON.
_LINK = re.compile(r"""https?://((?:(?![,;|]https?://|'[,\]]|[,;|](?:\s|$))[^\s"<>])+)""", re.IGNORECASE)
_SCHEMELESS_LINK = re.compile(r"(?:[\w-]+\.)+[^\W\d_]{2,}(?:[/?#]\S*)?")
_HOST = re.compile(r"[^/?#]*")


def is_short_link(link: str) -> bool:
    return bool(_SHORT_LINK.match(link))


def find_links(values: Iterable[Any]) -> list[str]:
    """Return the web links in `values`, without a scheme or a final slash, and with a lower-case host."""
    links: list[str] = []
    for text in map(convert_to_text, values):
        links += [text] if _SCHEMELESS_LINK.fullmatch(text) else _LINK.findall(text)
    return [_HOST.sub(lambda host: host[0].lower(), link, count=1).rstrip("/") for link in links]
