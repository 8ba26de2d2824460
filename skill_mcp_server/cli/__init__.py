"""Is the face that a terminal sees. Each command is a module that parses its arguments and prints the result."""

import io
import os
import sys
from importlib import import_module

import click

from skill_mcp_server import __version__
from skill_mcp_server.core.errors import Error, SettingsError, reason_and_path
from skill_mcp_server.core.text import printable

COMMANDS = (
    "serve",
    "list",
    "check",
    "tools",
    "prepare",
    "search",
    "call",
    "install",
    "add",
    "update",
    "remove",
    "undo",
    "grant",
    "open",
    "new",
    "stats",
    "token",
    "audit",
    "doctor",
)


class _Commands(click.Group):
    """Imports a command's module only when it is used."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{__name__}.{cmd_name}").command if cmd_name in COMMANDS else None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(__version__, prog_name="skill-mcp-server")
def cli() -> None:
    """Serve folders of skills to any MCP host, and run their code in a sandbox.

    Every command also takes the settings, which `COMMAND --help-all` shows.
    """


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        cli(prog_name="skill-mcp-server", windows_expand_args=False)
    except Exception as error:
        if os.environ.get("SKILL_MCP_DEBUG"):
            raise
        click.echo(f"error: {printable(_explain(error))}", err=True)
        sys.exit(2 if isinstance(error, SettingsError) else 1)


def _explain(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return _explain(error.exceptions[0])
    if isinstance(error, OSError):
        return reason_and_path(error)
    if isinstance(error, Error):
        return str(error)
    return f"{error!r}. This is a bug; SKILL_MCP_DEBUG=1 shows where."
