import json
import logging
import sys
from typing import TYPE_CHECKING

import click

from skill_mcp_server.cli.exporters import export_telemetry
from skill_mcp_server.cli.logs import log_as_json, mask_in_logs
from skill_mcp_server.cli.options import SettingsCommand, run, sources_argument, with_settings
from skill_mcp_server.config.commands import flags_of, own_command, shell_line
from skill_mcp_server.config.hosts import HOSTS
from skill_mcp_server.config.settings import Settings, stored_settings
from skill_mcp_server.core.names import UPSTREAM_PREFIX
from skill_mcp_server.core.text import count

if TYPE_CHECKING:
    from skill_mcp_server.app import App

logger = logging.getLogger(__name__)


@click.command("serve", cls=SettingsCommand)
@sources_argument
@with_settings
def command(settings: Settings) -> None:
    """Serve skills to MCP hosts, over stdio or with --http."""
    from skill_mcp_server.app import App

    if settings.http and not sys.stderr.isatty():
        log_as_json()
    export_telemetry()
    app = App(settings)
    mask_in_logs(app.grants.mask)
    _introduce(app)
    if address := settings.http:
        from skill_mcp_server.protocol.http.serve import serve_http

        run(lambda: serve_http(app, *address))
    else:
        from skill_mcp_server.protocol.stdio import serve_stdio

        run(lambda: serve_stdio(app))


def _introduce(app: "App") -> None:
    snapshot, sources = app.catalog.snapshot, app.catalog.sources
    found = f"Serving {count(len(snapshot.skills), 'skill')} from {', '.join(map(str, sources))}."
    for name in app.settings.pin:
        if snapshot.lookup(name) is None and not name.startswith(UPSTREAM_PREFIX):
            logger.warning("--pin %s names no skill. `list` shows the ids.", name)
    if app.settings.http or not sys.stdin.isatty():
        logger.info("%s", found)
        return
    ids = list(snapshot.skills)
    program, *words = own_command()
    arguments = [*map(str, sources), *flags_of(app.settings, beyond=stored_settings(app.settings.config))]
    entry = {"mcpServers": {"skills": {"command": program, "args": [*words, "serve", *arguments]}}}
    click.echo(
        f"{found}\n  {', '.join(ids[:20])}{', …' * (len(ids) > 20)}\n\n"
        "This command speaks MCP on its standard input, so it is meant to be started by a host. To add it to one\n"
        f"({', '.join(HOSTS)}), run:\n\n  {shell_line([program, *words, 'install', 'HOST', *arguments])}\n\n"
        f"Or put this into the host's configuration yourself:\n\n  {json.dumps(entry)}\n\nPress Ctrl+C to stop.",
        err=True,
    )
