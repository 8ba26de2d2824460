"""Lets the operator declare a function as a hook, and refuse a call from one."""

from collections.abc import Callable
from typing import Any, Literal, TypeVar, get_args

from skill_mcp_server.core.names import suggestion

Modifying = Literal["before_tool_call", "before_prompt_build", "before_model_resolve"]
Observing = Literal["after_tool_call", "llm_input", "llm_output", "catalog_changed"]
Function = TypeVar("Function", bound=Callable[[Any], Any])
HOOK_NAMES: tuple[str, ...] = (*get_args(Modifying), *get_args(Observing))
MARK = "_skill_mcp_hook"


class RefusalError(Exception):
    """Raised by a modifying hook to refuse a call. The caller is shown its message."""


def hook(name: Modifying | Observing, *, priority: int = 0) -> Callable[[Function], Function]:
    """Makes a function a hook. One that is named after its hook needs this only for a priority."""
    if name not in HOOK_NAMES:
        raise ValueError(f"There is no hook {name!r}.{suggestion(str(name), HOOK_NAMES)}")

    def mark(function: Function) -> Function:
        setattr(function, MARK, (*getattr(function, MARK, ()), (name, priority)))
        return function

    return mark
