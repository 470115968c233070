"""What a page and its manifest say about their icons."""

import codecs
import json
import re
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from html import escape

from selectolax.lexbor import LexborHTMLParser, LexborNode
from yarl import URL

from toprank.designs.collect.addresses import web_url

_PREFERRED_SIDE = 64
_REFRESH = re.compile(r"""\s*(\d{1,6})[\d.]*\s*[;,\s]\s*(?:url\s*=\s*)?["']?([^"']+)""", re.IGNORECASE)
_MAX_REFRESH_DELAY = 15
_MAX_TAGS = 10_000


class Kind(IntEnum):
    """In order of preference: the icon of the browser tab comes first."""

    TAB = 0
    TOUCH = 1
    MANIFEST = 2
    DARK_MODE = 3


@dataclass(frozen=True)
class Link:
    target: URL | str
    """An address, or the text of a data URI."""
    kind: Kind
    side: int
    """As declared; 0 if it is not."""

    @property
    def preference(self) -> tuple[int, bool, int]:
        """Within a kind: the smallest that is large enough, or else the largest."""
        side = self.side or 32
        return self.kind, side < _PREFERRED_SIDE, abs(side - _PREFERRED_SIDE)


@dataclass(frozen=True)
class Page:
    links: list[Link]
    manifest: URL | str | None
    refresh: URL | None


def read_page(html: bytes, url: URL, charset: str | None) -> Page:
    """`charset` is the HTTP header's. As in a browser, it outranks the page's own, but not a byte-order mark."""
    if charset and not html.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        with suppress(LookupError, ValueError):
            codecs.lookup(charset)  # An unknown one must not hide the page's own.
            html = f'<meta charset="{escape(charset)}">'.encode() + html
    # Parsing time can grow with the square of the number of tags, and icons are named early.
    tree = LexborHTMLParser(b"<".join(html.split(b"<", _MAX_TAGS)[:_MAX_TAGS]), encoding=True)
    tag = tree.css_first("base[href]")
    base = (web_url(_attribute(tag, "href"), url) if tag else None) or url
    links, manifest = [], None
    for tag in tree.css("link[rel][href]"):
        relations = set(_attribute(tag, "rel").lower().split())
        target = _target(_attribute(tag, "href"), base)
        if target is None or "mask" in tag.attributes or "mask-icon" in relations:
            continue
        if "manifest" in relations:
            manifest = manifest or target
        elif relations & {"icon", "apple-touch-icon", "apple-touch-icon-precomposed"}:
            kind = Kind.TAB if "icon" in relations else Kind.TOUCH
            kind = Kind.DARK_MODE if "dark" in _attribute(tag, "media").lower() else kind
            links.append(Link(target, kind, _side(_attribute(tag, "sizes"), _attribute(tag, "type"))))
    return Page(links, manifest, _refresh(tree, base))


def read_manifest(data: bytes, url: URL) -> list[Link]:
    try:
        entries = list(json.loads(data)["icons"])
    except (ValueError, KeyError, TypeError, RecursionError):
        return []
    return [
        Link(target, Kind.MANIFEST, _side(str(entry.get("sizes")), str(entry.get("type"))))
        for entry in entries
        if isinstance(entry, dict)
        and isinstance(entry.get("src"), str)
        and {"any", "maskable"} & set(str(entry.get("purpose") or "any").lower().split())
        and (target := _target(entry["src"], url))
    ]


def _attribute(tag: LexborNode, name: str) -> str:
    return (tag.attributes.get(name) or "").strip()


def _target(href: str, base: URL) -> URL | str | None:
    if href[:5].lower() == "data:":
        return href
    return web_url(href, base) if href else None


def _side(sizes: str, media_type: str) -> int:
    if "svg" in media_type:
        return _PREFERRED_SIDE
    return max(map(int, re.findall(r"(\d{1,5})x\d", sizes.lower())), default=0)


def _refresh(tree: LexborHTMLParser, base: URL) -> URL | None:
    # One inside <noscript> leads to a "turn JavaScript on" page, and a slow one to a timed logout.
    for tag in tree.css("meta[http-equiv=refresh i]:not(noscript meta)"):
        match = _REFRESH.match(_attribute(tag, "content"))
        if match and int(match[1]) <= _MAX_REFRESH_DELAY:
            return web_url(match[2], base)
    return None
