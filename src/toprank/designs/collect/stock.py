"""Stock icons: one design on the sites of several unrelated owners, such as a shop platform's or a host's default."""

import ipaddress
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from publicsuffixlist import PublicSuffixList
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from yarl import URL

from toprank.designs.collect.addresses import bare_address
from toprank.designs.collect.companies import distinctive_words
from toprank.designs.duplicates import duplicate_groups, fingerprints
from toprank.designs.images import make_icon

MIN_OWNERS = 3
"""Two owners with one icon are usually a parent and its subsidiary."""


def fingerprint(picture: Image.Image) -> NDArray[np.uint8]:
    return np.asarray(fingerprints(make_icon(picture).pixels[None])[0])


def owner_keys(pages: Iterable[URL], names: Iterable[str]) -> set[str]:
    """Sites that share a key have one owner: they lead to one page, or have one brand in their name or domain."""
    brands = {words[0] for words in map(distinctive_words, names) if words}
    keys = set(brands)
    for page in pages:
        keys.add(bare_address(str(page)))
        try:
            keys.add(f"{ipaddress.ip_address(str(page.host))}:{page.port}")
        except ValueError:
            domain = (_suffixes().privatesuffix(str(page.host)) or str(page.host)).split(".")[0]
            # A domain unlike the company's name may be a platform's, with a page for each customer.
            if not brands or any(brand in domain for brand in brands):
                keys.add(domain)
    return keys


def stock_icons(prints: Mapping[tuple[str, str], NDArray[np.uint8]], keys: Mapping[str, set[str]]) -> set[str]:
    """The files that hold a stock icon, from the fingerprint of each (site, file) and the owner keys of each site."""
    if not prints:
        return set()
    designs: dict[int, list[tuple[str, str]]] = defaultdict(list)
    for icon, group in zip(prints, duplicate_groups(np.stack(list(prints.values()))), strict=True):
        designs[group].append(icon)
    return {
        file
        for icons in designs.values()
        if len(icons) >= MIN_OWNERS and _count_owners([keys[site] for site, _ in icons]) >= MIN_OWNERS
        for _, file in icons
    }


def _count_owners(sites: list[set[str]]) -> int:
    first_with: dict[str, int] = {}
    pairs = [(site, first_with.setdefault(key, site)) for site, keys in enumerate(sites) for key in keys]
    links = coo_array((np.ones(len(pairs), bool), tuple(zip(*pairs, strict=True))), shape=(len(sites),) * 2)
    return int(connected_components(links, directed=False)[0])


@cache
def _suffixes() -> PublicSuffixList:
    """The copy inside the package. By it, a.myshopify.com and b.myshopify.com are different domains."""
    return PublicSuffixList()
