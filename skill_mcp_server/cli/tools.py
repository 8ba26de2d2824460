import click

from skill_mcp_server.cli.options import SettingsCommand, json_option, print_json, run, sources_argument, with_settings
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.skill import Json
from skill_mcp_server.router.schema_profiles import PROFILES, wrapped


@click.command("tools", cls=SettingsCommand)
@sources_argument
@click.option("--format", "form", type=click.Choice(["mcp", *PROFILES]), default="mcp", help="Whose API they are for.")
@json_option
@with_settings
def command(settings: Settings, form: str, as_json: bool) -> None:
    """Print the tool definitions that a host would get, as JSON."""
    from skill_mcp_server.app import App

    async def definitions() -> list[Json]:
        async with app.running(live=False):
            await app.gateway.settled()
            return await app.tool_definitions()

    app = App(settings)
    tools = run(definitions)
    print_json(
        tools
        if form == "mcp"
        else [wrapped(each["name"], each["description"], each["inputSchema"], form) for each in tools]
    )
