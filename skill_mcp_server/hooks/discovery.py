"""Finds the hooks of installed packages, and those in the operator's file."""

import inspect
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from difflib import get_close_matches
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from skill_mcp_server.core.errors import SettingsError
from skill_mcp_server.hooks.declaration import HOOK_NAMES, MARK

ENTRY_POINT_GROUP = "skill_mcp_server.hooks"
_MODULE_NAME = "skill_mcp_server_hooks"


class FoundHook(NamedTuple):
    """Is a function, and the hook that it is for."""

    name: str
    priority: int
    function: Callable[[Any], Any]


def find_hooks(file: Path | None) -> list[FoundHook]:
    """Raises `SettingsError` for hooks that cannot be loaded: without them, the operator's checks would be skipped."""
    loaders: dict[str, Callable[[], object]] = {each.value: each.load for each in entry_points(group=ENTRY_POINT_GROUP)}
    if file:
        loaders[str(file)] = partial(_run_file, file)

    hooks = []
    for place, load in loaders.items():
        try:
            with redirect_stdout(sys.stderr):
                loaded = load()
        except (Exception, SystemExit) as error:
            raise SettingsError(f"The hooks in {place} cannot be loaded: {type(error).__name__}: {error}") from None
        found = _hooks_in(loaded)
        if not found:
            raise SettingsError(
                f"There is no hook in {place}. Define a function named one of: {', '.join(HOOK_NAMES)}."
            )
        hooks += found
    return hooks


def _run_file(file: Path) -> ModuleType:
    module = sys.modules[_MODULE_NAME] = ModuleType(_MODULE_NAME)
    module.__file__ = str(file)
    sys.path.append(str(file.parent))
    exec(compile(file.read_bytes(), file, "exec"), module.__dict__)
    return module


def _hooks_in(loaded: object) -> list[FoundHook]:
    """An entry point may name a module, or one function."""
    members = {loaded.__name__: loaded} if inspect.isfunction(loaded) else vars(loaded)
    hooks = []
    for name, member in members.items():
        if not callable(member):
            continue
        if marks := inspect.getattr_static(member, MARK, ()):
            hooks += [FoundHook(hook_name, priority, member) for hook_name, priority in marks]
        elif name in HOOK_NAMES:
            hooks.append(FoundHook(name, 0, member))
        elif not name.startswith("_"):
            _refuse_if_misspelt(name)
    return hooks


def _refuse_if_misspelt(name: str) -> None:
    if meant := get_close_matches(name, HOOK_NAMES, n=1, cutoff=0.85):
        raise SettingsError(f"There is no hook {name}. Name it {meant[0]}, or _{name} if it is not meant as one.")
