"""Shows changes to the library in the terminal, and asks about them."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager

import click

from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.text import printable
from skill_mcp_server.management.library.context import LibraryContext, open_catalog
from skill_mcp_server.management.library.staging import text_to_review
from skill_mcp_server.management.library.wording import lines_for
from skill_mcp_server.state.proposals import Change, Proposal
from skill_mcp_server.state.records import Records

yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask.")

NOBODY_TO_ASK = "Nothing was changed, because there is no terminal to ask in. To go ahead, add --yes."

_COLOURS = {"+": "green", "-": "red", "=": "cyan"}


@contextmanager
def library_context(settings: Settings) -> Iterator[LibraryContext]:
    with closing(open_catalog(settings)) as catalog, closing(Records(settings)) as records:
        yield LibraryContext.of(settings, catalog, records)


def show(context: LibraryContext, proposal: Proposal, change: Change, *, with_text: bool = True) -> None:
    """Prints the facts, and then the diff or the text. A bar in front marks that as someone else's."""
    heading, *facts = lines_for(change)
    click.secho(printable(heading), bold=True)
    for line in facts:
        click.echo(printable(line))
    if with_text or change.action != "add":
        for line in text_to_review(context.proposals.files_of(proposal), change):
            click.secho(f"  | {line}", fg=None if change.action == "add" else _COLOURS.get(line[:1]))
    click.echo()


def agrees(question: str, *, yes: bool) -> bool:
    if yes:
        return True
    if not sys.stdin.isatty():
        raise Error(NOBODY_TO_ASK)
    return click.confirm(printable(question), err=True)
