"""Defines the `serve` command."""

import gc
import json
import logging
import sys
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING

import anyio
import click
from anyio.to_thread import run_sync

from skill_mcp_server.cli.exporters import export_telemetry
from skill_mcp_server.cli.logs import log_as_json, mask_in_logs
from skill_mcp_server.cli.options import SettingsCommand, sources_argument, with_settings
from skill_mcp_server.config.commands import flags_of, own_command, shell_line
from skill_mcp_server.config.hosts import HOSTS
from skill_mcp_server.config.settings import Settings, stored_settings
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.names import UPSTREAM_PREFIX
from skill_mcp_server.core.text import count

if TYPE_CHECKING:
    from skill_mcp_server.app import App

logger = logging.getLogger(__name__)

_MOST_IDS_SHOWN = 20
# At Python's 700, the objects of calls that are under way count as old, and bring on full collections again and again.
_OBJECTS_BETWEEN_COLLECTIONS = 20_000


@click.command("serve", cls=SettingsCommand)
@sources_argument
@with_settings()
def command(settings: Settings) -> None:
    """Serve skills to MCP hosts, over stdio or with --http."""
    if settings.http and not sys.stderr.isatty():
        log_as_json()
    export_telemetry()
    # A start makes many objects and almost no garbage. Collecting meanwhile would make it a fifth slower.
    gc.disable()
    anyio.run(_serve, settings)


async def _serve(settings: Settings) -> None:
    # Imported while garbage collection is paused, this takes 18 ms less.
    from skill_mcp_server.app import open_app  # noqa: PLC0415

    async with open_app(settings, wait_for_vectors=False) as app:
        mask_in_logs(app.grants.mask)
        if settings.database:
            await run_sync(_try_database, app)
        _introduce(app)
        serve = _transport(settings)
        gc.freeze()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        gc.enable()
        await serve(app)


def _transport(settings: Settings) -> Callable[["App"], Awaitable[None]]:
    # The MCP SDK takes 0.6 s to import. Done here, that overlaps with the sandbox's probe, and `--help` is spared it.
    if settings.http:
        from skill_mcp_server.protocol.http.serve import serve_http  # noqa: PLC0415

        if settings.no_console:
            return partial(serve_http, address=settings.http, make_console=None)
        from skill_mcp_server.console.team.web import team_console  # noqa: PLC0415

        return partial(serve_http, address=settings.http, make_console=team_console)
    from skill_mcp_server.console.listener import listening  # noqa: PLC0415
    from skill_mcp_server.protocol.stdio import serve_stdio  # noqa: PLC0415

    async def serve_with_console(app: "App") -> None:
        async with listening(app) as console:
            await serve_stdio(app, link_to=console.link_to)

    return serve_with_console


def _try_database(app: "App") -> None:
    """A mistake in the address shows at the start. The server goes on, because the database may only be late."""
    try:
        app.records.database.rows("SELECT 1")
    except Error as error:
        logger.error("%s Skills are served, and records wait.", error)


def _introduce(app: "App") -> None:
    snapshot = app.catalog.snapshot
    for name in app.settings.pin:
        if snapshot.lookup(name) is None and not name.startswith(UPSTREAM_PREFIX):
            logger.warning("--pin %s names no skill. `list` shows the ids.", name)
    summary = f"Serving {count(len(snapshot.skills), 'skill')} from {', '.join(map(str, app.catalog.sources))}."
    if sys.stdin.isatty() and not app.settings.http:
        click.echo(f"{summary}\n{_advice_for_a_person(app)}", err=True)
    else:
        logger.info("%s", summary)


def _advice_for_a_person(app: "App") -> str:
    ids = list(app.catalog.snapshot.skills)
    if len(ids) > _MOST_IDS_SHOWN:
        ids = [*ids[:_MOST_IDS_SHOWN], "…"]
    program, *words = own_command()
    arguments = [str(source) for source in app.catalog.sources]
    arguments += flags_of(app.settings, beyond=stored_settings(app.settings.config))
    install = shell_line([program, *words, "install", "HOST", *arguments])
    entry = {"mcpServers": {"skills": {"command": program, "args": [*words, "serve", *arguments]}}}
    return (
        f"  {', '.join(ids)}\n\n"
        "This command speaks MCP on its standard input, so it is meant to be started by a host. To add it to one\n"
        f"({', '.join(HOSTS)}), run:\n\n  {install}\n\n"
        f"Or put this into the host's configuration yourself:\n\n  {json.dumps(entry)}\n\nPress Ctrl+C to stop."
    )
