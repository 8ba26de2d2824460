"""Keeps a connection to each upstream server, and gives their tools names that never collide."""

import json
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import anyio
from anyio.abc import TaskGroup

from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.files import write_atomically
from skill_mcp_server.core.machine import search_path
from skill_mcp_server.core.names import UPSTREAM_PREFIX, digest, fitted
from skill_mcp_server.core.skill import Json
from skill_mcp_server.upstream.entries import Entry, read_entries

if TYPE_CHECKING:
    from skill_mcp_server.upstream.connection import Connection

_SETTLE_SECONDS = 30
# The cache holds tools as they were after their repair, so a change to the repairs needs a new version.
_CACHE_VERSION = "v2"
# Tells a server that one of its ancestors already follows this upstream file, which would otherwise recurse for ever.
_ANCESTORS_VARIABLE = "SKILL_MCP_STARTED_BY"
# A long tool name is cut, but never within this many characters.
_UNCUT_NAME_CHARS = 40


class UpstreamTool(NamedTuple):
    """Describes one tool of another server."""

    name: str
    """Its name here, which is mcp_<server>_<tool>."""
    server: str
    bare_name: str
    """Its name on its own server."""
    description: str
    schema: Json
    annotations: Json


class Gateway:
    """Knows the upstreams and their tools. It connects to them when they are first needed, or on `start`."""

    def __init__(
        self, settings: Settings, *, catalog_key: str, tasks: TaskGroup, on_change: Callable[[], None]
    ) -> None:
        """`on_change` is called on the event loop whenever `tools` has changed."""
        file = None if settings.read_only else settings.upstream
        identities_by_file = json.loads(os.environ.get(_ANCESTORS_VARIABLE) or "{}")
        self.identity: str = identities_by_file.get(str(file)) or f"Skill library {catalog_key}"
        """What this server says that it is. An upstream that says the same is itself."""

        self._entries: list[Entry] = []
        if file and str(file) not in identities_by_file:
            self._entries = read_entries(file, os.environ)
        self._filters = {entry.name: entry.tool_filter for entry in self._entries}
        self._ancestors = json.dumps(identities_by_file | {str(file): self.identity})
        self._tasks = tasks
        self._on_change = on_change
        self._cache = settings.cache_dir / "upstreams" / _CACHE_VERSION
        self._connections: dict[str, Connection] = {}
        self._untried: set[str] = set()
        self._first_attempts_deadline = 0.0

        # Some hosts list tools only once, before any upstream has connected.
        self._definitions = {
            entry.name: _remembered_definitions(self._cache / entry.key) for entry in self._entries if not entry.fault
        }
        self.tools = self._tools_by_name()
        """The tools by their full names. The dictionary is replaced, and never changed."""

    def start(self) -> None:
        if not self._entries or self._connections:
            return
        # The MCP SDK takes 0.6 s to import, and a command such as `search` needs it only if there are upstreams.
        from skill_mcp_server.upstream.connection import Connection  # noqa: PLC0415

        env = {"PATH": search_path(), _ANCESTORS_VARIABLE: self._ancestors}
        for entry in self._entries:
            connection = Connection(entry, env=env, identity=self.identity, on_tools=partial(self._update, entry))
            self._connections[entry.name] = connection
            self._tasks.start_soon(connection.run)
        self._untried = set(self._connections)
        self._first_attempts_deadline = anyio.current_time() + _SETTLE_SECONDS

    async def settled(self, seconds: float = _SETTLE_SECONDS) -> None:
        """Waits for each upstream's first attempt, so that no answer depends on which one is quicker."""
        self.start()
        if not self._untried:
            return
        with anyio.CancelScope(deadline=min(self._first_attempts_deadline, anyio.current_time() + seconds)):
            for name in list(self._untried):
                await self._connections[name].attempted.wait()
                self._untried.discard(name)

    async def connection(self, server: str) -> "Connection":
        """Returns the connection to `server`, once any attempt to connect that is under way has ended."""
        self.start()
        with anyio.move_on_after(_SETTLE_SECONDS):
            await self._connections[server].attempted.wait()
        return self._connections[server]

    def server_of(self, name: str) -> str | None:
        """Returns the upstream that a tool of this full name would belong to."""
        for entry in self._entries:
            prefix = f"{UPSTREAM_PREFIX}{entry.name}_"
            if name.startswith(prefix[:_UNCUT_NAME_CHARS]):
                return entry.name
        return None

    def failures(self) -> dict[str, str]:
        """Returns, for each upstream that is not connected, why it is not."""
        return {name: each.failure for name, each in self._connections.items() if each.failure and not each.is_itself}

    def _update(self, entry: Entry, definitions: list[Json]) -> None:
        if self._definitions.get(entry.name) == definitions:
            return
        self._definitions[entry.name] = definitions
        self.tools = self._tools_by_name()
        with suppress(OSError):
            write_atomically(self._cache / entry.key, json.dumps(definitions).encode(), durable=False)
        self._on_change()

    def _tools_by_name(self) -> dict[str, UpstreamTool]:
        tools = []
        for server, definitions in self._definitions.items():
            for definition in definitions:
                # Every list, search and call starts from these tools, so one that is left out here exists nowhere.
                if self._filters[server].allows(definition["name"]):
                    tools.append(_tool(server, definition))
        return {tool.name: tool for tool in sorted(tools, key=lambda tool: tool.name)}


async def try_upstream(entry: Entry, *, env: Mapping[str, str]) -> list[Json]:
    """Connects once, and returns the tools that the entry allows, or raises an error that says why it cannot."""
    from skill_mcp_server.upstream.connection import tools_of  # noqa: PLC0415 (as in `Gateway.start`)

    return [tool for tool in await tools_of(entry, env=env) if entry.tool_filter.allows(tool["name"])]


def _tool(server: str, definition: Json) -> UpstreamTool:
    bare_name = definition["name"]
    safe_name = re.sub(r"[^A-Za-z0-9_-]", "_", bare_name)
    if safe_name != bare_name:
        # Otherwise `a.b` and `a/b` would get one name.
        safe_name += f"-{digest(bare_name, length=4)}"
    return UpstreamTool(
        name=fitted(f"{UPSTREAM_PREFIX}{server}_{safe_name}"),
        server=server,
        bare_name=bare_name,
        description=definition.get("description") or bare_name,
        schema=definition["inputSchema"],
        annotations=definition.get("annotations", {}),
    )


def _remembered_definitions(file: Path) -> list[Json]:
    try:
        return list(json.loads(file.read_bytes()))
    except (OSError, ValueError):
        return []
