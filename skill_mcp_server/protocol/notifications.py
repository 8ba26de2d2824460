"""Tells clients that a list has changed: when it has, and only then."""

import asyncio
from collections.abc import Callable, Mapping
from weakref import WeakValueDictionary

import mcp_types as types
from anyio.to_thread import run_sync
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
from skill_mcp_server.protocol.requests import Context, QuotaKeyOf
from skill_mcp_server.toolbox import ToolListInputs


class Announcer:
    """Compares the lists after each change. A notification names no skill, so every caller gets the same."""

    def __init__(self, app: App, *, quota_key_of: QuotaKeyOf) -> None:
        self._app = app
        self._bus = InMemorySubscriptionBus()
        self._quota_key_of = quota_key_of
        self._listeners: WeakValueDictionary[str | None, ListenHandler] = WeakValueDictionary()
        self._announced = app.toolbox.inputs(app.catalog.snapshot)
        self._changed = asyncio.Event()
        app.on_change.add(self._changed.set)

    async def run(self) -> None:
        while True:
            await self._changed.wait()
            self._changed.clear()
            before = self._announced
            self._announced = self._app.toolbox.inputs(self._app.catalog.snapshot)
            for event in await run_sync(self._events, before, self._announced):
                await self._bus.publish(event)

    async def listen(
        self, context: Context, params: types.SubscriptionsListenRequestParams
    ) -> types.SubscriptionsListenResult:
        """Serves a client of protocol 2026-07-28, which subscribes."""
        # A handler limits the number of its streams, so each caller has their own for as long as they listen.
        handler = self._listeners.setdefault(self._quota_key_of(context), ListenHandler(self._bus))
        return await handler(context, params)

    async def attend(self, context: Context, params: object) -> None:
        """Serves an older client, from its `initialized` notification until it disconnects."""
        senders = {
            ToolsListChanged: context.session.send_tool_list_changed,
            ResourcesListChanged: context.session.send_resource_list_changed,
            PromptsListChanged: context.session.send_prompt_list_changed,
        }
        # A slow client gets each kind once, however often it has changed meanwhile.
        pending: list[type[ServerEvent]] = []
        has_pending = asyncio.Event()

        def note(event: ServerEvent) -> None:
            if type(event) not in pending:
                pending.append(type(event))
            has_pending.set()

        unsubscribe = self._bus.subscribe(note)
        try:
            while True:
                await has_pending.wait()
                has_pending.clear()
                while pending:
                    send = senders[pending.pop(0)]
                    await send()
        finally:
            unsubscribe()

    def _events(self, before: ToolListInputs, after: ToolListInputs) -> list[ServerEvent]:
        events: list[ServerEvent] = []
        if self._app.toolbox.definitions(before) != self._app.toolbox.definitions(after):
            events.append(ToolsListChanged())
        if _lists_differ(before.snapshot.for_users, after.snapshot.for_users, prompts.definition):
            events.append(PromptsListChanged())
        if _lists_differ(before.snapshot.skills, after.snapshot.skills, resources.definition):
            events.append(ResourcesListChanged())
        return events


def _lists_differ(old: Mapping[str, Skill], new: Mapping[str, Skill], describe: Callable[[Skill], Json]) -> bool:
    if old.keys() != new.keys():
        return True
    for skill_id, skill in new.items():
        was_read_again = skill.meta is not old[skill_id].meta
        if was_read_again and describe(skill) != describe(old[skill_id]):
            return True
    return False
