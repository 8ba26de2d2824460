"""Defines the `grant` command."""

import os
import sys
from contextlib import closing

import click

from skill_mcp_server.cli.options import SettingsCommand, with_settings
from skill_mcp_server.config.config_file import SkillTable
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.errors import SettingsError
from skill_mcp_server.core.text import printable, quote
from skill_mcp_server.management import granting
from skill_mcp_server.permissions.rights import RIGHTS, Right
from skill_mcp_server.state.records import Records


# Each right's option passes its value under the right's key.
@click.command("grant", cls=SettingsCommand)
@click.argument("name", metavar="[SKILL]", required=False, help="The skill's id, as `list` shows it.")
@click.option("--net", is_flag=True, help="Let its code use the whole network, the local one included.")
@click.option("--host", "hosts", multiple=True, metavar="HOST", help="Let its code reach name, *.name or name:port.")
@click.option("--env", multiple=True, metavar="NAME", help="Give its code a variable; asks for the value.")
@click.option(
    "--personal-env",
    multiple=True,
    metavar="NAME",
    help="Give its code a variable that each caller types in the console.",
)
@click.option("--read", multiple=True, metavar="DIR", help="Let its code read a folder.")
@click.option("--write", multiple=True, metavar="DIR", help="Let its code change a folder.")
@click.option("--tool", "tools", multiple=True, metavar="GLOB", help="Let it call these upstream tools.")
@click.option(
    "--package", "packages", multiple=True, metavar="NAME", help="Install a package for it; npm:NAME for Node."
)
@click.option("--code", is_flag=True, help="Extend its network, hosts, variables and --unsandboxed to run_skill_code.")
@click.option("--writable", is_flag=True, help="Run it from a private copy that it may change.")
@click.option("--unsandboxed", is_flag=True, help="Where no sandbox works, run its code with all of your rights.")
@click.option("--revoke", is_flag=True, help="Take back the rights named, or all of them.")
@with_settings(new_config_ok=True, sees_hosts=True)
def command(settings: Settings, name: str | None, revoke: bool, **given: bool | tuple[str, ...]) -> None:
    """Give one skill a right. It is saved in the config file, and holds at once. With no skill, list all grants."""
    rights = _rights(given)
    if name is None and (rights or revoke):
        raise click.UsageError("Name the skill that this is for.")
    with closing(Records(settings)) as records:
        if name is None:
            _list_grants(settings, records)
            return
        if revoke:
            holding = granting.revoke(settings, records, name, rights)
        else:
            holding = granting.grant(settings, records, name, rights, value_of=_ask_for_value)
    click.echo(f"{holding.skill_id} holds: {_in_words(holding.rights)}. ({settings.config})")


def _list_grants(settings: Settings, records: Records) -> None:
    lines = []
    for holding in [*granting.holdings(settings), *granting.team_holdings(records)]:
        place = f" ({holding.origin})" if holding.origin else ""
        lines.append(f"{holding.skill_id} holds: {_in_words(holding.rights)}.{place}")
    for flag, value in granting.granted_by_flags(settings):
        lines.append(f"The settings grant: {flag} {value}")
    for line in lines or [f"Nothing is granted. ({settings.config})"]:
        click.echo(printable(line))


def _rights(given: dict[str, bool | tuple[str, ...]]) -> list[Right]:
    rights: list[Right] = []
    for kind in RIGHTS:
        values = given[kind.key]
        if isinstance(values, tuple):
            if "" in values:
                raise click.UsageError(f"{kind.flag} needs a value that is not empty.")
            rights += [kind(value) for value in values]
        elif values:
            rights.append(kind())
    return rights


def _in_words(rights: list[Right]) -> str:
    parts = []
    for key in vars(SkillTable()):
        if values := [right.value for right in dict.fromkeys(rights) if right.key == key]:
            parts.append(f"{key} {', '.join(values)}".strip())
    return "; ".join(parts) or "nothing"


def _ask_for_value(variable: str) -> str:
    in_this_shell = os.environ.get(variable, "")
    value: str
    if sys.stdin.isatty():
        question = f"Value of {variable}"
        if in_this_shell:
            question += " (Enter takes the one in this shell)"
        value = click.prompt(question, hide_input=True, default=in_this_shell or None, show_default=False, err=True)
    else:
        value = sys.stdin.readline().strip() or in_this_shell
    if not value.strip() or "\0" in value:
        raise SettingsError(f"No value for {quote(variable)}. Pipe it in, or run this in a terminal.")
    return value.strip()
