"""Defines the `add` command."""

import sys
from pathlib import Path

import click

from skill_mcp_server.cli.options import SettingsCommand, with_settings
from skill_mcp_server.cli.proposals import agrees, library_context, show, yes_option
from skill_mcp_server.cli.terminal import ShownProgress, line_width
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.files import own_folder
from skill_mcp_server.core.text import printable, shorten
from skill_mcp_server.management.library.adding import staged_additions, typed_address
from skill_mcp_server.management.library.advice import PROPOSAL_PREFIX
from skill_mcp_server.management.library.context import LibraryContext
from skill_mcp_server.management.library.deciding import agree_to_fetch, carry_out, decide, fetch
from skill_mcp_server.management.library.offers import fetching, list_offers
from skill_mcp_server.management.library.wording import question, warning_on
from skill_mcp_server.sources.spellings import Address, read_address, with_names
from skill_mcp_server.state.proposals import Proposal

_MOST_TEXTS_SHOWN = 3


@click.command("add", cls=SettingsCommand)
@click.argument("source", help="owner/repo, a URL, a folder, an archive, or proposal:ID for what a model proposed.")
@click.option("--skill", "names", metavar="NAME", multiple=True, help="Take only this skill or plugin.")
@click.option("--list", "only_list", is_flag=True, help="Show what is there, and add nothing.")
@yes_option
@with_settings(sees_hosts=True)
def command(settings: Settings, source: str, names: tuple[str, ...], only_list: bool, yes: bool) -> None:
    """Copy skills into your library, pinned, after showing what they ask for."""
    if source.startswith(PROPOSAL_PREFIX):
        with library_context(settings) as context:
            _answer(context, source.removeprefix(PROPOSAL_PREFIX), names=names, only_list=only_list, yes=yes)
        return

    address = with_names(read_address(source, base=Path()), names)
    if only_list:
        _list(address, settings)
        return
    with library_context(settings) as context:
        proposal = typed_address(context, address)
        try:
            proposal = staged_additions(context, proposal, ShownProgress())
            _show(context, proposal)
            if proposal.changes and not agrees(f"{question(proposal)}. Add to the library?", yes=yes):
                sys.exit(1)
            if proposal.changes:
                click.echo(f"{carry_out(context, proposal).outcome} The library is {context.library.folder}.")
        finally:
            context.proposals.drop(proposal)


def _show(context: LibraryContext, proposal: Proposal) -> None:
    with_text = len(proposal.changes) <= _MOST_TEXTS_SHOWN
    for change in proposal.changes:
        show(context, proposal, change, with_text=with_text)
    for remark in proposal.remarks:
        click.echo(printable(remark))
    if not with_text:
        click.echo("To read the text of one first, name it with --skill.")


def _list(address: Address, settings: Settings) -> None:
    with fetching(address, within=own_folder(settings.cache_dir, "--cache-dir"), progress=ShownProgress()) as fetcher:
        listing = list_offers(address, fetcher, is_typed=True)
    if not listing.offers and not listing.elsewhere:
        raise Error(" ".join([f"There is no skill in {address}.", *listing.remarks]))
    lines = []
    for offer in listing.offers:
        kind = "prompt" if offer.is_command else "skill"
        plugin = f" of {offer.plugin_name}" if offer.plugin_name else ""
        lines.append(f"{offer.skill.id} ({kind}{plugin}): {offer.skill.meta.description}")
    lines += [f"{each.get('name')} (plugin elsewhere): {each.get('description', '')}" for each in listing.elsewhere]
    for line in lines:
        click.echo(printable(shorten(line, line_width())))
    for remark in listing.remarks:
        click.echo(printable(remark), err=True)


def _answer(context: LibraryContext, proposal_id: str, *, names: tuple[str, ...], only_list: bool, yes: bool) -> None:
    proposal = context.proposals.find(proposal_id)
    if proposal is None or not proposal.is_waiting:
        raise Error("No such proposal waits. It has been answered or has expired, or has another --state-dir.")
    if proposal.stage != "ready":
        click.echo(printable(f"{question(proposal)}. {warning_on(proposal)}"))
        if not agrees("Fetch it?", yes=yes):
            decide(context, proposal.id, agreed=False)
            sys.exit(1)
        proposal = fetch(context, agree_to_fetch(context, proposal.id), ShownProgress())
    if proposal.stage == "failed":
        raise Error(proposal.outcome)

    _show(context, proposal)
    if proposal.is_waiting and not only_list:
        agreed = agrees(f"{question(proposal)}. Allow it?", yes=yes)
        proposal = decide(context, proposal.id, agreed=agreed, names=names or None)
    click.echo(proposal.outcome)
    sys.exit(1 if proposal.stage == "denied" else 0)
