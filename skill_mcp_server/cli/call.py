"""Defines the `call` command."""

import json
import sys

import anyio
import click

from skill_mcp_server.cli.local_server import call_once
from skill_mcp_server.cli.options import SettingsCommand, json_option, with_settings
from skill_mcp_server.cli.terminal import print_json
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.skill import Json
from skill_mcp_server.core.text import quote
from skill_mcp_server.router.presentation import to_wire


@click.command("call", cls=SettingsCommand)
@click.argument("tool", help="The tool's name, such as load_skill.")
@click.argument(
    "words", metavar="[NAME=TEXT | NAME:=JSON]...", nargs=-1, help="The tool's arguments, as text or as JSON."
)
@json_option
@with_settings()
def command(settings: Settings, tool: str, words: tuple[str, ...], as_json: bool) -> None:
    """Call a tool as a client would, and wait for it. Exits 1 if it failed."""
    result = anyio.run(call_once, settings, tool, _arguments(words))
    if as_json:
        print_json(to_wire(result))
    else:
        click.echo(result.text_with_blocks)
    sys.exit(0 if result.ok else 1)


def _arguments(words: tuple[str, ...]) -> Json:
    arguments = {}
    for word in words:
        left, equals, value = word.partition("=")
        name = left.removesuffix(":")
        if not equals or not name:
            raise click.UsageError(f"{quote(word)} is not NAME=TEXT or NAME:=JSON. A source is given with --skills.")
        try:
            arguments[name] = json.loads(value) if left.endswith(":") else value
        except (ValueError, RecursionError) as error:
            raise click.UsageError(
                f"The value of {name}:= is not JSON ({error}). For text, use = without the colon."
            ) from None
    return arguments
