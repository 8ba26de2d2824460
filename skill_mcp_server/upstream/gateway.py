"""All upstream servers, and their tools under names that never collide."""

import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import anyio
from anyio.abc import TaskGroup

from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.files import write_atomically
from skill_mcp_server.core.names import UPSTREAM_PREFIX, digest, fitted
from skill_mcp_server.core.skill import Json
from skill_mcp_server.upstream.entries import Entry, read_entries

if TYPE_CHECKING:
    from skill_mcp_server.upstream.connection import Connection

_SETTLE_SECONDS = 30
# Tells a server that one of its ancestors already follows this upstream file, which would otherwise recurse for ever.
_ANCESTORS = "SKILL_MCP_STARTED_BY"


class UpstreamTool(NamedTuple):
    name: str
    server: str
    bare_name: str
    description: str
    schema: Json
    annotations: Json


class Gateway:
    def __init__(self, settings: Settings, *, catalog_key: str, path: str) -> None:
        ancestors = json.loads(os.environ.get(_ANCESTORS) or "{}")
        file = None if settings.read_only else settings.upstream
        self.identity: str = ancestors.get(str(file)) or f"Skill library {catalog_key}"
        """What this server says that it is. An upstream that says the same is itself."""
        self.entries = read_entries(file, os.environ) if file and str(file) not in ancestors else []
        self.connections: dict[str, Connection] = {}
        self.on_change: Callable[[], None] = lambda: None
        self._env = {"PATH": path, _ANCESTORS: json.dumps(ancestors | {str(file): self.identity})}
        self._cache = settings.cache_dir / "upstreams"
        # Some hosts list tools only once, before any upstream has connected.
        self._lists = {entry.name: _remembered(self._cache / entry.key) for entry in self.entries if not entry.fault}
        self.tools = self._named()
        """By full name. Replaced, never changed."""

    def attach(self, tasks: TaskGroup) -> None:
        self._tasks = tasks

    def start(self) -> None:
        if not self.entries or self.connections:
            return
        from skill_mcp_server.upstream.connection import Connection

        for entry in self.entries:
            on_tools = partial(self._update, entry)
            self.connections[entry.name] = Connection(entry, env=self._env, identity=self.identity, on_tools=on_tools)
            self._tasks.start_soon(self.connections[entry.name].run)
        self._first_deadline = anyio.current_time() + _SETTLE_SECONDS
        self._untried = set(self.connections)

    async def settled(self, seconds: float = _SETTLE_SECONDS) -> None:
        """Waits for each upstream's first attempt, so that no answer depends on which one is quicker."""
        self.start()
        if self.connections and self._untried:
            with anyio.CancelScope(deadline=min(self._first_deadline, anyio.current_time() + seconds)):
                for name in list(self._untried):
                    await self.connections[name].attempted.wait()
                    self._untried.discard(name)

    async def connection(self, server: str) -> "Connection":
        """After any attempt to connect that is under way."""
        self.start()
        with anyio.move_on_after(_SETTLE_SECONDS):
            await self.connections[server].attempted.wait()
        return self.connections[server]

    def server_of(self, name: str) -> str | None:
        return next(
            (entry.name for entry in self.entries if name.startswith(f"{UPSTREAM_PREFIX}{entry.name}_"[:40])), None
        )

    def failures(self) -> dict[str, str]:
        return {name: each.failure for name, each in self.connections.items() if each.failure and not each.is_itself}

    def _update(self, entry: Entry, tools: list[Json]) -> None:
        if self._lists.get(entry.name) != tools:
            self._lists[entry.name] = tools
            self.tools = self._named()
            with suppress(OSError):
                write_atomically(self._cache / entry.key, json.dumps(tools).encode(), durable=False)
            self.on_change()

    def _named(self) -> dict[str, UpstreamTool]:
        tools = (_tool(server, listed) for server, each in self._lists.items() for listed in each)
        return {tool.name: tool for tool in sorted(tools, key=lambda tool: tool.name)}


def _tool(server: str, listed: Json) -> UpstreamTool:
    bare = listed["name"]
    safe = re.sub(r"[^A-Za-z0-9_-]", "_", bare)
    name = fitted(f"{UPSTREAM_PREFIX}{server}_{safe}{'' if safe == bare else f'-{digest(bare, length=4)}'}")
    schema = {**listed["inputSchema"], "type": "object"}
    return UpstreamTool(name, server, bare, listed.get("description") or bare, schema, listed.get("annotations", {}))


def _remembered(file: Path) -> list[Json]:
    with suppress(OSError, ValueError):
        return list(json.loads(file.read_bytes()))
    return []
