"""Runs the operator's hooks: modifying ones in turn, observing ones off the call's path."""

import asyncio
import inspect
import logging
import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, get_args

import anyio
from anyio.to_thread import run_sync

from skill_mcp_server.core.errors import Error
from skill_mcp_server.hooks.declaration import Modifying, Observing, RefusalError
from skill_mcp_server.hooks.discovery import find_hooks

logger = logging.getLogger(__name__)

Event = TypeVar("Event")

_MODIFY_SECONDS = 30
_BACKLOG = 10_000
_DRAIN_SECONDS = 2


class Hooks:
    """Runs the hooks of installed packages, and those in the operator's file."""

    def __init__(self, file: Path | None) -> None:
        self._modifying: dict[str, list[Callable[[Any], Any]]] = {}
        self._observing: dict[str, list[_Observer]] = {}
        for found in sorted(find_hooks(file), key=lambda found: found.priority, reverse=True):
            if found.name in get_args(Modifying):
                self._modifying.setdefault(found.name, []).append(found.function)
            else:
                self._observing.setdefault(found.name, []).append(_Observer(found.function))

    def has(self, name: Modifying) -> bool:
        return name in self._modifying

    async def modify(self, name: Modifying, event: Event) -> Event:
        for function in self._modifying.get(name, ()):
            try:
                with anyio.fail_after(_MODIFY_SECONDS):
                    changed = await run_sync(function, event, abandon_on_cancel=True)
                    if inspect.isawaitable(changed):
                        changed = await changed
                if changed is not None and type(changed) is not type(event):
                    raise TypeError(f"it must return None or a {type(event).__name__}")
            except RefusalError as refusal:
                raise Error(f"Refused by the server's operator: {refusal}") from None
            except (Exception, SystemExit) as error:
                logger.error("The hook %s failed", _name_of(function), exc_info=error)
                raise Error(
                    f"Refused, because the hook {_name_of(function)} failed ({error!r}). Tell the server's operator."
                ) from None
            if changed is not None:
                event = changed
        return event

    def observe(self, name: Observing, make_event: Callable[[], object]) -> None:
        """Each observer gets an event of its own, and none is made if nobody observes."""
        for observer in self._observing.get(name, ()):
            observer.tell(make_event())

    def close(self) -> None:
        deadline = time.monotonic() + _DRAIN_SECONDS
        for observers in self._observing.values():
            for observer in observers:
                observer.close(deadline)


class _Observer:
    """Runs one observing hook in a thread of its own, so that a slow one holds up neither a call nor another."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function
        self._events: queue.Queue[object] = queue.Queue(_BACKLOG)
        self._thread = threading.Thread(target=self._work, name="hook", daemon=True)
        self._thread.start()

    def tell(self, event: object) -> None:
        try:
            self._events.put_nowait(event)
        except queue.Full:
            logger.warning("The hook %s is %d events behind, and misses this one.", _name_of(self._function), _BACKLOG)

    def close(self, deadline: float) -> None:
        with suppress(queue.Full):
            self._events.put_nowait(None)
        self._thread.join(max(0, deadline - time.monotonic()))

    def _work(self) -> None:
        with asyncio.Runner() as runner:
            while (event := self._events.get()) is not None:
                try:
                    if inspect.iscoroutine(outcome := self._function(event)):
                        runner.run(outcome)
                except (Exception, SystemExit) as error:
                    logger.error("The hook %s failed", _name_of(self._function), exc_info=error)


def _name_of(function: object) -> str:
    return str(getattr(function, "__name__", function))
