"""Reads and compares the places on a network that code may ask for, or be granted."""

import re
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import NamedTuple, Self

from skill_mcp_server.core.text import quote

Address = IPv4Address | IPv6Address

_HOST_AND_PORT = re.compile(r"(?:\[(?P<ipv6>[0-9a-fA-F:.]+)\]|(?P<name>[^:/@\[\]\s]+))(?::(?P<port>[0-9]{1,5}))?")
_NAME = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")
_URL = re.compile(r"https?://([^/?#]*).*", re.IGNORECASE)
_LONGEST_NAME = 253
HIGHEST_PORT = 65535
_WEB_PORTS = (80, 443)
_LOCALHOST = ("localhost", "127.0.0.1", "::1")


class Destination(NamedTuple):
    """Is where code wants to connect. The host is a name in lower-case ASCII, or an address."""

    host: str
    port: int

    @classmethod
    def parse(cls, text: str, *, default_port: int) -> Self:
        host, port = _split(text)
        return cls(_normalised(host), port or default_port)

    @property
    def address(self) -> Address | None:
        try:
            return ip_address(self.host)
        except ValueError:
            return None

    @property
    def is_this_machine(self) -> bool:
        address = self.address
        if address is None:
            return self.host == "localhost"
        return address.is_loopback or address.is_unspecified

    def narrowest_rule(self) -> "HostRule":
        """Returns the rule to ask for. A site that is reached by HTTP usually redirects to HTTPS, so it gets both."""
        is_a_site = self.port in _WEB_PORTS and self.address is None and not self.is_this_machine
        return HostRule(self.host, None if is_a_site else self.port)

    def __str__(self) -> str:
        return str(HostRule(self.host, self.port))


class HostRule(NamedTuple):
    """Is a granted `name` or `*.name`, with one port or any."""

    host: str
    port: int | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises `ValueError` with a sentence that says what is expected. A pasted URL stands for its host."""
        url = _URL.fullmatch(text.strip())
        try:
            host, port = _split(url[1] if url else text.strip())
            wildcard = "*." if host.startswith("*.") else ""
            return cls(wildcard + _normalised(host.removeprefix(wildcard)), port)
        except ValueError:
            raise ValueError(f"{quote(text)} is not a host. Write name, *.name, or either with :port") from None

    @property
    def is_link_local(self) -> bool:
        """Clouds serve their keys at such an address, so nobody is ever asked to grant one."""
        address = Destination(self.host, 0).address
        return address is not None and address.is_link_local

    def covers(self, other: "Destination | HostRule") -> bool:
        if self.port not in (None, other.port):
            return False
        if self.host.startswith("*."):
            is_an_address = Destination(other.host, 0).address is not None
            return other.host.endswith(self.host.removeprefix("*")) and not is_an_address
        if "localhost" in (self.host, other.host):
            return self.host in _LOCALHOST and other.host in _LOCALHOST
        return self.host == other.host

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port}" if self.port else host


def shared_rules(first: tuple[HostRule, ...], second: tuple[HostRule, ...]) -> tuple[HostRule, ...]:
    """Returns the rules for what both sets allow."""
    shared = []
    for one in first:
        for other in second:
            for host in (one.host, other.host):
                candidate = HostRule(host, one.port or other.port)
                if one.covers(candidate) and other.covers(candidate):
                    shared.append(candidate)
    return tuple(dict.fromkeys(shared))


def _split(text: str) -> tuple[str, int | None]:
    match = _HOST_AND_PORT.fullmatch(text)
    if match is None:
        raise ValueError(text)
    port = int(match["port"]) if match["port"] else None
    if port is not None and not 0 < port <= HIGHEST_PORT:
        raise ValueError(text)
    return match["ipv6"] or match["name"], port


def _normalised(host: str) -> str:
    if ":" in host:
        address = IPv6Address(host)
        return str(address.ipv4_mapped or address)
    name = host.removesuffix(".").encode("idna").decode().lower()
    if len(name) > _LONGEST_NAME or not _NAME.fullmatch(name):
        raise ValueError(host)
    return name
