"""Finds the operator's own proxy, such as a company's, and opens tunnels through it."""

import base64
from typing import NamedTuple
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import anyio
import h11
from anyio.abc import ByteStream

from skill_mcp_server.core.destinations import Destination
from skill_mcp_server.sandbox.network.peer import Peer

_DEFAULT_PORTS = {"http": 80, "https": 443}


class OperatorProxy(NamedTuple):
    """Is a proxy from the server's variables or the system's settings. Its login never reaches a skill's code."""

    url: str

    @property
    def headers(self) -> list[tuple[bytes, bytes]]:
        parts = urlsplit(self.url)
        if parts.username is None:
            return []
        login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        return [(b"Proxy-Authorization", b"Basic " + base64.b64encode(login.encode()))]

    async def connect(self) -> ByteStream:
        parts = urlsplit(self.url)
        if parts.scheme not in _DEFAULT_PORTS or not parts.hostname:
            raise OSError("the server's own proxy is not an http:// or https:// one")
        port = parts.port or _DEFAULT_PORTS[parts.scheme]
        if parts.scheme == "https":
            return await anyio.connect_tcp(parts.hostname, port, tls=True, tls_standard_compatible=False)
        return await anyio.connect_tcp(parts.hostname, port)

    async def open_tunnel(self, stream: ByteStream, destination: Destination) -> bytes:
        """Has the proxy connect `stream` to the destination. Returns what the destination has already sent."""
        proxy = Peer(stream, h11.CLIENT)
        target = str(destination).encode()
        await proxy.send(h11.Request(method=b"CONNECT", target=target, headers=[(b"Host", target), *self.headers]))
        await proxy.send(h11.EndOfMessage())
        response = await proxy.receive()
        if not isinstance(response, h11.Response) or response.status_code // 100 != 2:
            raise OSError(f"the server's own proxy answered {getattr(response, 'status_code', 'nothing')}")
        return proxy.unread


def has_operator_proxy() -> bool:
    return bool(getproxies().keys() & {"http", "https", "all"})


def operator_proxy_for(destination: Destination, *, scheme: str) -> OperatorProxy | None:
    """Returns the proxy that other programs on this machine would use. It may block, so call it in a thread."""
    proxies = getproxies()
    url = proxies.get(scheme) or proxies.get("all")
    if not url or destination.is_this_machine or proxy_bypass(str(destination)):
        return None
    return OperatorProxy(url if "://" in url else f"http://{url}")
