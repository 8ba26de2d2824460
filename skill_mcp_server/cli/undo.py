"""Defines the `undo` command."""

import click

from skill_mcp_server.cli.options import SettingsCommand, with_settings
from skill_mcp_server.cli.proposals import library_context
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.text import printable
from skill_mcp_server.management.library.undoing import undo


@click.command("undo", cls=SettingsCommand)
@click.argument("skill", help="The skill's id.")
@click.option("--yes", "-y", is_flag=True, hidden=True, expose_value=False)  # It never asks.
@with_settings(sees_hosts=True)
def command(settings: Settings, skill: str) -> None:
    """Put back the version of a skill from before its last add, save, update or remove."""
    with library_context(settings) as context:
        undone = undo(context, skill)
    where = f" The files that it had until now are kept in {undone.kept}." if undone.kept else ""
    click.echo(printable(undone.in_words + where))
