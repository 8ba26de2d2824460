"""What every command shares: the settings as flags, sources, JSON output and the event loop."""

import gc
import json
import os
from collections.abc import Awaitable, Callable
from functools import wraps
from typing import Any, TypeVar

import click

from skill_mcp_server.cli.logs import configure_logging
from skill_mcp_server.config.settings import OPTIONS, VARIABLE_PREFIX, flag_of, load_settings

T = TypeVar("T")

# At Python's default, the calls in flight on a busy server are traversed again and again, for a fifth of its time.
_OBJECTS_BETWEEN_COLLECTIONS = 20_000

sources_argument = click.argument("sources", metavar="[SOURCE]...", nargs=-1)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


class SettingsCommand(click.Command):
    """A command whose `--help` shows its own options, and whose `--help-all` also shows the settings."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.params.append(
            click.Option(
                ["--help-all"],
                is_flag=True,
                is_eager=True,
                expose_value=False,
                callback=_show_settings,
                help="Also show the settings that every command takes, such as --skills and --workspace.",
            )
        )


def _show_settings(context: click.Context, parameter: click.Parameter, wanted: bool) -> None:
    if not wanted or context.resilient_parsing:
        return
    formatter = context.make_formatter()
    with formatter.section("Settings"):
        formatter.write_dl([(f"{flag_of(name)} {each.metavar or ''}", each.help) for name, each in OPTIONS.items()])
    click.echo(f"{context.get_help()}\n\n{formatter.getvalue().rstrip()}")
    context.exit()


def with_settings(
    function: Callable[..., None], *, new_config_ok: bool = False, sees_hosts: bool = False
) -> Callable[..., None]:
    """Adds a flag for every setting, and passes them to `function` as one `Settings`.

    With `sees_hosts`, a command that is given no source also gets the sources that the user's hosts serve.
    """

    @wraps(function)
    def command(**given: Any) -> None:
        flags = {name: given.pop(name) for name in OPTIONS}
        flags["skills"] = (*given.pop("sources", ()), *flags["skills"])
        configure_logging()
        settings = load_settings(flags, os.environ, new_config_ok=new_config_ok)
        if sees_hosts and not flags["skills"] and not os.environ.get(f"{VARIABLE_PREFIX}SKILLS"):
            from skill_mcp_server.cli.installed import with_host_sources

            settings = with_host_sources(settings)
        function(settings, **given)

    decorated: Callable[..., None] = command
    for name, option in reversed(OPTIONS.items()):
        if option.metavar:
            add = click.option(flag_of(name), name, hidden=True, metavar=option.metavar, multiple=option.many)
        else:
            add = click.option(flag_of(name), name, hidden=True, is_flag=True, default=None)
        decorated = add(decorated)
    return decorated


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2, ensure_ascii=False))


def run(main: Callable[[], Awaitable[T]]) -> T:
    import anyio

    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    gc.enable()
    return anyio.run(main)
