"""Where the labelling server listens, and the links that reach it."""

import hmac
import os
import secrets
import socket
from contextlib import suppress
from pathlib import Path

import psutil  # type: ignore[import-untyped]

from toprank.html.serving import LOOPBACK as LOOPBACK
from toprank.io.files import user_cache

EVERY_INTERFACE = "0.0.0.0"
USUAL_PORT = 8765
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


def addresses(host: str) -> list[str]:
    """Those at which a server on `host` is reached, starting with the one for this machine's own browser."""
    if host != EVERY_INTERFACE:
        return [host]
    is_up = {name: facts.isup for name, facts in psutil.net_if_stats().items()}
    found = (each for name, entries in psutil.net_if_addrs().items() if is_up.get(name) for each in entries)
    return [LOOPBACK, *(each.address for each in found if each.family == socket.AF_INET and each.address != LOOPBACK)]
