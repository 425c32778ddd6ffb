"""URL canonicalisation, so that different links to one page compare equal. The rules are in link_rules.py."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from esdupe.text import link_rules

MAX_LINK_LENGTH = 1000
MAX_INPUT_LENGTH = 8000  # longer than MAX_LINK_LENGTH, because a redirector encodes its target
MAX_HOST_LENGTH = 255
MAX_REDIRECTS = 5
_HOST_CACHE_SIZE = 4096

# Captures host, path, query and fragment. Skips the scheme and credentials.
_LINK = re.compile(r"(?i:https?:/*|//)?(?:[^/?#]*@)?([^/?#]*)([^?#]*)\??([^#]*)#?(.*)")
# A host and a path, with no query, fragment, escape, repeated dot or trailing slash.
_PLAIN_LINK = re.compile(r"(?:https?://)?([a-z0-9.-]++)((?:[/.][a-zA-Z0-9_-]++)++)")
# Control characters, lone surrogates, and the ellipsis of a truncated link.
_INVALID_CHARACTER = re.compile(r"[\x00-\x1f\ud800-\udfff…]")
_LABEL = r"[\w\x80-\U0010ffff-]"
_HOST = re.compile(rf"(?:(?:{_LABEL}+\.)+(?!\d){_LABEL}{{2,}}|\d+(?:\.\d+){{3}}|\[[\da-f:]+\])(?::\d+)?")
_IGNORED_SUBDOMAINS = re.compile(rf"^(?:(?:{link_rules.IGNORED_SUBDOMAINS})\.(?=.+\.)(?!com?\.\w\w$))+")
_REDIRECTOR = re.compile("|".join(f"({pattern})" for pattern, _ in link_rules.REDIRECTORS))
_EMBEDDED_TARGET = re.compile("|".join(link_rules.EMBEDDED_TARGETS))
_TRACKING_PARAMETER = re.compile(
    "|".join((f"(?:{'|'.join(link_rules.TRACKING_NAMES)})(?:=.*)?", *link_rules.TRACKING_PAIRS)),
    re.IGNORECASE,
)
_ESCAPED_AMPERSAND = re.compile(r"&(?:amp;|#0?38;)+")
# One percent-encoded UTF-8 character.
_ESCAPE = re.compile(r"%[c-f][0-9a-f](?:%[89ab][0-9a-f])+|%[0-9a-f]{2}", re.IGNORECASE)
# Letters and the ASCII characters that delimit nothing. Other escapes are significant or unprintable.
_DECODED_CHARACTER = re.compile(r"[a-zA-Z0-9_~(),:@'\xc0-\u1fff\u3040-\ud7a3-]")
_ROUTE_PREFIXES = ("/", "!", "@")  # such a fragment selects the content of a single-page application


class _Host(NamedTuple):
    name: str  # empty if the host is invalid
    site: link_rules.SiteRules | None
    tracking_names: frozenset[str]


def canonicalize_links(links: list[str]) -> list[str]:
    """Return the canonical form of each link, or "" for a string that is no complete web link.

    A link may have a scheme or not. The canonical form has none.
    """
    # Most links in tweets are t.co links, which are already canonical.
    return [
        link
        if link.startswith("t.co/") and link[5:].isalnum() and len(link) <= MAX_LINK_LENGTH
        else _canonicalize_plain_link(link) or _canonicalize_link(link, 0)
        for link in links
    ]


def _canonicalize_plain_link(link: str) -> str | None:
    """Return what `_canonicalize_link` would, if only the rules for hosts can apply to `link`."""
    if len(link) > MAX_HOST_LENGTH or not (match := _PLAIN_LINK.fullmatch(link)):
        return None
    host, path = _resolve_host(match[1]), match[2]
    if not host.name or host.site or "amp" in path or _EMBEDDED_TARGET.fullmatch(f"{host.name}{path}?"):
        return None
    return host.name + path


def _canonicalize_link(link: str, redirect_count: int) -> str:
    link = _ESCAPED_AMPERSAND.sub("&", link.strip()[:MAX_INPUT_LENGTH])
    match = _LINK.match(link)
    assert match  # every group may be empty
    raw_host, path, query, fragment = match.groups()
    if len(raw_host) > MAX_HOST_LENGTH or _INVALID_CHARACTER.search(link):
        return ""
    if "/..." in path or link.endswith("...") or link[:7].lower() == "mailto:":
        return ""
    host, path = _resolve_host(raw_host), path.rstrip("/")
    if not host.name or (not path and host.name in link_rules.SHORTENER_HOSTS):
        return ""
    if redirect_count < MAX_REDIRECTS:
        for target in _find_targets(host.name + path, query):
            if canonical_target := _canonicalize_link(target, redirect_count + 1):
                return canonical_target

    path = _normalize_escapes(path)
    parameters = sorted(set(_normalize_escapes(query).split("&")) - {""}) if query else []
    is_route = fragment.startswith(_ROUTE_PREFIXES) or (host.site and host.site.keeps_fragment)
    route = "#" + _normalize_escapes(fragment) if is_route and fragment.strip("/!") else ""
    if host.site:
        if item_link := _format_item_link(host.site, path + route, parameters):
            return item_link[:MAX_LINK_LENGTH]
        if re.fullmatch(host.site.case_insensitive_path, path):
            path = path.lower()
    elif "amp" in path:
        path = _remove_amp_marker(path[:MAX_LINK_LENGTH])
    parameters = [
        parameter
        for parameter in parameters
        if parameter.partition("=")[0] not in host.tracking_names
        and not _TRACKING_PARAMETER.fullmatch(parameter)
    ]
    return (_append_parameters(host.name + path, parameters) + route)[:MAX_LINK_LENGTH]


@lru_cache(_HOST_CACHE_SIZE)
def _resolve_host(raw_host: str) -> _Host:
    name = raw_host.lower().removesuffix(":80").removesuffix(":443").removesuffix(".")
    name = _IGNORED_SUBDOMAINS.sub("", ".".join(map(_decode_punycode, name.split("."))))
    if not _HOST.fullmatch(name):
        return _Host("", None, frozenset())
    for pattern, replacement in link_rules.HOST_ALIASES:
        if match := re.fullmatch(pattern, name):
            name = match.expand(replacement)
    site = link_rules.SITES.get(name)
    domain = ".".join(name.split(".")[-2:])
    names = site.tracking_parameters if site else link_rules.TRACKING_NAMES_BY_DOMAIN.get(domain, "")
    return _Host(name, site, frozenset(names.split()))


def _decode_punycode(label: str) -> str:
    if label.startswith("xn--"):
        with suppress(UnicodeError):
            decoded = label.removeprefix("xn--").encode("ascii").decode("punycode")
            # An ASCII result would let an invalid label equal another host's.
            if not decoded.isascii() and all(map(_DECODED_CHARACTER.fullmatch, decoded)):
                return decoded
    return label


def _find_targets(host_and_path: str, query: str) -> list[str]:
    """Return the strings that may be the target of a redirector or an AMP cache, best first."""
    if query and (match := _REDIRECTOR.fullmatch(host_and_path)) and match.lastindex:
        values = _parse_parameters(query.split("&"))
        _, names = link_rules.REDIRECTORS[match.lastindex - 1]
        return [unquote(values[name]) for name in names if name in values]
    match = _EMBEDDED_TARGET.fullmatch(f"{host_and_path}?{query}")
    if not match or not match.lastindex:
        return []
    # Google's AMP viewer escapes the "?" of its target.
    return [
        re.sub("%3[fF](.*)", lambda escaped: "?" + unquote(escaped[1]), match[match.lastindex].rstrip("?"))
    ]


def _parse_parameters(parameters: list[str]) -> dict[str, str]:
    """Map names to their non-empty values, which stay percent-encoded."""
    return {name: value for name, _, value in (item.partition("=") for item in parameters) if value}


def _format_item_link(site: link_rules.SiteRules, path: str, parameters: list[str]) -> str:
    """Return the link of the first of `site.items` that applies, or "" if none does."""
    for pattern, template in site.items:
        if match := re.fullmatch(pattern, path):
            # Sharing sometimes appends a second query with "?" in place of "&".
            values = _parse_parameters([parameter.partition("?")[0] for parameter in parameters])
            kept_parameters = [f"{name}={values[name]}" for name in site.item_parameters if name in values]
            for group, value in match.groupdict().items():
                if value:
                    values[group] = value.lower() if group == "name" else value
            with suppress(KeyError):
                return _append_parameters(template.format_map(values), kept_parameters)
    return ""


def _append_parameters(link: str, parameters: list[str]) -> str:
    return link + ("&" if "?" in link else "?") + "&".join(parameters) if parameters else link


def _remove_amp_marker(path: str) -> str:
    for pattern, replacement in link_rules.AMP_PATHS:
        if match := re.fullmatch(pattern, path):
            return match.expand(replacement)
    return path


def _normalize_escapes(component: str) -> str:
    """Decode the escapes of `_DECODED_CHARACTER`, convert the others to upper case, and escape spaces."""
    component = component.replace(" ", "%20")
    return _ESCAPE.sub(_normalize_escape, component) if "%" in component else component


def _normalize_escape(escape: re.Match[str]) -> str:
    decoded = unquote(escape[0])
    return decoded if _DECODED_CHARACTER.fullmatch(decoded) else escape[0].upper()
