"""Keeping a test from any model but through the proxy, as with a client that was made before the test began."""

import contextlib
import functools
import gc
import ipaddress
import os
import socket
import sys
from collections.abc import Iterable
from typing import Any, ClassVar
from urllib.parse import urlsplit

# A child process or a library's native code can't be watched, so it is given a proxy at which nothing listens.
DEAD_END = "http://127.0.0.1:9"
PROXIES = [spell(f"{scheme}_proxy") for scheme in ("http", "https", "all") for spell in (str.lower, str.upper)]
UPSTREAMS = ["OPENAI_BASE_URL", "OPENAI_API_BASE", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE"]
WEB_PORTS = (80, 443)
LOOPBACK = "127.0.0.1,localhost,::1"


class Offline:
    """While one is `current`, this process connects only to loopback, and not to a model's server or a proxy there."""

    current: "Offline | None" = None
    earlier_ports: ClassVar[set[int | None]] = set()
    """Those of the proxies that have closed, which a client of an earlier test still has."""

    def __init__(self, allowed: Iterable[str]) -> None:
        addresses = (os.environ.get(name, "") for name in UPSTREAMS + PROXIES)
        self.closed_ports = {urlsplit(address).port for address in [*addresses, DEAD_END] if "://" in address}
        self.allowed = set(allowed)
        self.refused: list[str] = []
        self.variables = dict.fromkeys(PROXIES, DEAD_END)
        self.variables |= dict.fromkeys(["no_proxy", "NO_PROXY"], ",".join([LOOPBACK, *sorted(self.allowed)]))
        _install()

    def begin(self, proxy: str) -> None:
        """An HTTP client may keep a connection open, and would never connect again. So each such connection is cut."""
        self.closed_ports = (self.closed_ports | self.earlier_ports) - {urlsplit(proxy).port}
        self.earlier_ports.add(urlsplit(proxy).port)
        for found in gc.get_objects():
            if issubclass(type(found), socket.socket) and found.family in (socket.AF_INET, socket.AF_INET6):
                with contextlib.suppress(OSError):
                    host, port = found.getpeername()[:2]
                    if port in self.closed_ports or (port in WEB_PORTS and not _is_loopback(host)):
                        socket.socket.shutdown(found, socket.SHUT_RDWR)
        Offline.current = self

    def check(self, host: Any, port: Any, is_lookup: bool) -> None:
        name = host.decode() if isinstance(host, bytes) else str(host or "localhost")
        if _is_loopback(name):
            if is_lookup or port not in self.closed_ports:
                return
        # A connection names only the address that an allowed lookup has found.
        elif name in self.allowed or (self.allowed and not is_lookup):
            return
        self.refused.append(f"{name}:{port}")
        raise ConnectionRefusedError(f"a test that is marked `sealrun` may not connect to {name}:{port}")


def _is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified


@functools.cache
def _install() -> None:
    def watch(event: str, arguments: tuple[Any, ...]) -> None:
        if Offline.current and event == "socket.getaddrinfo":
            Offline.current.check(arguments[0], arguments[1], is_lookup=True)
        elif Offline.current and event == "socket.connect" and isinstance(arguments[1], tuple):
            Offline.current.check(arguments[1][0], arguments[1][1], is_lookup=False)

    sys.addaudithook(watch)
