"""Remote addresses, and the names under which they are shown and stored. Only `full_address` gives a secret back."""

import hashlib
import os
import re
from pathlib import Path
from typing import Any, Self
from urllib.parse import parse_qsl, quote, unquote

from toprank.io.files import user_cache, write_bytes

_URL = re.compile(r"(\b[a-z][a-z0-9+]*://)(?:[^/?\s]*@)?([^?\s]*)(?:\?\S*)?", re.IGNORECASE)
_GDAL_OPTIONS = re.compile(r"/vsi\w+\?(.*)")
_SIGNATURE = re.compile(
    r"x-(amz|goog)-.*|awsaccesskeyid|googleaccessid|signature|expires|policy|key-pair-id|sig|s[etpvr]|spr|sk\w{1,3}"
    r"|\w*token|api_?key",
    re.IGNORECASE,
)
_VERSION = re.compile(r"#((?:gdal-)?[0-9a-f]{16})$")
_GDAL_HEADERS = {"cookie": "Cookie", "useragent": "User-Agent", "referer": "Referer"}
_GDAL_LOGIN = re.compile(r"GDAL_HTTP_(HEADER|BEARER|USERPWD|COOKIE|AUTH|PROXY|SSLCERT|UNSAFESSL)")


class Address(str):
    """Text that is safe to print, store and hash, which takes the full address along to workers."""

    full: str

    def __new__(cls, name: str, full: str) -> Self:
        address = super().__new__(cls, name)
        address.full = full
        return address

    def __reduce__(self) -> tuple[Any, ...]:
        return Address, (str(self), self.full)


def named(full: str, version: str) -> Address:
    """The name of one version of a remote file. Its secrets are kept in the user's cache, out of the RUN."""
    address = Address(f"{without_secrets(full)}#{version}", full)
    if without_secrets(full) != full:
        write_bytes(private_cache("addresses") / digest(address), full.encode())
    return address


def full_address(name: str) -> str:
    """What to open for a path, or for a name that `named` gave."""
    if isinstance(name, Address):
        return name.full
    if version_in(name) is None:
        return name
    kept = private_cache("addresses") / digest(name)
    return kept.read_text(encoding="utf-8") if kept.exists() else name.rpartition("#")[0]


def version_in(name: str) -> str | None:
    found = _VERSION.search(name)
    return found[1] if found and is_remote(name) else None


def without_secrets(text: str) -> str:
    """Text without the passwords, signatures, cookies and headers of its addresses, since a RUN gets forwarded."""

    def url_option(options: re.Match[str]) -> str:
        # A header's value may hold spaces, so the options run to the end of the line.
        return next((value for name, value in parse_qsl(options[1]) if name == "url"), "a remote file")

    text = re.sub(r"\w+%3A%2F%2F\S*", lambda url: unquote(url[0]), _GDAL_OPTIONS.sub(url_option, text), flags=re.I)
    # An address that stands alone may hold spaces.
    return _URL.sub(r"\1\2", re.sub(r"^((?:/vsi\S*?)?\w+://[^?]*)\?.*", r"\1", text))


def unsigned(url: str) -> str:
    """The address without the parameters that change when its signature is renewed."""
    base, _, query = url.partition("?")
    kept = [part for part in query.split("&") if not _SIGNATURE.fullmatch(part.partition("=")[0])]
    return f"{without_secrets(base)}?{'&'.join(kept)}"


def is_remote(address: str) -> bool:
    return "://" in address or address.startswith("/vsi")


def is_web(address: str) -> bool:
    return address.lower().startswith(("http://", "https://"))


def file_name(address: str) -> str:
    """The last part of a path or URL. For a layer of web tiles, its folder."""
    path = re.sub(r"[/\\]\d+[/\\]\{x\}.*", "", _VERSION.sub("", without_secrets(address)))
    return re.split(r"[/\\]", path.rstrip("/"))[-1]


def as_http(address: str) -> tuple[str, dict[str, str]] | None:
    """The URL and the headers that fetch an address, or None where only GDAL knows how."""
    headers = {}
    if address.startswith("/vsicurl?"):
        options = dict(parse_qsl(address.partition("?")[2]))
        address = options.pop("url", "")
        for name, value in options.items():
            if name not in _GDAL_HEADERS and not name.startswith("header."):
                return None
            headers[_GDAL_HEADERS.get(name) or name.removeprefix("header.")] = value
    elif address.startswith("s3://"):
        bucket, _, key = address.removeprefix("s3://").partition("/")
        if endpoint := os.environ.get("AWS_ENDPOINT_URL") or os.environ.get("AWS_S3_ENDPOINT"):
            scheme = "" if is_web(endpoint) else "http://" if os.environ.get("AWS_HTTPS") == "NO" else "https://"
            address = f"{scheme}{endpoint.rstrip('/')}/{bucket}/{quote(key)}"
        elif "." not in bucket:
            address = f"https://{bucket}.s3.amazonaws.com/{quote(key)}"
    address = address.removeprefix("/vsicurl/")
    return (address, headers) if is_web(address) else None


def gdal_has_login() -> bool:
    """Whether the user has told GDAL how to get past a server or a proxy."""
    return any(map(_GDAL_LOGIN.match, os.environ))


def private_cache(kind: str) -> Path:
    """A folder of the user's cache that others on the machine cannot read."""
    root = user_cache() / "remote"
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    return root / kind


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(tuple(map(str, parts))).encode()).hexdigest()[:32]
