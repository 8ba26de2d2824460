import json
import logging
import sys
from typing import TYPE_CHECKING

import click

from skill_mcp_server.cli.exporters import export_telemetry
from skill_mcp_server.cli.logs import log_as_json, mask_in_logs
from skill_mcp_server.cli.options import run, sources_argument, with_settings
from skill_mcp_server.core.commands import host_entry
from skill_mcp_server.core.settings import Settings
from skill_mcp_server.core.text import count

if TYPE_CHECKING:
    from skill_mcp_server.app import App

logger = logging.getLogger(__name__)


@click.command("serve")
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
    snapshot, sources = app.library.snapshot, app.library.sources
    found = f"Serving {count(len(snapshot.skills), 'skill')} from {', '.join(map(str, sources))}."
    for name in app.settings.pin:
        if snapshot.lookup(name) is None and not name.startswith("mcp_"):
            logger.warning("--pin %s names no skill. `list` shows the ids.", name)
    if app.settings.http or not sys.stdin.isatty():
        logger.info("%s", found)
        return
    ids = list(snapshot.skills)
    entry = json.dumps({"mcpServers": {"skills": host_entry(app.settings, sources)}}, indent=2)
    click.echo(
        f"{found}\n  {', '.join(ids[:20])}{', …' * (len(ids) > 20)}\n\n"
        "This command speaks MCP on its standard input, so it is meant to be started by a host. Add this to\n"
        "Claude Desktop's claude_desktop_config.json or to Cursor's ~/.cursor/mcp.json, then restart the host:\n\n"
        f"{entry}\n\nPress Ctrl+C to stop.",
        err=True,
    )
