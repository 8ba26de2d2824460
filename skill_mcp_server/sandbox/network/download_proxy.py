"""Keeps the server's own downloads of skills, by git or by HTTP, from being led to a private address."""

import socket
from contextlib import AbstractAsyncContextManager, ExitStack
from functools import cached_property, partial
from urllib.parse import urlsplit

from anyio.from_thread import start_blocking_portal

from skill_mcp_server.core.destinations import Destination, HostRule
from skill_mcp_server.core.service import Query, QueryError, Reply
from skill_mcp_server.sandbox.network.connection import Route, carry
from skill_mcp_server.sandbox.network.decision import DownloadAccess, RefusedError
from skill_mcp_server.sandbox.network.dialling import dial_out
from skill_mcp_server.sandbox.network.ports import accept_all, port_of


class DownloadProxy:
    """Serves one fetch, from a thread of its own. Only the host of `agreed_url` may be a private one."""

    def __init__(self, agreed_url: str) -> None:
        self.refused: list[Destination] = []
        self._access = DownloadAccess(rules=_rules_for(agreed_url), is_own_port=lambda address, port: False)
        self._resources = ExitStack()

    @cached_property
    def url(self) -> str:
        """Returns the proxy's address. It starts when this is first asked for."""
        listener = self._resources.enter_context(socket.create_server(("127.0.0.1", 0)))
        port = port_of(listener)
        portal = self._resources.enter_context(start_blocking_portal())
        serve = partial(carry, dial=self._dial, service=_no_service, port=port)
        self._resources.callback(portal.start_task_soon(accept_all, listener, serve).cancel)
        return f"http://127.0.0.1:{port}"

    def close(self) -> None:
        self._resources.close()

    async def _dial(self, destination: Destination, scheme: str) -> Route:
        try:
            return await dial_out(destination, scheme, self._access, may_use_proxy=True)
        except RefusedError:
            self.refused.append(destination)
            raise


def _rules_for(url: str) -> tuple[HostRule, ...]:
    if not url.lower().startswith(("http://", "https://")):
        return ()
    try:
        parts = urlsplit(url)
        default_port = 443 if parts.scheme == "https" else 80
        return (Destination.parse(parts.netloc.rpartition("@")[2], default_port=default_port).narrowest_rule(),)
    except ValueError:
        return ()


def _no_service(query: Query) -> AbstractAsyncContextManager[Reply]:
    raise QueryError(404, "This is only a proxy.")
