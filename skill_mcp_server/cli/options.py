"""What every command shares: the settings as flags, sources, JSON output and the event loop."""

import gc
import json
import os
from collections.abc import Awaitable, Callable
from functools import wraps
from typing import Any, TypeVar

import click

from skill_mcp_server.cli.logs import configure_logging
from skill_mcp_server.core.settings import OPTIONS, flag_of, load_settings

T = TypeVar("T")

# At Python's default, the calls in flight on a busy server are traversed again and again, for a fifth of its time.
_OBJECTS_BETWEEN_COLLECTIONS = 20_000

sources_argument = click.argument("sources", metavar="[SOURCE]...", nargs=-1)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def with_settings(function: Callable[..., None], *, new_config_ok: bool = False) -> Callable[..., None]:
    """Adds a flag for every setting, and passes them to `function` as one `Settings`."""

    @wraps(function)
    def command(**given: Any) -> None:
        flags = {name: given.pop(name) for name in OPTIONS}
        flags["skills"] = (*given.pop("sources", ()), *flags["skills"])
        configure_logging()
        function(load_settings(flags, os.environ, new_config_ok=new_config_ok), **given)

    decorated: Callable[..., None] = command
    for name, option in reversed(OPTIONS.items()):
        kind: Any = (
            {"metavar": option.metavar, "multiple": option.many}
            if option.metavar
            else {"is_flag": True, "default": None}
        )
        decorated = click.option(flag_of(name), name, help=option.help, **kind)(decorated)
    return decorated


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2, ensure_ascii=False))


def run(main: Callable[[], Awaitable[T]]) -> T:
    import anyio

    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    gc.enable()
    return anyio.run(main)
