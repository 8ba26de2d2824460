"""Defines the `update` command."""

import sys

import click

from skill_mcp_server.cli.options import SettingsCommand, with_settings
from skill_mcp_server.cli.proposals import NOBODY_TO_ASK, agrees, library_context, show, yes_option
from skill_mcp_server.cli.terminal import ShownProgress
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.text import printable
from skill_mcp_server.management.library.all_updates import all_updates
from skill_mcp_server.management.library.context import LibraryContext
from skill_mcp_server.management.library.deciding import carry_out
from skill_mcp_server.state.proposals import Proposal


@click.command("update", cls=SettingsCommand)
@click.argument("given", metavar="[SKILL]...", nargs=-1, help="The skills to update (all).")
@click.option("--check", "only_check", is_flag=True, help="Only report, and exit 1 if there is something.")
@yes_option
@with_settings(sees_hosts=True)
def command(settings: Settings, given: tuple[str, ...], only_check: bool, yes: bool) -> None:
    """Show what has changed in the sources of added and reviewed skills, and take it if you agree."""
    with library_context(settings) as context, all_updates(context, given, ShownProgress()) as proposals:
        failures = [remark for proposal in proposals for remark in proposal.remarks]
        for failure in failures:
            click.echo(f"error: {printable(failure)}", err=True)

        for proposal in proposals:
            if only_check or not (yes or sys.stdin.isatty()):
                for change in proposal.changes:
                    show(context, proposal, change)
            elif proposal.changes:
                _ask(context, proposal, yes=yes)

    has_changes = any(proposal.changes for proposal in proposals)
    if has_changes and not (only_check or yes or sys.stdin.isatty()):
        raise Error(NOBODY_TO_ASK)
    if not has_changes and not failures:
        click.echo("Everything is up to date.")
    sys.exit(1 if failures or (only_check and has_changes) else 0)


def _ask(context: LibraryContext, proposal: Proposal, *, yes: bool) -> None:
    taken = []
    for change in proposal.changes:
        show(context, proposal, change)
        if agrees(f"{change.action.capitalize()} {change.name}?", yes=yes):
            taken.append(change.name)
    click.echo(carry_out(context, proposal, names=taken).outcome)
