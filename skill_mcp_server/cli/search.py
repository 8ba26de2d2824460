"""Defines the `search` command."""

import anyio
import click

from skill_mcp_server.cli.local_server import call_once
from skill_mcp_server.cli.options import SettingsCommand, json_option, with_settings
from skill_mcp_server.cli.terminal import Terminal, print_json
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.text import printable


@click.command("search", cls=SettingsCommand)
@click.argument("words", metavar="QUERY", nargs=-1, required=True, help="The task, in a few words.")
@click.option("--category", help="Only within this category.")
@click.option("--limit", type=click.IntRange(min=1), metavar="N", help="How many hits (8).")
@json_option
@with_settings(sees_hosts=True)
def command(settings: Settings, words: tuple[str, ...], category: str | None, limit: int | None, as_json: bool) -> None:
    """Show what search_skills finds."""
    arguments = {"query": " ".join(words), "category": category, "limit": limit}
    result = anyio.run(call_once, settings, "search_skills", arguments)
    if not result.ok:
        raise Error(result.text)
    if as_json:
        print_json({"hits": result.data or []})
        _hits, *notes = result.text.split("\n\n")
        for note in notes:
            Terminal().remark(note)
        return
    for line in result.text.split("\n"):
        click.echo(printable(line))
