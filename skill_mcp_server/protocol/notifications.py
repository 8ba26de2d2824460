"""Tells clients of both generations that a list has changed: when it has, and only then."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any

from anyio.to_thread import run_sync
from mcp.server.context import ServerRequestContext
from mcp.server.subscriptions import (
    InMemorySubscriptionBus,
    ListenHandler,
    PromptsListChanged,
    ResourcesListChanged,
    ServerEvent,
    ToolsListChanged,
)

from skill_mcp_server.app import App
from skill_mcp_server.core.skill import Json, Skill
from skill_mcp_server.protocol import prompts, resources
from skill_mcp_server.toolbox import Offer


class Announcer:
    def __init__(self, app: App) -> None:
        self._app = app
        self._bus = InMemorySubscriptionBus()
        self.listen = ListenHandler(self._bus)
        """Serves 2026-07-28 clients, which subscribe."""
        self._announced = app.toolbox.offer()
        self._changed = asyncio.Event()
        app.on_change.append(self._changed.set)

    async def run(self) -> None:
        while True:
            await self._changed.wait()
            self._changed.clear()
            before, self._announced = self._announced, self._app.toolbox.offer()
            for event in await run_sync(self._events, before, self._announced):
                await self._bus.publish(event)

    async def attend(self, context: ServerRequestContext[Any], params: object) -> None:
        """Serves a handshake client, from its `initialized` notification until it disconnects."""
        senders = {
            ToolsListChanged: context.session.send_tool_list_changed,
            ResourcesListChanged: context.session.send_resource_list_changed,
            PromptsListChanged: context.session.send_prompt_list_changed,
        }
        pending: dict[Any, None] = {}
        woken = asyncio.Event()

        def note(event: ServerEvent) -> None:
            pending[type(event)] = None
            woken.set()

        unsubscribe = self._bus.subscribe(note)
        try:
            while await woken.wait():
                woken.clear()
                for kind in list(pending):
                    del pending[kind]
                    await senders[kind]()
        finally:
            unsubscribe()

    def _events(self, before: Offer, after: Offer) -> list[ServerEvent]:
        events: list[ServerEvent] = []
        if self._app.toolbox.definitions(before) != self._app.toolbox.definitions(after):
            events.append(ToolsListChanged())
        if _differ(before.snapshot.for_users, after.snapshot.for_users, prompts.definition):
            events.append(PromptsListChanged())
        if _differ(before.snapshot.skills, after.snapshot.skills, resources.definition):
            events.append(ResourcesListChanged())
        return events


def _differ(old: Mapping[str, Skill], new: Mapping[str, Skill], listed: Callable[[Skill], Json]) -> bool:
    edited = (skill for skill_id, skill in new.items() if skill.meta is not old[skill_id].meta)
    return old.keys() != new.keys() or any(listed(skill) != listed(old[skill.id]) for skill in edited)
