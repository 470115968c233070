"""Which addresses may be contacted: public ones, and private ones that the user listed."""

import asyncio
import ipaddress
import re
import socket
from collections.abc import Iterable
from urllib.request import getproxies, proxy_bypass

from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from toprank.designs.collect.journal import FetchError, Status

_WEB_PORTS = (80, 443)
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


def web_url(text: str, base: URL | None = None) -> URL | None:
    """The http(s) address that `text` names, without credentials or fragment; None if it names none."""
    try:
        url = URL(re.sub(r"[\t\r\n]", "", text.strip()).replace("\\", "/"))
        url = base.join(url) if base else url
        if url.scheme in ("http", "https") and url.host and url.port and not re.search(r"[\s,;<>]", url.host):
            return url.with_user(None).with_fragment(None).with_path(url.raw_path, encoded=True, keep_query=True)
    except (ValueError, IndexError):
        pass
    return None


def site_urls(website: str) -> list[URL]:
    """What to try for a website as people type it: both schemes where none is given."""
    has_scheme = "://" in website
    spellings = [website] if has_scheme else [f"{scheme}://{website.lstrip('/')}" for scheme in ("https", "http")]
    urls = [url for url in map(web_url, spellings) if url]
    is_address = has_scheme or re.match(r"/*([^/@]*\.[^/@]+|[^/@]+:\d+|localhost)(/|$)", website)
    return urls if is_address else []


def bare_address(url: str) -> str:
    """Without the scheme, "www." and a final slash, which do not tell sites apart."""
    return re.sub(r"^\w+://(www\.)?|/$", "", url)


def is_public(address: str) -> bool:
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):
        inner = ipaddress.IPv4Address(ip.packed[-4:]) if ip in _NAT64 else ip.ipv4_mapped or ip.sixtofour
        if not inner and ip.is_site_local:
            return False
        ip = inner or ip
    return ip.is_global and not ip.is_multicast and not ip.is_reserved


class AddressGuard(AbstractResolver):
    """Checks each address, and is the connections' resolver too: a name cannot change between check and use."""

    def __init__(self, listed: Iterable[URL]) -> None:
        self._listed = {
            (url.raw_host, port) for url in listed for port in (_WEB_PORTS if url.port in _WEB_PORTS else [url.port])
        }
        self._addresses: dict[str, list[str]] = {}
        self._proxies = getproxies()

    async def admit(self, url: URL) -> str | None:
        """Raise unless `url` may be contacted. Return the proxy to go through, if any."""
        host = str(url.raw_host)
        proxy = self._proxies.get(url.scheme)
        if proxy and proxy_bypass(host):
            proxy = None
        try:
            addresses = await self._lookup(host)
        except (OSError, UnicodeError) as error:
            if not proxy:
                raise FetchError(Status.UNREACHABLE, f"no address found for {url.host}") from error
            if (host, url.port) in self._listed:
                return proxy
            # The proxy may know the name, and it may be a private one.
            reason = f"{url.origin()} has no address here, so it may be private; list it with --allow if it is safe"
            raise FetchError(Status.BLOCKED, reason) from error
        if all(map(is_public, addresses)):
            return proxy
        if (host, url.port) not in self._listed:
            raise FetchError(Status.BLOCKED, f"{url.origin()} is a private address that you did not list")
        return None

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        return [
            ResolveResult(
                hostname=host,
                host=address,
                port=port,
                family=socket.AF_INET6 if ":" in address else socket.AF_INET,
                proto=0,
                flags=socket.AI_NUMERICHOST,
            )
            for address in await self._lookup(host)
        ]

    async def close(self) -> None:
        """Nothing is held open."""

    async def _lookup(self, host: str) -> list[str]:
        if host not in self._addresses:
            found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
            self._addresses.setdefault(host, [str(entry[4][0]) for entry in found])
        return self._addresses[host]
