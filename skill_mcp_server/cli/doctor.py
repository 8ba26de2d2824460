"""Defines the `doctor` command."""

import logging
import sys
from functools import partial

import anyio
import click

from skill_mcp_server.cli.local_server import open_server
from skill_mcp_server.cli.options import SettingsCommand, json_option, sources_argument, with_settings
from skill_mcp_server.cli.terminal import print_json
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.text import printable
from skill_mcp_server.management.diagnosis import diagnose

_COLOURS = {"ok": "green", "note": "yellow", "error": "red"}


@click.command("doctor", cls=SettingsCommand)
@sources_argument
@json_option
@with_settings(sees_hosts=True)
def command(settings: Settings, as_json: bool) -> None:
    """Run a skill as a test, say what works on this machine, and how to mend the rest. Exits 1 on a fault."""
    logging.getLogger("skill_mcp_server.router").setLevel(logging.WARNING)  # The test's calls are not the user's.
    findings = anyio.run(partial(diagnose, settings, open_server=open_server))
    if as_json:
        print_json({"checks": [finding._asdict() for finding in findings]})
    else:
        for finding in findings:
            level = click.style(f"{finding.level:5}", fg=_COLOURS[finding.level])
            click.echo(f"{level}  {finding.subject:14}  {printable(finding.message)}")
    sys.exit(1 if any(finding.level == "error" for finding in findings) else 0)
