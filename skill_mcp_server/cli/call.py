import json
import sys
from contextlib import redirect_stdout

import click

from skill_mcp_server.cli.logs import mask_in_logs
from skill_mcp_server.cli.options import SettingsCommand, json_option, print_json, run, with_settings
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.skill import Json
from skill_mcp_server.core.text import quote
from skill_mcp_server.results.result import Result


@click.command("call", cls=SettingsCommand)
@click.argument("tool")
@click.argument("words", metavar="[NAME=TEXT | NAME:=JSON]...", nargs=-1)
@json_option
@with_settings
def command(settings: Settings, tool: str, words: tuple[str, ...], as_json: bool) -> None:
    """Call a tool as a client would, and wait for it. Exits 1 if it failed."""
    result = call_once(settings, tool, _arguments(words))
    if as_json:
        from skill_mcp_server.router.presentation import to_wire

        print_json(to_wire(result))
    else:
        click.echo(result.text_with_blocks)
    sys.exit(0 if result.ok else 1)


def call_once(settings: Settings, tool: str, arguments: Json) -> Result:
    from skill_mcp_server.app import App
    from skill_mcp_server.router.call import Progress

    class Shown(Progress):
        def __call__(self, status: str) -> None:
            if status.startswith("Installing") and sys.stderr.isatty():
                click.echo(f"{status}…", err=True)

    async def call() -> Result:
        async with app.running(live=False):
            return await app.call(tool, arguments, progress=Shown(), wait=True)

    app = App(settings)
    mask_in_logs(app.grants.mask)
    with redirect_stdout(sys.stderr):  # A hook may print.
        return run(call)


def _arguments(words: tuple[str, ...]) -> Json:
    arguments = {}
    for word in words:
        name, equals, value = word.partition("=")
        if not equals or not name.removesuffix(":"):
            raise click.UsageError(f"{quote(word)} is not NAME=TEXT or NAME:=JSON. A source is given with --skills.")
        try:
            arguments[name.removesuffix(":")] = json.loads(value) if name.endswith(":") else value
        except (ValueError, RecursionError) as error:
            raise click.UsageError(
                f"The value of {name}= is not JSON ({error}). For text, use = without the colon."
            ) from None
    return arguments
