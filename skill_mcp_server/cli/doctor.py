import sys
from functools import partial

import click

from skill_mcp_server.cli.options import SettingsCommand, json_option, print_json, sources_argument, with_settings
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.text import printable


@click.command("doctor", cls=SettingsCommand)
@sources_argument
@json_option
@partial(with_settings, sees_hosts=True)
def command(settings: Settings, as_json: bool) -> None:
    """Run a skill as a test, say what works on this machine, and how to mend the rest. Exits 1 on a fault."""
    from skill_mcp_server.cli.diagnosis import diagnose

    findings = diagnose(settings)
    if as_json:
        print_json({"checks": [finding._asdict() for finding in findings]})
    else:
        for subject, level, message in findings:
            mark = click.style(f"{level:5}", fg={"ok": "green", "note": "yellow", "error": "red"}[level])
            click.echo(f"{mark}  {subject:14}  {printable(message)}")
    sys.exit(1 if any(finding.level == "error" for finding in findings) else 0)
