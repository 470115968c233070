"""The socket of a server for a page."""

import ipaddress
import socket

from toprank.errors import InputError

LOOPBACK = "127.0.0.1"


def listen(host: str, port: int | None, usual_port: int = 0) -> socket.socket:
    """With no `port`, the usual one, or any if that is taken."""
    try:
        ipaddress.IPv4Address(host)
    except ValueError as error:
        raise InputError(f"`host` takes an IPv4 address of this machine, such as 192.168.1.20. Got {host}.") from error
    try:
        listener = socket.create_server((host, usual_port if port is None else port))
    except OSError as error:
        if port is None:
            return listen(host, 0)
        if not port:
            raise InputError(f"Cannot listen on {host}: {error.strerror}. Give another `host`.") from error
        raise InputError(f"Cannot listen on port {port}: it is taken or not allowed. Give another `port`.") from error
    # Without this, each reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
