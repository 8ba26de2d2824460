"""Gives every command the settings as flags, and defines the options that several commands share."""

import os
from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from skill_mcp_server.cli.logs import configure_logging
from skill_mcp_server.cli.terminal import Terminal
from skill_mcp_server.config.settings import OPTIONS, flag_of, load_settings, variable_of

Command = Callable[..., None]

sources_argument = click.argument(
    "sources", metavar="[SOURCE]...", nargs=-1, help="A folder, file, archive or git URL that holds skills."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


class SettingsCommand(click.Command):
    """Is a command whose `--help` shows its own options, and whose `--help-all` also shows the settings."""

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


def with_settings(*, new_config_ok: bool = False, sees_hosts: bool = False) -> Callable[[Command], Command]:
    """Returns a decorator that adds a flag for every setting, and passes them to the command as one `Settings`.

    With `sees_hosts`, a command that is given no source also gets the sources that the user's hosts serve.
    """

    def decorate(function: Command) -> Command:
        @wraps(function)
        def command(**given: Any) -> None:
            flags = {name: given.pop(name) for name in OPTIONS}
            flags["skills"] = (*given.pop("sources", ()), *flags["skills"])
            configure_logging()
            settings = load_settings(flags, os.environ, new_config_ok=new_config_ok)
            names_a_source = flags["skills"] or os.environ.get(variable_of("skills"))
            if sees_hosts and not names_a_source:
                # Reading hosts' files takes 10 ms of imports, which `serve` does not need.
                from skill_mcp_server.management.host_sources import with_host_sources  # noqa: PLC0415

                settings = with_host_sources(settings, Terminal())
            function(settings, **given)

        return _with_flags(command)

    return decorate


def _with_flags(command: Command) -> Command:
    for name, option in reversed(OPTIONS.items()):
        if option.is_switch:
            add = click.option(flag_of(name), name, hidden=True, is_flag=True, default=None)
        else:
            add = click.option(flag_of(name), name, hidden=True, metavar=option.metavar, multiple=option.many)
        command = add(command)
    return command


def _show_settings(context: click.Context, parameter: click.Parameter, wanted: bool) -> None:
    if not wanted or context.resilient_parsing:
        return
    formatter = context.make_formatter()
    with formatter.section("Settings"):
        formatter.write_dl([(f"{flag_of(name)} {option.metavar}", option.help) for name, option in OPTIONS.items()])
    click.echo(f"{context.get_help()}\n\n{formatter.getvalue().rstrip()}")
    context.exit()
