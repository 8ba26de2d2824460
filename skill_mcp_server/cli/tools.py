from contextlib import closing

import click

from skill_mcp_server.cli.options import json_option, print_json, sources_argument, with_settings
from skill_mcp_server.core.settings import Settings


@click.command("tools")
@sources_argument
@json_option
@with_settings
def command(settings: Settings, as_json: bool) -> None:
    """Print the tool definitions that a host would get, as JSON."""
    from skill_mcp_server.app import App

    app = App(settings)
    with closing(app.library):
        print_json(app.toolbox.definitions(app.library.snapshot))
