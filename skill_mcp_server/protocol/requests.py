"""Names what every handler of an MCP request is given."""

from collections.abc import Callable
from typing import Any

from mcp.server.context import ServerRequestContext

from skill_mcp_server.permissions.caller import Caller

Context = ServerRequestContext[Any]

CallerOf = Callable[[Context], Caller]
"""Says who made a request. Each transport has its own way to know."""

QuotaKeyOf = Callable[[Context], str | None]
"""Says whose limits a request counts against."""
