"""Defines the `update` command."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace

import click

from skill_mcp_server.cli.options import SettingsCommand, with_settings
from skill_mcp_server.cli.proposals import NOBODY_TO_ASK, agrees, library_context, show, yes_option
from skill_mcp_server.cli.terminal import ShownProgress
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.errors import Error, SettingsError
from skill_mcp_server.core.names import suggestion
from skill_mcp_server.core.text import printable, quote
from skill_mcp_server.management.library.context import LibraryContext
from skill_mcp_server.management.library.deciding import carry_out
from skill_mcp_server.management.library.reviewing import reviews, staged_review
from skill_mcp_server.management.library.undoing import name_in_store
from skill_mcp_server.management.library.updating import new_check, staged_updates
from skill_mcp_server.state.proposals import Proposal


@click.command("update", cls=SettingsCommand)
@click.argument("given", metavar="[SKILL]...", nargs=-1, help="The skills to update (all).")
@click.option("--check", "only_check", is_flag=True, help="Only report, and exit 1 if there is something.")
@yes_option
@with_settings(sees_hosts=True)
def command(settings: Settings, given: tuple[str, ...], only_check: bool, yes: bool) -> None:
    """Show what has changed in the sources of added and reviewed skills, and take it if you agree."""
    with library_context(settings) as context, ExitStack() as cleanup:
        names = [name_in_store(context, name) for name in given]
        proposals = list(_proposals(context, names, cleanup))
        _check_names(context, names, proposals)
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


def _proposals(context: LibraryContext, names: list[str], cleanup: ExitStack) -> Iterator[Proposal]:
    """Yields one for the library, and one for each source under review. None of them is saved."""
    progress = ShownProgress()
    check = new_check(context)
    cleanup.callback(context.proposals.drop, check)
    yield staged_updates(context, check, progress, names=names)

    if names and context.library.entries().keys() >= set(names):
        return
    for review, remote in reviews(context):
        progress.announce(f"Fetching {remote.location}")
        try:
            remote.update()
        except SettingsError as error:
            yield replace(check, remarks=(str(error),))
            continue
        proposal = staged_review(context, review, remote, with_declined=True)
        cleanup.callback(context.proposals.drop, proposal)
        yield replace(proposal, changes=tuple(each for each in proposal.changes if not names or each.name in names))


def _check_names(context: LibraryContext, names: list[str], proposals: list[Proposal]) -> None:
    libraries = [context.library, *(review.library for review, _remote in reviews(context))]
    known = {name for library in libraries for name, entry in library.entries().items() if entry.source}
    known.update(change.name for proposal in proposals for change in proposal.changes)
    for name in names:
        if name not in known:
            raise Error(f"No skill {quote(name)} was added from a source, or is under review.{suggestion(name, known)}")


def _ask(context: LibraryContext, proposal: Proposal, *, yes: bool) -> None:
    taken = []
    for change in proposal.changes:
        show(context, proposal, change)
        if agrees(f"{change.action.capitalize()} {change.name}?", yes=yes):
            taken.append(change.name)
    click.echo(carry_out(context, proposal, names=taken).outcome)
