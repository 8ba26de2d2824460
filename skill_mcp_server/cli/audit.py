"""Defines the `audit` command."""

import re
import time
from contextlib import closing
from datetime import UTC, datetime

import click

from skill_mcp_server.cli.options import SettingsCommand, json_option, with_settings
from skill_mcp_server.cli.terminal import print_json
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.text import printable, quote
from skill_mcp_server.state.audit import Event
from skill_mcp_server.state.records import Records

_MOST_EVENTS = 100_000
_SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": 24 * 3600, "w": 7 * 24 * 3600}


@click.command("audit", cls=SettingsCommand)
@click.option("--since", metavar="WHEN", help="Only from this date or time on, or the last 30m, 12h or 7d.")
@click.option("--caller", default="", metavar="NAME", help="Only this caller.")
@click.option("--skill", default="", metavar="ID", help="Only this skill.")
@json_option
@with_settings()
def command(settings: Settings, since: str | None, caller: str, skill: str, as_json: bool) -> None:
    """Show who called what, and each refusal, sign-in, grant and change to the library, oldest first."""
    with closing(Records(settings)) as records:
        events = records.audit.newest(_MOST_EVENTS, since=_moment(since) if since else 0, caller=caller, skill=skill)
    events.reverse()
    if len(events) == _MOST_EVENTS:
        click.echo(f"warning: These are only the newest {_MOST_EVENTS:,}. Give --caller or --skill.", err=True)
    if as_json:
        print_json({"events": [event._asdict() | {"at": _time_of(event)} for event in events]})
        return
    for event in events:
        skill_and_version = f"{event.skill}@{event.version}" if event.version else event.skill
        words = [event.caller, event.event, event.tool, skill_and_version, event.script, event.outcome, event.detail]
        click.echo(printable("  ".join([_time_of(event), *filter(None, words)])))
    if not events:
        click.echo(f"Nothing of that kind is on record in {records.database.place}.", err=True)


def _time_of(event: Event) -> str:
    return datetime.fromtimestamp(event.at, UTC).isoformat(timespec="seconds")


def _moment(text: str) -> float:
    if span := re.fullmatch(r"(\d{1,9}) ?([smhdw])", text.strip()):
        return time.time() - int(span[1]) * _SECONDS_IN[span[2]]
    try:
        return datetime.fromisoformat(text.strip()).timestamp()
    except (ValueError, OverflowError):
        raise click.UsageError(f"--since is {quote(text)}, but must be such as 2026-01-31 or 7d.") from None
