"""Defines the `install` command."""

from pathlib import Path

import anyio
import click

from skill_mcp_server.cli.options import SettingsCommand, sources_argument, with_settings
from skill_mcp_server.cli.terminal import Terminal
from skill_mcp_server.config.hosts import HOSTS
from skill_mcp_server.config.options import Option, parse_url
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.hosts.entries import cursor_link
from skill_mcp_server.management.installing import HostSetup

_URL = Option(help="Connect to a team's server, with the token in SKILL_MCP_TOKEN.", metavar="URL", parse=parse_url)


@click.command("install", cls=SettingsCommand)
@click.argument(
    "name", metavar="HOST", type=click.Choice(list(HOSTS), case_sensitive=False), help=f"One of {', '.join(HOSTS)}."
)
@sources_argument
@click.option("--project", is_flag=True, help="Use this folder's configuration, and this folder as the workspace.")
@click.option("--url", metavar=_URL.metavar, help=_URL.help)
@click.option("--print", "only_print", is_flag=True, help="Print the entry, and change nothing.")
@click.option("--remove", is_flag=True, help="Take the entry out.")
@with_settings()
def command(settings: Settings, name: str, project: bool, url: str | None, only_print: bool, remove: bool) -> None:
    """Add the server, with the flags given, to a host, and try it."""
    if settings.http:
        raise click.UsageError("A host starts the server over stdio. For one that runs, give --url, not --http.")
    if remove and (url or only_print):
        raise click.UsageError("--remove goes with neither --url nor --print.")

    setup = HostSetup(HOSTS[name], project=project, preview=only_print, dialogue=Terminal())
    if remove:
        setup.remove()
    elif url:
        anyio.run(setup.connect, _URL.convert(url, where="--url", base=Path()))
    else:
        anyio.run(setup.install, settings)

    if only_print:
        # Only the entry goes to stdout, so that a program can read it.
        click.echo(f"For {setup.file.path}:", err=True)
        click.echo(setup.file.text.strip())
        if name == "cursor" and setup.file.entry:
            click.echo(f"Or open this link, and Cursor offers to add it:\n{cursor_link(setup.file.entry)}", err=True)
