from functools import partial

import click

from skill_mcp_server.cli.call import call_once
from skill_mcp_server.cli.options import SettingsCommand, json_option, print_json, with_settings
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.text import printable


@click.command("search", cls=SettingsCommand)
@click.argument("words", metavar="QUERY", nargs=-1, required=True)
@click.option("--category", help="Only within this category.")
@click.option("--limit", type=click.IntRange(min=1), metavar="N", help="How many hits (8).")
@json_option
@partial(with_settings, sees_hosts=True)
def command(settings: Settings, words: tuple[str, ...], category: str | None, limit: int | None, as_json: bool) -> None:
    """Show what search_skills finds."""
    result = call_once(settings, "search_skills", {"query": " ".join(words), "category": category, "limit": limit})
    if not result.ok:
        raise Error(result.text)
    if as_json:
        print_json({"hits": result.data or []})
    else:
        click.echo("\n".join(map(printable, result.text.split("\n"))))
