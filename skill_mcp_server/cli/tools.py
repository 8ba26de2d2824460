"""Defines the `tools` command."""

import anyio
import click

from skill_mcp_server.app import open_app
from skill_mcp_server.cli.options import SettingsCommand, json_option, sources_argument, with_settings
from skill_mcp_server.cli.terminal import print_json
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.skill import Json
from skill_mcp_server.permissions.caller import LOCAL_USER
from skill_mcp_server.router.schema_profiles import PROFILES, wrapped


@click.command("tools", cls=SettingsCommand)
@sources_argument
@click.option("--format", "form", type=click.Choice(["mcp", *PROFILES]), default="mcp", help="Whose API they are for.")
@json_option
@with_settings()
def command(settings: Settings, form: str, as_json: bool) -> None:
    """Print the tool definitions that a host would get, as JSON."""
    tools = anyio.run(_definitions, settings)
    if form != "mcp":
        tools = [wrapped(tool["name"], tool["description"], tool["inputSchema"], form) for tool in tools]
    print_json(tools)


async def _definitions(settings: Settings) -> list[Json]:
    async with open_app(settings) as app:
        await app.gateway.settled()
        return await app.tool_definitions(LOCAL_USER)
