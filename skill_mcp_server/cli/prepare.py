"""Defines the `prepare` command."""

import sys

import anyio
import click

from skill_mcp_server.app import open_app
from skill_mcp_server.cli.options import SettingsCommand, sources_argument, with_settings
from skill_mcp_server.cli.terminal import ShownProgress, Terminal
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.text import printable
from skill_mcp_server.management.preparing import Preparation


@click.command("prepare", cls=SettingsCommand)
@sources_argument
@with_settings()
def command(settings: Settings) -> None:
    """Update git sources, restore the library, and build the index and environments. Exits 1 if a step failed."""
    failures = anyio.run(_prepare, settings)
    for failure in failures:
        click.echo(f"error: {printable(failure)}", err=True)
    sys.exit(1 if failures else 0)


async def _prepare(settings: Settings) -> list[str]:
    async with open_app(settings) as app:
        preparation = Preparation(
            settings=settings,
            catalog=app.catalog,
            library=app.library,
            grants=app.grants,
            index=app.index,
            dialogue=Terminal(),
        )
        await preparation.run(ShownProgress())
    return preparation.failures
