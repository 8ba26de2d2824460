"""Decides each connection. Nothing here touches the network."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, IPv6Network
from typing import Literal

from skill_mcp_server.core.destinations import Address, Destination, HostRule

_NAT64 = IPv6Network("64:ff9b::/96")
_IPV4_BITS = 0xFFFFFFFF


@dataclass(unsafe_hash=True)
class RefusedError(Exception):
    """Says that code may not connect to a destination."""

    destination: Destination
    cause: Literal["not granted", "private address", "own port"]
    address: Address | None = None
    """The private address that the name led to."""

    def rule_that_would_help(self) -> HostRule | None:
        """Returns what to ask the user for, if anything."""
        target = Destination(str(self.address), self.destination.port) if self.address else self.destination
        rule = target.narrowest_rule()
        return None if self.cause == "own port" or rule.is_link_local else rule

    def __str__(self) -> str:
        match self.cause:
            case "not granted":
                return f"{self.destination} has not been granted to this skill."
            case "private address":
                return f"{self.destination} leads to the private address {self.address}, which has not been granted."
            case "own port":
                return f"{self.destination} is a port of the server itself, which code never reaches."


@dataclass(frozen=True, kw_only=True)
class Access:
    """Holds what one run may connect to."""

    rules: tuple[HostRule, ...]
    everything: bool = False
    is_own_port: Callable[[Address, int], bool]

    def check_name(self, destination: Destination) -> None:
        """Raises `RefusedError` unless the destination is granted. Only then may its name be looked up."""
        address = IPv4Address("127.0.0.1") if destination.host == "localhost" else destination.address
        if address and self.is_own_port(address, destination.port):
            raise RefusedError(destination, "own port")
        if not self.covers(destination):
            raise RefusedError(destination, "not granted")

    def usable(self, destination: Destination, addresses: Sequence[Address]) -> list[Address]:
        """Returns those of a granted name's addresses that may be connected to, or raises `RefusedError`."""
        usable = []
        for address in map(_unwrapped, addresses):
            if self.is_own_port(address, destination.port):
                raise RefusedError(destination, "own port")
            if _is_public(address) or self._allows_private(address, destination):
                usable.append(address)
        if not usable:
            raise RefusedError(destination, "private address", _unwrapped(addresses[0]))
        return usable

    def covers(self, destination: Destination) -> bool:
        return self.everything or any(rule.covers(destination) for rule in self.rules)

    def _allows_private(self, address: Address, destination: Destination) -> bool:
        """Says whether the destination may lead to this private address. The address itself has to be granted."""
        return self.covers(Destination(str(address), destination.port))


class DownloadAccess(Access):
    """Lets a download reach any public address. A private one is reached only as a host that `rules` names."""

    def check_name(self, destination: Destination) -> None:
        if destination.address or destination.is_this_machine:
            self.usable(destination, [destination.address or IPv4Address("127.0.0.1")])

    def _allows_private(self, address: Address, destination: Destination) -> bool:
        # Whoever agrees to a name expects a site, perhaps their company's, but never their own computer.
        is_disguised = (address.is_loopback or address.is_unspecified) and not destination.is_this_machine
        return self.covers(destination) and not is_disguised and not address.is_link_local


def _unwrapped(address: Address) -> Address:
    if isinstance(address, IPv6Address) and address.ipv4_mapped:
        return address.ipv4_mapped
    return address


def _is_public(address: Address) -> bool:
    if isinstance(address, IPv6Address):
        # A gateway passes these on to the IPv4 address inside them.
        inner = IPv4Address(int(address) & _IPV4_BITS) if address in _NAT64 else address.sixtofour
        if inner:
            return _is_public(inner)
        if address.is_site_local or address.is_reserved:
            return False
    return address.is_global and not address.is_multicast
