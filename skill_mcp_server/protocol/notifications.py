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
from skill_mcp_server.catalog.snapshot import Snapshot
from skill_mcp_server.core.skill import Json, Skill
from skill_mcp_server.permissions.caller import Caller
from skill_mcp_server.protocol import prompts, resources
from skill_mcp_server.protocol.requests import CallerOf, Context, QuotaKeyOf
from skill_mcp_server.toolbox import ToolListInputs


class _Audience:
    """Is the clients of callers who are alike, and so have the same lists."""

    def __init__(self, caller: Caller, announced: ToolListInputs) -> None:
        self.caller = caller
        self.announced = announced
        self.bus = InMemorySubscriptionBus()
        self.listeners: WeakValueDictionary[str | None, ListenHandler] = WeakValueDictionary()


class Announcer:
    """Compares each caller's lists after a change, so that nobody hears of a skill that they do not have."""

    def __init__(self, app: App, *, caller_of: CallerOf, quota_key_of: QuotaKeyOf) -> None:
        self._app = app
        self._caller_of = caller_of
        self._quota_key_of = quota_key_of
        self._audiences: WeakValueDictionary[frozenset[str], _Audience] = WeakValueDictionary()
        self._changed = asyncio.Event()
        app.on_change.add(self._changed.set)

    async def run(self) -> None:
        while True:
            await self._changed.wait()
            self._changed.clear()
            await self._announce()

    async def _announce(self) -> None:
        # Many callers share a view, and the first tuple keeps the ids in the key from being used again.
        known: dict[object, tuple[ToolListInputs, list[ServerEvent]]] = {}
        for audience in list(self._audiences.values()):
            before, after = audience.announced, self._inputs_for(audience.caller)
            audience.announced = after
            key = (id(before.snapshot), id(after.snapshot), *before.upstream, before[2:], after[2:])
            if key not in known:
                known[key] = before, await run_sync(self._events, before, after)
            for event in known[key][1]:
                await audience.bus.publish(event)

    def _inputs_for(self, caller: Caller) -> ToolListInputs:
        return self._app.toolbox.inputs(self._app.skills_for(caller))

    def _audience_of(self, context: Context) -> _Audience:
        """It lasts as long as one of its clients is being served."""
        caller = self._caller_of(context)
        audience = self._audiences.get(caller.known_as)
        return audience or self._audiences.setdefault(caller.known_as, _Audience(caller, self._inputs_for(caller)))

    async def listen(
        self, context: Context, params: types.SubscriptionsListenRequestParams
    ) -> types.SubscriptionsListenResult:
        """Serves a client of protocol 2026-07-28, which subscribes."""
        audience = self._audience_of(context)
        # A handler limits the number of its streams, so each caller has their own for as long as they listen.
        handler = audience.listeners.setdefault(self._quota_key_of(context), ListenHandler(audience.bus))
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

        audience = self._audience_of(context)
        unsubscribe = audience.bus.subscribe(note)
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
        if before[1:] == after[1:] and _outline(before.snapshot) == _outline(after.snapshot):
            return events  # Most edits are to a skill's text, which no list shows.
        if self._app.toolbox.definitions(before) != self._app.toolbox.definitions(after):
            events.append(ToolsListChanged())
        if _lists_differ(before.snapshot.for_users, after.snapshot.for_users, prompts.definition):
            events.append(PromptsListChanged())
        if _lists_differ(before.snapshot.skills, after.snapshot.skills, resources.definition):
            events.append(ResourcesListChanged())
        return events


def _outline(snapshot: Snapshot) -> list[object]:
    return [(skill.id, skill.category, skill.meta, skill.path, skill.sample) for skill in snapshot.skills.values()]


def _lists_differ(old: Mapping[str, Skill], new: Mapping[str, Skill], describe: Callable[[Skill], Json]) -> bool:
    if old.keys() != new.keys():
        return True
    for skill_id, skill in new.items():
        was_read_again = skill.meta is not old[skill_id].meta
        if was_read_again and describe(skill) != describe(old[skill_id]):
            return True
    return False
