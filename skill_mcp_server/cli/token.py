"""Defines the `token` command."""

import click

from skill_mcp_server.cli.options import SettingsCommand, with_settings
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.text import printable
from skill_mcp_server.management.tokens import add_token, list_tokens, revoke_token


@click.command("token", cls=SettingsCommand)
@click.argument("action", metavar="add|revoke|list", type=click.Choice(["add", "revoke", "list"]), help="What to do.")
@click.argument("name", metavar="[NAME]", required=False, help="The caller, as [access] and the audit log call them.")
@with_settings()
def command(settings: Settings, action: str, name: str | None) -> None:
    """Keep the file of --token-file. A new token is printed once, and only its hash is stored."""
    if action == "list":
        for listed in list_tokens(settings):
            click.echo(printable(listed.name) + ("" if listed.is_hashed else "  (stored as plain text)"))
    elif name is None:
        raise click.UsageError("Name the caller.")
    elif action == "add":
        token = add_token(settings, name)
        click.echo(f"This is the token of {name}. It works at once, and is never shown again.", err=True)
        click.echo(token)
    else:
        revoke_token(settings, name)
        click.echo(f"Revoked the token of {printable(name)}.")
