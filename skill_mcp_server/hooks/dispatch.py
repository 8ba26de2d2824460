"""Finds the operator's hooks, and runs them: modifying ones in turn, observing ones off the call's path."""

import inspect
import logging
import queue
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout, suppress
from difflib import get_close_matches
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, get_args

import anyio
from anyio.to_thread import run_sync

from skill_mcp_server.core.errors import Error, SettingsError
from skill_mcp_server.hooks.declaration import HOOK_NAMES, MARK, Modifying, Observing, RefusalError

logger = logging.getLogger(__name__)

Event = TypeVar("Event")

ENTRY_POINT_GROUP = "skill_mcp_server.hooks"
_MODIFY_SECONDS = 30
_BACKLOG = 10_000
_DRAIN_SECONDS = 2


class Hooks:
    def __init__(self, file: Path | None) -> None:
        found = [each for module in _modules(file) for each in _hooks_in(module)]
        self._modifying: dict[str, list[Callable[[Any], Any]]] = {}
        self._observing: dict[str, list[_Observer]] = {}
        for name, _, function in sorted(found, key=lambda each: -each[1]):
            if name in get_args(Modifying):
                self._modifying.setdefault(name, []).append(function)
            else:
                self._observing.setdefault(name, []).append(_Observer(function))

    def has(self, name: Modifying) -> bool:
        return name in self._modifying

    async def modify(self, name: Modifying, event: Event) -> Event:
        for function in self._modifying.get(name, ()):
            try:
                with anyio.fail_after(_MODIFY_SECONDS):
                    changed = await run_sync(function, event, abandon_on_cancel=True)
                    changed = await changed if inspect.isawaitable(changed) else changed
                if changed is not None and type(changed) is not type(event):
                    raise TypeError(f"it must return None or a {type(event).__name__}")
            except RefusalError as refusal:
                raise Error(f"Refused by the server's operator: {refusal}") from None
            except (Exception, SystemExit) as error:
                logger.error("The hook %s failed", _name_of(function), exc_info=error)
                raise Error(
                    f"Refused, because the hook {_name_of(function)} failed ({error!r}). Tell the server's operator."
                ) from None
            event = event if changed is None else changed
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
    """With a thread and a queue of its own, a slow one holds up neither a call nor another observer."""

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
        import asyncio

        with asyncio.Runner() as runner:
            while (event := self._events.get()) is not None:
                try:
                    if inspect.iscoroutine(outcome := self._function(event)):
                        runner.run(outcome)
                except (Exception, SystemExit) as error:
                    logger.error("The hook %s failed", _name_of(self._function), exc_info=error)


def _modules(file: Path | None) -> Iterator[object]:
    from importlib.metadata import entry_points

    loaders: dict[str, Callable[[], object]] = {each.value: each.load for each in entry_points(group=ENTRY_POINT_GROUP)}
    if file:
        loaders[str(file)] = lambda: _run_file(file)
    for name, load in loaders.items():
        # A server that went on without them would skip the operator's checks.
        try:
            with redirect_stdout(sys.stderr):
                module = load()
        except (Exception, SystemExit) as error:
            raise SettingsError(f"The hooks in {name} cannot be loaded: {type(error).__name__}: {error}") from None
        if not any(_hooks_in(module)):
            raise SettingsError(f"There is no hook in {name}. Define a function named one of: {', '.join(HOOK_NAMES)}.")
        yield module


def _run_file(file: Path) -> ModuleType:
    module = sys.modules["skill_mcp_server_hooks"] = ModuleType("skill_mcp_server_hooks")
    module.__file__ = str(file)
    sys.path.append(str(file.parent))
    exec(compile(file.read_bytes(), file, "exec"), module.__dict__)
    return module


def _hooks_in(holder: object) -> Iterator[tuple[str, int, Callable[[Any], Any]]]:
    """An entry point may name a module, or one function."""
    members = {holder.__name__: holder} if inspect.isfunction(holder) else vars(holder)
    for name, member in members.items():
        if not callable(member):
            continue
        marks = inspect.getattr_static(member, MARK, [(name, 0)] if name in HOOK_NAMES else [])
        if not marks and not name.startswith("_") and (meant := get_close_matches(name, HOOK_NAMES, n=1, cutoff=0.85)):
            raise SettingsError(f"There is no hook {name}. Name it {meant[0]}, or _{name} if it is not meant as one.")
        yield from ((event, priority, member) for event, priority in marks)


def _name_of(function: object) -> str:
    return str(getattr(function, "__name__", function))
