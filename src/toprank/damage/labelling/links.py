"""Where the labelling server listens, and the links that reach it."""

import hmac
import ipaddress
import os
import secrets
import socket
from contextlib import suppress
from pathlib import Path

import psutil  # type: ignore[import-untyped]

from toprank.errors import InputError
from toprank.io.files import user_cache

LOOPBACK, EVERY_INTERFACE = "127.0.0.1", "0.0.0.0"
_USUAL_PORT = 8765
_KEY_BYTES = 32


def token_for(run: Path) -> str:
    """The same after a restart, so that open tabs carry on, and different for every folder.

    It comes from a key that only this user can read, and is never written into the RUN, which gets forwarded.
    """
    path, key = user_cache() / "labelling.key", secrets.token_bytes(_KEY_BYTES)
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(key)
    with suppress(OSError):
        key = path.read_bytes() or key
    return hmac.new(key, os.fsencode(run.resolve()), "sha256").hexdigest()[:24]


def listen(host: str, port: int | None) -> socket.socket:
    try:
        ipaddress.IPv4Address(host)
    except ValueError as error:
        raise InputError(f"`host` takes an IPv4 address of this machine, such as 192.168.1.20. Got {host}.") from error
    try:
        listener = socket.create_server((host, _USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return listen(host, 0)
        if not port:
            raise InputError(f"Cannot listen on {host}: {error.strerror}. Give another `host`.") from error
        raise InputError(f"Cannot listen on port {port}: it is taken or not allowed. Give another `port`.") from error
    # Without this, each reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def addresses(host: str) -> list[str]:
    """Those at which a server on `host` is reached, starting with the one for this machine's own browser."""
    if host != EVERY_INTERFACE:
        return [host]
    is_up = {name: facts.isup for name, facts in psutil.net_if_stats().items()}
    found = (each for name, entries in psutil.net_if_addrs().items() if is_up.get(name) for each in entries)
    return [LOOPBACK, *(each.address for each in found if each.family == socket.AF_INET and each.address != LOOPBACK)]
